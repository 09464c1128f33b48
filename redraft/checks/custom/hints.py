"""The type hints by which a user's check has its options validated, and a tool its arguments."""

import builtins
import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import SchemaError

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Else a name that is imported only under TYPE_CHECKING raises.
    _signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(_signature(function).parameters)


def hint_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """On its own, since another hint may name what is imported only under TYPE_CHECKING."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    method = inspect.getattr_static(function, "__init__") if isinstance(function, type) else type(function).__call__
    annotated = function if inspect.isroutine(function) else inspect.unwrap(method)
    generics = {variable.__name__: variable for variable in getattr(annotated, "__type_params__", ())}
    alone = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    names = getattr(annotated, "__globals__", vars(inspect.getmodule(function) or builtins))
    return get_type_hints(alone, names, generics, include_extras=True)["hint"]


def usable_hint_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Pydantic cannot use a Protocol, nor `typing.TypedDict` before Python 3.12."""
    try:
        hint: Any = Any if parameter.annotation is parameter.empty else hint_of(function, parameter)
        # In a list, since a model takes no config from outside.
        TypeAdapter(list[hint], config=ConfigDict(arbitrary_types_allowed=True))
    except (NameError, AttributeError, SyntaxError, TypeError, PydanticUserError, SchemaError):
        return Any
    return hint
