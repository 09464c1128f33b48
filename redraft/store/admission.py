"""Letting queued jobs in, a window at a time.

With every job admitted at once, first-in first-out queues move them all in lockstep and none finishes early.
"""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, select, update

from redraft.schemas.moves import Message, Queue
from redraft.schemas.result import Status
from redraft.schemas.tables import batches, jobs
from redraft.store import states, worker_groups
from redraft.store.clock import NOW
from redraft.store.database import Database

# Jobs admitted for each step that the group can run at once: one at work, and one ready behind it.
JOBS_PER_SLOT = 2

_ADVISORY_LOCK = int.from_bytes(b"rd-admit") >> 1
_QUEUED = jobs.c.status == Status.QUEUED
_OF_GROUP = batches.c.worker_group == bindparam("group")
_BATCHES_IN_LINE = select(batches.c.id).where(
    _OF_GROUP, batches.c.sealed, batches.c.paused.is_(None), exists().where(_QUEUED, jobs.c.batch_id == batches.c.id)
)
# A job whose call has failed gives its place up. Only others can show whether it or the service is at fault.
_PLACES = (
    select(jobs.c.batch_id, func.count())
    .join(batches)
    .where(states.IS_ADMITTED, _OF_GROUP, jobs.c.is_failing.is_not(True))
    .group_by(jobs.c.batch_id)
)
_LINE = (
    select(jobs.c.id, jobs.c.rank)
    .where(_QUEUED, jobs.c.batch_id == bindparam("batch"))
    .order_by(jobs.c.rank, jobs.c.position)
    .limit(bindparam("allowed"))
    .with_for_update(skip_locked=True)
)
_ADMIT = update(jobs).where(jobs.c.id.in_(bindparam("chosen"))).values(states.sent()).returning(*states.MESSAGE_COLUMNS)
_STANDINGS = (
    select(jobs.c.batch_id, func.count().label("places"), func.max(jobs.c.rank).label("last_rank"))
    .where(states.IS_ADMITTED)
    .group_by(jobs.c.batch_id)
)
_JOB = select(jobs.c.batch_id, jobs.c.rank).where(jobs.c.id == bindparam("job"))


def admit(db: Database, group: str) -> list[Message]:
    """Fill the group's window, after a look that takes no lock has shown that there is something to do."""
    with db.read() as connection:
        can_admit = any(_allowances(connection, group)[0].values())
    return _fill(db, group) if can_admit else []


def pause(connection: Connection, batch_id: int, why: str, *, since: float | ColumnElement[float]) -> None:
    """Unless it was resumed `since` the work began that met the cause: a person may have mended that meanwhile."""
    # The clock may have been set back.
    is_news = batches.c.resumed_at.is_(None) | (batches.c.resumed_at <= since) | (batches.c.resumed_at > NOW)
    connection.execute(update(batches).where(batches.c.id == batch_id, is_news).values(paused=why))
    # After the batch's row, which is the order in which a save takes the two.
    lock(connection)


def lock(connection: Connection) -> None:
    """Taken to start jobs and to pause a batch, so that a paused batch with nothing running stays so."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))


def _fill(db: Database, group: str) -> list[Message]:
    """Higher priority first, then from the batch that holds fewest places."""
    with db.write() as connection:
        lock(connection)
        allowances, places = _allowances(connection, group)
        candidates = []
        for batch_id, allowed in allowances.items():
            line = connection.execute(_LINE, {"batch": batch_id, "allowed": allowed}).all() if allowed else []
            for place, job in enumerate(line, places[batch_id]):
                # Of equals, the newer batch goes first: it has had fewer turns.
                candidates.append((job.rank, place, -batch_id, job.id))
        most = max(allowances.values(), default=0)
        chosen = [job_id for *_, job_id in sorted(candidates)[:most]]
        messages = states.messages(connection.execute(_ADMIT, {"chosen": chosen}))
    return sorted(messages, key=lambda message: chosen.index(message.job_id))


def window(slots: Mapping[Queue, int] | Counter[str]) -> int:
    """How many jobs are admitted for workers that have these slots, by queue."""
    return JOBS_PER_SLOT * (slots.get(Queue.MODEL, 0) + slots.get(Queue.CHECK, 0))


def is_favoured(db: Database, job_id: str) -> bool:
    """Whether an admitted job outranks another, or belongs to a batch that holds few places beside a larger one."""
    with db.read() as connection:
        job = connection.execute(_JOB, {"job": job_id}).first()
        standings = {batch.batch_id: batch for batch in connection.execute(_STANDINGS)}
    if not job or job.batch_id not in standings:
        return False
    places = standings[job.batch_id].places
    return any(job.rank < batch.last_rank or 2 * places < batch.places for batch in standings.values())


def _allowances(connection: Connection, group: str) -> tuple[dict[int, int], Counter[int]]:
    """How many jobs each batch in line could have admitted, and how many places each batch holds."""
    in_line = connection.scalars(_BATCHES_IN_LINE, {"group": group}).all()
    if not in_line:
        return {}, Counter()
    places = Counter(dict(connection.execute(_PLACES, {"group": group}).all()))
    size = window(worker_groups.slots(connection, group))
    # A batch with no place need not wait for one behind a batch that is slow or rate-limited.
    spare = int(places.total() < 2 * size)
    return {batch: max(size - places.total(), 0 if places[batch] else spare) for batch in in_line}, places
