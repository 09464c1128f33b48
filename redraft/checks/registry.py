"""The checks that this process knows, built-in and users' alike."""

import inspect
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from types import BuiltinMethodType, MethodType
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from redraft.checks.context import CheckContext
from redraft.checks.custom import loaded_source
from redraft.checks.custom.code_digest import code_digest, globals_digest, helpers_digest
from redraft.checks.custom.hints import parameters_of, usable_hint_of
from redraft.checks.custom.identity import identity_digest
from redraft.checks.custom.imports import is_same_definition, own_name
from redraft.checks.custom.reachable_code import Global, globals_read, users_parts
from redraft.checks.options import Options
from redraft.checks.pydantic.pydantic_models import options_for
from redraft.schemas.callable_spec import CallableSpec
from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.fields import explain, field_names

F = TypeVar("F", bound=Callable[..., Any])

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class _UsersOptions(Options):
    model_config = ConfigDict(arbitrary_types_allowed=True)


class _AnyOptions(_UsersOptions):
    model_config = ConfigDict(extra="allow")


@dataclass
class Check:
    name: str
    function: Callable[..., Any]
    # A change to this or to `helpers_digest` has saved answers checked again. A fleet's workers are held only to this,
    # since a helper may be a user's file on one machine and an installed library on another.
    code_digest: str
    # The last object given that is equal to the function and holds the same, so that it is compared only once.
    twin: Callable[..., Any] | None = None
    _helpers: tuple[object, str, list[Global]] | None = None

    @property
    def helpers_digest(self) -> str:
        """Not taken at registration: a helper may be defined further down its file, or be reloaded by the user."""
        if not self._helpers or self._helpers[0] != loaded_source.version():
            parts = users_parts(self.function)
            found = helpers_digest(parts, self.code_digest)
            self._helpers = loaded_source.version(), found, globals_read(parts)
        _, of_code, named = self._helpers
        return of_code + globals_digest(named)

    def is_of(self, function: Callable[..., Any]) -> bool:
        """Methods are made anew at each use, and are equal only if bound to one object. Others' `==` may be loose."""
        if isinstance(function, MethodType | BuiltinMethodType):
            return function == self.function
        return function is self.function or function is self.twin

    @property
    def title(self) -> str:
        """What findings and prompts call it."""
        return self.name.partition("#")[0]

    @property
    def model(self) -> type[BaseModel] | None:
        """The check, if it is a Pydantic model."""
        return self.function if isinstance(self.function, type) and issubclass(self.function, BaseModel) else None

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return {} if self.model else parameters_of(self.function)

    @cached_property
    def takes_context(self) -> bool:
        """Built-in checks take a CheckContext and a model of their options, where users' take plain arguments."""
        return not self.model and next(iter(self.parameters.values())).annotation is CheckContext

    def options(self, spec: CheckSpec) -> Options:
        try:
            return self.options_model.model_validate(spec.options)
        except ValidationError as error:
            raise InputError(f"check {self.title!r}: {explain(error)}") from None

    def arguments(self, spec: CheckSpec) -> dict[str, Any]:
        """The options as keyword arguments for a user's function."""
        options = self.options(spec)
        fields = type(options).model_fields
        named = {name.removeprefix("option_") if name in fields else name: value for name, value in options}
        return {name: value for name, value in named.items() if name in spec.options or name not in self._bound}

    @property
    def _bound(self) -> Collection[str]:
        """A partial keeps its own keywords, where Pydantic would hand it copies."""
        return self.function.keywords if isinstance(self.function, partial) else ()

    @cached_property
    def options_model(self) -> type[Options]:
        if self.model:
            return options_for(self.model)
        if self.takes_context:
            model: type[Options] = self.parameters["options"].annotation
            return model
        _, *parameters = self.parameters.values()
        # Under an alias, since an option may well be called `schema` or `fields`, as Pydantic's own things are.
        fields: dict[str, Any] = {
            f"option_{p.name}": (
                usable_hint_of(self.function, p),
                Field(... if p.default is p.empty else None if p.name in self._bound else p.default, alias=p.name),
            )
            for p in parameters
            if p.kind not in _VARIADIC and p.name not in ("workspace", "timeout")
        }
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        return create_model(self.name, __base__=_AnyOptions if takes_any else _UsersOptions, **fields)


_CHECKS: dict[str, Check] = {}
_LOCK = threading.Lock()
_import_once = cache(import_module)


@overload
def check(function: F, /) -> F: ...
@overload
def check(*, name: str | None = None) -> Callable[[F], F]: ...
def check(function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Register a function `(answer, **options)` that returns its findings, or a Pydantic model.

    No findings is a pass.
    """

    def register(function: F) -> F:
        new = _described(name or own_name(function, "check"), function)
        if not function.__module__.startswith("redraft."):
            _load_if_built_in(new.name)
        old = _CHECKS.get(new.name)
        if old and not is_same_definition(old.function, function):
            raise InputError(f"a check named {new.name!r} is already registered, by {old.function.__module__}")
        _CHECKS[new.name] = new
        return function

    return register(function) if function else register


def by_name(spec: CheckSpec, *, on_fleet: bool) -> CheckSpec:
    """A check that is given as a function, under the name that it is registered by. If it has none, it gets one."""
    if not isinstance(spec, CallableSpec):
        return spec
    with _LOCK:
        name = next((known.name for known in reversed(_CHECKS.values()) if known.is_of(spec.function)), None)
        if on_fleet and (not name or "#" in name):
            raise InputError(
                f"a fleet's workers cannot be sent the check {spec.type!r}; "
                "put it under @redraft.check, in a file that they load with --import"
            )
        name = name or _give_name(spec.type, spec.function)
    return CheckSpec.model_validate(spec.model_dump(exclude_unset=True) | {"type": name})


def _give_name(title: str, function: Callable[..., Any]) -> str:
    """Two callables that differ must never judge each other's jobs, in this process or the next."""
    identity = identity_digest(function)
    name = f"{title}#{identity[:8]}"
    if known := _CHECKS.get(name):
        # Comparing arrays raises. The known one may have been changed since it was named.
        with suppress(Exception):
            if known.function == function and identity_digest(known.function) == identity:
                known.twin = function
                return name
        name += f"-{len(_CHECKS)}"
    _CHECKS[name] = _described(name, function)
    return name


def _described(name: str, function: Callable[..., Any]) -> Check:
    if isinstance(function, type) and not issubclass(function, BaseModel):
        raise InputError(
            f"the class {function.__name__} is not a Pydantic model of version 2, so it cannot be a check; "
            f"for a dataclass, a TypedDict or an Enum, give pydantic.RootModel[{function.__name__}]"
        )
    new = Check(name, function, code_digest(function))
    if not (new.model or new.parameters):
        raise InputError(f"the check {new.title!r} must take the answer as its first argument")
    return new


def has(name: str) -> bool:
    return name in _CHECKS or name in _built_ins()


def names() -> list[str]:
    return list(_built_ins() | _CHECKS)


def versions() -> set[str]:
    """Each check's name, alone and with its code's digest."""
    return {
        *names(),
        *(f"{name}@{found.code_digest}" for name, found in list(_CHECKS.items()) if not found.takes_context),
    }


def find(name: str) -> Check:
    _load_if_built_in(name)
    if name not in _CHECKS:
        if name in ("object", "array"):
            raise InputError(f"unknown check {name!r}; give a JSON Schema as {{type: schema, schema: ...}}")
        raise InputError(f"{unknown('check', name, names())} (list your own checks' file under `imports`)")
    return _CHECKS[name]


def model_among(checks: list[str]) -> type[BaseModel] | None:
    return next(filter(None, (find(name).model for name in checks if has(name))), None)


def built_in_options(spec: CheckSpec) -> Options:
    """A built-in check's or a model's options. A user's function's say nothing: they may hold a secret."""
    found = find(spec.type) if has(spec.type) else None
    return found.options(spec) if found and (found.takes_context or found.model) else Options()


def unknown_options(specs: list[CheckSpec]) -> list[str]:
    """What built-in checks are given that this version does not take."""
    return [
        f"check {spec.type!r} has no option {name!r}"
        for spec in specs
        if has(spec.type) and (found := find(spec.type)).takes_context
        for name in spec.options.keys() - (field_names(found.options_model) or spec.options)
    ]


def describe(specs: list[CheckSpec]) -> list[str]:
    """What a model is told of each check that decides."""
    return [built_in_options(spec).describe() or spec.title for spec in specs if not spec.advisory]


@cache
def _built_ins() -> dict[str, str]:
    """Their modules, by name: the check NAME is in a file NAME_check.py."""
    folder = Path(__file__).parent
    files = (file.relative_to(folder).with_suffix("") for file in sorted(folder.rglob("*_check.py")))
    return {file.name.removesuffix("_check"): ".".join([__package__, *file.parts]) for file in files}


def _load_if_built_in(name: str) -> None:
    # Even if it is registered: another thread may be partway through its module.
    if name in _built_ins():
        _import_once(_built_ins()[name])
