"""Letting queued jobs in, a window at a time.

With every job admitted at once, first-in first-out queues move them all in lockstep and none finishes early.
"""

from collections import Counter

from sqlalchemy import Connection, exists, func, select, update

from redraft.schemas.moves import Message, Queue
from redraft.schemas.result import Status
from redraft.schemas.tables import batches, jobs
from redraft.store import roster, states
from redraft.store.database import Database

# Jobs admitted for each step that the crew can run at once: one at work, and one ready behind it.
JOBS_PER_SLOT = 2

_ADVISORY_LOCK = int.from_bytes(b"rd-admit") >> 1
_QUEUED = jobs.c.status == Status.QUEUED


def admit(db: Database, crew: str) -> list[Message]:
    """Fill the crew's window: higher priority first, then from the batch that holds fewest places."""
    with db.read() as connection:
        if not any(_allowances(connection, crew)[0].values()):
            return []
    with db.write() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        allowances, places = _allowances(connection, crew)
        candidates = []
        for batch_id, allowed in allowances.items():
            line = select(jobs.c.id, jobs.c.rank).where(_QUEUED, jobs.c.batch_id == batch_id)
            line = line.order_by(jobs.c.rank, jobs.c.position).limit(allowed).with_for_update(skip_locked=True)
            for place, job in enumerate(connection.execute(line) if allowed else [], places[batch_id]):
                # Of equals, the newer batch goes first: it has had fewer turns.
                candidates.append((job.rank, place, -batch_id, job.id))
        room = max(allowances.values(), default=0)
        chosen = [job_id for *_, job_id in sorted(candidates)[:room]]
        admitted = update(jobs).where(jobs.c.id.in_(chosen)).values(states.sent())
        messages = states.messages(connection.execute(admitted.returning(*states.MESSAGE_COLUMNS)))
    return sorted(messages, key=lambda message: chosen.index(message.job_id))


def is_favoured(db: Database, job_id: str) -> bool:
    """Whether an admitted job outranks another, or belongs to a batch that holds few places beside a larger one."""
    with db.read() as connection:
        admitted = connection.execute(select(*jobs.c["id", "batch_id", "rank"]).where(states.IS_ADMITTED)).all()
    places = Counter(job.batch_id for job in admitted)
    return any(
        job.rank < max(other.rank for other in admitted) or 2 * places[job.batch_id] < max(places.values())
        for job in admitted
        if job.id == job_id
    )


def _batches_in_line(connection: Connection, crew: str) -> list[int]:
    has_queued = exists().where(_QUEUED, jobs.c.batch_id == batches.c.id)
    working = select(batches.c.id).where(batches.c.crew == crew, batches.c.sealed, batches.c.paused.is_(None))
    return list(connection.scalars(working.where(has_queued)))


def _allowances(connection: Connection, crew: str) -> tuple[dict[int, int], Counter[int]]:
    """How many jobs each batch in line could have admitted, and how many places each batch holds."""
    in_line = _batches_in_line(connection, crew)
    if not in_line:
        return {}, Counter()
    held = select(jobs.c.batch_id).join(batches).where(states.IS_ADMITTED, batches.c.crew == crew)
    places = Counter(connection.scalars(held))
    slots = roster.slots(connection, crew)
    window = JOBS_PER_SLOT * (slots[Queue.MODEL] + slots[Queue.CHECK])
    # A batch with no place need not wait for one behind a batch that is slow or rate-limited.
    spare = int(places.total() < 2 * window)
    return {batch: max(window - places.total(), 0 if places[batch] else spare) for batch in in_line}, places
