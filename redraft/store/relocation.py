"""Rewriting stored paths. A move that is interrupted can be made again."""

import os
import socket
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, bindparam, exists, select, update

from redraft.schemas.tables import batches, comparisons, database, job_files, jobs
from redraft.store import blobs, matches
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.store.locks import lock_batches, lock_batches_of
from redraft.store.packer import Document

# From where a path led to where it leads now.
NewPlace = Callable[[str], str]
# From a stored job to what a file knows it by, if it has no id.
Matcher = Callable[[Document], str]

_CHANGE = update(jobs).where(jobs.c.id == bindparam("job"))


def last_folder(db: Database) -> Path | None:
    with db.read() as connection:
        folder = connection.scalar(select(database.c.folder))
    return Path(folder) if folder else None


def set_folder(db: Database, folder: Path) -> None:
    with db.write() as connection:
        connection.execute(update(database).values(folder=str(folder)))


def known_files(db: Database) -> list[Path]:
    with db.read() as connection:
        return list(map(Path, connection.scalars(select(job_files.c.path).distinct())))


def is_known(db: Database, file: Path) -> bool:
    is_listed, names_batch = exists().where(job_files.c.path == str(file)), exists().where(batches.c.file == str(file))
    has_cap = exists().where(comparisons.c.file == str(file))
    with db.read() as connection:
        return bool(connection.scalar(select(is_listed | names_batch | has_cap)))


def earlier_files(db: Database, file: Path, batch: str | None) -> dict[Path, set[str]]:
    """The job files of this name or of this batch that were read on this host, each with its sample of tasks."""
    is_of_batch = job_files.c.batch_id.in_(select(batches.c.id).where(batches.c.name == batch))
    wanted = select(job_files.c.path, job_files.c.sample, is_of_batch).where(
        job_files.c.path.endswith(f"{os.sep}{file.name}", autoescape=True) | is_of_batch,
        job_files.c.host.is_(None) | (job_files.c.host == socket.gethostname()),
    )
    with db.read() as connection:
        rows = connection.execute(wanted.order_by(job_files.c.batch_id))
        return {Path(path): set(sample) for path, sample, of_batch in rows if of_batch or Path(path).name == file.name}


def move_file(db: Database, old: Path, new: Path, place: NewPlace, match: Matcher) -> None:
    """For all of its batches, those of comparisons too."""
    its_own = job_files.c.path == str(old)
    its_batches = select(job_files.c.batch_id).where(its_own)
    listed = jobs.c.batch_id.in_(its_batches) & (jobs.c.file == str(old))
    move_jobs(db, listed | jobs.c.root_id.in_(select(jobs.c.id).where(listed).correlate(None)), place, match)
    with db.write() as connection:
        named = select(batches.c.id, batches.c.file).where(batches.c.file.startswith(str(old), autoescape=True))
        files = dict(connection.execute(named).all())
        lock_batches(connection, {*files, *connection.scalars(its_batches)})
        for batch_id, file in files.items():
            if Path(file).is_relative_to(old):
                renamed = str(new / Path(file).relative_to(old))
                connection.execute(update(batches).where(batches.c.id == batch_id).values(file=renamed))
        connection.execute(update(jobs).where(listed).values(file=str(new)))
        connection.execute(update(comparisons).where(comparisons.c.file == str(old)).values(file=str(new)))
        for batch_id, inputs in connection.execute(its_batches.add_columns(job_files.c.inputs)).all():
            row = update(job_files).where(its_own, job_files.c.batch_id == batch_id)
            connection.execute(row.values(path=str(new), inputs=list(map(place, inputs))))


def move_jobs(db: Database, which: ColumnElement[bool], place: NewPlace, match: Matcher) -> None:
    """Point these jobs' workspaces and imports to their new places."""
    with db.read() as connection:
        job_ids = connection.scalars(select(jobs.c.id).where(which)).all()
    for chunk in chunks(job_ids):
        # Left packed, since no path is long enough to be a blob.
        stored = select(*jobs.c["id", "name", "match", "spec"]).where(jobs.c.id.in_(chunk))
        with db.write() as connection:
            lock_batches_of(connection, chunk)
            for job in connection.execute(stored.order_by(jobs.c.id).with_for_update()).all():
                folder, imports = job.spec["workspace"], job.spec["imports"]
                spec = job.spec | {"workspace": folder and place(folder), "imports": list(map(place, imports))}
                if spec != job.spec:
                    connection.execute(_CHANGE, {"job": job.id, "spec": spec})
                if spec["workspace"] != folder and job.match and not job.name:
                    _match_anew(connection, job.id, match)


def _match_anew(connection: Connection, job_id: str, match: Matcher) -> None:
    [job] = blobs.read(connection, select(*jobs.c["batch_id", "match", "spec"]).where(jobs.c.id == job_id))
    new = matches.numbered(match(job.spec), matches.number_of(job.match))
    if not connection.scalar(select(exists().where(jobs.c.batch_id == job.batch_id, jobs.c.match == new))):
        connection.execute(_CHANGE, {"job": job_id, "match": new})
