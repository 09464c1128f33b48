"""Telling callables apart by what they hold, in a way that another process can repeat."""

import copyreg
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from redraft.checks.custom.code_digest import ADDRESS, steps
from redraft.checks.custom.code_origin import found_by_name, is_from_library
from redraft.checks.custom.reachable_code import ANNOTATE, PLAIN, closure_of
from redraft.schemas.text import digest

# What marks a client, a pool or a lock, whose insides differ from run to run.
_OF_A_RESOURCE = ("__enter__", "__aenter__", "connect")


def identity_digest(check: Callable[..., Any]) -> str:
    """The same for the same definition with the same state. One that has a name of its own goes by that alone."""
    return _state(check, {})


def _state(value: Any, seen: dict[int, tuple[object, str]]) -> str:
    if type(value) in PLAIN:
        return repr(value)
    if id(value) not in seen:
        # Held, so that its id is not given to another. The dots stand for it inside itself.
        seen[id(value)] = value, "..."
        try:
            text = _text_of(value, lambda inner: _state(inner, seen))
        except Exception:
            # It does not give up its state, or is nested too deeply.
            text = ADDRESS.sub("", repr(value))
        seen[id(value)] = value, digest(text)
    return seen[id(value)][1]


def _text_of(value: Any, state: Callable[[Any], str]) -> str:
    kind = type(value)
    if kind in (list, tuple, dict):
        return f"{kind}{list(map(state, value.items() if kind is dict else value))}"
    if issubclass(kind, set | frozenset):
        return f"{state(kind)}{sorted(map(state, value))}{state(getattr(value, '__dict__', None))}"
    if issubclass(kind, ModuleType):
        return str(value.__name__)
    if kind is FunctionType or issubclass(kind, type):
        return _definition(value, state)
    if is_from_library(kind) and any(hasattr(kind, name) for name in _OF_A_RESOURCE):
        return ADDRESS.sub("", repr(value))
    return state(_held_by(value))


def _definition(value: Any, state: Callable[[Any], str]) -> str:
    name = f"{value.__module__}.{value.__qualname__}"
    if found_by_name(value) is value or (isinstance(value, type) and is_from_library(value)):
        return name
    if isinstance(value, type):
        fields = {key: list(field.__repr_args__()) for key, field in getattr(value, "model_fields", {}).items()}
        members = {key: member for key, member in vars(value).items() if callable(member) or key[:2] != "__"}
        members.pop(ANNOTATE, None)
        return name + state([value.__bases__, members, fields])
    return f"{name}{steps(value.__code__)}{state([closure_of(value), value.__defaults__, value.__kwdefaults__])}"


def _held_by(value: Any) -> Any:
    """What pickle would store. A repr may leave out the very value in which two differ."""
    kind = type(value)
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind in (staticmethod, classmethod, property):
        return value.fget if kind is property else value.__func__
    reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced, getattr(value, "__wrapped__", None)
    # From the fourth on, they list a container's items.
    return reduced[:3], [list(items) if isinstance(items, Iterator) else items for items in reduced[3:]]
