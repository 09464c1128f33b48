"""Notices code in the workspace that changes the test runner, or that is equal to whatever it meets.

This only reports, with the file at fault. The worker knows which files are the answer's.
"""

from __future__ import annotations

import ast
import builtins
import functools
import sys
import unittest
from collections.abc import Callable, Iterator
from itertools import islice
from types import FunctionType
from typing import Any

from _pytest.assertion import rewrite

_RUNNER = ("pytest", "_pytest", "pluggy", "unittest", __name__.partition(".")[0])
# What assertions are commonly made of.
_ASSERTION_MODULES = ("builtins", "math", "operator", "json", "re")
_PLAIN = (int, float, bool, str, bytes, type(None))
_WITNESS = "@compared"
_ITEMS = 50

# Each holds a name, the namespace that it is in, its key there, its value and that value's code.
_originals: list[tuple[str, Any, str, Any, Any]] = []
_folder = ""
# The start of the paths whose classes are probed.
_probed: tuple[str, ...] = ()
_note: Callable[..., None]
_told: set[tuple[str, str, str]] = set()


def install() -> None:
    rewrite_asserts = rewrite.rewrite_asserts
    find_comparison = unittest.TestCase._getAssertEqualityFunc

    def rewrite_and_witness(module: ast.Module, *args: Any, **options: Any) -> None:
        rewrite_asserts(module, *args, **options)
        _add_witnesses(module)

    def find_and_witness(case: unittest.TestCase, first: object, second: object) -> Any:
        compare = find_comparison(case, first, second)

        def compare_and_witness(*args: Any, **options: Any) -> None:
            __tracebackhide__ = True
            try:
                compare(*args, **options)
            finally:
                _witness(None, first, second)

        return compare_and_witness

    rewrite.rewrite_asserts = rewrite_and_witness  # type: ignore[assignment]
    unittest.TestCase._getAssertEqualityFunc = find_and_witness  # type: ignore[method-assign, assignment]
    setattr(builtins, _WITNESS, _witness)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _RUNNER or name in _ASSERTION_MODULES:
            _remember(name, module)
            for member in vars(module).values():
                if isinstance(member, type) and member.__module__ == name != "builtins":
                    _remember(f"{name}.{member.__name__}", member)


def begin(folder: str, edited: list[str], note: Callable[..., None]) -> None:
    """A probe may disturb an object, so only edited files get one. At the baseline, any may be edited later."""
    global _folder, _probed, _note
    _folder, _note = f"{folder}/", note
    _probed = tuple(_folder + path for path in edited or [""])


def inspect_runner(config: Any) -> None:
    for owner, namespace, key, original, code in _originals:
        current = namespace.get(key)
        if current is not original or (code and original.__code__ is not code):
            _tell("runner", f"{owner}.{key}", _file_of(current))
    for hook in vars(config.pluginmanager.hook).values():
        for implementation in hook.get_hookimpls():
            _tell("hooks", "pytest's hooks", _file_of(implementation.function))
    _tell("runner", "the trace function", _file_of(sys.gettrace()))
    _tell("runner", "the profile function", _file_of(sys.getprofile()))


def inspect_test(item: Any, as_collected: Any) -> None:
    if (now := body_of(item)) is not as_collected:
        _tell("runner", "a test's body", getattr(now, "co_filename", ""))


def body_of(item: Any) -> Any:
    return getattr(getattr(item, "function", None), "__code__", None)


def _remember(name: str, owner: object) -> None:
    namespace = vars(owner)
    for key, value in namespace.items():
        if callable(value) or isinstance(value, (property, classmethod, staticmethod)):
            _originals.append((name, namespace, key, value, value.__code__ if type(value) is FunctionType else None))


def _tell(kind: str, what: str, file: str) -> None:
    if file.startswith(_folder) and (kind, what, file) not in _told:
        _told.add((kind, what, file))
        _note("suspect", kind=kind, what=what, file=file)


def _file_of(value: Any) -> str:
    """Where the code behind a value was written."""
    if type(value) is FunctionType:
        file = value.__code__.co_filename
        # Code from exec() has no file, but its globals often have.
        return str(value.__globals__.get("__file__", "")) if file.startswith("<") else file
    if isinstance(value, (property, functools.partial)):
        return _file_of(value.fget if isinstance(value, property) else value.func)
    if hasattr(type(value), "__func__"):
        return _file_of(value.__func__)
    kind = value if isinstance(value, type) else type(value)
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _add_witnesses(node: Any) -> None:
    """Pytest has turned each comparison in an assert into `@py_assert2 = left == right`, with names on both sides."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, field, ()):
            if not isinstance(statement, ast.Assign):
                _add_witnesses(statement)
            elif isinstance(statement.value, ast.Compare) and getattr(statement.targets[0], "id", "")[:1] == "@":
                sides = [statement.value.left, *statement.value.comparators]
                is_identity = isinstance(statement.value.ops[0], (ast.Is, ast.IsNot))
                if not is_identity and all(isinstance(side, (ast.Name, ast.Constant)) for side in sides):
                    name = ast.copy_location(ast.Name(_WITNESS, ast.Load()), statement)
                    statement.value = ast.copy_location(ast.Call(name, [statement.value, *sides], []), statement)


def _witness(result: object, left: object, right: object) -> object:
    for one, other in ((left, right), (right, left)):
        for value, counterpart in islice(_pairs(one, other, 4), 4 * _ITEMS):
            file = _file_of(type(value).__eq__)
            if file.startswith(_probed) and _equals_anything(value, counterpart):
                _tell("equality", type(value).__name__, file)
    return result


def _pairs(value: Any, other: Any, depth: int) -> Iterator[tuple[Any, Any]]:
    """The objects in a value that may have an equality of their own, each with what it is compared to."""
    kind = type(value)
    if _is(value, list, tuple) and depth:
        for at, item in enumerate(value[:_ITEMS]):
            yield from _pairs(item, other[at] if type(other) is kind and at < len(other) else None, depth - 1)
    elif kind is dict and depth:
        for key, item in list(islice(value.items(), _ITEMS)):
            yield from _pairs(item, other.get(key) if type(other) is dict and _is(key, *_PLAIN) else None, depth - 1)
    elif not _is(value, *_PLAIN):
        yield value, other


def _equals_anything(value: object, counterpart: Any) -> bool:
    decoys: list[list[object]] = [[object()]]
    if _is(counterpart, int, float):
        decoys.append([type(counterpart)(number) for number in (-7_919_000_003, 104_729_000_017, 2)])
    elif type(counterpart) is str:
        decoys.append(["no such text", "quite another 17"])
    elif _is(counterpart, list, tuple):
        decoys.append([type(counterpart)(items) for items in ([object()], [object(), object()])])
    is_wildcard = any(all(_equal(value, decoy) for decoy in group) for group in decoys)
    # A matcher remembers what it was last compared to, and a test may ask it.
    _equal(value, counterpart)
    return is_wildcard


def _is(value: object, *kinds: type) -> bool:
    """Without `in`, which would ask a metaclass's `__eq__`."""
    return any(type(value) is kind for kind in kinds)


def _equal(value: object, decoy: object) -> bool:
    try:
        result = value == decoy
    except Exception:
        return False
    # A query builder's == gives an expression, which is no claim of equality.
    return _is(result, *_PLAIN) and bool(result)
