"""Submitting a job file: all of it or none, and only what is new."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from redraft.batches.job_files import read_jobs
from redraft.batches.preparing import Preparer
from redraft.batches.records import Record
from redraft.batches.spool import Spool
from redraft.schemas.errors import InputError
from redraft.schemas.fields import explain
from redraft.schemas.job import Job
from redraft.schemas.text import digest
from redraft.settings import Settings
from redraft.store import batches, intake
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.store.intake import Listed, Prepared

MAX_JOBS = 5_000_000
MAX_PROBLEMS_SHOWN = 50
# Each commit rewrites pages all over the indexes, so fewer are faster; but each holds the write lock meanwhile.
_JOBS_A_COMMIT = 2_000


@dataclass
class JobFile:
    """A file's jobs, all of them sound, and ready to be stored."""

    path: Path
    jobs: Spool[Listed] = field(default_factory=Spool)
    models: set[str] = field(default_factory=set)
    inputs: set[Path] = field(default_factory=set)
    runs_code: bool = False
    digest: str = ""


def load(
    settings: Settings,
    db: Database,
    file: Path,
    *,
    model: str | None = None,
    out: Path | None = None,
    limit: int | None = None,
) -> JobFile:
    """Read and prepare every job, and keep the first `limit`. All the file's problems are raised together."""
    loaded, listing = JobFile(file.resolve()), hashlib.sha256()
    preparer = Preparer(settings, db, loaded.path.parent, loaded.inputs, out)
    loaded.inputs.add(loaded.path)
    for match, prepared in _prepare_all(preparer, read_jobs(file, loaded.inputs), model):
        if limit is None or len(loaded.jobs) < limit:
            loaded.jobs.append(Listed(intake.describe(prepared), match, len(loaded.jobs) + 1))
            loaded.models.update(prepared.models)
            loaded.runs_code |= prepared.runs_code
            listing.update(match.encode())
    if not loaded.jobs:
        raise InputError(f"{file} holds no job")
    if out and out.resolve() in loaded.inputs:
        raise InputError(f"--out would overwrite {out}, which jobs are read from")
    loaded.digest = listing.hexdigest()
    return loaded


def submit(db: Database, batch: Batch, file: JobFile, *, fresh: bool = False) -> None:
    """Bring the batch into line with the file, and let it run."""
    if fresh:
        intake.unlist_all(db, batch)
    # A new batch starts when all of it is in. One that has jobs already is not held up.
    if not batches.progress(db, batch).jobs:
        batches.set_sealed(db, batch, False)
    list_jobs(db, batch, file)
    batches.set_sealed(db, batch, True)
    batches.resume(db, batch)


def list_jobs(db: Database, batch: Batch, file: JobFile) -> None:
    """Add the file's new and changed jobs to the batch, and take out those that it no longer lists."""
    batches.set_inputs(db, batch, file.inputs)
    for chunk in chunks(file.jobs, _JOBS_A_COMMIT):
        intake.add_listed(db, batch, chunk, str(file.path), file.digest)
    intake.unlist_missing(db, batch, str(file.path), file.digest)


def _prepare_all(preparer: Preparer, records: Iterator[Record], model: str | None) -> Iterator[tuple[str, Prepared]]:
    problems, seen = _Problems(), Counter[bytes]()
    for count, record in enumerate(records, 1):
        if count > MAX_JOBS:
            raise InputError(f"{record.place}: a file holds at most {MAX_JOBS:,} jobs; split it")
        try:
            prepared = preparer.prepare(_job(record, model))
            yield _match(prepared, seen), prepared
        except InputError as error:
            problems.add(record.place, str(error))
    problems.raise_any()


def _job(record: Record, model: str | None) -> Job:
    if record.problem or not isinstance(record.fields, dict):
        raise InputError(record.problem or "a job is an object with a task and a check")
    # An empty field, as YAML and exports write one, means its default.
    fields = {name: value for name, value in record.fields.items() if value is not None or name not in Job.model_fields}
    try:
        return Job.model_validate(fields | ({"model": model} if model else {}))
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _match(prepared: Prepared, seen: Counter[bytes]) -> str:
    """What a later run knows this job by: its id, or else its content and which copy of that it is."""
    name = prepared.job.id
    match = intake.match_by_id(name) if name else digest(f"{prepared.task_digest} {prepared.job.workspace}")
    seen[key := bytes.fromhex(match[:32])] += 1
    if name and seen[key] > 1:
        raise InputError(f"the id {name!r} is taken by an earlier job")
    return match if name else f"{match}-{seen[key]}"


class _Problems:
    """Each cause once, with the first places where it stands."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, place: str, cause: str) -> None:
        if cause not in self._places and len(self._places) >= MAX_PROBLEMS_SHOWN:
            cause = "further problems"
        self._counts[cause] += 1
        if self._counts[cause] <= 10:
            self._places.setdefault(cause, []).append(place)

    def raise_any(self) -> None:
        lines = []
        for cause, (first, *others) in self._places.items():
            unlisted = self._counts[cause] - len(others) - 1
            also = ", ".join(re.sub(r".*(?::|, item )(?=\d+$)", "", place) for place in others)
            also += f" and {unlisted:,} more" if unlisted else ""
            lines.append(f"{first}: {cause}" + (f" (also at {also})" if also else ""))
        if lines:
            raise InputError("\n".join(lines))
