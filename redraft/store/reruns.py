"""What running a job file would do to the jobs that its batch has already."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import select

from redraft.schemas.result import UNFINISHED
from redraft.schemas.tables import jobs
from redraft.store import blobs, corrections, intake, matches
from redraft.store.batches import Batch
from redraft.store.database import AnyRow, Database
from redraft.store.intake import BuiltJob
from redraft.store.states import IS_LISTED

_KNOWN = select(
    *jobs.c["id", "match", "position", "status", "detail", "task_digest", "check_digest", "spec", "history"]
).where(matches.IS_MATCHED)


@dataclass
class Rerun:
    # How many are left as they have ended, are checked again, run again from their start, become new jobs, and leave.
    ended: int = 0
    reopened: int = 0
    restarted: int = 0
    replaced: int = 0
    removed: int = 0
    # Of all those, how many lose a person's answer.
    uncorrected: int = 0


def of_file(db: Database, batch: Batch, file: str, pages: Iterable[Sequence[BuiltJob]]) -> Rerun:
    its_own = select(jobs.c.id).where(jobs.c.batch_id == batch.id, jobs.c.file == file, IS_LISTED)
    with db.read() as connection:
        removed = set(connection.scalars(its_own))
    found, corrected = Rerun(), corrections.listed(db, batch)
    for old, built in _pairs(db, batch, pages):
        removed.discard(old.id)
        is_same_task = old.task_digest == built.task_digest
        stays_corrected = is_same_task and "correction" in old.history and intake.keeps_correction(old.spec, built.spec)
        found.uncorrected += old.id in corrected and not stays_corrected
        if not is_same_task:
            found.replaced += 1
        elif not intake.needs_new_round(old, built):
            found.ended += old.status not in UNFINISHED
        elif stays_corrected or old.history.get("parts") == built.history.get("parts"):
            found.reopened += 1
        else:
            found.restarted += 1
    found.removed = len(removed)
    found.uncorrected += len(removed & corrected)
    return found


def _pairs(db: Database, batch: Batch, pages: Iterable[Sequence[BuiltJob]]) -> Iterator[tuple[AnyRow, BuiltJob]]:
    """Each stored job that the file has too, and what the file says of it."""
    for page in pages:
        by_match = {built.match: built for built in page}
        with db.read() as connection:
            known = blobs.read(connection, _KNOWN, {"batch": batch.id, "matches": [*by_match]}, inputs=False)
        yield from ((old, by_match[old.match]) for old in known)
