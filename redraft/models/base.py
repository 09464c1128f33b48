"""What the loop needs of a model."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

from redraft.models.limits import Limits
from redraft.schemas.conversation import ToolCall
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Permanent
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.result import Usage
from redraft.schemas.step import Prompt

# No one call costs this much, so such a figure is nonsense.
_MOST_USD = 1_000


class TooLong(Permanent):
    """The prompt and the reply's token limit do not fit the model together."""


class SchemaFailed(Permanent):
    """The provider refused a request's output schema, or could not hold the reply to it."""


class BatchRefused(Permanent):
    """The provider has made none of a batch's calls, and will not."""


class BatchTooLarge(BatchRefused):
    """It may take a smaller one."""


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    max_tokens: int
    # For the whole call, not for each read.
    seconds: float
    stage: str
    attempt: int
    deadline: Deadline
    # A lower limit that has been tried, and was too low.
    cut_off_at: int = 0
    # Whether it is to go through the provider's batch API, if there is one.
    can_wait: bool = False

    @property
    def headers(self) -> dict[str, str]:
        return {"X-Redraft-Stage": self.stage, "X-Redraft-Attempt": str(self.attempt)}


@dataclass
class ModelReply:
    text: str = ""
    # `cut_off` reached the request's max_tokens; `full` reached a limit that more tokens would not lift.
    # `malformed` is one that its own server could not parse.
    stop: Literal["done", "cut_off", "full", "malformed"] | None = None
    # A stop reason that does not say that the reply is complete, such as vLLM's `abort`.
    aborted: str | None = None
    # The text held half of a surrogate pair, which had to be replaced.
    garbled: bool = False
    usage: Usage = field(default_factory=Usage)
    served_by: str | None = None
    calls: list[ToolCall] = field(default_factory=list)
    # The reply in its provider's own form, where a later request must hold it so.
    blocks: list[dict[str, Any]] = field(default_factory=list)
    # The token limit that was sent. It may be lower than the one asked for.
    max_tokens: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)

    # Times the list price: more for a region, less in a batch.
    price_factor: Decimal = Decimal(1)
    # True once the request has left, until the provider answers in a way that it does not bill.
    billed: bool = False
    # How much output has come, thinking and tool calls too; when it last did; whether more may be generated unseen.
    output_bytes: int = 0
    output_at: float = -math.inf
    hides_output: bool = False
    cost_usd: Decimal | None = Decimal(0)
    # What a gateway says that it cost.
    reported_usd: Decimal = Decimal(0)
    # The most that it may have cost besides.
    unknown_usd: Decimal = Decimal(0)

    def copy(self) -> "ModelReply":
        """One that a stage cannot change by working on this one's calls."""
        return replace(self, calls=[call.model_copy() for call in self.calls])

    def note_cost(self, usd: object) -> None:
        if isinstance(usd, int | float) and 0 < usd < _MOST_USD:
            self.reported_usd = Decimal(f"{usd:.9f}")

    def note_output(self, text: object) -> None:
        if text and isinstance(text, str):
            self.output_bytes += len(text.encode(errors="replace"))
            self.output_at = time.monotonic()


class Model(Protocol):
    @property
    def context_tokens(self) -> int:
        """How much of a prompt may go to a workspace's files, or to an agent's turns."""

    def complete(self, request: Request, reply: ModelReply) -> None:
        """Fill `reply` in as it arrives, so that a call that breaks off still shows what it used.

        Raises Transient, Blocked or Permanent, and never retries: that is the supervisor's decision.
        """


class Provider(ABC):
    """One model of one provider. Making one is cheap and asks for no key: it connects when it is first called."""

    # Those of a ModelSpec that it has.
    settings: ClassVar[frozenset[str]] = frozenset(ModelSpec.model_fields)
    # What most replies fit in. Near a cap, a call is first made with this limit.
    reply_tokens: ClassVar[int]
    usual_context_tokens: ClassVar[int]
    has_batch_api: ClassVar[bool] = False
    # A fixed budget for thinking, which a reply's token limit has to exceed.
    thinking_tokens = 0

    def __init__(self, spec: ModelSpec):
        self.spec, self.name = spec, spec.name.partition(":")[2].strip()
        self.limits = Limits()
        # Over the list price, for where it runs.
        self.surcharge = Decimal(1)
        # A dearer model, if one gave the last reply under this name, as a deployment or a gateway's fallback may.
        self.reserved_as = spec.name

    @property
    def context_tokens(self) -> int:
        return self.spec.context_tokens or self.usual_context_tokens

    def batch_api(self) -> "BatchApi":
        raise NotImplementedError

    def share_with(self, twin: Self) -> None:  # noqa: B027
        """Take over what is too large to have twice, from the same model with other settings."""

    def close(self) -> None:  # noqa: B027
        """Give up what must not wait for the garbage collector."""

    @abstractmethod
    def preflight(self) -> None:
        """Raises Blocked if this process could not call it."""

    @abstractmethod
    def connect(self) -> None:
        """Do what is slow, such as importing an SDK, so that it does not count against a call's deadline."""

    @abstractmethod
    def complete(self, request: Request, reply: ModelReply) -> None: ...


class RemoteBatch(NamedTuple):
    id: str
    has_ended: bool
    # Whether it is certain to be the one that was looked for.
    is_labelled: bool = False


class BatchApi(Protocol):
    """A call in two halves, and the provider's batches that lie between them. Errors are raised as for a call."""

    max_calls: int

    def item(self, request: Request) -> dict[str, Any]:
        """All that has to be sent for the call. Items whose `url` differs cannot share a batch."""

    def take(self, result: dict[str, Any], reply: ModelReply) -> None:
        """Fill `reply` in from an item's result, or raise its error."""

    def create(self, label: str, items: Mapping[str, dict[str, Any]]) -> str: ...

    def candidates(self, label: str, count: int, since: float) -> Iterator[RemoteBatch]:
        """The batches that may be the one which was created with this label and this many items."""

    def has_ended(self, batch_id: str) -> bool: ...

    def results(self, batch_id: str) -> Generator[tuple[str, dict[str, Any]], None, None]: ...

    def cancel(self, batch_id: str) -> None: ...

    def discard(self, batch_id: str) -> None:
        """Its results have been stored."""
