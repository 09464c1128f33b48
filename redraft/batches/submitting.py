"""Submitting a job file: all of it or none, and only what is new."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from redraft.batches.job_files import Entry, read_entries
from redraft.batches.preparing import Preparer
from redraft.schemas.errors import InputError
from redraft.schemas.fields import explain
from redraft.schemas.job import Job
from redraft.schemas.text import digest, plural
from redraft.settings import Settings
from redraft.store import batches, intake
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.store.intake import Listed, Prepared

MAX_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class JobFile:
    """A file's jobs, all of them sound."""

    path: Path
    jobs: list[Listed]

    @property
    def models(self) -> set[str]:
        return {model for listed in self.jobs for model in listed.prepared.job.model}


def load(settings: Settings, db: Database, file: Path, *, model: str | None, outputs: Iterable[Path]) -> JobFile:
    """Read and prepare every job. All the file's problems are raised together."""
    preparer = Preparer(settings, db, file.resolve().parent, [file, *outputs])
    jobs: list[Listed] = []
    problems: dict[str, list[str]] = {}
    seen: Counter[str] = Counter()
    for position, entry in enumerate(read_entries(file), 1):
        try:
            prepared = preparer.prepare(_job(entry, model))
            jobs.append(Listed(prepared, _match(prepared, seen), position))
        except InputError as error:
            problems.setdefault(str(error), []).append(entry.place)
    if problems:
        raise InputError(_report(problems))
    return JobFile(file.resolve(), jobs)


def submit(db: Database, batch: Batch, file: JobFile, *, fresh: bool) -> None:
    """Bring the batch into line with the file, and let it run."""
    if fresh:
        intake.unlist_all(db, batch)
    # A new batch starts when all of it is in. One that has jobs already is not held up.
    if not batches.progress(db, batch).jobs:
        batches.set_sealed(db, batch, False)
    listing = digest(" ".join(listed.match for listed in file.jobs))
    for chunk in chunks(file.jobs):
        intake.add_listed(db, batch, chunk, str(file.path), listing)
    intake.unlist_missing(db, batch, str(file.path), listing)
    batches.set_sealed(db, batch, True)
    batches.resume(db, batch)


def _job(entry: Entry, model: str | None) -> Job:
    if entry.problem or not isinstance(entry.fields, dict):
        raise InputError(entry.problem or "a job is an object with a task and a check")
    # An empty field, as YAML and exports write one, means its default.
    fields = {name: value for name, value in entry.fields.items() if value is not None or name not in Job.model_fields}
    try:
        return Job.model_validate(fields | ({"model": model} if model else {}))
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _match(prepared: Prepared, seen: Counter[str]) -> str:
    """What a later run knows this job by: its id, or else its content and which copy of that it is."""
    name = prepared.job.id
    match = intake.match_by_id(name) if name else digest(f"{prepared.task_digest} {prepared.job.workspace}")
    seen[match] += 1
    if name and seen[match] > 1:
        raise InputError(f"the id {name!r} is taken by an earlier job")
    return match if name else f"{match}-{seen[match]}"


def _report(problems: dict[str, list[str]]) -> str:
    lines = [
        f"{first}{f' (and {len(others):,} more)' if others else ''}: {problem}"
        for problem, (first, *others) in problems.items()
    ]
    if left_out := lines[MAX_PROBLEMS_SHOWN:]:
        lines[MAX_PROBLEMS_SHOWN:] = [f"... and {plural(len(left_out), 'more problem')}"]
    return "\n".join(lines)
