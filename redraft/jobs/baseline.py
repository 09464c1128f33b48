"""A job's checks, run here and now: with no model and no worker, and with nothing stored."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from redraft import sandbox
from redraft.checks import registry
from redraft.jobs import files
from redraft.jobs.preview import unclaimed_work, with_documents
from redraft.schemas.history import Answer, Attempt
from redraft.schemas.job import Job
from redraft.schemas.moves import Queue, Stage
from redraft.settings import Settings
from redraft.store.database import Database
from redraft.store.intake import BuiltJob
from redraft.tasks.check import check
from redraft.tasks.faults import classify
from redraft.tasks.kinds.answer import AnswerJob
from redraft.tasks.sources import with_sources


@dataclass
class Baseline:
    job: Job
    # None for a job that starts from nothing.
    start: Attempt | None
    # An answer that was checked after it.
    then: Attempt | None = None
    # Why a check could not run.
    error: str | None = None
    # The checks that would have called a model.
    skipped: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> str:
        if not self.start:
            return "no_baseline"
        if self.error:
            return "check_error"
        if all(spec.advisory for spec in self.job.check):
            return "not_checked"
        return "passes" if self.start.passed else "fails"

    @property
    def failed_tests(self) -> dict[str, list[str]]:
        """By their file. Those of a runner that names no file stand under an empty string."""
        by_file: dict[str, list[str]] = {}
        for verdict in self.start.verdicts if self.start else []:
            for test, file in verdict.facts.get("failed", {}).items():
                by_file.setdefault(file or "", []).append(test)
        return by_file


def baselines_of(
    settings: Settings,
    file: Path,
    *,
    encoding: str | None = None,
    limit: int | None = None,
    out: Path | None = None,
    then: Answer | None = None,
) -> Iterator[Baseline]:
    """Check what each job of a file starts from; and `then` an answer, as if it were an attempt."""
    with files.unstored(settings, file, encoding=encoding, limit=limit, out=out) as (db, loaded):
        if loaded.runs_code:
            sandbox.require(settings)
        yield from (_check(settings, db, built, then) for built in loaded.jobs)


def _check(settings: Settings, db: Database, built: BuiltJob, then: Answer | None) -> Baseline:
    work = unclaimed_work(settings, db, built)
    judges = [spec for spec in work.job.check if registry.built_in_options(spec).has_judge]
    job = work.job.model_copy(update={"check": [spec for spec in work.job.check if spec not in judges]})
    history = work.history
    history.saved = Attempt(number=1, answer=then) if then else None
    found = Baseline(job, history.baseline, history.saved, skipped=[spec.type for spec in judges])
    try:
        work = with_documents(replace(work, job=job), built) if history.unchecked else work
        while history.unchecked:
            check(with_sources(replace(work, queue=Queue.CHECK)), AnswerJob())
    except Exception as error:
        found.error = classify(error, Stage.CHECK).message
    return found
