"""The tools that this process knows."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from redraft.checks.custom.hints import hint_of, parameters_of
from redraft.checks.custom.imports import is_same_definition, own_name
from redraft.checks.pydantic.instances import validate_rest
from redraft.checks.pydantic.json_validation import SLIPS, is_about_type, validate_json, with_plain_floats
from redraft.checks.pydantic.model_schemas import json_schema
from redraft.schemas import exact_json
from redraft.schemas.conversation import ToolSpec
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.fields import explain, require_name

F = TypeVar("F", bound=Callable[..., Any])

RUN_PYTHON = "run_python"
KEEP_NOTE = "keep_note"
# With a hyphen, so that it is the name of no user's function.
READ_RESULT = "read-result"


class BadCall(Exception):
    """A call that cannot be made. That is the caller's error, and it is told so."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Signature:
    """What a model needs to know to call something, and what its call is held to."""

    name: str
    description: str
    arguments: type[BaseModel]

    @property
    def spec(self) -> ToolSpec:
        schema = json_schema(self.arguments)
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        return ToolSpec(name=self.name, description=self.description, parameters=schema)

    def read(self, arguments: str) -> dict[str, Any]:
        """A call's JSON as keyword arguments."""
        try:
            given = as_object(arguments)
            validate_rest(self._validate(given))
            # That has used up its iterators.
            valid = self._validate(given)
        except (*SLIPS, RuntimeError) as error:
            raise BadCall(f"The arguments for {self.name} are not valid: {type(error).__name__}: {error}") from None
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise BadCall(f"The arguments for {self.name} are not valid: {cause}") from None
        return {name.removeprefix("argument_"): with_plain_floats(value) for name, value in valid}

    def _validate(self, given: dict[str, Any]) -> BaseModel:
        """Models often send a list or an object as a string of JSON. It is decoded where no string will do."""
        try:
            return validate_json(self.arguments, exact_json.dumps(given))
        except ValidationError as error:
            refused = {item["loc"][0] for item in error.errors() if item["loc"] and is_about_type(item)}
            decoded = {name: _decoded(value) if name in refused else value for name, value in given.items()}
            if decoded == given:
                raise
        return validate_json(self.arguments, exact_json.dumps(decoded))


def as_object(arguments: str) -> dict[str, Any]:
    if not isinstance(given := exact_json.loads_unambiguous(arguments.strip() or "{}"), dict):
        raise ValueError("they must be a JSON object")
    return given


def _decoded(value: Any) -> Any:
    return exact_json.loads_unambiguous(exact_json.unquoted(exact_json.dumps(value)))


@dataclass(frozen=True)
class Tool(Signature):
    function: Callable[..., Any]
    effect: bool
    timeout: float


_TOOLS: dict[str, Tool] = {}


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None, effect: bool = False, timeout: float = 60) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, name: str | None = None, effect: bool = False, timeout: float = 60
) -> F | Callable[[F], F]:
    """Register a typed function that jobs may call. A model is shown its docstring and its parameters.

    An `effect` changes something outside, and runs only once a person has approved the call.
    """

    def register(function: F) -> F:
        own = own_name(function, "tool")
        called = name or own
        try:
            require_name(called)
            arguments = _arguments(function)
            json_schema(arguments)
        except (ValueError, NameError, PydanticUserError) as error:
            raise InputError(f"the tool {called!r} cannot be described to a model: {error}") from None
        if not 0 < timeout < math.inf:
            raise InputError(f"the timeout of the tool {called!r} must be a number of seconds above 0")
        old = _TOOLS.get(called)
        if called in (RUN_PYTHON, KEEP_NOTE, READ_RESULT) or (old and not is_same_definition(old.function, function)):
            by = old.function.__module__ if old else "Redraft"
            raise InputError(f"a tool named {called!r} is already registered, by {by}")
        _TOOLS[called] = Tool(called, inspect.getdoc(function) or "", arguments, function, effect, timeout)
        return function

    return register(function) if function else register


def names() -> list[str]:
    return [RUN_PYTHON, *_TOOLS]


def find(name: str) -> Tool:
    if name not in _TOOLS:
        raise InputError(f"{unknown('tool', name, names())} (list your tools' file under `imports`)")
    return _TOOLS[name]


def _arguments(function: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in parameters_of(function).items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"its parameter {name!r} cannot be given by name")
        if parameter.annotation is parameter.empty:
            raise ValueError(f"its parameter {name!r} has no type")
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, since a parameter may well be called `schema` or `json`, as Pydantic's own things are.
        fields[f"argument_{name}"] = Annotated[hint_of(function, parameter), Field(alias=name)], default
    return create_model(function.__name__, __base__=Arguments, **fields)
