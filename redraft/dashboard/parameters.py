"""A request's parameters. Whatever is wrong with one becomes an error that says so."""

from enum import StrEnum
from typing import TypeVar
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request

from redraft.schemas.errors import InputError, unknown
from redraft.schemas.text import storable
from redraft.store import job_lists, overview
from redraft.store.database import Database

MAX_QUERY_CHARS = 200
MAX_FORM_BYTES = 100_000

_Choice = TypeVar("_Choice", bound=StrEnum)


def database(request: Request) -> Database:
    db: Database = request.app.state.submitter.db
    return db


def text(request: Request, name: str) -> str:
    """From the path, or else the query."""
    value: str = request.path_params.get(name) or request.query_params.get(name, "")
    if len(value) > MAX_QUERY_CHARS:
        raise InputError(f"`{name}` may have {MAX_QUERY_CHARS} characters, and has {len(value):,}")
    return storable(value.strip())


def number(request: Request, name: str) -> int | None:
    value = text(request, name)
    if value and not (value.isascii() and value.isdigit() and 0 < int(value) < 2**31):
        raise InputError(f"`{name}` is a number from 1 to {2**31 - 1:,}, not {value!r}")
    return int(value) if value else None


def choice(request: Request, name: str, among: type[_Choice]) -> _Choice | None:
    value = text(request, name)
    try:
        return among(value) if value else None
    except ValueError:
        raise InputError(unknown(name, value, map(str, among))) from None


def batch(request: Request) -> overview.BatchOverview | None:
    """None if the request names none."""
    batch_id = number(request, "batch")
    found = overview.one(database(request), batch_id) if batch_id else None
    if batch_id and not found:
        raise HTTPException(404, f"there is no batch number {batch_id}")
    return found


def job(request: Request) -> job_lists.Line:
    job_id = text(request, "job")
    if not (found := job_lists.line(database(request), job_id)):
        raise HTTPException(404, f"there is no job {job_id!r}; it may have been pruned")
    return found


async def form(request: Request, max_bytes: int = MAX_FORM_BYTES) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(413, f"a form may have {max_bytes:,} bytes")
    return {name: storable(value) for name, value in parse_qsl(body.decode(errors="replace"), keep_blank_values=True)}
