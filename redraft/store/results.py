"""Reading jobs back: results, the feed of finished jobs, and traces."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection, Select, bindparam, exists, select, tuple_

from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, SetupError
from redraft.schemas.fields import explain
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.result import UNFINISHED, Approval, Reason, Result, Status, Usage
from redraft.schemas.step import Step
from redraft.schemas.tables import batches, jobs, steps
from redraft.schemas.text import one_line
from redraft.store import blobs
from redraft.store.batches import Batch
from redraft.store.chunks import JOBS_AT_ONCE
from redraft.store.database import AnyRow, Database
from redraft.store.states import IS_HELD, IS_LISTED, shown

SHORT_ID = 8

JOBS = (
    select(*jobs.c["id", "name", "position", "cursor", "status", "reason", "detail", "step", "spec", "history"])
    .add_columns(*jobs.c["attempts", "cost_usd", *Usage.model_fields], batches.c.name.label("batch"), batches.c.paused)
    .join_from(jobs, batches)
)
_descendant = jobs.alias("descendant")
NEEDS_APPROVAL = (jobs.c.reason == Reason.APPROVAL) | (
    (jobs.c.reason == Reason.CHILDREN)
    & exists().where(_descendant.c.root_id == jobs.c.id, _descendant.c.reason == Reason.APPROVAL)
)
_JOB = JOBS.add_columns(jobs.c.batch_id, jobs.c.workspace_id).where(jobs.c.id == bindparam("job"))
_EXISTS = select(jobs.c.id).where(jobs.c.id == bindparam("job"))
_SETTLED = JOBS.where(
    jobs.c.id.in_(bindparam("job_ids")), jobs.c.status.not_in(UNFINISHED) | IS_HELD | NEEDS_APPROVAL
).order_by(jobs.c.cursor)


@dataclass(frozen=True)
class StoredJob:
    job: Job
    batch: Batch
    history: History
    workspace_id: str | None
    result: Result
    # Whether it is among its batch's results. A child is not, nor a job that was replaced or taken out.
    is_listed: bool


def get(db: Database, job_id: str) -> StoredJob:
    with db.read() as connection:
        row = blobs.first(connection, _JOB, {"job": job_id})
        if row is None:
            raise _no_job(db, job_id)
        result = _result(connection, row)
    try:
        job, history = Job.model_validate(row.spec), History.model_validate(row.history)
    except ValidationError as error:
        raise SetupError(f"job {job_id[:SHORT_ID]} needs a newer Redraft: {explain(error)}") from None
    return StoredJob(job, Batch(row.batch_id, row.batch), history, row.workspace_id, result, row.position is not None)


def require(db: Database, job_id: str) -> None:
    with db.read() as connection:
        if not connection.scalar(_EXISTS, {"job": job_id}):
            raise _no_job(db, job_id)


def _no_job(db: Database, job_id: str) -> InputError:
    return InputError(f"no job {job_id!r} in {db}")


def find(db: Database, name: str) -> StoredJob:
    """A job by its `id`, by BATCH/ID, or by the start of its `job_id`."""
    batch, _, own_name = name.partition("/")
    ways: list[ColumnElement[bool]] = [
        (jobs.c.name == name) & IS_LISTED,
        (batches.c.name == batch) & (jobs.c.name == own_name) & IS_LISTED,
    ]
    if len(name) >= 4 and name.isascii() and name.isalnum():
        ways.append(jobs.c.id.between(name, name + "z"))
    for way in ways:
        with db.read() as connection:
            rows = connection.execute(select(jobs.c.id, batches.c.name).join(batches).where(way).limit(5)).all()
        if len(rows) == 1:
            return get(db, rows[0].id)
        if rows:
            choices = ", ".join(f"{job_id[:SHORT_ID]} (batch {batch})" for job_id, batch in rows)
            raise InputError(f"{name!r} could be more than one job; name one of {choices}")
    raise InputError(f"no job {name!r}; `redraft results BATCH` lists a batch's jobs")


def of_batch(db: Database, batch: Batch, *conditions: ColumnElement[bool]) -> Iterator[Result]:
    """A result for each of the batch's jobs, in the order of their file."""
    order = (jobs.c.position, jobs.c.id)
    page = JOBS.where(jobs.c.batch_id == batch.id, *conditions).order_by(*order).limit(JOBS_AT_ONCE)
    after: ColumnElement[bool] = IS_LISTED
    while True:
        with db.read() as connection:
            rows = blobs.read(connection, page.where(after), inputs=False)
            page_of_results = [_result(connection, row) for row in rows]
        yield from page_of_results
        if len(rows) < JOBS_AT_ONCE:
            return
        after = tuple_(*order) > (rows[-1].position, rows[-1].id)


def unresolved_or_failed(db: Database, batch: Batch) -> Iterator[Result]:
    return of_batch(db, batch, jobs.c.status.in_((Status.UNRESOLVED, Status.FAILED)))


def finished_after(db: Database, cursor: int, batch: str | None = None) -> list[Result]:
    """The feed's next page."""
    page = JOBS.where(jobs.c.cursor > cursor, jobs.c.parent_id.is_(None)).order_by(jobs.c.cursor).limit(JOBS_AT_ONCE)
    return read(db, page.where(batches.c.name == batch) if batch else page)


def settled(db: Database, job_ids: Collection[str]) -> list[Result]:
    """The results of those of these jobs that have ended or need a person, in finishing order."""
    return read(db, _SETTLED, job_ids=list(job_ids))


def children(db: Database, job_id: str) -> list[Result]:
    return read(db, JOBS.where(jobs.c.parent_id == job_id).order_by(jobs.c.created_at))


def read(db: Database, query: Select[*tuple[Any, ...]], **parameters: Any) -> list[Result]:
    """The results of a query that narrows JOBS."""
    with db.read() as connection:
        return [_result(connection, row) for row in blobs.read(connection, query, parameters, inputs=False)]


def approval_of(row: AnyRow) -> Approval:
    """A job keeps its step's number while it waits, and no two of its requests have the same."""
    consent = row.history["consent"]
    return Approval(
        id=f"{row.id[:SHORT_ID]}-{row.step}",
        job_id=row.id,
        why=consent["why"],
        tool=consent.get("tool"),
        arguments=exact_json.loads(consent.get("arguments", "null").strip() or "{}"),
    )


def trace(db: Database, job_id: str) -> list[Step]:
    with db.read() as connection:
        rows = blobs.read(connection, select(steps).where(steps.c.job_id == job_id).order_by(steps.c.number))
        return [Step.model_validate({**row._mapping, **row.body, "usage": _usage(row)}) for row in rows]


def _usage(row: AnyRow) -> Usage:
    return Usage.model_validate(row, from_attributes=True)


def _asker(connection: Connection, row: AnyRow) -> AnyRow | None:
    """The job itself or a descendant, if one waits for a person."""
    if row.reason != Reason.CHILDREN:
        return row if row.reason == Reason.APPROVAL else None
    asking = select(jobs).where(jobs.c.root_id == row.id, jobs.c.reason == Reason.APPROVAL)
    return blobs.first(connection, asking.order_by(jobs.c.id).limit(1))


def _result(connection: Connection, row: AnyRow) -> Result:
    status, reason, detail = shown(row.status, row.paused), row.reason, row.detail
    if asker := _asker(connection, row):
        reason, detail = Reason.APPROVAL, asker.detail
    elif row.paused and status == Status.WAITING:
        reason, detail = Reason.PAUSED, row.paused
    history = History.model_validate(row.history)
    attempt = history.outcome(reason)
    consent = history.current.consent
    is_unknown = consent and (consent.interrupted or (consent.state == "started" and reason != Reason.TOOL_ERROR))
    if consent and is_unknown and status not in UNFINISHED:
        detail = "; ".join(filter(None, [detail, f"{consent.tool} was interrupted, and may have had its effect"]))
    if attempt and attempt.left_out:
        paths = one_line(", ".join(finding.where or "" for finding in attempt.left_out), 300)
        detail = "; ".join(filter(None, [detail, f"left out of the answer: edits to {paths}, which may not change"]))
    answer: Any = attempt.answer.text if attempt and attempt.answer else None
    if answer is not None and row.spec["answer"] == "json":
        answer = exact_json.loads(answer)
    return Result(
        id=row.name,
        job_id=row.id,
        batch=row.batch,
        status=status,
        reason=reason,
        detail=detail,
        attempts=row.attempts,
        answer=answer,
        signal=attempt.signal if attempt and attempt.checked else None,
        shortcuts=history.shortcuts,
        corrected=bool(history.correction),
        row=row.spec["row"],
        metadata=row.spec["metadata"],
        usage=_usage(row),
        cost_usd=row.cost_usd,
        unknown_usd=float(history.unknown_usd),
        approval=approval_of(asker) if asker else None,
        cursor=row.cursor,
        checks=[spec["type"] for spec in row.spec["check"] if not spec.get("advisory")],
    )
