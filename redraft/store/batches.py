"""Batches: naming them, deciding which worker group runs them, and their progress."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from pathlib import Path

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Executable, bindparam, case, exists, func, or_, select, update

from redraft.schemas.errors import InputError, unknown
from redraft.schemas.paths import stable_path
from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.tables import batches, calls, job_files, jobs
from redraft.store import budgets, call_states, families, finished, states, waves, worker_groups
from redraft.store.clock import NOW
from redraft.store.database import Database

_RESUMED = {"paused": None, "resumed_at": NOW}
_THIS = batches.c.id == bindparam("batch")
_BATCHES = select(batches.c.id, batches.c.name).order_by(batches.c.id)
_UNFINISHED = _BATCHES.where(
    batches.c.id.in_(bindparam("ids")), exists().where(jobs.c.status.in_(UNFINISHED), jobs.c.batch_id == batches.c.id)
)
_WITH_OTHER_GROUP = _UNFINISHED.where(batches.c.worker_group != bindparam("group"), batches.c.paused.is_(None))
_OF_UNFINISHED_JOBS = _BATCHES.where(
    batches.c.id.in_(select(jobs.c.batch_id).where(jobs.c.id.in_(bindparam("ids")), jobs.c.finished_at.is_(None)))
)
_RUNNING, *_TO_COME = (
    exists().where(jobs.c.batch_id == bindparam("batch"), state)
    for state in (
        jobs.c.status == Status.RUNNING,
        jobs.c.status == Status.QUEUED,
        jobs.c.reason == Reason.BACKOFF,
        families.CAN_WAKE,
        jobs.c.reason == Reason.BATCH_API,
    )
)
_PARTLY_IN = select(job_files.c.path).where(
    job_files.c.batch_id == bindparam("batch"), job_files.c.adding_until.is_not(None)
)
_IS_GROWING = _PARTLY_IN.where(job_files.c.adding_until > NOW).exists()
_MAY_GO_ON = batches.c.paused.is_(None) & (batches.c.sealed | ~_PARTLY_IN.exists())
_WAITING_FOR = (
    select(jobs.c.detail)
    .where(jobs.c.reason == Reason.BACKOFF, jobs.c.batch_id == bindparam("batch"))
    .order_by(jobs.c.is_failing.is_(True).desc(), jobs.c.position)
    .limit(1)
)
_HAS_CALLS = exists().where(waves.IS_UNACCOUNTED, calls.c.batch_id == bindparam("batch"))
_AT_WORK = select(_RUNNING | _IS_GROWING | (_MAY_GO_ON & or_(*_TO_COME, _HAS_CALLS))).where(_THIS)
# Billed, though no job has taken them yet. A pause can keep it so.
_RETURNED_USD = select(func.sum(calls.c.usd)).where(
    calls.c.state == call_states.DONE, calls.c.batch_id == bindparam("batch")
)
_SPENT_USD = select(batches.c.spent_usd).where(_THIS)
_KIND = case(
    (jobs.c.status != Status.PASSED, jobs.c.status),
    (jobs.c.reason == Reason.ALREADY_PASSING, "already_passing"),
    (jobs.c.reason == Reason.CORRECTED, "corrected"),
    (jobs.c.attempts <= 1, "passed_first_try"),
    else_="passed_after_repair",
).label("kind")
_COUNTS = (
    select(_KIND, batches.c.paused, func.count(), func.count(jobs.c.cost_usd), func.sum(jobs.c.spent_usd))
    .join_from(jobs, batches)
    .where(_THIS, states.IS_LISTED)
    .group_by("kind", batches.c.paused)
)


@dataclass(frozen=True)
class Batch:
    id: int
    name: str


class Progress(BaseModel):
    """A batch's jobs, counted by status. `passed` is the sum of the four counts after it."""

    batch: str
    jobs: int
    queued: int
    running: int
    waiting: int
    passed: int
    passed_first_try: int
    passed_after_repair: int
    already_passing: int
    corrected: int
    accepted: int
    unresolved: int
    failed: int
    cancelled: int
    # Why the batch is paused, if it is.
    paused: str | None
    # Otherwise, why some of its jobs are waiting to try again, if any are.
    waiting_for: str | None
    # What it has sent to a provider's batch API, and has no results of yet.
    awaiting: str | None
    cost_usd: float | None
    # The most that calls which broke off, or under a cap died with their worker, may have cost besides.
    unknown_usd: float
    # What a cap counts besides: the cost of jobs that were replaced, removed or pruned.
    removed_usd: float
    max_usd: float | None
    # The job files of which only some jobs are in.
    partly_in: list[str] = Field(exclude=True)

    @property
    def unfinished(self) -> int:
        return self.queued + self.running + self.waiting


def named(db: Database, name: str, group: str) -> Batch:
    """The batch of that name, created if it is new."""
    if not name.strip() or len(name) > 200 or not name.isprintable():
        raise InputError(f"a batch's name is 1 to 200 printable characters, not {name[:210]!r}")
    return _find_or_create(db, batches.c.name == name, [name], worker_group=group)


def for_file(db: Database, file: Path, group: str) -> Batch:
    """The batch named after a job file. A namesake from another folder gets a number."""
    names = (file.stem if number == 1 else f"{file.stem}-{number}" for number in count(1))
    return _find_or_create(db, batches.c.file == str(file), names, worker_group=group, file=str(file))


def existing(db: Database, name: str | None, file: Path) -> Batch | None:
    """The one that `named`, or with no name `for_file`, would find."""
    return next(iter(listing(db, batches.c.file == str(file) if name is None else batches.c.name == name)), None)


def _find_or_create(db: Database, wanted: ColumnElement[bool], names: Iterable[str], **values: str) -> Batch:
    untried = iter(names)
    while not (found := listing(db, wanted)):
        with db.write() as connection:
            row = {"name": next(untried), "sealed": True, "created_at": NOW, **values}
            connection.execute(db.insert(batches).values(row).on_conflict_do_nothing())
    return found[0]


def find(db: Database, name: str) -> Batch:
    """A batch by its name, or by the job file that it is named after."""
    # The first release kept the resolved path.
    files = [str(stable_path(Path(name))), str(Path(name).resolve())]
    found = listing(db, (batches.c.name == name) | batches.c.file.in_(files))
    if not found:
        raise InputError(unknown("batch", name, [batch.name for batch in listing(db)[-20:]]))
    return next((batch for batch in found if batch.name == name), found[0])


def listing(db: Database, *conditions: ColumnElement[bool]) -> list[Batch]:
    return _read(db, _BATCHES.where(*conditions))


def _read(db: Database, query: Executable, **parameters: object) -> list[Batch]:
    with db.read() as connection:
        return [Batch(*row) for row in connection.execute(query, parameters)]


def unfinished(db: Database, among: Iterable[Batch]) -> list[Batch]:
    """Those of these batches that have work to do."""
    return _read(db, _UNFINISHED, ids=[batch.id for batch in among])


def with_other_group(db: Database, among: Iterable[Batch], group: str) -> list[Batch]:
    """Those of these batches that could go on, and belong to another group."""
    return _read(db, _WITH_OTHER_GROUP, ids=[batch.id for batch in among], group=group)


def with_unfinished(db: Database, job_ids: Collection[str]) -> list[Batch]:
    """The batches of those of these jobs that have not ended."""
    return _read(db, _OF_UNFINISHED_JOBS, ids=list(job_ids))


def adopt(db: Database, batch_id: int, group: str) -> bool:
    """Make a batch this group's and let it go on, unless its own group is alive. Returns whether it is this group's."""
    owner = select(batches.c.worker_group).where(batches.c.id == batch_id)
    with db.read() as connection:
        seen: str = connection.execute(owner).scalar_one()
        if seen == group or worker_groups.is_alive(connection, seen):
            return seen == group
    with db.write() as connection:
        if connection.scalar(owner.with_for_update(key_share=True)) != seen:
            return False
        connection.execute(update(batches).where(batches.c.id == batch_id).values(worker_group=group, **_RESUMED))
        # Their messages went to the old group's queues, and their claims died with it.
        was_claimed = case((jobs.c.token.is_(None), 0), else_=1)
        in_flight = update(jobs).where(jobs.c.batch_id == batch_id, jobs.c.status == Status.RUNNING)
        # One that has lost too many is left for the rescuer to end.
        in_flight = in_flight.where(jobs.c.token.is_(None) | (jobs.c.lost_leases + 1 < states.MAX_LOST_LEASES))
        connection.execute(in_flight.values(states.queued() | {"lost_leases": jobs.c.lost_leases + was_claimed}))
    return True


def set_sealed(db: Database, batch: Batch, sealed: bool) -> None:
    with db.write() as connection:
        connection.execute(update(batches).where(batches.c.id == batch.id).values(sealed=sealed))


def models_to_come(db: Database, batch: Batch) -> set[str]:
    not_passed = (jobs.c.batch_id == batch.id) & (jobs.c.status != Status.PASSED)
    # Not validated, since a newer release may have stored them.
    models = (model for spec in finished.specs(db, not_passed) for model in spec["model"])
    return {model if isinstance(model, str) else model["name"] for model in models}


def is_sealed(db: Database, batch: Batch) -> bool:
    return bool(listing(db, batches.c.id == batch.id, batches.c.sealed))


def resume(db: Database, batch: Batch) -> None:
    with db.write() as connection:
        connection.execute(update(batches).where(batches.c.id == batch.id).values(_RESUMED))
    # Not the others: a request to create one may still be on its way.
    waves.poll_now(db, batch.id, waves.HAS_LEFT)


def progress(db: Database, batch: Batch) -> Progress:
    with db.read() as connection:
        # First, so that what a job spends between the two reads is not taken for a removed one's.
        spent_usd = connection.scalar(_SPENT_USD, {"batch": batch.id}) or Decimal(0)
        rows = connection.execute(_COUNTS, {"batch": batch.id}).all()
        returned_usd = connection.scalar(_RETURNED_USD, {"batch": batch.id}) or Decimal(0)
        unknown_usd = budgets.unknown_usd(connection, batch.id)
        partly_in = connection.scalars(_PARTLY_IN, {"batch": batch.id}).all()
        waiting_for = connection.scalar(_WAITING_FOR, {"batch": batch.id})
        awaiting = waves.awaited(connection, batch.id)

    counts = Counter[str]()
    for kind, why, number, _, _ in rows:
        counts[states.shown(kind, why)] += number
    paused = rows[0].paused if rows and (awaiting or any(counts[status] for status in UNFINISHED)) else None
    all_priced = all(priced == number for _, _, number, priced, _ in rows)
    listed_usd = sum((cost for *_, cost in rows), Decimal(0))
    passes = ("passed_first_try", "passed_after_repair", "already_passing", "corrected")
    return Progress(
        batch=batch.name,
        jobs=counts.total(),
        passed=sum(counts[kind] for kind in passes),
        paused=paused,
        waiting_for=None if paused else waiting_for,
        awaiting=awaiting,
        partly_in=partly_in,
        unknown_usd=unknown_usd,
        max_usd=budgets.cap_of(db, batch.id),
        cost_usd=float(listed_usd + returned_usd) if all_priced else None,
        # Earlier releases rounded the two apart.
        removed_usd=max(round(spent_usd - listed_usd, 6), 0),
        **{kind: counts[kind] for kind in (*passes, *Status) if kind != Status.PASSED},
    )


def is_settled(db: Database, batch: Batch) -> bool:
    """Whether nothing more will happen until a person acts. Unlike `progress`, it is quick for any size."""
    with db.read() as connection:
        return not connection.scalar(_AT_WORK, {"batch": batch.id})
