"""What makes two calls of a tool the same call."""

from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from redraft.agents import toolbox
from redraft.agents.tools import BadCall, Signature, as_object
from redraft.schemas import exact_json
from redraft.schemas.conversation import ToolCall
from redraft.schemas.text import digest
from redraft.tasks.work import Work


def identity(work: Work, call: ToolCall, *built_in: Signature) -> str:
    """The same for the same call, however its arguments are spelled."""
    try:
        arguments = _normal(toolbox.find(work.job, call.name, *built_in).read(call.arguments))
    except BadCall:
        arguments = call.sendable_arguments or call.arguments
    return _digest_of(call, arguments)


def identities(work: Work, call: ToolCall) -> set[str]:
    """As it was sent too, since a default such as a new UUID makes each reading of the same call another."""
    return {identity(work, call), _digest_of(call, _normal(as_object(call.arguments)))}


def _digest_of(call: ToolCall, arguments: Any) -> str:
    return digest(exact_json.dumps([call.name, arguments], sort_keys=True))[:24]


def _normal(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, datetime) and value.tzinfo:
        with suppress(OverflowError):
            value = value.astimezone(UTC)
    if isinstance(value, BaseModel | dict):
        return {str(name): _normal(inner) for name, inner in dict(value).items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = list(map(_normal, value))
        return items if isinstance(value, list | tuple) else sorted(items, key=str)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return f"{Decimal(str(value)).normalize(Context(prec=MAX_PREC))}"
    return to_jsonable_python(value, fallback=str, bytes_mode="hex")
