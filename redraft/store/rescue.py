"""Finding steps whose wait is over, whose worker has died or whose message was lost."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse

from sqlalchemy import Connection, bindparam, case, select, update

from redraft.schemas.moves import End, Message, Queue
from redraft.schemas.result import Reason, Status
from redraft.schemas.tables import batches, jobs
from redraft.store import admission, states, worker_groups
from redraft.store.chunks import chunks
from redraft.store.clock import NOW, is_same_time
from redraft.store.database import AnyRow, Database
from redraft.store.locks import lock_batches

MAX_RESEND_SECONDS = 60

_IS_DUE = jobs.c.due_at <= NOW
_WATCHED = (
    select(*jobs.c["id", "batch_id", "status", "stage", "queue", "token", "lost_leases", "due_at", "sent_at"])
    .add_columns(_IS_DUE.label("due"))
    .join(batches)
    .where(states.IS_ADMITTED, batches.c.worker_group == bindparam("group"))
)
_ANY_DUE = select(_WATCHED.where(_IS_DUE).exists())
# Every move of a job changes its due time, so of all the rescuers that saw this row only one wins it.
_UNCHANGED = select(jobs.c.id).where(
    jobs.c.id == bindparam("job"), is_same_time(jobs.c.due_at, bindparam("seen_due_at"))
)
_WIN = (
    update(jobs).where(jobs.c.id.in_(_UNCHANGED.with_for_update(skip_locked=True))).returning(*states.MESSAGE_COLUMNS)
)
_DOUBLED = 2 * (jobs.c.due_at - jobs.c.sent_at)
_SEND = _WIN.values(states.sent())
_REQUEUE = _WIN.where(states.IN_PAUSED_BATCH).values(states.queued())
# A row that another transaction held during _REQUEUE may be free a moment later.
_SEND_UNLESS_PAUSED = _SEND.where(~states.IN_PAUSED_BATCH)
_RESEND = _SEND.values(due_at=NOW + case((_DOUBLED < MAX_RESEND_SECONDS, _DOUBLED), else_=MAX_RESEND_SECONDS))


def rescue(db: Database, group: str, *, spares_claims: Callable[[], bool] = lambda: False) -> list[Message]:
    """Put the group's overdue steps back on their queues: the one way in which any step starts."""
    with db.read() as connection:
        if not connection.scalar(_ANY_DUE, {"group": group}):
            return []
        admitted = connection.execute(_WATCHED, {"group": group}).all()
        slots = worker_groups.slots(connection, group)
    are_spared = spares_claims()
    overdue = [job for job in _overdue(admitted, slots) if not (are_spared and job.token)]
    for job in filter(_has_crashed, overdue):
        _fail(db, job)
    messages = []
    for chunk in chunks(filterfalse(_has_crashed, overdue), 20):
        with db.write() as connection:
            admission.lock(connection)
            messages += [message for job in chunk for message in _send_again(connection, job)]
    return messages


def _overdue(admitted: Sequence[AnyRow], slots: Counter[str]) -> Iterator[AnyRow]:
    """A message is not lost while its queue's slots are all taken by jobs that were sent before it."""
    claimed = {queue: sorted(job.sent_at for job in admitted if job.token and job.queue == queue) for queue in Queue}
    for job in (job for job in admitted if job.due):
        is_sent = job.status == Status.RUNNING and not job.token
        if not is_sent or bisect(claimed[job.queue], job.sent_at + states.OVERDUE_SECONDS) < slots[job.queue]:
            yield job


def _send_again(connection: Connection, job: AnyRow) -> list[Message]:
    # A paused batch with nothing running has been reported as settled, and must stay so.
    if job.status == Status.WAITING:
        is_requeued = connection.execute(_REQUEUE, _seen(job)).all()
        return [] if is_requeued else states.messages(connection.execute(_SEND_UNLESS_PAUSED, _seen(job)))
    return states.messages(connection.execute(_SEND if job.token else _RESEND, _seen(job)))


def _has_crashed(job: AnyRow) -> bool:
    return bool(job.token) and job.lost_leases + 1 >= states.MAX_LOST_LEASES


def _fail(db: Database, job: AnyRow) -> None:
    why = f"its {job.stage} step lost {states.MAX_LOST_LEASES} leases in a row: its workers died or it hung"
    with db.write() as connection:
        # Its batch first: a cancellation there may hold the feed, and want this job's row next.
        lock_batches(connection, [job.batch_id])
        if connection.execute(_SEND, _seen(job)).all():
            states.finish(connection, {job.id: End(Status.FAILED, Reason.CRASHED, why)})


def _seen(job: AnyRow) -> states.Values:
    return {"job": job.id, "seen_due_at": job.due_at, "lost_leases": job.lost_leases + bool(job.token)}
