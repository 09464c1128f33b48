"""The user's own code that a check can reach."""

import dis
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from redraft.checks.custom.code_origin import file_of, is_from_library

Global = tuple[dict[str, Any], str]

PLAIN = {str, bytes, int, float, bool, type(None), Decimal}
# From Python 3.14 a class has this function, which holds all of the class's namespace.
ANNOTATE = "__annotate_func__"

_CONTAINERS = (dict, list, tuple, set, frozenset)
# Where wrappers that have no __dict__ for it keep what they call.
_WRAPPED = {
    partial: ("func", "args", "keywords"),
    MethodType: ("__func__", "__self__"),
    BuiltinMethodType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
}


def users_parts(check: Callable[..., Any]) -> list[Any]:
    """The functions, classes and modules that it can reach. An attribute counts if any code on the way names it."""
    parts: list[Any] = []
    # Held, so that their ids are not given to others.
    seen: dict[int, object] = {}
    names = {"model_post_init"}
    attributes: dict[str, list[Any]] = {}
    waiting = list[Any]([check])
    while waiting or (waiting := [value for name in names & attributes.keys() for value in attributes.pop(name)]):
        # By its type, since `isinstance` wakes a lazy proxy.
        kind = type(found := waiting.pop())
        if kind in PLAIN or id(found) in seen:
            continue
        seen[id(found)] = found
        waiting += _contents(found)
        is_code = issubclass(kind, FunctionType | type | ModuleType)
        if is_from_library(found if is_code else kind):
            continue
        if is_code:
            parts.append(found)
        else:
            waiting.append(kind)
        if kind is FunctionType:
            used = {name for code in codes_in(found.__code__) for name in code.co_names}
            names |= used
            waiting += filter(_is_no_data, map(found.__globals__.get, used))
        else:
            for name, value in _attributes(found):
                attributes.setdefault(name, []).append(value)
                # Python calls a class's special methods without their being named.
                if issubclass(kind, type) and name.startswith("__") and inspect.isroutine(value):
                    names.add(name)
    return parts


def globals_read(parts: list[Any]) -> list[Global]:
    """Of a notebook's functions, which have no file to hold their constants. Not those that they set, as a counter."""
    uses = [
        (part.__globals__, step.argval, step.opname == "LOAD_GLOBAL")
        for part in parts
        if type(part) is FunctionType and not file_of(part)
        for code in codes_in(part.__code__)
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")
    ]
    written = {name for _, name, is_read in uses if not is_read}
    return [(scope, name) for scope, name, _ in uses if name not in written]


def _contents(found: Any) -> Iterable[Any]:
    """What it may use without naming it."""
    kind = type(found)
    if issubclass(kind, _CONTAINERS):
        base: Any = next(base for base in _CONTAINERS if issubclass(kind, base))
        return list(dict.values(found) if base is dict else base.__iter__(found))
    if issubclass(kind, type):
        # A model's schema holds its fields' classes and all of its validators.
        return [] if is_from_library(found) else [*found.__bases__, vars(found).get("__pydantic_core_schema__")]
    if kind is FunctionType:
        return [closure_of(found), found.__defaults__, found.__kwdefaults__, vars(found).get("__wrapped__")]
    if wrapper := next((wrapper for wrapper in _WRAPPED if issubclass(kind, wrapper)), None):
        return [getattr(found, name) for name in _WRAPPED[wrapper]]
    if issubclass(kind, ModuleType):
        return []
    # A library's code is not read for names, and its objects may wrap a user's function, as a cache does.
    wraps_any = is_from_library(kind)
    return [value for name, value in _attributes(found) if callable(value) and (wraps_any or name == "__wrapped__")]


def _attributes(owner: Any) -> list[tuple[str, Any]]:
    kind, found = type(owner), dict[str, Any]()
    if issubclass(kind, type):
        members = vars(owner).copy().items()
        return [(name, value) for name, value in members if name != ANNOTATE and not _is_generated(value, owner)]
    # It may have none, or be a proxy with nothing behind it yet.
    with suppress(Exception):
        found |= object.__getattribute__(owner, "__dict__")
    if issubclass(kind, ModuleType):
        return [(name, value) for name, value in found.items() if _is_no_data(value)]
    for name, slot in (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items()):
        if type(slot) is MemberDescriptorType:
            with suppress(AttributeError):
                found[name] = slot.__get__(owner)
    return list(found.items())


def _is_generated(member: object, owner: type) -> bool:
    """As a dataclass's __init__ is."""
    return type(member) is FunctionType and not file_of(inspect.unwrap(member)) and bool(file_of(owner))


def _is_no_data(value: object) -> bool:
    """A module's data may be large, or differ from run to run."""
    return callable(value) or issubclass(type(value), ModuleType) or not is_from_library(type(value))


def closure_of(function: FunctionType) -> dict[str, Any]:
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # A variable may have no value yet.
        with suppress(ValueError):
            held[name] = cell.cell_contents
    return held


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
