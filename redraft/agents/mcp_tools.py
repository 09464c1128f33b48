"""An MCP server's tools, as tools like any other."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from redraft.agents.mcp_sessions import Session, session
from redraft.agents.tools import Arguments, BadCall, Tool, as_object
from redraft.checks.values import walk
from redraft.schemas import exact_json
from redraft.schemas.conversation import ToolSpec
from redraft.schemas.mcp_server import McpTools
from redraft.schemas.text import one_line, shorten, storable

_DESCRIPTION_CHARS = 4_000
# A result's text is meant to repeat its data, but one this short may only sum it up.
_SUMMARY_CHARS = 1_000
_UNIONS = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True)
class McpTool(Tool):
    schema: dict[str, Any]

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(name=self.name, description=self.description, parameters=_flattened(self.schema))

    def read(self, arguments: str) -> dict[str, Any]:
        """Their values are the server's to judge."""
        try:
            given = as_object(arguments)
            if missing := [name for name in self.schema.get("required", []) if name not in given]:
                raise ValueError(f"{missing[0]} is required")
            for _, number in walk(given):
                if isinstance(number, Decimal) and Decimal(repr(float(number))) != number:
                    raise ValueError(f"{number} would be rounded on its way; give fewer digits, or a string")
        except ValueError as error:
            raise BadCall(f"The arguments for {self.name} are not valid: {error}") from None
        return given


def tools_of(entry: McpTools) -> list[McpTool]:
    """Those that the job takes, of what the server listed last."""
    opened = session(entry.mcp)
    return [
        McpTool(
            name=re.sub(r"[^A-Za-z0-9_-]", "_", one.name)[:64],
            description=shorten(storable(one.description or ""), _DESCRIPTION_CHARS),
            arguments=Arguments,
            function=partial(_call, opened, entry, one.name),
            effect=entry.is_effect(one.name),
            timeout=entry.timeout,
            # Servers in Go write null for an empty list or map.
            schema={key: value for key, value in one.input_schema.items() if value is not None},
        )
        for one in opened.tools
        if one.name in (entry.only or [one.name])
    ]


def _flattened(schema: dict[str, Any]) -> dict[str, Any]:
    """The providers take no union at the top. Its branches' fields are offered together, and the server judges."""
    named = schema.get("$defs") or schema.get("definitions") or {}
    variants: dict[str, list[Any]] = {}
    for branch in (part for key in _UNIONS for part in schema.get(key, []) if isinstance(part, dict)):
        for name, field in named.get(branch.get("$ref", "").rpartition("/")[2], branch).get("properties", {}).items():
            if field not in variants.setdefault(name, []):
                variants[name].append(field)
    fields = {name: {"anyOf": each} if each[1:] else each[0] for name, each in variants.items()}
    rest = {key: value for key, value in schema.items() if key not in _UNIONS}
    return rest | {"properties": fields | schema.get("properties", {}), "type": "object"}


def _call(opened: Session, entry: McpTools, name: str, /, **arguments: Any) -> Any:
    result = opened.call(name, json.loads(exact_json.dumps(arguments)), entry.timeout, is_effect=entry.is_effect(name))
    text = "\n".join(map(_text_of, result.content))
    if result.is_error:
        raise BadCall(text or "The tool failed, and gave no reason.")
    may_sum_up = 0 < len(text) <= _SUMMARY_CHARS and all(part.type == "text" for part in result.content)
    if may_sum_up and not _tells_all(text, result.structured_content):
        return {"text": text, "data": result.structured_content}
    return text or result.structured_content


def _tells_all(text: str, data: Any) -> bool:
    values = (value for _, value in walk(data) if isinstance(value, str | int | float))
    return all(str(value) in text or json.dumps(value, ensure_ascii=False) in text for value in values)


def _text_of(part: Any) -> str:
    text = getattr(getattr(part, "resource", part), "text", None)
    return text if isinstance(text, str) else f"[{one_line(str(getattr(part, 'uri', part.type)), 300)}: not shown]"
