"""OpenAI's Responses API, through which alone its newer models take tools."""

import json
from typing import Any

from redraft.models.base import ModelReply, Request
from redraft.models.openai.dialect import BREAKPOINT, Dialect
from redraft.models.openai.errors import error_of
from redraft.schemas.conversation import ToolCall, Turn
from redraft.schemas.reading import PDF, Attachment
from redraft.schemas.result import Usage

PATH = "/v1/responses"
MESSAGES = "input"
STREAMED = {"stream": True}


def body_of(model: str, dialect: Dialect, request: Request) -> dict[str, Any]:
    prompt, marks = request.prompt, BREAKPOINT if dialect.has_breakpoints else {}
    opening = [_part(part) | (marks if is_marked else {}) for part, is_marked in prompt.parts()]
    body = {
        "model": model,
        "instructions": prompt.system,
        "input": [{"role": "user", "content": opening}, *(item for turn in prompt.turns for item in _items(turn))],
        "max_output_tokens": max(request.max_tokens, 16),
        # Strict is the default here, and would make every argument required.
        "tools": [{"type": "function", "strict": False, **tool.model_dump()} for tool in prompt.tools],
        # Nothing is kept on the server, so the reasoning travels with us.
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    return body | dialect.optional_fields(prompt) | dialect.spec.extra_with("reasoning")


def _part(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.media_type == PDF:
        return {"type": "input_file", "filename": part.plain_name, "file_data": part.data_url}
    return {"type": "input_image", "image_url": part.data_url, "detail": "auto"}


def _items(turn: Turn) -> list[dict[str, Any]]:
    reasoning = [block for block in turn.blocks if block.get("type") == "reasoning"]
    phase = next((block for block in turn.blocks if "phase" in block), {})
    said = [{"role": "assistant", "content": turn.text, **phase}] if turn.text else []
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": json.dumps(call.sendable_arguments),
        }
        for call in turn.calls
    ]
    results = [{"type": "function_call_output", "call_id": call.id, "output": call.result} for call in turn.calls]
    return [*reasoning, *said, *calls, *results]


def take_event(model: str, event: dict[str, Any], reply: ModelReply) -> None:
    match event:
        case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": response}:
            take_whole(model, response, reply)
        case {"type": "error"}:
            reply.billed = bool(reply.output_bytes)
            raise error_of(model, 200, event.get("error") or event, {})
        case {"delta": output}:
            reply.note_output(output)


def take_whole(model: str, response: dict[str, Any], reply: ModelReply) -> None:
    reply.served_by, usage = response.get("model"), response.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    reply.usage = Usage(
        input_tokens=usage.get("input_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        cache_read_tokens=details.get("cached_tokens") or 0,
    )
    reply.note_cost(usage.get("cost"))
    output = response.get("output") or []
    has_answer = any(item.get("phase") == "final_answer" for item in output)
    for item in output:
        if not (has_answer and item.get("phase") == "commentary"):
            _take_item(item, reply)
    match response.get("status"), (response.get("incomplete_details") or {}).get("reason"):
        case "completed", _:
            reply.stop = "done"
        case "incomplete", "max_output_tokens":
            reply.stop = "cut_off"
        case "failed", _:
            reply.aborted, reply.billed = "failed", bool(reply.output_bytes or reply.usage.output_tokens)
            raise error_of(model, 200, response.get("error") or {}, {})
        case status, reason:
            reply.aborted = reason or status


def _take_item(item: dict[str, Any], reply: ModelReply) -> None:
    match item:
        case {"type": "reasoning", "encrypted_content": str()}:
            reply.blocks.append({name: value for name, value in item.items() if value is not None})
        case {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}:
            reply.calls.append(ToolCall(id=call_id, name=name, arguments=arguments))
        case {"type": "message", "content": parts}:
            if item.get("phase") == "commentary":
                reply.blocks.append({"type": "message", "phase": "commentary"})
            reply.text += "".join(part["text"] for part in parts if part["type"] == "output_text")
            reply.aborted = "refusal" if any(part["type"] == "refusal" for part in parts) else reply.aborted
