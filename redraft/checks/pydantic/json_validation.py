"""Validating JSON text by a Pydantic model: by its rules for JSON, and with every digit of a Decimal.

Pydantic's own JSON reader passes numbers through floats, and its rules for Python refuse a strict date as a string.
"""

import dis
import json
import math
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from redraft.checks.values import walk
from redraft.schemas import exact_json

M = TypeVar("M", bound=BaseModel)

# What a validator raises when a value is not what it took for granted. No outage and no error of ours is among them.
SLIPS = (LookupError, TypeError, AttributeError, ArithmeticError, StopIteration)


class _Number(float):
    """A float, unless a Decimal is asked for: that is made from the digits as they were written."""

    def __init__(self, digits: str):
        if not math.isfinite(self):
            raise OverflowError(f"{digits[:40]} is not a finite number")
        self._digits = digits

    def __str__(self) -> str:
        return self._digits


def with_floats(text: str) -> Any:
    return json.loads(text, parse_float=_Number, parse_constant=_Number)


def with_plain_floats(value: Any) -> Any:
    """For what Pydantic has passed through. Libraries such as PyYAML refuse a subclass of float."""
    if type(value) is dict:
        return {key: with_plain_floats(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(with_plain_floats, value))
    return float(value) if isinstance(value, _Number) else value


def validate_json(model: type[M], text: str, context: Any = None) -> M:
    try:
        return model.model_validate(with_floats(text), context=context)
    except ValidationError as error:
        if not any(map(is_about_type, error.errors())):
            raise
    try:
        model.model_validate_json(text, context=context)
    except ValidationError as error:
        # Any other error may come from the digits that were lost.
        if any(is_about_type(item) or item["type"].endswith("_parsing") for item in error.errors()):
            raise
    return model.model_validate(with_floats(text), strict=False, context=context)


def instance_of(model: type[BaseModel], text: str, context: dict[str, Any] | None) -> BaseModel:
    """Validators get Decimals, as every check does, unless the model shows that it needs JSON's own types."""
    if _expects_floats(model):
        return validate_json(model, text, context)
    try:
        return model.model_validate(exact_json.loads(text), context=context)
    except ValidationError as error:
        if not any(map(is_about_type, error.errors())):
            raise
        return validate_json(model, text, context)
    except TypeError:
        return validate_json(model, text, context)


def is_about_type(error: ErrorDetails) -> bool:
    return error["type"].endswith(("_type", "is_instance_of", "enum", "literal_error", "invalid-json-value"))


@cache
def _expects_floats(model: type[BaseModel]) -> bool:
    """Whether it has no exact number, and a validator that would take a Decimal for no number at all."""
    parts = [part for _, part in walk(dict(model.__pydantic_core_schema__)) if isinstance(part, dict)]
    return any(map(_asks_for_float, parts)) and not any(part.get("type") in ("decimal", "fraction") for part in parts)


def _asks_for_float(part: dict[str, Any]) -> bool:
    """As in `isinstance(value, float)`. A name that is loaded to be called, as in `float(value)`, has an odd index."""
    match part:
        case {"type": "function-before" | "function-wrap", "function": {"function": object(__code__=code)}}:
            loads = (step for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
            names = {step.argval for step in loads if not (step.arg or 0) % 2}
            return "float" in names and "Decimal" not in names
    return False
