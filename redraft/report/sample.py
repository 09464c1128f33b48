"""Which of a job's attempts say something about the model. A job with any is in the sample."""

from dataclasses import replace

from redraft.schemas.history import Attempt
from redraft.schemas.job import Job
from redraft.schemas.result import OF_THE_MODELS_MAKING, Reason, Status
from redraft.store.comparisons import OWN_FAILURES
from redraft.store.finished import FinishedJob
from redraft.tasks.kinds import kind_of


def without_outdated(job: FinishedJob) -> FinishedJob:
    """The job as if it had begun when its plan, its agents or the files that it edits last changed."""
    history, outdated = job.history, job.history.outdated_attempts
    if not outdated:
        return job

    def renumbered(attempt: Attempt | None) -> Attempt | None:
        if not attempt or attempt.number <= outdated:
            return None
        return attempt.model_copy(update={"number": attempt.number - outdated})

    current = {
        "earlier_attempts": history.earlier_attempts - outdated,
        "first": renumbered(history.first),
        "saved": renumbered(history.saved),
        "attempts": list(map(renumbered, history.attempts)),
    }
    return replace(
        job,
        history=history.model_copy(update=current),
        calls=[call._replace(attempt=call.attempt - outdated) for call in job.calls],
        earlier={one.number: one for one in map(renumbered, job.earlier.values()) if one},
        passed_when_made={number - outdated: passed for number, passed in job.passed_when_made.items()},
    )


def attempts_of(job: FinishedJob) -> list[Attempt]:
    """Those of all its rounds. One that gave no answer, or is known only to have been made, is blank."""
    if job.reason == Reason.ALREADY_PASSING:
        return []
    earlier, latest = earlier_attempts_of(job), job.history.attempts
    if job.status == Status.PASSED:
        return earlier + latest
    if job.status == Status.UNRESOLVED or job.reason in OWN_FAILURES:
        return earlier + latest + ([_unanswered(job)] if _began_another(job) else [])
    # An error or a person cut it short. What was checked until then stands, or only failures would leave the sample.
    checked = [attempt for attempt in latest if attempt.checked]
    return earlier + checked if checked or job.pruned or any(attempt.failure for attempt in earlier) else []


def earlier_attempts_of(job: FinishedJob) -> list[Attempt]:
    history = job.history
    known = {kept.number: kept for kept in (history.first, history.saved) if kept} | job.earlier
    return [known.get(number) or Attempt(number=number) for number in range(1, history.earlier_attempts + 1)]


def _began_another(job: FinishedJob) -> bool:
    history = job.history
    # A source that cannot be read ends its job before any model is asked.
    is_unreadable = job.reason == Reason.INVALID_REQUEST and not (history.attempt_count or job.calls or job.pruned)
    if history.unchecked or is_unreadable:
        return False
    if job.reason in OWN_FAILURES or history.current.reflection or history.agent.conversation.live:
        return True
    if job.reason in OF_THE_MODELS_MAKING and not history.attempt_count:
        return True
    # A child's calls are numbered by its own attempts.
    calls = [] if job.has_children else job.calls
    return any(call.attempt > history.attempt_count and call.spent.input_tokens for call in calls)


def _unanswered(finished: FinishedJob) -> Attempt:
    # Not validated, since a newer release may have stored it.
    job = Job.model_construct(**finished.spec)
    return kind_of(job).unanswered(job, finished.history)
