"""Deleting what is old."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, func, select, text, true, update

from redraft.schemas.tables import batches, blob_uses, blobs, jobs, reservations, steps, workspaces
from redraft.store import tallies
from redraft.store.blobs import release_traces
from redraft.store.chunks import JOBS_AT_ONCE, chunks
from redraft.store.clock import NOW
from redraft.store.database import Database
from redraft.store.locks import lock_batches

DAY = 86_400


@dataclass
class Pruned:
    steps: int = 0
    jobs: int = 0
    files: int = 0


def prune(db: Database, days: float, *, jobs_too: bool) -> Pruned:
    """Delete the traces of jobs that ended more than `days` ago; with `jobs_too`, the jobs and their results."""
    old = _ended_before(NOW - days * DAY)
    pruned, after = Pruned(), 0
    while True:
        with db.write() as connection:
            page = select(jobs.c.id, jobs.c.cursor).where(old, jobs.c.cursor > after).order_by(jobs.c.cursor)
            rows = connection.execute(page.limit(JOBS_AT_ONCE).with_for_update(skip_locked=True)).all()
            job_ids = [row.id for row in rows]
            if deleted := connection.execute(delete(steps).where(steps.c.job_id.in_(job_ids))).rowcount:
                tallies.drop(connection, rows[0].cursor, rows[-1].cursor)
            release_traces(db, connection, job_ids)
            pruned.steps += deleted
        if not rows:
            break
        after = rows[-1].cursor
        if jobs_too:
            pruned.jobs += _delete_jobs(db, jobs.c.id.in_(job_ids) & old)
    tallies.drop_unused(db)
    pruned.files = _delete_unused_blobs(db)
    return pruned


def _ended_before(moment: ColumnElement[float]) -> ColumnElement[bool]:
    """A child stays as long as the job that it stems from, which may yet read its answer."""
    root = jobs.alias("root")
    is_young = root.c.finished_at.is_(None) | (root.c.finished_at >= moment)
    return (jobs.c.finished_at < moment) & ~exists().where(root.c.id == jobs.c.root_id, is_young)


def _delete_jobs(db: Database, which: ColumnElement[bool]) -> int:
    theirs = reservations.c.job_id.in_(select(jobs.c.id).where(which))
    owing = select(reservations.c.batch_id).where(theirs)
    unknown = select(func.sum(reservations.c.usd)).where(theirs, reservations.c.batch_id == batches.c.id)
    with db.write() as connection:
        lock_batches(connection, set(connection.scalars(select(jobs.c.batch_id).where(which))))
        # What they may have cost still counts against their batch's cap.
        charged = update(batches).where(batches.c.id.in_(owing))
        connection.execute(charged.values(spent_usd=batches.c.spent_usd + unknown.scalar_subquery()))
        connection.execute(delete(reservations).where(theirs))
        return connection.execute(delete(jobs).where(which)).rowcount


def _delete_unused_blobs(db: Database) -> int:
    """Returns how many of them were workspaces' files."""
    # One that was stored today may belong to jobs that are still being read.
    unused = (workspaces.c.stored_at < NOW - DAY) & ~exists().where(jobs.c.workspace_id == workspaces.c.id)
    no_job_uses = ~exists().where(blob_uses.c.digest == blobs.c.digest)
    with db.write() as connection:
        _hold_off_writers(connection, workspaces)
        files = _files_of(connection, unused)
        connection.execute(delete(workspaces).where(unused))
        orphans = set(connection.scalars(select(blobs.c.digest).where(no_job_uses))) - _files_of(connection, true())
        # Only now, since this makes workers wait; so each is asked about again.
        _hold_off_writers(connection, blob_uses)
        for chunk in chunks(orphans):
            connection.execute(delete(blobs).where(blobs.c.digest.in_(chunk), no_job_uses))
    return len(files & orphans)


def _hold_off_writers(connection: Connection, table: Table) -> None:
    """A writer records its workspace or its use before it looks for the blobs, and so waits here."""
    if connection.dialect.name == "postgresql":
        connection.execute(text(f"LOCK TABLE {table.name} IN SHARE ROW EXCLUSIVE MODE"))


def _files_of(connection: Connection, which: ColumnElement[bool]) -> set[str]:
    """One manifest at a time, since each may be large."""
    ids = connection.scalars(select(workspaces.c.id).where(which)).all()
    manifests = (connection.scalars(select(workspaces.c.manifest).where(workspaces.c.id == one)).one() for one in ids)
    return {digest for manifest in manifests for digest, *_ in manifest.values()}
