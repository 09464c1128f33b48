"""A job file, read whole: all of its jobs or none."""

import hashlib
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from redraft.formats.output_files import require_not_input
from redraft.formats.readers import JSON_LINES, TABLES, read_records
from redraft.formats.records import Record, column_key
from redraft.formats.spool import Spool
from redraft.formats.yaml import YAML, read_yaml
from redraft.jobs.builder import JobBuilder
from redraft.jobs.rows import Rows
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.fields import explain
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.paths import stable_path
from redraft.settings import Settings
from redraft.store import matches
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.store.intake import BuiltJob

MAX_JOBS = 5_000_000
MAX_PROBLEMS_SHOWN = 50

_SAMPLED_JOBS = 100
# Jobs are read, validated, built and spooled so many at a time. Code that stays in the processor's cache runs faster.
_AT_ONCE = 32
_SUFFIXES = (*YAML, ".json", *JSON_LINES, *TABLES)
_TEXT_FIELDS = ("id", "task", "draft")


@dataclass
class JobFile:
    """A file's jobs, all of them valid, and ready to be stored."""

    path: Path
    jobs: Spool[BuiltJob] = field(default_factory=Spool)
    models: set[NamedModel] = field(default_factory=set)
    # The files and workspaces that they were read from.
    inputs: set[Path] = field(default_factory=set)
    # Its first tasks' digests, whatever the limit: what it is known by if it moves.
    sample: list[str] = field(default_factory=list)
    # The batches that its rows come from.
    fed_by: set[str] = field(default_factory=set)
    runs_code: bool = False
    limit: int | None = None
    # Those without an id, whose stored jobs no other may take for its own.
    past_limit: Spool[BuiltJob] = field(default_factory=Spool)
    # The contents that more than one of its jobs without an id has.
    duplicated: set[str] = field(default_factory=set)
    digest: str = ""

    def with_jobs(self, jobs: Iterable[BuiltJob]) -> "JobFile":
        spool, listing = Spool[BuiltJob](), hashlib.sha256()
        for job in jobs:
            spool.append(job)
            listing.update(job.match.encode())
        return replace(self, jobs=spool, digest=listing.hexdigest())


def load(
    settings: Settings,
    db: Database,
    file: Path,
    *,
    encoding: str | None = None,
    model: str | None = None,
    batch_api: bool = False,
    out: Path | None = None,
    limit: int | None = None,
    earlier: Callable[[], Database] | None = None,
) -> JobFile:
    """Read and build every job, and keep the first `limit`. All the file's problems are raised together.

    `earlier` opens the database with the batches that rows may come from, if `db` does not.
    """
    path, job_files = stable_path(file), {file.resolve()}
    builder = JobBuilder(settings, db, path.parent, job_files, out)
    rows = Rows(earlier or (lambda: db), file.parent, job_files, builder.inputs)
    overrides = {name: value for name, value in {"model": model, "batch_api": batch_api}.items() if value}
    loaded = _gather(path, _build_all(builder, _read_jobs(file, encoding, rows), overrides), limit)
    if not loaded.jobs:
        raise InputError(f"{file} holds no job")
    loaded.inputs, loaded.fed_by = job_files | builder.inputs, rows.batches
    if out:
        require_not_input(out, loaded.inputs, "--out")
    return loaded


@contextmanager
def unstored(settings: Settings, file: Path, **options: Any) -> Iterator[tuple[Database, JobFile]]:
    """As `load`, with its workspaces in a database that is thrown away, so that nothing is left behind."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        db = stack.enter_context(closing(Database(Settings.load(database_url=f"sqlite:///{scratch}/jobs.db"))))
        yield db, load(settings, db, file, earlier=lambda: stack.enter_context(closing(Database(settings))), **options)


def _gather(path: Path, jobs: Iterable[BuiltJob], limit: int | None) -> JobFile:
    loaded = JobFile(path, limit=limit)

    def within_limit() -> Iterator[BuiltJob]:
        for built in chain.from_iterable(chunks(jobs, _AT_ONCE)):
            if built.position <= _SAMPLED_JOBS:
                loaded.sample.append(built.task_digest)
            if built.match.endswith(matches.SECOND):
                loaded.duplicated.add(matches.content_of(built.match))
            if limit is None or built.position <= limit:
                loaded.models.update(built.models)
                loaded.runs_code |= built.runs_code
                yield built
            elif not built.spec["id"]:
                loaded.past_limit.append(built)

    return loaded.with_jobs(within_limit())


def _read_jobs(file: Path, encoding: str | None, rows: Rows) -> Iterator[list[Record]]:
    """In chunks. None reaches into a later template, whose rows would then be kept out of earlier jobs' workspaces."""
    for record in _as_written(file, encoding):
        if isinstance(record.fields, dict) and "rows" in record.fields:
            try:
                yield from chunks(rows.jobs_of(record.fields), _AT_ONCE)
            except InputError as error:
                yield [Record(record.place, problem=str(error))]
        else:
            yield [record]


def _as_written(file: Path, encoding: str | None) -> Iterator[Record]:
    suffix = file.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"{file}: a job file ends in {', '.join(_SUFFIXES)}")
    if suffix in YAML:
        return read_yaml(file, encoding)
    records = read_records(file, ["task", "check"], encoding)
    return map(_from_cells, records) if suffix in TABLES else records


def _from_cells(record: Record) -> Record:
    """In a table each column is a field, an empty cell is its default, and a list or an object is JSON."""
    fields: dict[str, Any] = {}
    for column, cell in (record.fields or {}).items():
        name = column_key(column)
        try:
            is_json = name not in _TEXT_FIELDS and cell.startswith(("[", "{"))
            fields[name] = exact_json.loads(cell, floats=True) if is_json else cell or None
        except ValueError as error:
            return Record(record.place, problem=f"{column}: not valid JSON: {error}")
    return Record(record.place, fields, record.problem)


def _build_all(builder: JobBuilder, records: Iterator[list[Record]], overrides: dict[str, Any]) -> Iterator[BuiltJob]:
    problems, seen = _Problems(), Counter[bytes]()
    count = 0
    for chunk in records:
        for record, job in [(record, _job(record, overrides)) for record in chunk]:
            if (count := count + 1) > MAX_JOBS:
                raise InputError(f"{record.place}: a file holds at most {MAX_JOBS:,} jobs; split it")
            try:
                if isinstance(job, InputError):
                    raise job
                built = builder.build(job)
                yield built._replace(match=_match(built, seen), position=count)
            except InputError as error:
                problems.add(record.place, str(error))
    problems.raise_any()


def _job(record: Record, overrides: dict[str, Any]) -> Job | InputError:
    if record.problem or not isinstance(record.fields, dict):
        return InputError(record.problem or "a job is an object with a task and a check")
    # An empty field, as YAML and exports write one, means its default.
    fields = {name: value for name, value in record.fields.items() if value is not None or name not in Job.model_fields}
    try:
        return Job.model_validate(fields | overrides)
    except ValidationError as error:
        return InputError(explain(error))


def _match(built: BuiltJob, seen: Counter[bytes]) -> str:
    name = built.spec["id"]
    match = matches.by_id(name) if name else matches.by_content(built.task_digest, built.spec["workspace"])
    seen[key := bytes.fromhex(match[:32])] += 1
    if name and seen[key] > 1:
        raise InputError(f"the id {name!r} is taken by an earlier job")
    return match if name else matches.numbered(match, seen[key])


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
            also = ", ".join(re.sub(r".*:(?=\d+$)", "", place) for place in others)
            also += f" and {unlisted:,} more" if unlisted else ""
            lines.append(f"{first}: {cause}" + (f" (also at {also})" if also else ""))
        if lines:
            raise InputError("\n".join(lines))
