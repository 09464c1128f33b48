"""A few tiny calls that show what a model and its server can do."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from redraft.models import charges, providers
from redraft.models.base import ModelReply, Provider, Request
from redraft.models.prices import total
from redraft.models.thinking import without_thinking
from redraft.schemas.conversation import ToolSpec, Turn
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Incomplete, RedraftError
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.result import Price
from redraft.schemas.step import Prompt
from redraft.schemas.text import dollars, one_line, storable

_SECONDS = 120
# Thinking counts against it.
_TOKENS = 1_024
_SCHEMA = {
    "type": "object",
    "properties": {"sum": {"type": "integer"}},
    "required": ["sum"],
    "additionalProperties": False,
}
_TOOL = ToolSpec(
    name="get_code",
    description="Gives the code of a door.",
    parameters={"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
)


@dataclass
class ModelProbe:
    subject: str
    model: Provider
    prices: Mapping[str, Price]
    problem: str | None = None
    # The call itself failed, as opposed to its reply falling short.
    is_error: bool = False
    replies: list[ModelReply] = field(default_factory=list)
    seconds: float = 0

    @property
    def cost_usd(self) -> Decimal | None:
        return total([reply.cost_usd for reply in self.replies])

    def ask(self, user: str, max_tokens: int = _TOKENS, **prompt: Any) -> ModelReply:
        limit = self.model.thinking_tokens + max_tokens
        request = Request(Prompt(system="Be brief.", user=user, **prompt), limit, _SECONDS, "doctor", 1, Deadline())
        request.deadline.allow(_SECONDS)
        self.replies.append(reply := ModelReply(price_factor=self.model.surcharge))
        try:
            self.model.complete(request, reply)
        except Incomplete:
            # The server has said how it wants to be asked.
            return self.ask(user, max_tokens, **prompt)
        finally:
            charges.charge(self.model.spec.name, request, reply, self.prices)
        reply.text = without_thinking(storable(reply.text), user, is_text=False)
        return reply

    def __str__(self) -> str:
        tokens = sum(reply.usage.input_tokens + reply.usage.output_tokens for reply in self.replies)
        figures = f"{tokens:,} tokens, cost {dollars(self.cost_usd)}, {self.seconds:.1f} s"
        return f"{self.subject}: {self.problem or 'works'} ({figures})"


def probe(model: NamedModel, prices: Mapping[str, Price]) -> Iterator[ModelProbe]:
    (provider := providers.unconnected(model)).connect()
    for subject, attempt in _PROBES.items():
        found, started = ModelProbe(subject, provider, prices), time.monotonic()
        try:
            found.problem = attempt(found)
        except RedraftError as error:
            found.problem, found.is_error = str(error), True
        found.seconds = time.monotonic() - started
        yield found
        if found.is_error and attempt is _text:
            return


def _text(probe: ModelProbe) -> str | None:
    reply = probe.ask("Say hello.")
    if reply.stop != "done" or not reply.text.strip():
        return f"no whole reply came ({reply.aborted or reply.stop or 'the stream ended early'})"
    return None if reply.usage.output_tokens else "the server reports no usage, so costs will be unknown"


def _schema(probe: ModelProbe) -> str | None:
    """The prompt does not name the field, so only an enforced schema can."""
    text = probe.ask("What is 2 plus 3? Reply in JSON.", output_schema=_SCHEMA).text
    try:
        is_enforced = json.loads(text).keys() == {"sum"}
    except (ValueError, AttributeError):
        is_enforced = False
    return None if is_enforced else f"it is not enforced, and is left to the checks: {one_line(text, 80)!r}"


def _tool_turn(probe: ModelProbe) -> str | None:
    task = "Use the tool to get the code of the door named cellar. Then tell me the code."
    if not (first := probe.ask(task, tools=[_TOOL])).calls:
        return f"the model called no tool: {one_line(first.text, 80)!r}"
    for number, call in enumerate(first.calls):
        call.id, call.result = call.id or f"call_{number}", "7391"
    text = probe.ask(task, tools=[_TOOL], turns=[Turn(text=first.text, calls=first.calls, blocks=first.blocks)]).text
    return None if "7391" in text else f"the model did not use the tool's result: {one_line(text, 80)!r}"


def _cut_off(probe: ModelProbe) -> str | None:
    reply = probe.ask("Count from 1 to 200, with commas between.", max_tokens=16)
    if reply.stop == "done" and 0 < reply.usage.output_tokens < probe.model.thinking_tokens + 16:
        return "the model stopped by itself before the token limit, so that was not tested"
    return None if reply.stop == "cut_off" else "it is not reported as cut off, so the token limit may be ignored"


_PROBES: dict[str, Callable[[ModelProbe], str | None]] = {
    "text": _text,
    "a schema": _schema,
    "a tool turn": _tool_turn,
    "a cut-off reply": _cut_off,
}
