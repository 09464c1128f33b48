"""Reflecting on a plan that has failed: the model gives a cause and one command, and code carries it out."""

from redraft.agents import commands, repairs
from redraft.agents.commands import Ask, Replan, Retry
from redraft.agents.tools import BadCall
from redraft.answers.fences import fence
from redraft.schemas.conversation import Consent
from redraft.schemas.history import PlanRun, Reflection
from redraft.schemas.moves import Backoff, Move, Run, Stage, Wait
from redraft.schemas.result import Reason
from redraft.schemas.text import one_line, storable
from redraft.tasks import plan_prompt
from redraft.tasks.model_call import ask
from redraft.tasks.work import Work

COMMAND_TRIES = 3


def repair(work: Work, run: PlanRun) -> Move:
    history = work.history
    _hear_person(work, run)
    history.under_way = Stage.REFLECT
    reply = ask(work, plan_prompt.for_repair(work, run))
    history.steps += 1
    try:
        command = commands.read(reply.text)
        if isinstance(command, Retry | Replan):
            repairs.amend(run, command, work.job)
    except BadCall as error:
        return _object(work, run, one_line(storable(str(error)), 500))

    run.objection, history.unreadable_in_a_row = None, 0
    history.reflection = work.step.reflection = command.as_reflection()
    if isinstance(command, Ask):
        history.consent = Consent(state="asked", why=f"The model asks: {command.question}")
        return Wait(Stage.SUPERVISE, Reason.APPROVAL, history.consent.why)
    history.under_way = Stage.FIX
    if isinstance(command, Retry) and command.delay_seconds:
        return Backoff(Stage.SUPERVISE, command.delay_seconds, "the model chose to try again after a while")
    return Run(Stage.SUPERVISE)


def _hear_person(work: Work, run: PlanRun) -> None:
    if consent := work.history.consent:
        said = consent.note or ("Yes." if consent.state == "approved" else "No.")
        run.asked.append(f"{fence(consent.why)}\nThe person {consent.state} that, and wrote: {said}")
        work.step.consent, work.history.consent = consent, None


def _object(work: Work, run: PlanRun, objection: str) -> Move:
    run.objection = objection
    work.history.unreadable_in_a_row += 1
    if work.history.unreadable_in_a_row >= COMMAND_TRIES:
        diagnosis = f"none of its {COMMAND_TRIES} commands could be used; the last: {objection}"
        work.history.reflection = Reflection(diagnosis=diagnosis, give_up=True)
    return Run(Stage.SUPERVISE, f"the command cannot be used: {objection}")
