"""Digests of a check's code, by which a change to it has saved answers checked again."""

import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from redraft.checks import loaded_source
from redraft.schemas.text import digest

ADDRESS = re.compile(" at 0x[0-9a-f]+")
PLAIN = {str, bytes, int, float, bool, type(None), Decimal}
_STDLIB = Path(sysconfig.get_path("stdlib")).parts
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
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


def code_digest(check: Callable[..., Any]) -> str:
    """Of the file that defines it."""
    part = check if isinstance(check, type) else inspect.unwrap(check)
    return digest(file.read_bytes() if (file := _file_of(part)) else outline(part))


def helpers_digest(check: Callable[..., Any], own_digest: str) -> str:
    """Of the user's other files that it takes bases, fields, validators or functions from. Empty if there are none."""
    parts = _users_parts(check)
    sources = [source for _, source in set(map(_source_of, parts)) if digest(source) != own_digest]
    # Old code must not pass for the file that it no longer matches.
    sources += {b"outdated" + outline(part) for part in parts if _is_outdated(part)}
    return digest(b"".join(sorted(sources))) if sources else ""


def _users_parts(check: Callable[..., Any]) -> list[Any]:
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
            used = {name for code in _codes_in(found.__code__) for name in code.co_names}
            names |= used
            waiting += filter(_is_no_data, map(found.__globals__.get, used))
        else:
            for name, value in _attributes(found):
                attributes.setdefault(name, []).append(value)
                # Python calls a class's special methods without their being named.
                if issubclass(kind, type) and name.startswith("__") and inspect.isroutine(value):
                    names.add(name)
    return parts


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
        return [(name, value) for name, value in vars(owner).copy().items() if not _is_generated(value, owner)]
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
    return type(member) is FunctionType and not _file_of(inspect.unwrap(member)) and bool(_file_of(owner))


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


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _is_outdated(part: Any) -> bool:
    """It is left from before a reload, or its file was edited before Redraft could read it."""
    file, source = _source_of(part)
    if not file or isinstance(part, ModuleType):
        return False
    if isinstance(part, type):
        return isinstance(newer := found_by_name(part), type) and newer is not part
    module = sys.modules.get(_module_of(part))
    if module and _file_of(module) == file and vars(module) is not part.__globals__:
        return True
    # Another loader, such as pytest's, may rewrite code.
    is_as_written = type(part.__globals__.get("__loader__")) in (SourceFileLoader, type(None))
    return is_as_written and part.__code__ not in _compiled(source)


@lru_cache(maxsize=64)
def _compiled(source: bytes) -> frozenset[CodeType]:
    try:
        return frozenset(_codes_in(compile(source, "", "exec")))
    except (SyntaxError, ValueError):
        return frozenset()


def found_by_name(part: Any) -> object:
    """What its module now has under its name."""
    found: object = sys.modules.get(part.__module__)
    for name in part.__qualname__.split("."):
        found = inspect.getattr_static(found, name, None)
    return found.__func__ if isinstance(found, staticmethod | classmethod) else found


def is_from_library(part: Any) -> bool:
    return _is_library(_module_of(part), _file_name_of(part), isinstance(part, ModuleType))


@lru_cache(maxsize=1_000)
def _is_library(module: str, file_name: str | None, is_module: bool) -> bool:
    """Asked for the class of every value that a check holds."""
    package = module.partition(".")[0]
    if package in ("builtins", "redraft"):
        return True
    if file_name and (file := Path(file_name)).is_file():
        return file.parts[: len(_STDLIB)] == _STDLIB or not _LIBRARY_FOLDERS.isdisjoint(file.parts)
    return package in sys.stdlib_module_names or is_module


def _module_of(part: Any) -> str:
    """Of a function's own code, where its __module__ may be that of a function that it wraps."""
    if isinstance(part, FunctionType | MethodType):
        return str(getattr(part, "__globals__", {}).get("__name__"))
    return str(getattr(part, "__name__" if isinstance(part, ModuleType) else "__module__", None))


def _source_of(part: Any) -> tuple[Path | None, bytes]:
    file = _file_of(part)
    return file, loaded_source.read(_module_of(part), file) if file else outline(part)


def _file_of(part: Any) -> Path | None:
    name = _file_name_of(part)
    return Path(name) if name and Path(name).is_file() else None


def _file_name_of(part: Any) -> str | None:
    if isinstance(part, type | ModuleType):
        return getattr(sys.modules.get(part.__module__) if isinstance(part, type) else part, "__file__", None)
    return getattr(getattr(part, "__code__", None), "co_filename", None)


def outline(part: Any) -> bytes:
    """For code from a notebook or a prompt, which has no file."""
    if isinstance(part, type):
        fields = getattr(part, "model_fields", {}).items()
        said: list[object] = [(name, field.annotation, field.is_required(), field.metadata) for name, field in fields]
    else:
        said = [steps(getattr(part, "__code__", None)), getattr(part, "__defaults__", None)]
    return ADDRESS.sub("", repr(said)).encode()


def steps(code: object) -> object:
    """Without what differs from one process to the next: line numbers, file names and the order of sets."""
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, list(map(steps, code.co_consts))
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code
