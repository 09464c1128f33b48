"""What a job comes to."""

import re
from collections.abc import Callable
from decimal import Decimal
from enum import StrEnum
from typing import Any, Generic, cast

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeVar

from redraft.schemas import exact_json
from redraft.schemas.errors import RedraftError
from redraft.schemas.signal import Signal

T = TypeVar("T", default=Any)

_BLANK = re.compile(r"|-+|0(?:[.,]0+)?|n/?a|null|unknown|not (?:found|available|provided|specified)", re.IGNORECASE)


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    PASSED = "passed"
    ACCEPTED = "accepted"
    UNRESOLVED = "unresolved"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.WAITING)
# The checks vouch for the answer, or a person does.
USABLE = (Status.PASSED, Status.ACCEPTED)


class Reason(StrEnum):
    # waiting
    BACKOFF = "backoff"
    PAUSED = "paused"
    APPROVAL = "approval"
    CHILDREN = "children"
    BATCH_API = "batch_api"
    # passed
    ALREADY_PASSING = "already_passing"
    CORRECTED = "corrected"
    # unresolved
    BAD_CORRECTION = "bad_correction"
    MAX_ATTEMPTS = "max_attempts"
    MAX_STEPS = "max_steps"
    REPEATED_ERROR = "repeated_error"
    BUDGET = "budget"
    TIMEOUT = "timeout"
    GAVE_UP = "gave_up"
    # failed
    CHECK_ERROR = "check_error"
    TOOL_ERROR = "tool_error"
    REFUSED = "refused"
    INVALID_REQUEST = "invalid_request"
    UNAVAILABLE = "unavailable"
    CRASHED = "crashed"


# Only what the model did can end a job so.
OF_THE_MODELS_MAKING = (Reason.MAX_STEPS, Reason.REPEATED_ERROR, Reason.GAVE_UP)


class Usage(BaseModel):
    """Tokens used. `input_tokens` is all input, and includes the two cache figures."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0


class Price(BaseModel, extra="forbid"):
    """Dollars for a million tokens. Cached input costs as Anthropic's does, unless stated."""

    input: Decimal = Field(ge=0)
    output: Decimal = Field(ge=0)
    cache_write: Decimal | None = Field(default=None, ge=0)
    cache_read: Decimal | None = Field(default=None, ge=0)


class Approval(BaseModel):
    """What a job waits for a person to answer: an effect to run, or else a question."""

    # Names this request and no later one.
    id: str
    # The job that asks, which may be a child.
    job_id: str
    why: str
    tool: str | None = None
    arguments: dict[str, Any] | None = None


class Result(BaseModel, Generic[T]):
    """A job as it stands. docs/reference/jobs.md describes each field."""

    id: str | None
    job_id: str
    batch: str
    status: Status
    reason: Reason | None
    detail: str | None
    attempts: int
    answer: Any
    signal: Signal | None
    shortcuts: int
    corrected: bool = False
    row: dict[str, Any] = {}
    metadata: Any
    usage: Usage
    cost_usd: float | None
    unknown_usd: float = Field(default=0, exclude_if=lambda usd: not usd)
    approval: Approval | None = Field(default=None, exclude_if=lambda approval: approval is None)
    # The job's place in the feed of finished jobs.
    cursor: int | None = Field(default=None, exclude=True)

    # The names of the checks that decide; and how one of them, if it is a Pydantic model, reads the answer.
    checks: SkipJsonSchema[list[str]] = Field(default=[], exclude=True, repr=False)
    reader: SkipJsonSchema[Callable[[Any], Any] | None] = Field(default=None, exclude=True, repr=False)

    @property
    def value(self) -> T:
        """The checked answer: an instance of the job's Pydantic model, if it has one. Raises unless the job passed."""
        if self.status != Status.PASSED:
            raise NotPassed(self)
        return cast(T, self.reader(self.answer) if self.reader else self.answer)

    def to_json(self) -> str:
        """One line of JSON, in which the answer's numbers keep their digits."""
        return exact_json.dumps(self.model_dump())


class NotPassed(RedraftError):
    """`Result.value` was asked of a job that has not passed."""

    def __init__(self, result: Result):
        super().__init__(result)
        self.result, self.findings = result, result.signal.findings if result.signal else []

    def __str__(self) -> str:
        told = ": ".join(filter(None, [self.result.status, self.result.reason, self.result.detail]))
        return "\n".join([f"the job has not passed; it is {told}", *(f"- {finding}" for finding in self.findings)])


def is_empty(answer: Any) -> bool:
    """Whether it holds nothing but blanks, zeros and nulls. `false` says something."""
    if isinstance(answer, dict | list):
        return all(map(is_empty, answer.values() if isinstance(answer, dict) else answer))
    if isinstance(answer, str):
        return bool(_BLANK.fullmatch(answer.strip()))
    return not (answer or isinstance(answer, bool))
