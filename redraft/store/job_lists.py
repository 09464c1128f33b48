"""Lists of jobs for people: filtered, searched, and a page at a time."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Text,
    and_,
    bindparam,
    case,
    or_,
    select,
    true,
    tuple_,
    type_coerce,
)

from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.result import Reason, Status
from redraft.schemas.tables import batches, jobs
from redraft.schemas.text import LINE_OR_SENTENCE_END
from redraft.store import blobs, results
from redraft.store.database import AnyRow, Database
from redraft.store.states import IS_HELD, IS_LISTED

PAGE = 50
# No index can find text, so a search reads rows for this long, and the next page goes on from there.
SEARCH_SECONDS = 0.12
_SLICE = 500

Line = AnyRow

_PAUSED_BATCHES = select(batches.c.id).where(batches.c.paused.is_not(None))
# As in a job's result: an approval comes before a pause.
_HELD = IS_HELD & results.NEEDS_APPROVAL.is_not(True)
_STATUS = case((_HELD, Status.WAITING.value), else_=jobs.c.status).label("status")
_REASON = case(
    (results.NEEDS_APPROVAL, Reason.APPROVAL.value), (_HELD, Reason.PAUSED.value), else_=jobs.c.reason
).label("reason")
_LINES = select(
    *jobs.c["id", "name", "batch_id", "parent_id", "detail", "attempts", "cost_usd", "spec", "created_at"],
    _STATUS,
    _REASON,
    batches.c.name.label("batch"),
).join(batches)

_SEARCHED = select(jobs.c.spec, jobs.c.detail).where(jobs.c.id == bindparam("job"))
# Every job has one of a few words in each of these.
_CHOICES = ("answer", "if_passing", "on_repeat", "reflect")
# Elsewhere a number is a limit, and most are defaults.
_DATA = ("row", "metadata")


@dataclass(frozen=True)
class Filter:
    batch_id: int | None = None
    status: Status | None = None
    reason: Reason | None = None
    # Only jobs that took more than one attempt.
    repeated: bool = False
    search: str = ""


@dataclass(frozen=True)
class JobPage:
    lines: list[Line]
    # The job after which the next page starts, unless the list ends here.
    next_after: str | None


def page(db: Database, wanted: Filter, after: str | None = None) -> JobPage:
    """The last submitted first. A page that ran out of time is short, and still has a next."""
    found: list[str] = []
    stop_at, next_after = time.monotonic() + SEARCH_SECONDS, None
    with db.read() as connection:
        for job_id, may_match in _candidates(connection, wanted, after):
            matches = may_match and (not wanted.search or _holds(connection, job_id, wanted.search))
            if matches and len(found) == PAGE:
                next_after = found[-1]
                break
            found += [job_id] if matches else []
            if not matches and time.monotonic() > stop_at:
                next_after = job_id
                break
        lines = {line.id: line for line in blobs.read(connection, _LINES.where(jobs.c.id.in_(found)), inputs=False)}
    return JobPage([lines[job_id] for job_id in found if job_id in lines], next_after)


def named(db: Database, name: str) -> list[Line]:
    """The one job that `redraft show` would take this name for, if there is one."""
    with suppress(InputError):
        return _lines(db, jobs.c.id == results.find(db, name).result.job_id)
    return []


def line(db: Database, job_id: str) -> Line | None:
    return next(iter(_lines(db, jobs.c.id == job_id)), None)


def children(db: Database, job_id: str) -> list[Line]:
    return _lines(db, jobs.c.parent_id == job_id)


def roots(db: Database, job_ids: list[str]) -> dict[str, str]:
    """For the children among these jobs, what the submitted job that each stems from is called."""
    root = jobs.alias("root")
    query = select(jobs.c.id, root.c.name, root.c.id).join_from(jobs, root, jobs.c.root_id == root.c.id)
    with db.read() as connection:
        rows = connection.execute(query.where(jobs.c.id.in_(job_ids)))
        return {child: name or root_id[: results.SHORT_ID] for child, name, root_id in rows}


def _lines(db: Database, which: ColumnElement[bool]) -> list[Line]:
    with db.read() as connection:
        return list(blobs.read(connection, _LINES.where(which).order_by(jobs.c.created_at, jobs.c.name), inputs=False))


def _candidates(connection: Connection, wanted: Filter, after: str | None) -> Iterator[tuple[str, bool]]:
    scopes: list[tuple[Any, ...]] = [tuple(filter(None, (wanted.status, wanted.batch_id)))]
    if wanted.status == Status.WAITING:
        # Those that wait for a paused batch are stored as queued.
        paused = connection.scalars(_PAUSED_BATCHES.order_by(batches.c.id.desc()))
        scopes += [(Status.QUEUED, batch_id) for batch_id in paused if wanted.batch_id in (None, batch_id)]
        if after and (reached := _place(connection, [jobs.c.status, jobs.c.batch_id], after)) in scopes:
            scopes = scopes[scopes.index(reached) :]
    for number, scope in enumerate(scopes):
        yield from _walk(connection, wanted, scope, None if number else after)


def _walk(
    connection: Connection, wanted: Filter, scope: tuple[Any, ...], after: str | None
) -> Iterator[tuple[str, bool]]:
    """Jobs in the order of an index, so that nothing is sorted, each with whether it may meet the rest of the filter.

    The scope's status and batch lead that index, and are given as a range of it. Told that they are equal to
    something, PostgreSQL leaves them out of the order, and may then take another index and sort a whole batch.
    """
    index = jobs.c["status", "batch_id", "rank", "position"] if wanted.status else jobs.c["batch_id", "position"]
    # Two files in one batch can give two jobs one position.
    key = [*index, jobs.c.id]
    walk = select(_matches(connection, wanted), *key).where(IS_LISTED)
    walk = walk.where(tuple_(*key[: len(scope)]) >= scope) if scope else walk
    walk = walk.order_by(*(column.desc() for column in key)).limit(_SLICE)
    last = scope + _place(connection, key[len(scope) :], after) if after else scope
    while True:
        # Not `<`: PostgreSQL guesses from the first column alone, would expect no rows, and would scan the table.
        rows = connection.execute(walk.where(tuple_(*key[: len(last)]) <= last) if last else walk).all()
        yield from ((row.id, row.matches) for row in rows if row.id != after)
        if len(rows) < _SLICE:
            return
        last, after = tuple(rows[-1][1:]), rows[-1].id


def _place(connection: Connection, key: list[Any], job_id: str) -> tuple[Any, ...]:
    place = connection.execute(select(*key).where(jobs.c.id == job_id, IS_LISTED)).first()
    if place is None:
        raise InputError("the job that this page starts after has left its batch; go back to the first page")
    return tuple(place)


def _matches(connection: Connection, wanted: Filter) -> ColumnElement[bool]:
    conditions = [_REASON.is_not_distinct_from(wanted.reason)] if wanted.reason else []
    conditions += [~_HELD] if wanted.status == Status.QUEUED else []
    conditions += [jobs.c.attempts > 1] if wanted.repeated else []
    if wanted.search:
        # A task may be stored in two parts, with a line or a sentence ending between them.
        part = max(LINE_OR_SENTENCE_END.split(wanted.search), key=len)
        as_stored = exact_json.dumps(part)[1:-1]
        sought = [(type_coerce(jobs.c.spec, Text), as_stored), (jobs.c.detail, wanted.search)]
        # SQLite's LIKE ignores case as it is, and lowering every row first would double the time.
        operator = "contains" if connection.dialect.name == "sqlite" else "icontains"
        in_row = (getattr(column, operator)(text, autoescape=True) for column, text in sought)
        conditions.append(or_(*in_row, blobs.may_hold(connection, part)))
    return and_(true(), *conditions).label("matches")


def _holds(connection: Connection, job_id: str, text: str) -> bool:
    """Whether the text is in one of the job's values. SQL finds it in the names of fields too, and in prompts."""
    spec, detail = blobs.first(connection, _SEARCHED, {"job": job_id}) or ({}, None)
    fields = (_values(value, numbers=name in _DATA) for name, value in spec.items() if name not in _CHOICES)
    return any(text.lower() in value.lower() for value in chain([detail or ""], *fields))


def _values(value: Any, *, numbers: bool) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item, numbers=numbers)
    elif isinstance(value, str):
        yield value
    elif numbers and value is not None:
        yield exact_json.dumps(value)
