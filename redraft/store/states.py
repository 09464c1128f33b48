"""The states of a job's row, each as the column values that put it there.

    queued --admit--> sent --claim--> claimed --save--> claimed | sent | backoff | waiting | queued (paused) | finished
                       ^                 |                                  |
                       +--lease lost-----+------------when due--------------+

Sent and claimed both show as `running`. They and backoff hold a place in the window of admitted jobs.
A job that waits for a person or for children holds none, and is queued again when they are done.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, exists, update

from redraft.schemas.moves import End, Message, Queue, Stage
from redraft.schemas.result import Reason, Status
from redraft.schemas.tables import batches, database, jobs
from redraft.store.clock import NOW
from redraft.store.database import AnyRow

Values = dict[str, Any]

# After this long, a message that nobody has claimed may have been lost.
OVERDUE_SECONDS = 3
# The last resort, for a step that kills its workers even from a process of its own.
MAX_LOST_LEASES = 10

IS_ADMITTED = (jobs.c.status == Status.RUNNING) | (jobs.c.reason == Reason.BACKOFF)
# Not so a job that was taken out of its batch, or a child.
IS_LISTED = jobs.c.position.is_not(None)
# A paused batch's jobs wait for it, if they are stored as one of these.
_HELD_BY_A_PAUSE = (Status.QUEUED, Status.WAITING)
_batch = batches.alias("its_batch")
IN_PAUSED_BATCH = exists().where(_batch.c.id == jobs.c.batch_id, _batch.c.paused.is_not(None))
IS_HELD = jobs.c.status.in_(_HELD_BY_A_PAUSE) & IN_PAUSED_BATCH
MESSAGE_COLUMNS = (jobs.c.id, jobs.c.step, jobs.c.stage, jobs.c.queue)

_UNCLAIMED: Values = {"token": None, "worker": None, "reason": None, "detail": None, "due_at": None}
_ADVANCE_FEED = (
    update(database).values(last_cursor=database.c.last_cursor + bindparam("by")).returning(database.c.last_cursor)
)
_FINISH = update(jobs).where(jobs.c.id == bindparam("job")).values(finished_at=NOW)


def shown(status: str, paused: str | None) -> str:
    """A stored status as people see it. `IS_HELD` is this rule for queries."""
    return Status.WAITING if paused and status in _HELD_BY_A_PAUSE else status


def queued() -> Values:
    return {**_UNCLAIMED, "status": Status.QUEUED}


def running() -> Values:
    return {**_UNCLAIMED, "status": Status.RUNNING}


def sent() -> Values:
    return running() | {"sent_at": NOW, "due_at": NOW + OVERDUE_SECONDS}


def waiting(reason: Reason, why: str) -> Values:
    return {**_UNCLAIMED, "status": Status.WAITING, "reason": reason, "detail": why}


def reopened() -> Values:
    """Of a job that has ended, and goes back to its supervisor."""
    return queued() | at_stage(Stage.SUPERVISE) | {"finished_at": None, "cursor": None, "lost_leases": 0}


def at_stage(stage: Stage, queue: Queue | None = None) -> Values:
    return {"stage": stage, "queue": queue or stage.queue}


def finish(connection: Connection, ends: Mapping[str, End]) -> None:
    """End jobs whose rows this transaction has locked, and give them their places in the feed."""
    if not ends:
        return
    # The counter's row stays locked until the commit, so cursors become visible in order. A sequence's
    # would not, and a reader of the feed could step past a job that had yet to commit.
    last = connection.execute(_ADVANCE_FEED, {"by": len(ends)}).scalar_one()
    places = enumerate(ends.items(), last - len(ends) + 1)
    connection.execute(_FINISH, [_ended(end) | {"job": job_id, "cursor": cursor} for cursor, (job_id, end) in places])


def messages(rows: Iterable[AnyRow]) -> list[Message]:
    return [Message(row.id, row.step, Stage(row.stage), Queue(row.queue)) for row in rows]


def _ended(end: End) -> Values:
    detail = None if end.status == Status.PASSED else end.why
    return _UNCLAIMED | {"status": end.status, "reason": end.reason, "detail": detail}
