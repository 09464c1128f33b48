"""The supervisor's policy: from a job's limits and history to its next move. It touches nothing."""

from redraft.schemas.history import Correction, Fault, History, Retries
from redraft.schemas.job import Job
from redraft.schemas.moves import Backoff, End, Move, Pause, Run, Stage
from redraft.schemas.result import Reason, Status
from redraft.schemas.text import one_line, plural
from redraft.settings import Settings
from redraft.tasks.kinds import Kind

MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 3600
GOES_ON = "the attempt goes on"


def decide(job: Job, history: History, kind: Kind, settings: Settings, *, jitter: float) -> Move:
    """`jitter` is a random number from 0 to 1."""
    attempts, best, baseline, current = history.attempts, history.best, history.baseline, history.current
    out_of_time = job.timeout is not None and history.working_seconds >= job.timeout

    if history.correction:
        return _after_correction(history.correction, history, settings, jitter)
    # An answer that was paid for is checked, however late it is.
    if history.retries.fault and (history.unchecked or not out_of_time):
        return _after_fault(history.retries.fault, history.retries, settings, jitter)
    if baseline and baseline.passed and job.if_passing == "stop":
        return End(Status.PASSED, Reason.ALREADY_PASSING, "the checks pass as things stand")
    if history.unchecked:
        return Run(Stage.CHECK, "what the job starts from is checked before anything is paid for")
    if best and best.passed:
        return End(Status.PASSED, None, f"attempt {best.number} passed every check")

    if current.reflection and current.reflection.give_up:
        return _unresolved(Reason.GAVE_UP, "the model gave up", current.reflection.diagnosis)
    failure = best.signal.findings[0].gist if best else ""
    if len(attempts) >= job.max_attempts:
        return _unresolved(Reason.MAX_ATTEMPTS, f"no pass in {plural(len(attempts), 'attempt')}", failure)
    if out_of_time:
        return _unresolved(Reason.TIMEOUT, f"its {job.timeout:g} s of working time ran out", failure)
    if call := history.agent.conversation.repeated:
        return _unresolved(Reason.REPEATED_ERROR, "the same call failed in the same way again", call)
    if history.steps >= job.max_steps:
        return _unresolved(Reason.MAX_STEPS, f"no pass in {plural(history.steps, 'step')}", failure)
    if current.stage:
        return Run(current.stage, GOES_ON)
    if job.on_repeat != "continue" and history.is_stuck(job):
        if job.on_repeat == "restart" and not any(attempt.fresh for attempt in attempts[1:]):
            return Run(Stage.ACT, "the same error came back, so one fresh draft is tried")
        return _unresolved(Reason.REPEATED_ERROR, "the same error came back", attempts[-1].signal.findings[0].gist)

    if not kind.can_repair(history):
        return Run(Stage.ACT, "there is no answer yet")
    left = f"{plural(job.max_attempts - len(attempts), 'attempt')} left"
    stage = {"separate": Stage.REFLECT, "inline": Stage.FIX, "resample": Stage.ACT}[job.reflect]
    return Run(stage, f"the answer failed, with {left}")


def _after_correction(correction: Correction, history: History, settings: Settings, jitter: float) -> Move:
    attempt, fault = correction.attempt, history.retries.fault
    # A check that cannot run is one reason to accept an answer.
    if fault and not (correction.accept and fault.kind == "job"):
        return _after_fault(fault, history.retries, settings, jitter)
    if history.unchecked and not fault:
        return Run(Stage.CHECK, "a person's answer goes through the same checks")
    if attempt.passed:
        return End(Status.PASSED, Reason.CORRECTED, "a person's answer passed every check")
    if correction.accept:
        return End(Status.ACCEPTED, None, f"a person accepted it against its checks: {correction.note}")
    reason = correction.reason if correction.status == Status.UNRESOLVED else None
    return _unresolved(
        reason or Reason.BAD_CORRECTION, "a person's answer does not pass", attempt.signal.findings[0].gist
    )


def _after_fault(fault: Fault, retries: Retries, settings: Settings, jitter: float) -> Move:
    match fault.kind:
        case "incomplete":
            return Run(fault.stage, fault.message)
        case "account":
            return Pause(fault.stage, fault.message)
        case "transient":
            return _after_transient(fault, retries, settings, jitter)
        case _ if fault.reason == Reason.BUDGET:
            return End(Status.UNRESOLVED, fault.reason, fault.message)
        case _:
            return End(Status.FAILED, fault.reason, fault.message)


def _after_transient(fault: Fault, retries: Retries, settings: Settings, jitter: float) -> Move:
    """Only its own errors can fail a job. An outage delays it, and in the end pauses its batch."""
    in_a_row = retries.transients_in_a_row
    if retries.own_errors > settings.retries + fault.more_retries:
        why = f"{fault.message} ({plural(in_a_row, 'time')} in a row)"
        is_own = fault.down_seconds is None and not fault.is_throttled
        return End(Status.FAILED, Reason.UNAVAILABLE, why) if is_own else Pause(fault.stage, why)
    if fault.down_seconds is not None and fault.down_seconds >= settings.outage_seconds:
        return Pause(fault.stage, f"{fault.service} has been down for {fault.down_seconds:,.0f} s: {fault.message}")
    if fault.retry_after is not None:
        return Backoff(fault.stage, min(fault.retry_after, MAX_RETRY_AFTER_SECONDS), fault.message)
    ceiling = min(2 ** min(in_a_row - 1, 10), MAX_BACKOFF_SECONDS)
    return Backoff(fault.stage, ceiling * (1 + jitter) / 2, fault.message)


def _unresolved(reason: Reason, why: str, failure: str) -> End:
    return End(Status.UNRESOLVED, reason, f"{why}: {one_line(failure, 300)}" if failure else why)
