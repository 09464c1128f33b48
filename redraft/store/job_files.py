"""The job files that batches were read from, and whether all of each is in."""

import socket
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.exc import SQLAlchemyError

from redraft.schemas.tables import batches, job_files
from redraft.store.batches import Batch
from redraft.store.clock import NOW
from redraft.store.database import Database
from redraft.store.locks import lock_batches

# With no heartbeat for this long, a process that was adding a file is taken for dead.
_SILENT_SECONDS = 30


@contextmanager
def adding(
    db: Database, batch: Batch, path: Path, inputs: Collection[Path], sample: list[str]
) -> Iterator[Callable[[], None]]:
    """Unless this ends well, the file stays marked as partly in. Call what it gives to show that the work goes on."""
    facts = {
        "host": socket.gethostname(),
        "inputs": sorted(map(str, inputs)),
        "sample": sample,
        "adding_until": NOW + _SILENT_SECONDS,
    }
    row = db.insert(job_files).values(batch_id=batch.id, path=str(path), **facts)
    mark = partial(_mark, db, batch, path)
    try:
        with db.write() as connection:
            connection.execute(row.on_conflict_do_update(index_elements=["batch_id", "path"], set_=facts))
        yield partial(mark, NOW + _SILENT_SECONDS)
    except BaseException:
        with suppress(SQLAlchemyError):
            mark(0)
        raise
    mark(None)


def give_up_adding(db: Database, batch: Batch) -> None:
    """Take the batch as it stands, without the rest of its files."""
    partly_in = update(job_files).where(job_files.c.batch_id == batch.id, job_files.c.adding_until.is_not(None))
    with db.write() as connection:
        lock_batches(connection, [batch.id])
        if connection.execute(partly_in.values(adding_until=None)).rowcount:
            connection.execute(update(batches).where(batches.c.id == batch.id).values(sealed=True))


def inputs(db: Database) -> set[Path]:
    """The files and workspaces that any batch's jobs were read from, and the database's own files."""
    with db.read() as connection:
        paths = {path for paths in connection.scalars(select(job_files.c.inputs)) for path in paths}
    return {*map(Path, paths), *(Path(f"{db.file}{suffix}") for suffix in ("", "-wal", "-shm") if db.file)}


def _mark(db: Database, batch: Batch, path: Path, until: ColumnElement[float] | float | None) -> None:
    # Another process may have finished adding the same file.
    partly_in = job_files.c.batch_id == batch.id, job_files.c.path == str(path), job_files.c.adding_until.is_not(None)
    with db.write() as connection:
        connection.execute(update(job_files).where(*partly_in).values(adding_until=until))
