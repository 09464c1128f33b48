"""OpenAI's chat completions: a request's body, and a reply from its chunks or from the whole."""

import json
from typing import Any

from redraft.models.base import ModelReply, Request
from redraft.models.json_tools import HOW_TO_CALL
from redraft.models.openai.dialect import BREAKPOINT, Dialect
from redraft.schemas.conversation import ToolCall, Turn
from redraft.schemas.reading import PDF, Attachment
from redraft.schemas.result import Usage
from redraft.schemas.step import Prompt
from redraft.schemas.text import storable

PATH = "/v1/chat/completions"
MESSAGES = "messages"
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def body_of(model: str, dialect: Dialect, request: Request) -> dict[str, Any]:
    prompt, schema = request.prompt, request.prompt.output_schema
    body = {"model": model, "messages": _messages(prompt, dialect), dialect.limit_field: request.max_tokens}
    optional = {
        "tools": [{"type": "function", "function": dialect.function(tool)} for tool in prompt.tools],
        "response_format": schema and {"type": "json_schema", "json_schema": dialect.output_format(schema)},
        "reasoning_effort": dialect.spec.effort,
    }
    given = {name: value for name, value in optional.items() if value}
    return body | dialect.optional_fields(prompt) | given | dialect.spec.extra


def _messages(prompt: Prompt, dialect: Dialect) -> list[Any]:
    opening: Any = prompt.user
    if prompt.attachments or (prompt.cache_at and dialect.has_breakpoints):
        marks = BREAKPOINT if dialect.has_breakpoints else {}
        opening = [_part(part) | (marks if is_marked else {}) for part, is_marked in prompt.parts()]
    # llama.cpp goes by the model's template, and some say how to call a tool only if there is no system prompt.
    system = f"{prompt.system} {HOW_TO_CALL}" if prompt.tools and dialect.is_llama_cpp else prompt.system
    messages: list[Any] = [{"role": "system", "content": system}, {"role": "user", "content": opening}]
    for turn in prompt.turns:
        messages.append(_as_received(turn))
        messages += [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in turn.calls]
    return messages


def _part(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.media_type == PDF:
        return {"type": "file", "file": {"filename": part.plain_name, "file_data": part.data_url}}
    return {"type": "image_url", "image_url": {"url": part.data_url}}


def _as_received(turn: Turn) -> dict[str, Any]:
    """DeepSeek must get its reasoning back, and Gemini the signature of each call."""
    kept = turn.blocks[0] if turn.blocks else {}
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.sendable_arguments)},
            **({"extra_content": signed} if (signed := kept.get("signatures", {}).get(str(at))) else {}),
        }
        for at, call in enumerate(turn.calls)
    ]
    reasoning = {"reasoning_content": storable(kept["reasoning_content"])} if "reasoning_content" in kept else {}
    return {"role": "assistant", "content": turn.text or None, "tool_calls": calls, **reasoning}


def take_event(model: str, chunk: dict[str, Any], reply: ModelReply) -> None:
    """A whole completion is taken in the same way."""
    reply.served_by = chunk.get("model") or reply.served_by
    for choice in chunk.get("choices") or []:
        if delta := choice.get("delta") or choice.get("message"):
            _take_delta(delta, reply)
        if choice.get("finish_reason"):
            _take_finish(choice["finish_reason"], reply)
    if usage := chunk.get("usage"):
        details = usage.get("prompt_tokens_details") or {}
        prompt_tokens = usage.get("prompt_tokens") or 0
        reply.usage = Usage(
            input_tokens=prompt_tokens,
            # Gemini counts its thinking only in the total.
            output_tokens=max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt_tokens),
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            cache_read_tokens=details.get("cached_tokens") or 0,
        )
        reply.note_cost(usage.get("cost"))


take_whole = take_event


def _take_delta(delta: dict[str, Any], reply: ModelReply) -> None:
    content, reasoning = delta.get("content") or "", delta.get("reasoning_content")
    # Mistral's is a list, with its thinking among the parts.
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    reply.text += content
    reply.aborted = "refusal" if delta.get("refusal") else reply.aborted
    reply.note_output(content or reasoning or delta.get("reasoning"))
    if isinstance(reasoning, str):
        _kept(reply)["reasoning_content"] = _kept(reply).get("reasoning_content", "") + reasoning
    for piece in delta.get("tool_calls") or []:
        reply.note_output((piece.get("function") or {}).get("arguments"))
        _take_call(piece, reply.calls)
        if piece.get("extra_content") and reply.calls:
            _kept(reply).setdefault("signatures", {})[str(len(reply.calls) - 1)] = piece["extra_content"]


def _kept(reply: ModelReply) -> dict[str, Any]:
    reply.blocks = reply.blocks or [{}]
    return reply.blocks[0]


def _take_finish(reason: str, reply: ModelReply) -> None:
    """Only a reason that is known to mean it makes a reply complete, and not after one that said otherwise."""
    match str(reason).lower():
        case "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "stop_sequence" | "end_turn" | "tool_use":
            reply.stop = reply.stop or "done"
        case "length" | "max_tokens":
            reply.stop = "cut_off"
        case "model_length" | "model_context_window_exceeded" | "repetition":
            reply.stop = "full"
        case other:
            reply.aborted = reply.aborted or other


def _take_call(piece: dict[str, Any], calls: list[ToolCall]) -> None:
    """Some servers give every call the index 0, some give no id, and some repeat the name in every piece."""
    if not (function := piece.get("function")):
        return
    name, arguments, index = function.get("name"), function.get("arguments") or "", piece.get("index")
    call = next(reversed(calls), None)
    if not name and isinstance(index, int) and index in range(len(calls)) and not _is_whole(calls[index]):
        call = calls[index]
    elif name and not (call and call.name == name and _goes_on(call, piece, len(calls) - 1)):
        calls.append(call := ToolCall(id=piece.get("id") or "", name=name))
    if call:
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _goes_on(call: ToolCall, piece: dict[str, Any], index: int) -> bool:
    return bool(
        piece["id"] == call.id if piece.get("id") else piece.get("index") in (0, index, None) and not _is_whole(call)
    )


def _is_whole(call: ToolCall) -> bool:
    return call.arguments.endswith("}") and (call.arguments == "{}" or bool(call.sendable_arguments))
