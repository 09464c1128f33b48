"""What running a job file would do to the jobs that its batch has already."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from redraft.schemas.result import UNFINISHED
from redraft.schemas.tables import jobs
from redraft.store import blobs, corrections, intake, matches
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.store.intake import BuiltJob
from redraft.store.states import IS_LISTED

_COLUMNS = jobs.c[
    "id", "match", "file", "position", "status", "detail", "task_digest", "check_digest", "spec", "history"
]


@dataclass
class Changes:
    # How many are left as they have ended, are checked again, run again from their start, become new jobs, and leave.
    ended: int = 0
    reopened: int = 0
    restarted: int = 0
    replaced: int = 0
    removed: int = 0
    # Of all those, how many lose a person's answer.
    uncorrected: int = 0


def of_file(db: Database, batch: Batch, file: str, pages: Iterable[Sequence[BuiltJob]]) -> Changes:
    its_own = (jobs.c.batch_id == batch.id) & (jobs.c.file == file)
    uncorrected = corrections.finished_by_hand(db, its_own)
    with db.read() as connection:
        found = Changes(removed=connection.execute(select(func.count()).where(its_own, IS_LISTED)).scalar_one())
    for page in pages:
        by_match = {built.match: built for built in page}
        with db.read() as connection:
            wanted = {"batch": batch.id, "matches": [*by_match]}
            known = blobs.read(connection, select(*_COLUMNS).where(matches.IS_MATCHED), wanted, inputs=False)
        for old in known:
            built = by_match[old.match]
            found.removed -= old.file == file and old.position is not None
            if old.task_digest != built.task_digest:
                found.replaced += 1
                continue
            is_corrected = "correction" in old.history and intake.keeps_correction(old.spec, built.spec)
            if is_corrected:
                uncorrected.discard(old.id)
            if not intake.needs_new_round(old, built):
                found.ended += old.status not in UNFINISHED
            elif is_corrected or old.history.get("parts") == built.history.get("parts"):
                found.reopened += 1
            else:
                found.restarted += 1
    found.uncorrected = len(uncorrected)
    return found
