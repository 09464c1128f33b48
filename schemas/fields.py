"""Building blocks for the models that users fill in by hand."""

import re
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from redraft.schemas import exact_json
from redraft.schemas.errors import unknown
from redraft.schemas.text import storable

T = TypeVar("T")

_TEXT = frozenset([str])


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _storable(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def require_name(name: str) -> str:
    """As providers want a tool's."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"{name[:80]!r} is not a name: 1 to 64 letters, digits, _ or -")
    return name


def require_json(value: Any) -> Any:
    if type(value) is dict and _TEXT.issuperset(map(type, value)) and all(map(_is_plain, value.values())):
        return value
    exact_json.check_depth(value)
    try:
        exact_json.dumps(value)
    except TypeError as error:
        raise ValueError(str(error)) from None
    return value


def _is_plain(value: Any) -> bool:
    """Most rows' and options' values are, and need not be written out to prove that they can be."""
    if type(value) is list:
        return _TEXT.issuperset(map(type, value))
    return type(value) is str or (type(value) is int and value.bit_length() < 64)


def _require_label(label: str) -> str:
    if not label.strip() or len(label) > 200 or not label.isprintable():
        raise ValueError("must be 1 to 200 printable characters")
    return label


Name = Annotated[str, AfterValidator(require_name)]
Label = Annotated[str, AfterValidator(_require_label)]
OneOrMore = Annotated[list[T], BeforeValidator(as_list)]
Text = Annotated[str, BeforeValidator(_storable)]
Count = Annotated[int, BeforeValidator(_not_boolean)]
Seconds = Annotated[float, BeforeValidator(_not_boolean)]


class Form(BaseModel):
    """A model that answers an unknown field with the nearest known one."""

    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict) and (known := field_names(cls)) is not None and not known.issuperset(data):
            raise ValueError("; ".join(unknown("field", str(name), known) for name in data if name not in known))
        return data


@cache
def field_names(form: type[Form]) -> frozenset[str] | None:
    """None if it takes any."""
    names = frozenset(field.alias or name for name, field in form.model_fields.items())
    return names if form.model_config["extra"] == "forbid" else None


def explain(error: ValidationError) -> str:
    """Pydantic's report in one line."""
    causes = []
    for item in error.errors():
        where = ".".join(part for part in item["loc"] if isinstance(part, str))
        cause = item["msg"].removeprefix("Value error, ")
        if item["type"] == "missing":
            causes.append(f"{where} is required")
        else:
            causes.append(f"{where}: {cause[:1].lower()}{cause[1:]}" if where else cause)
    return "; ".join(causes)
