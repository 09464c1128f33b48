"""Running a claimed step's stage, with nothing saved yet."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from redraft.models.providers import Models
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import NotYet
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.moves import Backoff
from redraft.settings import Settings
from redraft.store.claims import Claim, Outcome
from redraft.store.database import Database
from redraft.tasks.stages import run_stage
from redraft.tasks.work import Work
from redraft.workers.metering import Meter
from redraft.workspace.files import Workspace


@dataclass(frozen=True)
class Performer:
    settings: Settings
    db: Database
    models: Models
    load_workspace: Callable[[str], Workspace]

    def perform(self, claim: Claim, job: Job, deadline: Deadline) -> Outcome:
        started = time.monotonic()
        meter = Meter(self.models, self.settings, self.db, claim, job.max_usd)
        work = Work(
            job=job,
            history=History.model_validate(claim.history),
            step=claim.blank_step(),
            workspace=self.load_workspace(claim.workspace_id) if claim.workspace_id else None,
            models=meter,
            settings=self.settings,
            deadline=deadline,
            queue=claim.queue,
            db=self.db,
            job_id=claim.job_id,
            token=claim.token,
        )
        try:
            move = run_stage(work)
        except NotYet as wait:
            return Outcome(Backoff(claim.stage, wait.seconds, wait.why, claim.queue), work.history, step=None)
        work.step.seconds = time.monotonic() - started - deadline.waited
        work.history.working_seconds += work.step.seconds
        return Outcome(move, work.history, work.step, meter.cost_known, meter.reserved)
