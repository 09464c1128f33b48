"""What differs between the servers and models that speak OpenAI's protocols."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

from redraft.models.output_schema import subschemas
from redraft.schemas.conversation import ToolSpec
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.step import GIVE_UP, Prompt

BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@dataclass(frozen=True)
class Dialect:
    spec: ModelSpec
    # OpenAI's newer models refuse max_tokens, and some other servers know no other name for it.
    limit_field: str = "max_tokens"
    tools_need_responses: bool = False
    has_breakpoints: bool = False
    # Whether a schema is enforced only if it has no optional field.
    needs_strict: bool = False
    is_llama_cpp: bool = False
    is_ollama: bool = False

    @classmethod
    def of(cls, name: str, spec: ModelSpec, *, is_hosted: bool) -> Self:
        """As far as a name tells. A gateway's or a deployment's may not."""
        numbered = re.match(r"gpt-(\d)(?:\.(\d+))?", name)
        version = (int(numbered[1]), int(numbered[2] or 0)) if numbered else (0, 0)
        return cls(
            spec,
            limit_field="max_completion_tokens" if is_hosted or version >= (5, 0) else "max_tokens",
            tools_need_responses=version >= ((5, 4) if spec.effort else (5, 6)),
            has_breakpoints=version >= (5, 6) and spec.name.startswith("openai:"),
            needs_strict=is_hosted or bool(numbered),
        )

    def after(self, refusal: str) -> Self:
        """With what a server's refusal asks for."""
        if "/v1/responses" in refusal:
            return replace(self, tools_need_responses=True)
        if re.search(r"Use .?max_completion_tokens", refusal):
            return replace(self, limit_field="max_completion_tokens")
        return replace(self, has_breakpoints=False) if "prompt_cache_" in refusal else self

    def needs_responses(self, prompt: Prompt) -> bool:
        return bool(prompt.tools) and self.tools_need_responses

    def optional_fields(self, prompt: Prompt) -> dict[str, Any]:
        """Those that both APIs have."""
        fields: dict[str, Any] = {} if self.spec.temperature is None else {"temperature": self.spec.temperature}
        # Else every prompt is written to the cache, at a premium. A conversation does come back.
        if self.has_breakpoints and not prompt.tools:
            fields["prompt_cache_options"] = {"mode": "explicit"}
        return fields

    def function(self, tool: ToolSpec) -> dict[str, Any]:
        described = {"parameters": _patterns_as_words(tool.parameters)} if self.is_llama_cpp else {}
        return tool.model_dump() | described

    def output_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        if self.needs_strict and GIVE_UP in schema["properties"].keys() - {*schema["required"]}:
            schema = schema | {"required": [*schema["required"], GIVE_UP]}
        if self.is_llama_cpp or self.is_ollama:
            schema = _nullable_as_required(schema)
        # OpenAI's strict mode knows no optional field, no untyped enum and no `uri` format.
        strict = all(
            len(part.get("properties", ())) == len(part.get("required", ()))
            and part.keys() != {"enum"}
            and part.get("format") != "uri"
            for part in subschemas(schema)
        )
        return {"name": "answer", "schema": schema, "strict": strict}


def _patterns_as_words(schema: Any) -> Any:
    r"""llama.cpp refuses a pattern without anchors, and drops its whole grammar for one with \d. The tool checks it."""
    if isinstance(schema, list):
        return [_patterns_as_words(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _patterns_as_words(part) for key, part in schema.items()}
    if "string" in str(schema.get("type")) and isinstance(schema.get("pattern"), str):
        schema["description"] = f"{schema.get('description', '')} Must match {schema.pop('pattern')}".lstrip()
    return schema


def _nullable_as_required(schema: dict[str, Any]) -> dict[str, Any]:
    """Their grammar allows optional fields only after all others, by when a model has passed them over."""
    for part in subschemas(schema := deepcopy(schema)):
        for name, field in part.get("properties", {}).items():
            if {"type": "null"} in field.get("anyOf", []) and name not in (*part["required"], GIVE_UP):
                part["required"].append(name)
    return schema
