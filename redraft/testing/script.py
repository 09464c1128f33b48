"""What a script is made of."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from redraft.models.tokens import fewest_tokens

# The name that the server answers under, whichever model was asked for.
SERVED_BY = "scripted"
# The time from one event of a slow stream to the next.
TICK_SECONDS = 0.05

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Call:
    """A request that the server accepted."""

    stage: str
    attempt: int
    model: str
    # The text of its messages, tools' results too, without the system prompt.
    prompt: str
    body: dict[str, Any]
    path: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    # An item of a provider's batch has no headers of its own, and so no stage or attempt.
    custom_id: str | None = None


@dataclass(frozen=True)
class ToolUse:
    """A call of a tool. Arguments given as a string are sent as they are, valid or not."""

    name: str
    arguments: dict[str, Any] | str = field(default_factory=dict)

    @property
    def json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass(frozen=True)
class Reply:
    """A reply, where a plain string says too little."""

    text: str = ""
    _: KW_ONLY
    # In Anthropic's words; any other, such as "abort", is sent as it is.
    # None ends the stream early, as a dropped connection does.
    stop_reason: str | None = "end_turn"
    thinking: str | None = None
    tools: Sequence[ToolUse] = ()
    # Input that was not cached. Unless stated, a token for every four characters, or more in dense text.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0
    # Why Claude declined, with the stop reason "refusal".
    refusal_category: str | None = None
    # A stream holds only keep-alives for the first of these, and then takes the second to bring its text.
    thinking_seconds: float = 0
    writing_seconds: float = 0
    # Of the response, such as a rate limit's.
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Error:
    """An error, in the provider's own form."""

    status: int
    message: str = "scripted error"
    _: KW_ONLY
    code: str | None = None
    retry_after: float | None = None
    # Send HTTP 200 first, and the error as an event in the stream.
    in_stream: bool = False
    # The text that such a stream brings before the error.
    after: str = ""

    @property
    def type(self) -> str:
        return _ERROR_TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")


def prompt_of(body: dict[str, Any]) -> str:
    messages = body.get("messages") or body["input"]
    return "\n".join(_text(one.get("content") or one.get("output")) for one in messages if one.get("role") != "system")


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or _text(block.get("content")) for block in content or [])


def counted(reply: Reply, body: dict[str, Any]) -> Reply:
    is_empty = reply.stop_reason == "refusal" and not reply.text
    messages = body.get("messages") or body["input"]
    system = [
        body.get("system"),
        body.get("instructions"),
        *(m["content"] for m in messages if m.get("role") == "system"),
    ]
    read = prompt_of(body) + "".join([*map(_text, system), *map(json.dumps, body.get("tools", []))])
    written = "".join([reply.text, reply.thinking or "", *(call.json for call in reply.tools)])
    return replace(
        reply,
        input_tokens=_tokens_in(read) if reply.input_tokens is None else reply.input_tokens,
        output_tokens=len(written) // 4 + (not is_empty) if reply.output_tokens is None else reply.output_tokens,
    )


def _tokens_in(prompt: str) -> int:
    """At four characters a token, a table of figures would look as if the server had cut it."""
    return max(len(prompt) // 4 + 1, fewest_tokens(prompt) + 2)


def pieces(text: str, seconds: float = 0) -> list[str]:
    """A stream brings everything in pieces: two, or one for each tick of the time that it takes."""
    count = max(round(seconds / TICK_SECONDS), 2)
    return [text[len(text) * at // count : len(text) * (at + 1) // count] for at in range(count)]
