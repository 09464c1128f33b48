"""A prompt as Anthropic's messages, with its marks for the cache."""

from typing import Any

from redraft.models.base import Request
from redraft.schemas.conversation import Turn
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.reading import PDF, Attachment
from redraft.schemas.step import Prompt

_MARK = {"cache_control": {"type": "ephemeral"}}


def body_of(model: str, request: Request, spec: ModelSpec) -> dict[str, Any]:
    prompt = request.prompt
    body = {"model": model, "max_tokens": request.max_tokens, "system": prompt.system, "messages": _messages(prompt)}
    output_format = prompt.output_schema and {"type": "json_schema", "schema": prompt.output_schema}
    tools = {"tools": _tools(prompt)} if prompt.tools else {}
    return body | tools | spec.extra_with("output_config", format=output_format)


def _messages(prompt: Prompt) -> list[Any]:
    messages = [{"role": "user", "content": _opening(prompt)}]
    for turn in prompt.turns:
        results: list[dict[str, Any]] = [
            {"type": "tool_result", "tool_use_id": call.id, "content": call.result, "is_error": call.failed}
            for call in turn.calls
        ]
        if turn is prompt.turns[-1]:
            results[-1] |= _MARK
        messages += [{"role": "assistant", "content": _as_received(turn)}, {"role": "user", "content": results}]
    return messages


def _tools(prompt: Prompt) -> list[Any]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in prompt.tools
    ]


def _opening(prompt: Prompt) -> str | list[dict[str, Any]]:
    if not (prompt.cache_at or prompt.attachments):
        return prompt.user
    return [_block(part) | (_MARK if is_marked else {}) for part, is_marked in prompt.parts()]


def _block(part: str | Attachment) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    return {"type": "document" if part.media_type == PDF else "image", "source": source}


def _as_received(turn: Turn) -> list[dict[str, Any]]:
    """Thinking must come back whole and in its place. A blank text block is refused."""
    inputs = {call.id: call.sendable_arguments for call in turn.calls}
    return [
        block | {"input": inputs.get(block["id"], {})} if block["type"] == "tool_use" else block
        for block in turn.blocks
        if block["type"] != "text" or block["text"].strip()
    ]
