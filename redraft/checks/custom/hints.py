"""The type hints by which a user's check has its options validated."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import SchemaError


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    if isinstance(function, partial):
        return hints_of(function.func)
    annotated = function if inspect.isroutine(inspect.unwrap(function)) else type(function).__call__
    try:
        hints = get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError):
        return {}
    return {name: hint for name, hint in hints.items() if _can_validate(hint)}


def _can_validate(hint: Any) -> bool:
    """Pydantic cannot for a Protocol, nor for `typing.TypedDict` before Python 3.12."""
    try:
        # In a list, since a model takes no config from outside.
        TypeAdapter(list[hint], config=ConfigDict(arbitrary_types_allowed=True))
    except (PydanticUserError, SchemaError):
        return False
    return True
