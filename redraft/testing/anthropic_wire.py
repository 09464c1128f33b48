"""Anthropic's Messages API: what it refuses, and how it answers."""

from collections.abc import Iterator, Mapping
from typing import Any

from redraft.testing.output_schemas import anthropic_problems
from redraft.testing.script import SERVED_BY, Error, Reply

PATH = "/v1/messages"

_FIELDS = {
    *("model", "max_tokens", "messages", "system", "stream", "stop_sequences", "metadata", "service_tier"),
    *("cache_control", "output_config", "thinking", "tools", "tool_choice"),
}
_MODELS = {
    *(f"claude-{name}" for name in ("haiku-4-5", "haiku-5-5", "sonnet-4-6", "sonnet-5", "sonnet-5-5", "sonnet-5-6")),
    *(f"claude-{name}" for name in ("opus-5", "opus-5-5", "opus-5-6", "fable-5", "fable-5-1", "fable-5-2")),
}
_MAX_OUTPUT_TOKENS = 128_000


def refusal(headers: Mapping[str, str], body: dict[str, Any], key: str) -> Error | None:
    if headers.get("authorization") != f"Bearer {key}" and headers.get("x-api-key") != key:
        return Error(401, "invalid API key")
    if "anthropic-version" not in headers:
        return Error(400, "anthropic-version: header is required")
    if problem := next(_problems(body), None):
        return Error(400, problem)
    if body["model"] not in _MODELS and not body["model"].startswith(SERVED_BY):
        return Error(404, f"model: {body['model']}")
    return None


def _problems(body: dict[str, Any]) -> Iterator[str]:
    yield from (f"{name}: Extra inputs are not permitted" for name in body if name not in _FIELDS)
    for name, kind in {"model": str, "max_tokens": int, "messages": list}.items():
        if type(body.get(name)) is not kind or not body[name]:
            yield f"{name}: Field required"
    if not 1 <= body["max_tokens"] <= _MAX_OUTPUT_TOKENS:
        yield f"max_tokens: must be from 1 to {_MAX_OUTPUT_TOKENS}"
    for at, message in enumerate(body["messages"]):
        if message.get("role") not in ("user", "assistant"):
            yield f"messages.{at}.role: must be 'user' or 'assistant'"
        content = message.get("content") or ""
        texts = [content] if isinstance(content, str) else [block["text"] for block in content if "text" in block]
        if not all(text.strip() for text in texts):
            yield f"messages.{at}: text content blocks must contain non-whitespace text"
    if body["messages"][-1]["role"] != "user":
        yield "This model does not support assistant message prefill"
    if body.get("thinking", {}).get("type") == "enabled":
        yield "thinking.type: 'enabled' is not supported for this model"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: forced tool use is not supported for this model"
    if output := body.get("output_config", {}).get("format"):
        if output.keys() != {"type", "schema"} or output["type"] != "json_schema":
            yield "output_config.format: must have the type 'json_schema' and a schema"
        yield from (f"output_config.format.schema: {problem}" for problem in anthropic_problems(output["schema"]))


def error_body(error: Error) -> dict[str, Any]:
    details = {"details": {"error_code": error.code}} if error.code else {}
    return {"type": "error", "error": {"type": error.type, "message": error.message, **details}}


def whole(reply: Reply) -> dict[str, Any]:
    thinking = [] if reply.thinking is None else [{"type": "thinking", "thinking": reply.thinking, "signature": "x"}]
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": SERVED_BY,
        "content": [*thinking, {"type": "text", "text": reply.text}],
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
        },
    }


def events(reply: Reply, body: dict[str, Any]) -> Iterator[dict[str, Any] | str]:
    message = whole(reply)
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        text, middle = block[kind], len(block[kind]) // 2
        yield {"type": "content_block_start", "index": index, "content_block": block | {kind: ""}}
        for piece in (text[:middle], text[middle:]):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", kind: piece}}
        yield {"type": "content_block_stop", "index": index}
    if reply.stop_reason:
        delta = {"stop_reason": reply.stop_reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output_tokens}}
        yield {"type": "message_stop"}
