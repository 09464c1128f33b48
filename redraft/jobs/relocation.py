"""Following job files to where they were moved, so that their batches go on and nothing is paid for again."""

import logging
import os
from functools import cache, partial
from pathlib import Path

from redraft.schemas.job import Job
from redraft.schemas.paths import stable_path
from redraft.schemas.tables import jobs
from redraft.store import matches, relocation
from redraft.store.database import Database
from redraft.store.packer import Document

log = logging.getLogger("redraft")


def follow_database(db: Database) -> None:
    """A SQLite file that is found in a new place has been moved or copied, as a rule with the folder around it."""
    if not db.file or (old := relocation.last_folder(db)) == db.file.parent:
        return
    if old:
        place = cache(partial(_place, old, db.file.parent))
        for file in relocation.known_files(db):
            if not relocation.is_known(db, new := Path(place(str(file)))):
                relocation.move_file(db, file, new, place, _match)
        # Jobs from Python have no file to show that their folders came along, so these are followed only if gone.
        if_gone = cache(lambda path: path if Path(path).exists() else place(path))
        relocation.move_jobs(db, jobs.c.file.is_(None), if_gone, _match)
    relocation.set_folder(db, db.file.parent)


def follow_file(db: Database, file: Path, sample: list[str], batch: str | None = None) -> None:
    """A file that is new to the database may be one that has gone: same name or batch, mostly the same tasks."""
    if relocation.is_known(db, file):
        return
    tasks = set(sample)
    likeness = {
        path: len(tasks & theirs) / min(len(tasks), len(theirs))
        for path, theirs in relocation.earlier_files(db, file, batch).items()
        # A link may have been left in the old place.
        if theirs and (not os.path.lexists(path) or stable_path(path) == file)
    }
    old = max(reversed(likeness), key=likeness.__getitem__, default=None)
    if old and likeness[old] >= 0.5:
        relocation.move_file(db, old, file, cache(partial(_place, old.parent, file.parent)), _match)
        log.warning("%s seems to have moved to %s, which takes over its jobs and its cap.", old, file.parent)


def _place(old_folder: Path, new_folder: Path, path: str) -> str:
    """What stands to the new folder as `path` did to the old one, if anything does."""
    moved = os.path.realpath(new_folder / os.path.relpath(path, old_folder))
    return moved if os.path.lexists(moved) else path


def _match(spec: Document) -> str:
    # Late, since commands that only read results need no builder.
    from redraft.jobs.builder import task_digest

    return matches.by_content(task_digest(Job.model_validate(spec)), spec["workspace"])
