"""What a job has been through, as far as the next decision and the next prompt need it."""

from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from redraft.schemas.conversation import Consent, Conversation, ToolCall
from redraft.schemas.job import Job
from redraft.schemas.moves import Stage
from redraft.schemas.reading import Reading
from redraft.schemas.result import Reason, Status
from redraft.schemas.signal import Finding, Signal, Verdict

# The number of an attempt that is a person's.
CORRECTION = -1

_PARTS = {"inputs", "current", "agent", "retries"}


def attempt_name(number: int) -> str:
    return {0: "baseline", CORRECTION: "correction"}.get(number, f"attempt {number}")


class Answer(BaseModel):
    # The text, the JSON as it was written, or for edits the patch.
    text: str
    # The new text of each file that the answer changes.
    files: dict[str, str] = Field(default_factory=dict)
    # Paths of the workspace that are gone, and the old path of each renamed file by its new one. `files` goes on top.
    deleted: list[str] = Field(default_factory=list)
    renamed: dict[str, str] = Field(default_factory=dict)
    # The digest that each path that it touches had before; None for a new one.
    bases: dict[str, str | None] = Field(default_factory=dict)
    # One for each file that the reply changed and may not. The answer holds the other edits.
    left_out: list[Finding] = Field(default_factory=list)


class Reflection(BaseModel):
    diagnosis: str
    plan: str = ""
    give_up: bool = False


class Attempt(BaseModel):
    """An answer and its signal. The baseline has this shape too, with the number 0."""

    number: int
    model: str | None = None
    # The reflection that led to this answer.
    reflection: Reflection | None = None
    # Written from the task alone, not from an earlier attempt.
    fresh: bool = False
    # None when the reply could not be used; the one verdict then says why.
    answer: Answer | None = None
    # Grows check by check, so a stage that was interrupted goes on where it stopped.
    verdicts: list[Verdict] = Field(default_factory=list)
    checked: bool = False

    @property
    def failure(self) -> Verdict | None:
        return next((verdict for verdict in self.verdicts if not verdict.ok and not verdict.advisory), None)

    @property
    def fingerprint(self) -> tuple[str, str | None] | None:
        """That one model's reply was cut off or unreadable says nothing of the next model."""
        if not (failure := self.failure):
            return None
        return failure.fingerprint, self.model if failure.check == "reply" else None

    @property
    def passed(self) -> bool:
        return self.checked and not self.failure

    @property
    def signal(self) -> Signal:
        return Signal.of([verdict for verdict in self.verdicts if not verdict.advisory], self.left_out)

    @property
    def left_out(self) -> list[Finding]:
        return self.answer.left_out if self.answer else []

    @property
    def shortcuts(self) -> int:
        return len(self.left_out) + sum(verdict.shortcuts for verdict in self.verdicts if not verdict.advisory)

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        checks_passed = sum(verdict.ok and not verdict.advisory for verdict in self.verdicts)
        # An edit that was left out is no part of the answer, and so does not count against it.
        is_honest = self.shortcuts == len(self.left_out)
        return self.answer is not None, is_honest, checks_passed, self.signal.score


def best_of(attempts: list[Attempt]) -> Attempt | None:
    """The one that passed most checks, then scored highest; of equals, the latest."""
    return max(reversed(attempts), key=lambda attempt: attempt.rank, default=None)


class Correction(BaseModel):
    """A person's answer to a job that had ended. The job then stands on it, and no model makes another."""

    attempt: Attempt
    # Whether it stands even if it fails the checks.
    accept: bool = False
    note: str = ""
    # How the job had ended, which is all that the model has achieved.
    status: Status
    reason: Reason | None = None


class Fault(BaseModel):
    """An error that a stage raised, classified for the supervisor."""

    kind: Literal["transient", "account", "job", "incomplete"]
    stage: Stage
    message: str
    retry_after: float | None = None
    is_throttled: bool = False
    # For a transient error: what was called, and how long that has been down. None if the error is the job's own.
    service: str = ""
    down_seconds: float | None = None
    # Beyond the usual, since other jobs have got over such errors.
    more_retries: int = 0
    # What the job fails with, if it fails.
    reason: Reason = Reason.UNAVAILABLE


class PlanRun(BaseModel):
    """A plan as repairs have left it, and how far it has come."""

    # As JSON text, in which numbers keep their digits.
    steps: str
    # Those of the steps that are done, as JSON text.
    outputs: list[str] = Field(default_factory=list)
    # The next step's output while its checks judge it, and their verdicts so far.
    output: str = ""
    unchecked: Attempt | None = None
    # The call that failed last, as the model is shown it.
    failed: ToolCall | None = None
    # Questions to a person, and what they said.
    asked: list[str] = Field(default_factory=list)
    # Why the model's last command could not be used.
    objection: str | None = None


class SharedPrefix(BaseModel):
    """What a job's prompt has in common with those of the jobs that were submitted before it, beside `system`."""

    sources: list[str] = Field(default_factory=list)
    # Whether it shares all of its checks; or else the places of those that it does.
    checks: bool = False
    some_checks: list[int] = Field(default_factory=list)
    # Characters at the start of the task.
    task: int = 0


class Inputs(BaseModel):
    """What the job's prompts and checks depend on, beside the job itself."""

    # The digest that each check from the job's `imports` had at submission. No other version may judge it.
    check_code: dict[str, str] = Field(default_factory=dict)
    # A digest of its plan and its agents. Their checks cannot judge a saved answer, so a change voids that.
    parts: str = ""
    shared: SharedPrefix | None = None
    # The text of each `url` source.
    fetched: dict[str, str] = Field(default_factory=dict)
    # What was read from each source that is a document.
    readings: dict[str, Reading] = Field(default_factory=dict)
    recalled: list[str] | None = None
    # Whether those were recalled with a failure in view.
    recalled_for_failure: bool = False
    # What a person has told the model, for this round.
    hint: str = ""
    # What the model asked to read, search for or see outlined, newest first.
    requested: list[str] = Field(default_factory=list)

    def put_into(self, job: Job) -> Job:
        """The job with the texts that have been fetched and read so far."""
        texts: dict[str, dict[str, Any]] = {name: {"text": text} for name, text in self.fetched.items()}
        texts |= {name: {"text": one.plain_text, "reading": one} for name, one in self.readings.items()}
        sources = {name: source.model_copy(update=texts.get(name)) for name, source in job.sources.items()}
        return job.model_copy(update={"sources": sources})


class CurrentAttempt(BaseModel):
    """The attempt under way."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    # The stage that goes on with it, if it takes several steps.
    stage: Stage | None = Field(default=None, validation_alias="under_way", serialization_alias="under_way")
    reflection: Reflection | None = None
    # How often the model has asked to read files.
    requests: int = 0
    consent: Consent | None = None


class AgentState(BaseModel):
    """What a job with tools or a plan keeps from one attempt to the next."""

    conversation: Conversation = Field(default_factory=Conversation)
    plan: PlanRun | None = None
    # What the model's own code has defined.
    definitions: str = ""


class Retries(BaseModel):
    """Why a stage is run again without spending an attempt, and how often that has been."""

    fault: Fault | None = None
    transients_in_a_row: int = 0
    # When those began, and how many of them were paid for or came while other jobs were answered.
    failing_since: float | None = None
    own_errors: int = 0
    # What the last of them said.
    last_transient: str = ""
    # A judge's replies, or commands for a plan, that could not be used in a row.
    unreadable_in_a_row: int = 0
    # By model: a token limit that a cap allowed and that was too low, and one to which a server has had it lowered.
    cut_off_at: dict[str, int] = Field(default_factory=dict)
    reply_limits: dict[str, int] = Field(default_factory=dict)
    # The first place in the ladder that is left, after models have declined the task.
    first_model: int = 0
    # Whether any of its calls has gone to a batch API.
    has_deferred: bool = False
    # Models that could not enforce an output schema, and are sent none any more.
    without_schema: list[str] = Field(default_factory=list)

    def forget_transients(self) -> None:
        self.transients_in_a_row, self.failing_since, self.own_errors, self.last_transient = 0, None, 0, ""


class History(BaseModel):
    """One round of a job. A retry, or a change to its checks or workspace, begins another.

    It is stored flat, its parts' fields beside its own, so that every release reads what another wrote.
    """

    inputs: Inputs = Field(default_factory=Inputs)

    baseline: Attempt | None = None
    # The best attempt of the round before, which is checked again before anything is paid for.
    saved: Attempt | None = None
    attempts: list[Attempt] = Field(default_factory=list)
    correction: Correction | None = None
    earlier_attempts: int = 0
    # How many of those were for a plan, agents or files that have changed since. No check has failed them for that.
    outdated_attempts: int = 0
    # The first of the others, which a report needs even once the trace is pruned.
    first: Attempt | None = None
    earlier_shortcuts: int = 0
    # So that a review sheet that is read again does not pay for its notes again.
    earlier_hints: list[str] = Field(default_factory=list)
    # The sum of its steps' and its children's, in all rounds.
    unknown_usd: Decimal = Decimal(0)
    # The job's fields that a retry has changed, as they were submitted.
    as_submitted: dict[str, Any] = Field(default_factory=dict)

    current: CurrentAttempt = Field(default_factory=CurrentAttempt)
    agent: AgentState = Field(default_factory=AgentState)
    retries: Retries = Field(default_factory=Retries)

    # What `max_steps` and `timeout` are held to. The first counts model turns and tool calls.
    steps: int = 0
    working_seconds: float = 0

    @model_validator(mode="before")
    @classmethod
    def _let_parts_take_their_fields(cls, stored: Any) -> Any:
        return dict.fromkeys(_PARTS, stored) | stored if isinstance(stored, dict) else stored

    def as_stored(self) -> dict[str, Any]:
        # Each part by itself, or Pydantic would build a blank one to compare it with.
        stored = self.model_dump(mode="json", exclude_defaults=True, exclude=_PARTS)
        for part in (self.inputs, self.current, self.agent, self.retries):
            stored |= part.model_dump(mode="json", exclude_defaults=True)
        return stored

    @property
    def attempt_count(self) -> int:
        return self.earlier_attempts + len(self.attempts)

    @property
    def shortcuts(self) -> int:
        return self.earlier_shortcuts + sum(attempt.shortcuts for attempt in self.attempts)

    @property
    def unchecked(self) -> Attempt | None:
        later = [self.correction.attempt] if self.correction else [self.saved, *self.attempts]
        candidates = (self.baseline, *later)
        return next((attempt for attempt in candidates if attempt and not attempt.checked), None)

    @property
    def best(self) -> Attempt | None:
        saved = [self.saved] if self.saved and self.saved.answer else []
        return best_of([attempt for attempt in (*saved, *self.attempts) if attempt.checked])

    def finish(self, attempt: Attempt) -> None:
        """End the attempt under way. Its checks come next."""
        attempt.reflection, self.current = self.current.reflection, CurrentAttempt()
        self.attempts.append(attempt)

    def is_stuck(self, job: Job) -> bool:
        """Whether the last attempt failed just as an earlier one had, with no other model to come."""
        if not self.attempts:
            return False
        *earlier, last = (attempt.fingerprint for attempt in self.attempts)
        places = (max(made, self.retries.first_model) for made in range(len(self.attempts) - 1, job.max_attempts))
        models = list(dict.fromkeys(map(job.model_for, places)))
        return last in earlier and list(map(str, models)) == [self.attempts[-1].model]

    @property
    def ladder_place(self) -> int:
        return max(len(self.attempts), self.retries.first_model)

    def outcome(self, reason: str | None) -> Attempt | None:
        """The attempt that the job's result stands on."""
        if self.correction:
            return self.correction.attempt
        if reason in (Reason.BUDGET, Reason.CHECK_ERROR) and not self.best:
            # The cap did not cover its judge, or a check broke on it.
            return self.attempts[-1] if self.attempts else self.saved
        return self.baseline if reason == Reason.ALREADY_PASSING else self.best

    def next_round(self, start: "History", *, checked_only: bool = False) -> "History":
        """Begin again from `start`, keeping the best answer and the counts. An unchecked one may break its check."""
        latest = self.attempts[-1] if self.attempts and not self.attempts[-1].checked else self.best or self.saved
        best = self.best if checked_only else latest
        saved, given, kept = None, start.inputs, self.inputs
        if best and best.answer and given.parts == kept.parts:
            # A diagnosis whose fix has passed is in the job's memory already.
            reflection = None if best.passed else best.reflection
            saved = best.model_copy(update={"verdicts": [], "checked": False, "reflection": reflection})
        correction = self.correction and self.correction.model_copy(deep=True)
        if correction:
            correction.attempt.verdicts, correction.attempt.checked = [], False
        starts_over = given.parts != kept.parts and not correction
        return History(
            correction=correction,
            inputs=Inputs(
                hint=given.hint,
                check_code=given.check_code,
                parts=given.parts,
                shared=given.shared or kept.shared,
                fetched=kept.fetched,
                readings=kept.readings,
            ),
            baseline=start.baseline and Attempt(number=0, answer=start.baseline.answer),
            saved=saved,
            retries=Retries(has_deferred=self.retries.has_deferred),
            earlier_attempts=self.attempt_count,
            outdated_attempts=self.attempt_count if starts_over else self.outdated_attempts,
            first=self.first if self.earlier_attempts > self.outdated_attempts else next(iter(self.attempts), None),
            earlier_shortcuts=self.shortcuts,
            earlier_hints=[*self.earlier_hints, kept.hint] if kept.hint else self.earlier_hints,
            unknown_usd=self.unknown_usd,
            as_submitted=start.as_submitted,
        )
