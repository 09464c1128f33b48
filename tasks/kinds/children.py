"""Calls of a job's agents, each of which is a child job."""

from redraft.agents import toolbox
from redraft.agents.tools import KEEP_NOTE, BadCall
from redraft.schemas.conversation import ToolCall, Turn
from redraft.schemas.errors import InputError
from redraft.schemas.history import History, Inputs
from redraft.schemas.job import Job
from redraft.schemas.moves import Wait
from redraft.schemas.result import USABLE, Reason
from redraft.schemas.text import digest, storable
from redraft.store import families, results
from redraft.tasks.work import Work


def delegate(work: Work, calls: list[ToolCall]) -> Wait | None:
    """Start the calls' children side by side; or, when the job has waited for them, take their answers."""
    if not any(call.child for call in calls):
        return _start(work, calls[: max(work.job.max_steps - work.history.steps, 1)])
    work.step.calls = [call for call in calls if call.child]
    for call in work.step.calls:
        try:
            child = _child_of(work, call)
            work.history.unknown_usd += child.history.unknown_usd
            call.result = _answer_of(child)
        except BadCall as error:
            call.result, call.failed = str(error), True
    return None


def handed_over(work: Work, turn: Turn) -> str | None:
    """The answer of the agent that the turn has routed the job to, if it did just that and the agent passed."""
    call, *others = [call for call in turn.calls if call.name != KEEP_NOTE]
    if others or call.failed or not call.child:
        return None
    hands_over = toolbox.find(work.job, call.name).read(call.arguments)["hand_over"]
    return _answer_of(_child_of(work, call)) if hands_over else None


def _start(work: Work, calls: list[ToolCall]) -> Wait | None:
    children: dict[str, tuple[Job, History]] = {}
    # With its sources as they are stored. What has been fetched or read of them is not so again.
    parent, known = work.store(results.get, work.job_id).job, work.history.inputs
    history = History(inputs=Inputs(check_code=known.check_code, fetched=known.fetched, readings=known.readings))
    started = [call.model_copy() for call in calls]
    for number, call in enumerate(started):
        try:
            task = toolbox.find(work.job, call.name).read(call.arguments)["task"]
        except BadCall as error:
            call.result, call.failed = storable(str(error)), True
        else:
            call.child = digest(f"{work.job_id} {work.step.number} {number}")[:32]
            children[call.child] = parent.child(call.name, task), history
    work.store(families.start, work.job_id, work.token, children)
    # Only now, since the history is saved even if that failed.
    for call, done in zip(calls, started, strict=True):
        call.child, call.result, call.failed = done.child, done.result, done.failed
    work.step.calls = started
    work.history.steps += len(calls)
    names = ", ".join(call.name for call in calls if call.child)
    return Wait(work.step.stage, Reason.CHILDREN, f"waiting for {names}") if children else None


def _child_of(work: Work, call: ToolCall) -> results.StoredJob:
    try:
        return work.store(results.get, call.child or "")
    except InputError:
        raise BadCall("The agent's job has been deleted.") from None


def _answer_of(child: results.StoredJob) -> str:
    attempt = child.history.outcome(child.result.reason)
    if child.result.status not in USABLE or not attempt or not attempt.answer:
        raise BadCall(f"The agent has no answer that passed its checks ({child.result.status}: {child.result.detail}).")
    return attempt.answer.text
