"""The file's jobs, as an arm's two batches list them."""

from collections.abc import Iterable, Iterator
from typing import Any

from redraft.compare.arms import Arm
from redraft.jobs import submission
from redraft.jobs.files import JobFile
from redraft.schemas import exact_json
from redraft.schemas.job import Job
from redraft.schemas.text import digest
from redraft.store import comparisons, first_drafts, job_files
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.store.intake import BuiltJob

# What has no bearing on an outcome, or is in the check's digest where it has.
_INCIDENTAL = {"priority", "metadata", "row", "workspace", "imports"}


def list_drafts(db: Database, arm: Arm) -> None:
    """A job's agents take on its ladder and its way to reflect, so its first attempt is each arm's own."""
    shareable = (job for job in arm.variant.file.jobs if not job.spec["agents"])
    _list(db, arm.drafts, arm.variant.file, map(_as_draft, shareable))


def list_arm(db: Database, arm: Arm) -> None:
    """The drafts must have ended, and the arm's batch must not be sealed."""
    first_drafts.drop_outdated(db, arm.drafts, arm.batch)
    _list(db, arm.batch, arm.variant.file, _following_drafts(db, arm))
    with_fallback = {job.match for job in arm.variant.file.jobs if len(set(map(str, job.spec["model"]))) > 1}
    first_drafts.share(db, arm.drafts, arm.batch, with_fallback)


def _as_draft(job: BuiltJob) -> BuiltJob:
    return _varied(job, {"model": job.spec["model"][:1], "max_attempts": 1, "reflect": "separate"})


def _following_drafts(db: Database, arm: Arm) -> Iterator[BuiltJob]:
    # Independent samples often fail alike, so stopping on a repeat would cost some arms more attempts than others.
    changes = {"on_repeat": "continue"} | ({"reflect": arm.variant.reflect} if arm.variant.reflect else {})
    for chunk in chunks(arm.variant.file.jobs):
        drafts = first_drafts.ids_by_match(db, arm.drafts, [job.match for job in chunk])
        yield from (_varied(job, changes, drafts.get(job.match)) for job in chunk)


def _varied(job: BuiltJob, changes: dict[str, Any], draft_id: str | None = None) -> BuiltJob:
    """Any change to the job or its draft starts it anew: a second round, or an old limit, would spoil the pair."""
    spec = job.spec | changes
    bearing = Job.model_validate(spec).model_dump(exclude=_INCIDENTAL, exclude_defaults=True)
    identity = digest(exact_json.dumps([bearing, job.check_digest, draft_id], sort_keys=True))
    return job._replace(spec=spec, task_digest=identity)


def _list(db: Database, batch: Batch, file: JobFile, jobs: Iterable[BuiltJob]) -> None:
    comparisons.drop_lost(db, batch)
    file = file.with_jobs(jobs)
    with job_files.adding(db, batch, file.path, file.inputs, file.sample) as keep_alive:
        submission.list_jobs(db, batch, file, keep_alive)
