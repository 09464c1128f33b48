"""Several batches taken together: one cap for them all, and their jobs side by side."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import exists, func, select, update

from redraft.schemas.history import History
from redraft.schemas.result import Reason, Status
from redraft.schemas.tables import batches, calls, comparisons, jobs
from redraft.store import blobs, budgets
from redraft.store.batches import Batch
from redraft.store.chunks import JOBS_AT_ONCE
from redraft.store.database import Database
from redraft.store.locks import lock_batches
from redraft.store.states import IS_LISTED

# Ends the `file` of each of a comparison's batches, and of no job file.
BATCH_SUFFIX = ".arm"
BATCH_IDS = select(batches.c.id).where(batches.c.file.endswith(BATCH_SUFFIX))
# A refusal, or a prompt that grew too long, is the job's own doing. Other failures say nothing about the model.
OWN_FAILURES = (Reason.REFUSED, Reason.INVALID_REQUEST)


@dataclass
class ComparedJob:
    """What a job has come to in one batch."""

    history: History
    job_id: str
    name: str | None
    status: str
    reason: Reason | None
    attempts: int
    input_tokens: int
    output_tokens: int
    cost_usd: Decimal | None
    spec: dict[str, Any]

    @property
    def retried(self) -> bool:
        """Whether a retry gave it more attempts than its limits do."""
        return self.history.earlier_attempts > 0


def side_by_side(db: Database, among: Collection[Batch]) -> Iterator[dict[int, ComparedJob]]:
    """Each job of batches that list the same file, by the batch's id."""
    theirs = jobs.c.batch_id.in_([batch.id for batch in among])
    plain = jobs.c["id", "name", "status", "reason", "attempts", "input_tokens", "output_tokens", "cost_usd", "spec"]
    wanted, step = select(*jobs.c["match", "batch_id", "history"], *plain), JOBS_AT_ONCE // len(among)
    with db.read() as connection:
        last = connection.scalar(select(func.max(jobs.c.position)).where(theirs)) or 0
    for first in range(1, last + 1, step):
        page = wanted.where(theirs, jobs.c.position.between(first, first + step - 1))
        by_match: dict[str, dict[int, ComparedJob]] = defaultdict(dict)
        with db.read() as connection:
            for match, batch_id, history, *values in blobs.read(connection, page, inputs=False):
                by_match[match][batch_id] = ComparedJob(History.model_validate(history), *values)
        yield from by_match.values()


def spent_usd(db: Database, among: Collection[Batch]) -> Decimal | None:
    """What the batches' own calls cost, or None if any had no known price."""
    ids = [batch.id for batch in among]
    unpriced = exists().where(jobs.c.batch_id.in_(ids), IS_LISTED, jobs.c.cost_usd.is_(None))
    with db.read() as connection:
        if connection.scalar(select(unpriced)):
            return None
        return sum(connection.scalars(select(batches.c.spent_usd).where(batches.c.id.in_(ids))), Decimal(0))


def drop_lost(db: Database, batch: Batch) -> None:
    """Take out the jobs that failed through no fault of their own, so that they start anew when they are listed."""
    lost = (jobs.c.status == Status.FAILED) & (jobs.c.batch_id == batch.id) & jobs.c.reason.not_in(OWN_FAILURES)
    with db.write() as connection:
        lock_batches(connection, [batch.id])
        connection.execute(update(jobs).where(lost, IS_LISTED).values(position=None, match=None))


def count_batches(db: Database) -> int:
    with db.read() as connection:
        return connection.execute(select(func.count()).select_from(BATCH_IDS.subquery())).scalar_one()


def batches_of_file(db: Database, file: Path) -> list[Batch]:
    """Those of all its comparisons, whichever models they were of."""
    with db.read() as connection:
        rows = connection.execute(BATCH_IDS.add_columns(batches.c.name, batches.c.file))
        return [Batch(row.id, row.name) for row in rows if row.file.startswith(f"{file}{os.sep}")]


def used_usd(db: Database, among: Collection[Batch]) -> Decimal:
    """What the batches have taken of a cap."""
    with db.read() as connection:
        return sum(budgets.held_usd(connection, [batch.id for batch in among]).values(), Decimal(0))


def cap_of(db: Database, file: Path) -> Decimal | None:
    with db.read() as connection:
        cap: Decimal | None = connection.scalar(select(comparisons.c.max_usd).where(comparisons.c.file == str(file)))
    return cap


def set_cap(db: Database, file: Path, cap: Decimal | None) -> None:
    new = db.insert(comparisons).values(file=str(file), max_usd=cap)
    with db.write() as connection:
        connection.execute(new.on_conflict_do_update(index_elements=["file"], set_={"max_usd": cap}))


def split_cap(db: Database, among: Collection[Batch], cap: Decimal, spenders: Collection[Batch]) -> None:
    """Cap each batch at what it has spent and reserved, and share the rest of `cap` evenly between `spenders`.

    The caps then add up to `cap`, so the workers, who hold each batch to its own, hold them all to that.
    """
    ids = [batch.id for batch in among]
    with db.write() as connection:
        lock_batches(connection, ids)
        # Those that have not left were let in under other caps.
        budgets.hold_unsent(connection, calls.c.batch_id.in_(ids))
        caps = budgets.held_usd(connection, ids)
        for served, spender in enumerate(spenders):
            caps[spender.id] += round(max(cap - sum(caps.values()), Decimal(0)) / (len(spenders) - served), 9)
        for batch_id, own in caps.items():
            connection.execute(update(batches).where(batches.c.id == batch_id).values(max_usd=own))
