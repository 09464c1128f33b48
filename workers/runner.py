"""One step from message to message: claim, perform, save, send."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from sqlalchemy.exc import DBAPIError

from redraft.checks import imports, registry
from redraft.models.providers import ConnectedModels
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Abandoned, InputError
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.moves import Backoff, End, Message, Pause, Queue, Stage
from redraft.settings import Settings
from redraft.store import admission, claims, roster, workspaces
from redraft.store.claims import Claim, Outcome
from redraft.store.database import Database, is_outage
from redraft.workers import alone
from redraft.workers.broker import Broker
from redraft.workers.leases import Leases
from redraft.workers.performing import Performer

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
        self._performer = Performer(
            settings, db, ConnectedModels(), lru_cache(maxsize=32)(partial(workspaces.load, db))
        )
        self.closed = False

    def run(self, message: Message) -> str:
        """Returns the attempt and the outcome. Flower shows this and any error, so neither holds a job's text."""
        try:
            return self._claim_and_run(message)
        except DBAPIError as error:
            if not is_outage(error):
                raise
            return "the database is away"

    def _claim_and_run(self, message: Message) -> str:
        lease = self._settings.lease_seconds
        claim = not self.closed and claims.claim(self._db, message, worker=self._worker, crew=self._crew, lease=lease)
        if not claim:
            return "skipped"
        with self._leases.hold(claim) as deadline, suppress(Abandoned):
            if self.closed:
                self._broker.send(claims.release(self._db, [claim]))
                raise Abandoned
            outcome = self._perform(claim, deadline)
            self._broker.send(self._save(claim, outcome, deadline))
            if isinstance(outcome.move, End | Pause):
                log.info("Job %s: %s", claim.job_id, outcome.move)
                self._on_settled()
                self._broker.send(admission.admit(self._db, self._crew))
            return str(outcome)
        return "abandoned"

    def _perform(self, claim: Claim, deadline: Deadline) -> Outcome:
        job = Job.model_validate(claim.spec)
        if move := self._lack_of_checks(claim, job):
            step = claim.blank_step() if isinstance(move, Pause) else None
            return Outcome(move, History.model_validate(claim.history), step)
        if claim.lost_leases >= alone.LOST_LEASES and alone.can_run_alone(job):
            return alone.perform_alone(self._settings, claim, job, deadline)
        return self._performer.perform(claim, job, deadline)

    def _save(self, claim: Claim, outcome: Outcome, deadline: Deadline) -> list[Message]:
        """A reply in hand has been paid for, so it waits for the database to come back."""
        while True:
            try:
                return claims.save(self._db, claim, outcome)
            except DBAPIError as error:
                if not is_outage(error):
                    raise
                deadline.allow(0)
                deadline.sleep(0.25)

    def _lack_of_checks(self, claim: Claim, job: Job) -> Pause | Backoff | None:
        """Before an answer is paid for and before it is checked, someone must be able to run the checks."""
        if claim.stage not in (Stage.ACT, Stage.CHECK):
            return None
        try:
            # A fleet's worker runs only the code that its operator named.
            for file in job.imports if self._crew != roster.FLEET else []:
                imports.load(file)
        except InputError as error:
            return Pause(claim.stage, str(error))
        code = claim.history.get("check_code", {}) if self._crew == roster.FLEET else {}
        wanted = {f"{spec.type}@{code[spec.type]}" if spec.type in code else spec.type for spec in job.check}
        missing = wanted - registry.versions()
        if missing and (served := roster.checks_served(self._db, self._crew)) and (nowhere := missing - served):
            name = min(nowhere).partition("@")[0]
            which = "the version of " if name in served else ""
            why = f"no worker has loaded {which}the check {name!r} that this job needs; start one with --import FILE"
            return Pause(claim.stage, why)
        if missing and claim.queue == Queue.CHECK:
            return Backoff(claim.stage, 0.2, "waiting for a worker that has loaded its checks")
        return None
