"""Finished jobs in bulk, with as much of their traces as a report needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, Text, func, select, tuple_, type_coerce

from redraft.schemas.history import Answer, Attempt, Fault, History
from redraft.schemas.moves import Stage
from redraft.schemas.result import Status
from redraft.schemas.signal import Verdict
from redraft.schemas.tables import job_files, jobs, steps
from redraft.store import blobs
from redraft.store.chunks import JOBS_AT_ONCE
from redraft.store.database import Database
from redraft.store.states import IS_LISTED

_MOST_ALIKE = 500


class JobUsage(NamedTuple):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    # Billionths of a dollar.
    cost: int | None


class ModelCall(NamedTuple):
    model: str
    attempt: int
    spent: JobUsage


@dataclass
class FinishedJob:
    """A job that has ended. Its spending, calls and faults include its children's."""

    status: str
    reason: str | None
    spec: dict[str, Any]
    history: History
    spent: JobUsage
    pruned: bool
    job_id: str = ""
    name: str | None = None
    has_children: bool = False
    calls: list[ModelCall] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # The attempts of earlier rounds, by number. Only the trace has them.
    earlier: dict[int, Attempt] = field(default_factory=dict)
    # Whether each of those passed the first time that it was checked.
    passed_when_made: dict[int, bool] = field(default_factory=dict)


class FinishedPage(NamedTuple):
    jobs: list[FinishedJob]
    # Each stage, with its steps and their seconds.
    stages: list[tuple[str, int, float]]


def read(db: Database, which: ColumnElement[bool]) -> FinishedPage:
    """Those of these jobs that have ended and are results of their batch. All of them are held at once."""
    columns = (*jobs.c["id", "name", "step", "status", "reason", "spec", "history"], *_spending(jobs))
    with db.read() as connection:
        wanted = select(*columns).where(which, jobs.c.cursor > 0, IS_LISTED)
        found = {}
        for job_id, name, step, status, reason, spec, stored, *spent in blobs.read(connection, wanted, inputs=False):
            history, pruned = History.model_validate(stored), step > 1
            found[job_id] = FinishedJob(status, reason, spec, history, JobUsage(*spent), pruned, job_id, name)
        if not found:
            return FinishedPage([], [])
        owners = found | _children(connection, found)
        _add_calls(connection, owners)
        _add_faults(connection, owners)
        _add_earlier_rounds(connection, {job_id: job for job_id, job in found.items() if job.history.earlier_attempts})
        timed = select(steps.c.stage, func.count(), func.sum(steps.c.seconds)).where(steps.c.job_id.in_(owners))
        stages = [(stage, count, seconds) for stage, count, seconds in connection.execute(timed.group_by("stage"))]
    return FinishedPage(list(found.values()), stages)


def specs(db: Database, which: ColumnElement[bool]) -> Iterator[dict[str, Any]]:
    """Of those of these jobs that are results of their batch, ended or not."""
    order = jobs.c["batch_id", "position", "id"]
    wanted = select(jobs.c.spec, *order).where(which, IS_LISTED).order_by(*order).limit(JOBS_AT_ONCE)
    page = wanted
    while True:
        with db.read() as connection:
            rows = blobs.read(connection, page, inputs=False)
        if not rows:
            return
        yield from (row.spec for row in rows)
        page = wanted.where(tuple_(*order) > tuple(rows[-1][1:]))


def _spending(table: Table) -> list[ColumnElement[Any]]:
    return [*(table.c[name] for name in JobUsage._fields[:-1]), type_coerce(table.c.cost_usd, BigInteger)]


def _children(connection: Connection, roots: dict[str, FinishedJob]) -> dict[str, FinishedJob]:
    rows = connection.execute(select(jobs.c.id, jobs.c.root_id).where(jobs.c.root_id.in_(roots)))
    owners = {job_id: roots[root_id] for job_id, root_id in rows}
    for root in owners.values():
        root.has_children = True
    return owners


def _add_calls(connection: Connection, owners: dict[str, FinishedJob]) -> None:
    wanted = select(*steps.c["job_id", "number", "model", "attempt"], *_spending(steps)).where(
        steps.c.job_id.in_(owners), steps.c.model.is_not(None) | (steps.c.number == 1)
    )
    for job_id, number, model, attempt, *spent in connection.execute(wanted):
        # A job that was pruned and then retried has steps, but not its first.
        if number == 1 and job_id == owners[job_id].job_id:
            owners[job_id].pruned = False
        if model:
            owners[job_id].calls.append(ModelCall(model, attempt, JobUsage(*spent)))


def _add_faults(connection: Connection, owners: dict[str, FinishedJob]) -> None:
    # A stage that raises goes to the supervisor. The two tests spare most prompts from being read.
    likely = (steps.c.decision == Stage.SUPERVISE) & type_coerce(steps.c.body, Text).contains('"fault"')
    wanted = select(steps.c.job_id, steps.c.body).where(steps.c.job_id.in_(owners), likely)
    for job_id, body in blobs.read(connection, wanted, inputs=False):
        if fault := body.get("fault"):
            owners[job_id].faults.append(Fault.model_validate(fault))


def _add_earlier_rounds(connection: Connection, retried: dict[str, FinishedJob]) -> None:
    wanted = select(*steps.c["job_id", "stage", "attempt", "model", "body"]).where(
        steps.c.job_id.in_(retried), steps.c.stage.in_((Stage.ACT, Stage.FIX, Stage.CHECK)), steps.c.attempt > 0
    )
    for job_id, stage, number, model, body in blobs.read(connection, wanted.order_by(steps.c.number), inputs=False):
        job = retried[job_id]
        if number > job.history.earlier_attempts:
            continue
        attempt = job.earlier.setdefault(number, Attempt(number=number))
        if stage == Stage.CHECK:
            attempt.verdicts = [Verdict.model_validate(verdict) for verdict in body.get("verdicts", attempt.verdicts)]
            # Where pruning took the answer's step, it took that first check too.
            if attempt.answer and "signal" in body:
                job.passed_when_made.setdefault(number, body["signal"]["ok"])
        elif model:
            attempt.model, attempt.fresh = model, stage == Stage.ACT
        if "answer" in body:
            attempt.answer = Answer(text=body["answer"])


def costs_of_alike(db: Database, file: str, spec: dict[str, Any]) -> list[Decimal]:
    """Of the latest jobs from this file that were submitted with this spec's models and limits, and have ended."""
    has_ended = jobs.c.status.in_((Status.PASSED, Status.UNRESOLVED)) & jobs.c.cost_usd.is_not(None)
    theirs = jobs.c.batch_id.in_(select(job_files.c.batch_id).where(job_files.c.path == file)) & (jobs.c.file == file)
    latest = select(*jobs.c["spec", "history", "cost_usd"]).where(theirs, has_ended).order_by(jobs.c.cursor.desc())
    shape = ("model", "batch_api", "reflect", "max_attempts")
    with db.read() as connection:
        rows = blobs.read(connection, latest.limit(_MOST_ALIKE), inputs=False)
    # Those that were retried with another model are the dear ones, so they may not drop out.
    submitted = ((row.spec | row.history.get("as_submitted", {}), row.cost_usd) for row in rows)
    return [cost for given, cost in submitted if all(given.get(name) == spec.get(name) for name in shape)]
