"""Passed edits, on their way into the user's folder."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

from redraft.cli import terminal
from redraft.cli.stored_jobs import open_database
from redraft.cli.terminal import label, plain
from redraft.schemas.errors import InputError
from redraft.schemas.history import Answer
from redraft.schemas.result import USABLE
from redraft.schemas.text import one_line, plural
from redraft.store import batches, results, workspaces
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.store.results import StoredJob
from redraft.workspace import writer
from redraft.workspace.changes import Changes, changes_of, combine


def apply(name: str) -> None:
    with open_database() as db:
        target = _find(db, name)
        jobs = _passed_jobs(db, target) if isinstance(target, Batch) else [_require_edits(target)]
        write(combined(db, jobs))


def combined(db: Database, jobs: Iterable[StoredJob]) -> Changes:
    """Of passed jobs that have a workspace. Raises Conflict."""
    load = lru_cache(maxsize=8)(partial(workspaces.load, db))

    def changes(stored: StoredJob) -> Changes:
        folder = stored.job.workspace
        assert folder is not None
        if not folder.is_dir():
            raise InputError(
                f"the job's workspace {folder} is not on this machine; if it has moved, run its file again"
            )
        return changes_of(answer_of(stored), load(stored.workspace_id), folder)

    return combine((label(stored.result), changes(stored)) for stored in jobs)


def answer_of(passed: StoredJob) -> Answer:
    attempt = passed.history.outcome(passed.result.reason)
    assert attempt is not None
    assert attempt.answer is not None
    return attempt.answer


def write(changes: Changes) -> None:
    written = writer.write(changes)
    for file, change in written.items():
        terminal.out.print(plain(f"{'Deleted' if change.after is None else 'Wrote'} {file}"))
    if not written:
        terminal.out.print("Nothing to write: the folder already has this answer.")


def _find(db: Database, name: str) -> StoredJob | Batch:
    """A job comes first, unless the name is a batch's, and only the start of the job's `job_id`."""
    try:
        batch = batches.find(db, name)
    except InputError as no_batch:
        try:
            return results.find(db, name)
        except InputError as no_job:
            raise InputError(f"{no_job}\n{no_batch}") from None
    try:
        stored = results.find(db, name)
    except InputError:
        return batch
    if stored.result.id != name:
        return batch
    if stored.batch != batch or batches.progress(db, batch).jobs > 1:
        terminal.note(f"Taking the job {name}. For all of the batch of that name, give its job file.", "yellow")
    return stored


def _require_edits(stored: StoredJob) -> StoredJob:
    result = stored.result
    if result.status not in USABLE:
        raise InputError(f"job {label(result)} is {result.status}, and only a passed answer is applied")
    if not stored.workspace_id:
        raise InputError(f"job {label(result)} has no workspace; `redraft show` prints its answer")
    return stored


def _passed_jobs(db: Database, batch: Batch) -> Iterator[StoredJob]:
    any_passed, others = False, []
    for result in results.of_batch(db, batch):
        if result.status not in USABLE:
            others.append(label(result))
        elif (stored := results.get(db, result.job_id)).workspace_id:
            any_passed = True
            yield stored
    if not any_passed:
        raise InputError(f"no job of batch {batch.name} has a workspace and has passed, so there is nothing to apply")
    if others:
        listed = one_line(", ".join(others), 300)
        terminal.note(f"Leaving out {plural(len(others), 'job')} that did not pass: {listed}", "yellow")
