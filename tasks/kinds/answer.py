"""The plain kind of job: an attempt is one reply. The other kinds state how they differ from it."""

from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

from redraft.answers import give_up
from redraft.answers.errors import Unusable, unusable
from redraft.answers.reader import read_answer
from redraft.answers.reflections import read_reflection, split_reflection
from redraft.checks import registry
from redraft.checks.verdicts import verdict_of_refusal
from redraft.models.base import ModelReply
from redraft.schemas.history import Answer, Attempt, History
from redraft.schemas.job import Job
from redraft.schemas.model_spec import ModelSpec, NamedModel
from redraft.schemas.moves import Move, Run, Stage
from redraft.schemas.step import Prompt
from redraft.tasks import file_requests, prompts
from redraft.tasks.prompts.formats import may_give_up
from redraft.tasks.work import Work
from redraft.workspace.edits import patch_between


class ExpectedCalls(NamedTuple):
    """Of a job's own models, for an estimate of its cost."""

    # If all goes well, if every attempt is used, and for the second attempt alone.
    fewest: list[NamedModel]
    most: list[NamedModel]
    first_repair: list[NamedModel]
    # How many times the fewest it usually makes, and by how much a prompt may outgrow the first.
    usual_turns: int = 1
    more_chars: int = 0


class AnswerJob:
    has_effects: ClassVar[bool] = False

    def expected_calls(self, job: Job) -> ExpectedCalls:
        repairs = [job.model_for(made) for made in range(1, job.max_attempts)]
        each = 2 if job.reflect == "separate" else 1
        return ExpectedCalls(job.model[:1], job.model[:1] + repairs * each, repairs[:1] * each)

    def require_valid(self, job: Job) -> None:
        pass

    def call_tool(self, work: Work, improving: Attempt | None) -> Move | None:
        return None

    def answer_prompt(self, work: Work, improving: Attempt | None) -> Prompt:
        return prompts.for_answer(work, improving)

    def take_answer(self, work: Work, improving: Attempt | None, reply: ModelReply) -> Move:
        current, step, text = work.history.current, work.step, reply.text
        try:
            if improving and work.job.reflect == "inline":
                current.reflection, text = split_reflection(text, work.job, _about_the_answer(work, improving))
                step.reflection = current.reflection
        except Unusable as refusal:
            return _finish(work, improving, verdicts=[verdict_of_refusal(refusal, text)])
        if may_give_up(work.job):
            reason, text = give_up.split(text, work.job)
            current.reflection, step.reflection = reason or current.reflection, reason or step.reflection
        if current.reflection and current.reflection.give_up:
            return Run(Stage.SUPERVISE)
        return finish_attempt(work, improving, replace(reply, text=text))

    def to_check(self, work: Work) -> tuple[Job, Attempt]:
        assert work.history.unchecked is not None
        return work.job, work.history.unchecked

    def take_verdicts(self, work: Work, checked: Attempt) -> Move:
        return Run(Stage.SUPERVISE)

    def unanswered(self, job: Job, history: History) -> Attempt:
        model = ModelSpec.of(job.model_for(history.ladder_place)).name
        fresh = not history.best or history.current.stage == Stage.ACT or job.reflect == "resample"
        return Attempt(number=history.attempt_count + 1, model=model, fresh=fresh)

    def can_repair(self, history: History) -> bool:
        return history.best is not None

    def reflection_prompt(self, work: Work) -> Prompt:
        return prompts.for_reflection(work)

    def take_reflection(self, work: Work, reply: ModelReply) -> Move:
        work.history.current.reflection = work.step.reflection = reflection = read_reflection(reply.text)
        return Run(Stage.SUPERVISE if reflection.give_up else Stage.FIX)


def finish_attempt(work: Work, improving: Attempt | None, reply: ModelReply) -> Move:
    """With a reply that is all answer, and holds no reflection."""
    try:
        answer = _read(work, improving, reply)
    except Unusable as refusal:
        return _finish(work, improving, verdicts=[verdict_of_refusal(refusal, reply.text)])
    work.step.answer, work.step.left_out = answer.text, answer.left_out
    if work.workspace and work.job.answer == "edits" and improving and improving.answer and improving.answer.text:
        work.step.change = patch_between(work.workspace, improving.answer, answer)
    return _finish(work, improving, answer=answer)


def _finish(work: Work, improving: Attempt | None, **outcome: Any) -> Move:
    work.history.finish(Attempt(number=work.step.attempt, model=str(work.model), fresh=not improving, **outcome))
    return Run(Stage.CHECK)


def _read(work: Work, improving: Attempt | None, reply: ModelReply) -> Answer:
    file_requests.grant(work, reply.text)
    if reply.stop != "done":
        raise unusable(prompts.why_incomplete(reply))
    if reply.garbled and (work.job.answer != "text" or work.job.answer_file):
        raise unusable("The reply holds half of a surrogate pair. Write each character whole.")
    if file_requests.requested(work, reply.text):
        raise unusable("No more files can be shown for this attempt. Answer with what you have.")
    unseen, shown = cache(partial(prompts.unseen_files, work, improving)), prompts.shown_attempt(work, improving)
    return read_answer(
        reply.text,
        work.job,
        work.workspace,
        shown.answer if shown else None,
        shown_whole=lambda path: path not in unseen(),
        test_files=work.test_files,
        findings=shown.signal.findings if shown else (),
    )


def _about_the_answer(work: Work, improving: Attempt) -> str:
    earlier = improving.answer.text if improving.answer else ""
    return "\n".join([work.job.task, *registry.describe(work.job.check), earlier])
