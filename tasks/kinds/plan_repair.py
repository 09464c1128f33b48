"""The repair of a plan that has failed: the model gives a cause and one command, and code carries it out."""

from redraft.agents import commands, repairs
from redraft.agents.commands import Ask, Replan, Retry
from redraft.agents.tools import BadCall
from redraft.answers.fences import fence
from redraft.models.base import ModelReply
from redraft.schemas.conversation import Consent
from redraft.schemas.history import PlanRun, Reflection
from redraft.schemas.moves import Backoff, Move, Run, Stage, Wait
from redraft.schemas.result import Reason
from redraft.schemas.step import Prompt
from redraft.schemas.text import one_line, storable
from redraft.tasks.prompts import why_incomplete
from redraft.tasks.prompts.plan import for_repair
from redraft.tasks.work import Work

COMMAND_TRIES = 3


def ask_for_command(work: Work) -> Prompt:
    current, run = work.history.current, _run_of(work)
    if consent := current.consent:
        said = consent.note or ("Yes." if consent.state == "approved" else "No.")
        run.asked.append(f"{fence(consent.why)}\nThe person {consent.state} that, and wrote: {said}")
        work.step.consent, current.consent = consent, None
    current.stage = Stage.REFLECT
    return for_repair(work, run)


def take_command(work: Work, reply: ModelReply) -> Move:
    history, run = work.history, _run_of(work)
    history.steps += 1
    # What came before the cut may read as a whole command that the rest would have taken back.
    if reply.stop != "done":
        return _object(work, run, why_incomplete(reply))
    try:
        command = commands.read(reply.text)
        if isinstance(command, Retry | Replan):
            repairs.amend(run, command, work.job)
        # To act on an answer takes another command and a call.
        if isinstance(command, Ask) and history.steps + 2 > work.job.max_steps:
            raise BadCall("Too few steps are left to act on a person's answer.")
    except BadCall as error:
        return _object(work, run, one_line(storable(str(error)), 500))

    run.objection, history.retries.unreadable_in_a_row = None, 0
    history.current.reflection = work.step.reflection = command.as_reflection()
    if isinstance(command, Ask):
        history.current.consent = Consent(state="asked", why=f"The model asks: {command.question}")
        return Wait(Stage.SUPERVISE, Reason.APPROVAL, history.current.consent.why)
    history.current.stage = Stage.FIX
    if isinstance(command, Retry) and command.delay_seconds:
        return Backoff(Stage.SUPERVISE, command.delay_seconds, "the model chose to try again after a while")
    return Run(Stage.SUPERVISE)


def _run_of(work: Work) -> PlanRun:
    assert work.history.agent.plan is not None
    return work.history.agent.plan


def _object(work: Work, run: PlanRun, objection: str) -> Move:
    run.objection = objection
    work.history.retries.unreadable_in_a_row += 1
    if work.history.retries.unreadable_in_a_row >= COMMAND_TRIES:
        diagnosis = f"none of its {COMMAND_TRIES} commands could be used; the last: {objection}"
        work.history.current.reflection = Reflection(diagnosis=diagnosis, give_up=True)
    return Run(Stage.SUPERVISE, f"the command cannot be used: {objection}")
