"""Anthropic's Messages API: what it refuses, and how it answers."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from redraft.testing.output_schemas import anthropic_problems
from redraft.testing.script import SERVED_BY, Error, Reply, ToolUse, pieces

PATH = "/v1/messages"
PROVIDER = "anthropic"
KEEP_ALIVE = 'event: ping\ndata: {"type": "ping"}\n\n'

_FIELDS = {
    *("model", "max_tokens", "messages", "system", "stream", "stop_sequences", "metadata", "service_tier"),
    *("cache_control", "output_config", "thinking", "tools", "tool_choice", "inference_geo"),
}
_MODELS = {
    *(f"claude-{name}" for name in ("haiku-4-5", "haiku-5-5", "sonnet-4-6", "sonnet-5", "sonnet-5-5", "sonnet-5-6")),
    *(f"claude-{name}" for name in ("opus-5", "opus-5-5", "opus-5-6", "fable-5", "fable-5-1", "fable-5-2")),
}
_MAX_OUTPUT_TOKENS = 128_000
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


def refusal(headers: Mapping[str, str], body: dict[str, Any], key: str) -> Error | None:
    if headers.get("authorization") != f"Bearer {key}" and headers.get("x-api-key") != key:
        return Error(401, "invalid API key")
    if "anthropic-version" not in headers:
        return Error(400, "anthropic-version: header is required")
    return refusal_of_body(body)


def refusal_of_body(body: dict[str, Any]) -> Error | None:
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
    yield from _tool_problems(body)
    if sum("cache_control" in block for message in body["messages"] for block in _blocks(message)) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if body["messages"][-1]["role"] != "user":
        yield "This model does not support assistant message prefill"
    if body.get("output_config", {}).get("effort", "high") not in ("low", "medium", "high", "xhigh", "max"):
        yield "output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'"
    if body.get("thinking", {}).get("type") == "enabled":
        yield "thinking.type: 'enabled' is not supported for this model"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: forced tool use is not supported for this model"
    if output := body.get("output_config", {}).get("format"):
        if output.keys() != {"type", "schema"} or output["type"] != "json_schema":
            yield "output_config.format: must have the type 'json_schema' and a schema"
        yield from (f"output_config.format.schema: {problem}" for problem in anthropic_problems(output["schema"]))


def _tool_problems(body: dict[str, Any]) -> Iterator[str]:
    for at, tool in enumerate(body.get("tools", [])):
        if not re.fullmatch(r"[\w-]{1,128}", tool["name"]) or tool["input_schema"].get("type") != "object":
            yield f"tools.{at}: needs a plain name and the schema of an object"
        if tool["input_schema"].keys() & {"allOf", "anyOf", "oneOf"}:
            yield f"tools.{at}: input_schema does not support oneOf, allOf, or anyOf at the top level"
    asked: list[str] = []
    for at, message in enumerate(body["messages"]):
        blocks = _blocks(message)
        if asked != [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]:
            yield f"messages.{at}: each tool_use block must have its tool_result in the next message"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if any(block["type"] == "thinking" and block["signature"] != _signature(body, at) for block in blocks):
            yield f"messages.{at}: a thinking block is bound to what came before it, and that has changed"


def _blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(body: dict[str, Any], at: int) -> str:
    blocks = [block | {"cache_control": None} for message in body["messages"][:at] for block in _blocks(message)]
    before = json.dumps([body["model"], body.get("system"), body.get("tools"), blocks], sort_keys=True)
    return hashlib.sha256(before.encode()).hexdigest()


def bills(reply: Reply, *, failed: bool) -> bool:
    """Anthropic charges for no request that fails, and for few that are declined before any output."""
    if reply.stop_reason == "refusal" and not reply.output_tokens:
        return reply.refusal_category in _BILLED_REFUSALS
    return not failed


def error_body(error: Error) -> dict[str, Any]:
    details = {"details": {"error_code": error.code}} if error.code else {}
    return {"type": "error", "error": {"type": error.type, "message": error.message, **details}}


def whole(reply: Reply, body: dict[str, Any]) -> dict[str, Any]:
    at, is_refusal = len(body["messages"]), reply.stop_reason == "refusal"
    content: list[dict[str, Any]] = [{"type": "text", "text": reply.text}] if reply.text or not reply.tools else []
    if reply.thinking is not None:
        content.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": _signature(body, at)})
    for number, use in enumerate(reply.tools):
        content.append({"type": "tool_use", "id": f"toolu_{at}_{number}", "name": use.name, "input": use.arguments})
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": SERVED_BY,
        "content": content,
        "stop_reason": "tool_use" if reply.tools and reply.stop_reason == "end_turn" else reply.stop_reason,
        "stop_sequence": None,
        "stop_details": {"type": "refusal", "category": reply.refusal_category} if is_refusal else None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "inference_geo": body.get("inference_geo", "global"),
        },
    }


def events(reply: Reply, body: dict[str, Any]) -> Iterator[dict[str, Any] | str]:
    message = whole(reply, body)
    usage = message["usage"] | {"output_tokens": min(reply.output_tokens or 0, 1)}
    opening = {"content": [], "stop_reason": None, "stop_details": None, "usage": usage}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = _in_pieces(block, reply.writing_seconds)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if reply.stop_reason:
        delta = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output_tokens}}
        yield {"type": "message_stop"}


def _in_pieces(block: dict[str, Any], seconds: float) -> tuple[dict[str, Any], list[dict[str, str]]]:
    """What a block lacks at its start, and the deltas that bring it."""
    kind = block["type"]
    if kind == "tool_use":
        arguments = pieces(ToolUse(block["name"], block["input"]).json)
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
    deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind], seconds * (kind == "text"))]
    if kind == "thinking":
        return {kind: "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": block["signature"]}]
    return {kind: ""}, deltas
