"""The kinds of job. The stages are the same for all; a kind says what to ask, and what a reply means."""

from typing import ClassVar, Protocol

from redraft.models.base import ModelReply
from redraft.schemas.history import Attempt, History
from redraft.schemas.job import Job
from redraft.schemas.moves import Move
from redraft.schemas.step import Prompt
from redraft.tasks.kinds.answer import AnswerJob, ExpectedCalls
from redraft.tasks.work import Work


class Kind(Protocol):
    """It keeps nothing itself: any step may run on another worker, which has only the history."""

    # Whether a step may call a tool or start a child, which cannot be undone by running it again.
    has_effects: ClassVar[bool]

    def expected_calls(self, job: Job) -> ExpectedCalls: ...

    def require_valid(self, job: Job) -> None:
        """At submission: raise InputError for what this kind cannot do."""

    def call_tool(self, work: Work, improving: Attempt | None) -> Move | None:
        """Make the call that is due. None if it is the model's turn."""

    def answer_prompt(self, work: Work, improving: Attempt | None) -> Prompt: ...

    def take_answer(self, work: Work, improving: Attempt | None, reply: ModelReply) -> Move: ...

    def to_check(self, work: Work) -> tuple[Job, Attempt]:
        """What awaits its checks, and the job whose checks those are."""

    def take_verdicts(self, work: Work, checked: Attempt) -> Move: ...

    def unanswered(self, job: Job, history: History) -> Attempt:
        """The attempt under way, for a job that has ended before it had an answer."""

    def can_repair(self, history: History) -> bool:
        """Whether there is something to reflect on."""

    def reflection_prompt(self, work: Work) -> Prompt: ...

    def take_reflection(self, work: Work, reply: ModelReply) -> Move: ...


def kind_of(job: Job) -> Kind:
    if not (job.plan or job.tools or job.agents):
        return AnswerJob()
    # Late, since they are slow to import and most jobs call nothing.
    from redraft.tasks.kinds.plan import PlanJob
    from redraft.tasks.kinds.tools import ToolJob

    return PlanJob() if job.plan else ToolJob()
