"""What a stage's Celery task does: claim the job, run the stage, save the step, and hand the job on.

A job stays with its worker, under one claim, for as long as the next step's queue has a slot for it there. A step that
called a model or a tool is committed at once, as is one that ends the job or lets it go. Other steps ride along.
"""

import logging
import math
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from functools import lru_cache, partial

from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from redraft.checks import registry
from redraft.models.providers import ConnectedModels, unknown_provider
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Abandoned, Deferred, RetryLater
from redraft.schemas.fields import explain
from redraft.schemas.history import History
from redraft.schemas.job import Job
from redraft.schemas.moves import Backoff, End, Message, Pause, Queue, Run, Stage, Wait
from redraft.schemas.result import Reason
from redraft.settings import Settings
from redraft.store import claims, families, unsaved_calls, workspaces
from redraft.store.claims import Claim, Outcome
from redraft.store.database import Database, is_outage
from redraft.store.retries import with_retries
from redraft.tasks.kinds import kind_of
from redraft.tasks.service_calls import ServiceCalls
from redraft.tasks.stages import run_stage
from redraft.tasks.work import Work
from redraft.telemetry.recorder import Telemetry
from redraft.workers import isolation, readiness
from redraft.workers.celery.broker import Broker
from redraft.workers.celery.consumer import Consumer, LocalTask
from redraft.workers.leases import LAG_SECONDS, Lease, Leases
from redraft.workers.metering import Meter, StepCost
from redraft.workspace.files import Workspace

log = logging.getLogger("redraft")

_POSTPONE_SECONDS = 1
_STALLED_SECONDS = 1


class Executor:
    def __init__(
        self,
        settings: Settings,
        db: Database,
        broker: Broker,
        models: ConnectedModels,
        worker: str,
        group: str,
        on_settled: Callable[[], None],
    ):
        self._settings, self._db, self._broker = settings, db, broker
        self._worker, self._group, self._on_settled = worker, group, on_settled
        self.models = models
        self._load_workspace = lru_cache(maxsize=32)(partial(workspaces.load, db))
        # Jobs that have stayed, by the task that is on its way to each.
        self._kept: dict[Message, Lease] = {}
        self._has_met_newer_job = False
        self.leases = Leases(db, settings.lease_seconds)
        self.telemetry = Telemetry(db)
        self.consumers: dict[Queue, Consumer] = {}
        self.closed = False

    def run(self, message: Message) -> str:
        """Returns the attempt and the outcome. Flower shows this and any error, so neither holds a job's text."""
        try:
            if lease := self._kept.pop(message, None):
                return self._run_step(lease, was_kept=True)
            claimed = self._claim([message])
            return self._run_step(claimed[0], was_kept=False) if claimed else "skipped"
        except Abandoned:
            return "abandoned"
        except DBAPIError as error:
            if not is_outage(error):
                raise
            return "the database is away"

    def send(self, messages: Collection[Message]) -> None:
        """To this worker's own consumers while they have slots free, claimed together. Else through the broker."""
        with ExitStack() as slots:
            offers = ((message, self._local_task(message.stage, message.queue)) for message in messages)
            tasks = {message: slots.enter_context(closing(task)) for message, task in offers if task}
            self._broker.send([message for message in messages if message not in tasks])
            for lease in self._claim(tasks):
                self._keep(lease)
            for message, task in tasks.items():
                task.send(message)

    def hand_back_stalled(self) -> None:
        """On a fleet, a job that stands in line behind steps which have turned out slow is offered to all workers."""
        for message, lease in self._kept.copy().items():
            if time.monotonic() - lease.kept_at > _STALLED_SECONDS and (stalled := self._kept.pop(message, None)):
                try:
                    self._broker.send(self.leases.hand_back(stalled))
                finally:
                    self.leases.drop(stalled)

    def _claim(self, messages: Collection[Message]) -> list[Lease]:
        if self.closed or not messages:
            return []
        seconds = self._settings.lease_seconds
        made = claims.claim(self._db, messages, worker=self._worker, group=self._group, lease=seconds)
        return list(map(self.leases.add, made))

    def _keep(self, lease: Lease) -> None:
        """For the task that is about to be sent."""
        lease.deadline.allow(math.inf)
        lease.kept_at = time.monotonic()
        # A claim that was lost while its task stood in line has been overtaken by this one.
        if overtaken := self._kept.pop(lease.claim.message, None):
            self.leases.drop(overtaken)
        self._kept[lease.claim.message] = lease

    def _run_step(self, lease: Lease, *, was_kept: bool) -> str:
        stays = False
        try:
            job = self._begin(lease, was_kept=was_kept)
            claim = lease.claim
            outcome = self._outcome(claim, job, lease.history, lease.deadline)
            with self.telemetry.recording(claim, outcome):
                stays = self._hand_on(lease, job, outcome)
            if isinstance(outcome.move, End | Pause | Wait):
                log.info("Job %s: %s", claim.job_id, outcome.move)
                if claim.parent_id or (isinstance(outcome.move, Wait) and outcome.step):
                    families.wake(self._db)
                self._on_settled()
            return str(outcome)
        finally:
            if not stays:
                self.leases.drop(lease)

    def _begin(self, lease: Lease, *, was_kept: bool) -> Job:
        """Before it can spend, a job that has stayed meets the same tests of pause and cancellation as a new claim."""
        lease.deadline.raise_if_abandoned()
        claim: Claim | None = lease.claim
        if was_kept and (lease.claim.queue == Queue.MODEL or time.monotonic() - lease.read_at > LAG_SECONDS):
            claim = with_retries(lease.deadline, partial(self.leases.refresh, lease))
        if self.closed or not claim:
            self._broker.send(self.leases.hand_back(lease))
            raise Abandoned
        if not lease.job or claim.raw_spec != lease.claim.raw_spec:
            lease.job = self._parse(lease, claim)
        lease.claim = claim
        lease.deadline.restart()
        return lease.job

    def _parse(self, lease: Lease, claim: Claim) -> Job:
        """It was valid when it was stored, so what this version cannot read was written by a newer one."""
        try:
            lease.history = History.model_validate(claim.history)
            job = Job.model_validate(claim.spec)
            unknown = [*registry.unknown_options(job.all_checks), *filter(None, map(unknown_provider, job.model))]
            if not (unreadable := "; ".join(unknown)):
                return job
        except ValidationError as error:
            unreadable = explain(error)
        why = f"waiting for a worker with a newer Redraft: {unreadable}"
        if not self._has_met_newer_job:
            self._has_met_newer_job = True
            log.warning("Job %s is %s. This worker leaves such jobs to others; upgrade it.", claim.job_id, why)
        self.leases.save_free([lease])
        claims.postpone(self._db, claim, _POSTPONE_SECONDS, why)
        raise Abandoned

    def _outcome(self, claim: Claim, job: Job, history: History, deadline: Deadline) -> Outcome:
        if move := readiness.wait_if_missing(self._db, self._group, claim, job):
            step = claim.blank_step() if isinstance(move, Pause) else None
            return Outcome(move, history, step)
        if isolation.is_needed(claim, job):
            renew = partial(claims.renew, self._db, [claim], self._settings.lease_seconds)
            return isolation.run(partial(_run_stage_afresh, self._settings, claim), claim, job, deadline, renew)
        return _run_stage(self._settings, self._db, self.models, self._load_workspace, claim, job, history, deadline)

    def _hand_on(self, lease: Lease, job: Job, outcome: Outcome) -> bool:
        """Returns whether the job stays, in which case its lease belongs to its next task."""
        task = self._next_task(outcome)
        try:
            if task and outcome.is_free and not _may_have_effect(job, task.stage):
                due = self.leases.defer(lease, outcome)
            else:
                lease.deadline.allow(0)
                due = with_retries(lease.deadline, partial(self.leases.save, lease, outcome, keep=bool(task)))
            if not (task and due):
                self._broker.send([due] if due else [])
                return False
            lease.claim, lease.history = lease.claim.after(outcome, due), outcome.history
            self._keep(lease)
            task.send(due)
            return True
        finally:
            if task:
                task.close()

    def _next_task(self, outcome: Outcome) -> LocalTask | None:
        # What is unknown of a call's cost stays reserved, under a token that must be current no more.
        if not isinstance(move := outcome.move, Run) or outcome.holds_unknown:
            return None
        return self._local_task(move.stage, move.queue or move.stage.queue)

    def _local_task(self, stage: Stage, queue: Queue) -> LocalTask | None:
        consumer = self.consumers.get(queue)
        return consumer.local_task(stage) if consumer else None


def _may_have_effect(job: Job, stage: Stage) -> bool:
    """An effect's intent and a child's id are tied to their step, so all steps before it must be saved."""
    return kind_of(job).has_effects and stage not in (Stage.CHECK, Stage.SUPERVISE)


def _run_stage(
    settings: Settings,
    db: Database,
    models: ConnectedModels,
    load_workspace: Callable[[str], Workspace],
    claim: Claim,
    job: Job,
    history: History,
    deadline: Deadline,
) -> Outcome:
    started, step = time.monotonic(), claim.blank_step()
    paid = StepCost()
    workspace = load_workspace(claim.workspace_id) if claim.workspace_id else None
    while True:
        services = ServiceCalls(db, claim.batch_id, history.retries, deadline, claim.is_paced)
        meter = Meter(models, settings, db, claim, job, deadline, services, paid)
        work = Work(
            job=job,
            history=history,
            step=step,
            workspace=workspace,
            models=meter,
            services=services,
            settings=settings,
            deadline=deadline,
            queue=claim.queue,
            db=db,
            job_id=claim.job_id,
            token=claim.token,
        )
        try:
            move = run_stage(work)
            break
        except Abandoned:
            # A result from a batch API stays where it is, for whoever has the job now.
            if step.model and not paid.call_id:
                unsaved_calls.charge(db, claim, step)
            raise
        except Deferred as why:
            return Outcome(Wait(claim.stage, Reason.BATCH_API, str(why)), work.history, step=None)
        except RetryLater as wait:
            if not paid.reply:
                backoff = Backoff(claim.stage, wait.seconds, wait.why, claim.queue)
                return Outcome(backoff, work.history, step=None, reserved=paid.reserved)
            # The worker ran out of files or processes after the call. The stage runs again, with the same reply.
            with deadline.waiting():
                deadline.sleep(wait.seconds)
            history = History.model_validate(claim.history)
            step = claim.blank_step().model_copy(update={"started_at": step.started_at})
    step.seconds = time.monotonic() - started - deadline.waited
    work.history.working_seconds += step.seconds
    return Outcome(move, work.history, step, paid.reserved, paid.call_id)


def _run_stage_afresh(settings: Settings, claim: Claim) -> Outcome:
    """In a process that has nothing of the worker's."""
    db, job, history = Database(settings), Job.model_validate(claim.spec), History.model_validate(claim.history)
    return _run_stage(settings, db, ConnectedModels(), partial(workspaces.load, db), claim, job, history, Deadline())
