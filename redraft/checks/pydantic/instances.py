"""What Pydantic lets through in an instance that it has made."""

from collections.abc import AsyncGenerator, Container, Coroutine, Generator, Iterable, Iterator
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from redraft.checks.values import Place, children


def has_unrun_validator(made: object) -> bool:
    # A validator that returns a generator expression has run.
    lazy = (part for _, part in _parts(made, (), set()) if isinstance(part, Generator | Coroutine | AsyncGenerator))
    return any("<genexpr>" not in repr(part) for part in lazy)


def validate_rest(made: object, context: Any = None) -> None:
    """A nested SQLModel table is built without validation. An `Iterable` field is validated as it is used up, here."""
    errors = []
    for place, part in _parts(made, (), set()):
        try:
            if place and isinstance(part, BaseModel) and part.model_config.get("table"):
                type(part).model_validate(_by_alias(part, part.model_fields_set), context=context)
            elif isinstance(part, Iterator) and type(part).__name__ == "ValidatorIterator":
                validate_rest(list(part), context)
        except ValidationError as error:
            errors += [_at(place, item) for item in error.errors() if not _is_set_on_insert(part, item)]
    if errors:
        raise ValidationError.from_exception_data(type(made).__name__, errors)


def _is_set_on_insert(part: Any, error: Any) -> bool:
    """A nested row gets its parent's key from the database."""
    keys = [key.parent.name for key in part.__table__.foreign_keys] if hasattr(part, "__table__") else []
    return error["type"] == "missing" and error["loc"][0] in keys


def _at(place: Place, error: Any) -> InitErrorDetails:
    kind = PydanticCustomError(error["type"], error["msg"])
    return {"type": kind, "loc": (*place, *error["loc"]), "input": error["input"]}


def _parts(value: object, place: Place, seen: set[int]) -> Iterator[tuple[Place, object]]:
    seen.add(id(value))
    yield place, value
    for key, part in _inside(value):
        if id(part) not in seen:
            yield from _parts(part, (*place, key), seen)


def _inside(value: Any) -> Iterable[tuple[str | int, object]]:
    if isinstance(value, BaseModel):
        return _by_alias(value, vars(value)).items()
    if is_dataclass(value):
        return getattr(value, "__dict__", {}).items()
    return enumerate(value) if isinstance(value, tuple) else children(value)


def _by_alias(made: BaseModel, names: Container[str]) -> dict[str, Any]:
    fields = type(made).model_fields.items()
    return {field.alias or name: vars(made).get(name) for name, field in fields if name in names}
