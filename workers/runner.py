"""One step from message to message: claim, load, run the stage, save, send."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from sqlalchemy.exc import OperationalError

from redraft.checks import imports, registry
from redraft.models.providers import Models
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Abandoned, InputError
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.moves import End, Message, Move, Pause, Stage
from redraft.schemas.step import Step
from redraft.settings import Settings
from redraft.store import admission, claims, roster, workspaces
from redraft.store.claims import Claim
from redraft.store.database import Database
from redraft.tasks.stages import run_stage
from redraft.tasks.work import Work
from redraft.workers.broker import Broker
from redraft.workers.leases import Leases

log = logging.getLogger("redraft")


class Runner:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        broker: Broker,
        leases: Leases,
        worker: str,
        crew: str,
        on_settled: Callable[[], None],
    ):
        self._settings, self._db, self._broker, self._leases = settings, db, broker, leases
        self._worker, self._crew, self._on_settled = worker, crew, on_settled
        self._models = Models()
        self._workspace = lru_cache(maxsize=32)(partial(workspaces.load, db))
        self.closed = False

    def run(self, message: Message) -> str:
        """Returns the outcome in a word. Celery logs it and shows it in events, so it holds no job's text."""
        lease = self._settings.lease_seconds
        claim = not self.closed and claims.claim(self._db, message, worker=self._worker, crew=self._crew, lease=lease)
        if not claim:
            return "skipped"
        with self._leases.hold(claim) as deadline, suppress(Abandoned):
            if not self.closed:
                return self._run_claimed(claim, deadline)
            self._broker.send(claims.release(self._db, [claim]))
        return "abandoned"

    def _run_claimed(self, claim: Claim, deadline: Deadline) -> str:
        started = time.monotonic()
        work = Work(
            job=Job.model_validate(claim.spec),
            history=History.model_validate(claim.history),
            step=Step(number=claim.step, stage=claim.stage, worker=self._worker, started_at=claim.claimed_at),
            workspace=self._workspace(claim.workspace_id) if claim.workspace_id else None,
            models=self._models,
            settings=self._settings,
            deadline=deadline,
            queue=claim.queue,
        )
        pause = self._pause_for_missing_checks(work)
        if not pause and claim.stage == Stage.CHECK and self._missing_checks(work.job):
            claims.defer(self._db, claim, 0.2, "waiting for a worker that has loaded its checks")
            return "deferred"
        move = pause or run_stage(work)

        work.step.seconds = time.monotonic() - started - deadline.waited
        work.step.decision, work.step.why = str(move), move.why
        work.history.working_seconds += work.step.seconds
        self._broker.send(self._save(claim, work, move))
        if isinstance(move, End | Pause):
            log.info("Job %s: %s", claim.job_id, move)
            self._broker.send(admission.admit(self._db, self._crew))
            self._on_settled()
        return str(move)

    def _save(self, claim: Claim, work: Work, move: Move) -> list[Message]:
        """A reply in hand has been paid for, so it waits for the database to come back."""
        while True:
            try:
                return claims.save(self._db, claim, work.step, work.history, move)
            except OperationalError as error:
                log.warning("Cannot save a step of job %s yet: %s", claim.job_id, type(error.orig).__name__)
                work.deadline.sleep(1)

    def _missing_checks(self, job: Job) -> set[str]:
        return {check.type for check in job.check}.difference(registry.names())

    def _pause_for_missing_checks(self, work: Work) -> Pause | None:
        """Before an answer is paid for and before it is checked, someone must be able to run the checks."""
        if work.step.stage not in (Stage.ACT, Stage.CHECK):
            return None
        try:
            # A fleet's worker runs only the code that its operator named.
            for file in work.job.imports if self._crew != roster.FLEET else []:
                imports.load(file)
        except InputError as error:
            return Pause(work.step.stage, str(error))
        if missing := self._missing_checks(work.job):
            served = roster.checks_served(self._db, self._crew)
            if served and (nowhere := missing - served):
                why = f"no worker has loaded the check {min(nowhere)!r}; start one with --import FILE"
                return Pause(work.step.stage, why)
        return None
