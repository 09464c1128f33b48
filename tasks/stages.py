"""The loop: act, check, reflect, fix, supervise."""

import random
from collections.abc import Callable

from redraft.answers.reflections import read_reflection
from redraft.schemas.history import Attempt
from redraft.schemas.moves import Move, Run, Stage
from redraft.tasks import plan_repair, planning, policy, prompts, remembering
from redraft.tasks.checking import check_attempt
from redraft.tasks.conversing import converse
from redraft.tasks.drafting import draft
from redraft.tasks.faults import classify
from redraft.tasks.model_call import ask
from redraft.tasks.sources import with_sources
from redraft.tasks.work import Work


def act(work: Work) -> Move:
    """Ask for an answer from the task alone."""
    return _answer(work, improving=None)


def check(work: Work) -> Move:
    """Judge the answer that has not been judged yet."""
    if (run := work.history.plan) and run.unchecked:
        return planning.check_output(work, run)
    assert work.history.unchecked is not None
    return check_attempt(work, work.history.unchecked)


def reflect(work: Work) -> Move:
    """Ask why the best attempt failed, and what to do about it."""
    if run := work.history.plan:
        return plan_repair.repair(work, run)
    reply = ask(work, prompts.for_reflection(work))
    work.history.reflection = work.step.reflection = reflection = read_reflection(reply.text)
    return Run(Stage.SUPERVISE if reflection.give_up else Stage.FIX)


def fix(work: Work) -> Move:
    """Ask for a better answer than the best attempt's."""
    return _answer(work, improving=work.history.best)


def supervise(work: Work) -> Move:
    """Decide what comes next."""
    move = policy.decide(work.job, work.history, retries=work.settings.retries, jitter=random.random())
    work.history.fault = None
    remembering.learn(work)
    return move


def _answer(work: Work, improving: Attempt | None) -> Move:
    """In one call; or, in an agent job, a step at a time."""
    if work.job.plan:
        return planning.advance(work)
    return converse(work, improving) if work.job.converses else draft(work, improving)


STAGES: dict[Stage, Callable[[Work], Move]] = {
    Stage.ACT: act,
    Stage.CHECK: check,
    Stage.REFLECT: reflect,
    Stage.FIX: fix,
    Stage.SUPERVISE: supervise,
}


def run_stage(work: Work) -> Move:
    """Run the step's stage. Whatever it raises is classified, and left to the supervisor."""
    history, stage = work.history, work.step.stage
    work.step.attempt = history.attempt_count + (stage in (Stage.ACT, Stage.REFLECT, Stage.FIX))
    if stage == Stage.SUPERVISE:
        return supervise(work)
    try:
        move = STAGES[stage](remembering.with_memories(with_sources(work)))
    except Exception as error:
        history.fault = work.step.fault = classify(error, stage)
        history.transients_in_a_row = history.transients_in_a_row + 1 if history.fault.kind == "transient" else 0
        return Run(Stage.SUPERVISE)
    # After a backoff, a check only passes through its own queue on the way to a judge, which may still be down.
    if not (isinstance(move, Run) and move.queue):
        history.transients_in_a_row = 0
    return move
