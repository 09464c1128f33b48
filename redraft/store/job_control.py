"""What people do to jobs after submitting them: cancel and retry."""

from typing import Any

from sqlalchemy import ColumnElement, exists, select, update

from redraft.schemas.history import History
from redraft.schemas.result import OF_THE_MODELS_MAKING, UNFINISHED, Reason, Status
from redraft.schemas.tables import batches, jobs
from redraft.store import blobs, families, states
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.database import AnyRow, Database
from redraft.store.locks import lock_batches, lock_batches_of

RETRIABLE = (Status.UNRESOLVED, Status.FAILED, Status.CANCELLED)

# A job that is running pauses the batch again, if it meets the same cause.
_HOLDS_A_JOB = exists().where(jobs.c.batch_id == batches.c.id, jobs.c.status.in_((Status.QUEUED, Status.WAITING)))


def cancel(db: Database, which: ColumnElement[bool]) -> int:
    """End the unfinished jobs among these, and their children. Their claims go, so a running step can save nothing."""
    unfinished = which & jobs.c.status.in_(UNFINISHED)
    cancelled = 0
    # Children go with their parents, and are counted only where they alone are meant.
    for chunk in chunks(_ids(db, unfinished & jobs.c.parent_id.is_(None)) or _ids(db, unfinished)):
        with db.write() as connection:
            lock_batches_of(connection, chunk)
            locked = select(jobs.c.id).where(jobs.c.id.in_(chunk), unfinished).order_by(jobs.c.id)
            job_ids = connection.scalars(locked.with_for_update()).all()
            families.cancel(connection, job_ids, "cancelled on request")
            # A pause that holds no job would hold later ones, and keep a batch API's costs from being fetched.
            theirs = batches.c.id.in_(select(jobs.c.batch_id).where(jobs.c.id.in_(chunk)))
            connection.execute(update(batches).where(theirs, ~_HOLDS_A_JOB).values(paused=None))
        cancelled += len(job_ids)
    return cancelled


def retry(db: Database, which: ColumnElement[bool], changes: dict[str, Any], hint: str = "") -> int:
    """Give the jobs among these that ended without passing another round, with `changes` to their fields."""
    retriable = which & jobs.c.status.in_(RETRIABLE) & states.IS_LISTED
    retried = 0
    for chunk in chunks(_ids(db, retriable)):
        with db.write() as connection, blobs.packing(db, connection) as pack:
            lock_batches_of(connection, chunk)
            locked = select(jobs).where(jobs.c.id.in_(chunk), retriable).order_by(jobs.c.id).with_for_update()
            for job in blobs.read(connection, locked):
                # A retry may well follow the mending of a check, so it takes whichever version is loaded.
                start = History.model_validate(job.history | {"check_code": {}, "hint": hint})
                start.as_submitted = {name: job.spec[name] for name in changes} | start.as_submitted
                # A person's answer that no check has judged stands, unless the model is asked for a new one.
                if hint or not start.correction or start.correction.attempt.checked:
                    job.history.pop("correction", None)
                # A note also gets past an answer of the model's that broke a check.
                checked_only = bool(hint) and (start.correction or job).reason == Reason.CHECK_ERROR
                values = next_round(job, start, checked_only=checked_only) | {"spec": job.spec | changes}
                connection.execute(update(jobs).where(jobs.c.id == job.id), pack.row(job.id, values))
                retried += 1
    return retried


def expire_checks(db: Database, batch: Batch) -> None:
    """The next submission checks these jobs again: a package that was missing may have been installed since."""
    stale = jobs.c.batch_id == batch.id, jobs.c.reason.in_((Reason.ALREADY_PASSING, Reason.CHECK_ERROR))
    with db.write() as connection:
        lock_batches(connection, [batch.id])
        connection.execute(update(jobs).where(*stale).values(check_digest=""))


def next_round(job: AnyRow, start: History, *, checked_only: bool = False) -> states.Values:
    """The values that queue a job again. Its trace, usage and best answer stay with it."""
    history = History.model_validate(job.history)
    # A round that gave no answer at all has still made an attempt, and the next is no first try.
    if job.reason in (*OF_THE_MODELS_MAKING, Reason.REFUSED) and history.attempt_count == history.outdated_attempts:
        history.earlier_attempts += 1
    return states.reopened() | {"history": history.next_round(start, checked_only=checked_only).as_stored()}


def _ids(db: Database, which: ColumnElement[bool]) -> list[str]:
    with db.read() as connection:
        return list(connection.scalars(select(jobs.c.id).where(which)))
