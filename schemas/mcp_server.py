"""An entry in a job's `tools` that stands for the tools of an MCP server."""

import shlex
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator, ValidationError, field_validator, model_validator

from redraft.schemas.addresses import Address, Headers
from redraft.schemas.errors import InputError
from redraft.schemas.fields import Form, Name, OneOrMore, Seconds, Text, explain, require_name

_OF_THE_TOOLS = ("only", "effect", "timeout")


class McpServer(Form):
    command: list[Text] | None = Field(default=None, min_length=1)
    # The worker's variables that the command gets.
    env: OneOrMore[Name] = []
    # Where the command starts. Submission fills it in.
    cwd: str | None = None
    url: Address | None = None
    headers: Headers = {}

    @property
    def label(self) -> str:
        """What a worker allows it by."""
        return self.url or shlex.join(self.command or [])

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if bool(self.command) == bool(self.url) or (self.env if self.url else self.headers):
            raise ValueError("give a command, with any env; or a url, with any headers")
        return self


class McpTools(Form):
    mcp: McpServer
    only: OneOrMore[Text] = []
    # Which of its tools need approval. What a server says of its own tools is not trusted.
    effect: bool | list[Text] = True
    timeout: Seconds = Field(default=60, gt=0, le=86_400)

    def is_effect(self, tool: str) -> bool:
        return self.effect if isinstance(self.effect, bool) else tool in self.effect

    @model_validator(mode="before")
    @classmethod
    def _take_options_from_inside(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(server := data.get("mcp"), dict):
            inside = {name: server[name] for name in _OF_THE_TOOLS if name in server}
            return inside | data | {"mcp": {name: value for name, value in server.items() if name not in inside}}
        return data


def _read(tool: Any) -> "str | McpTools":
    if callable(tool):
        raise InputError("a tool is given by its name, as text; put its function under @redraft.tool")
    try:
        return McpTools.model_validate(tool) if isinstance(tool, dict | McpTools) else require_name(str(tool))
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _stored(tool: "str | McpTools") -> Any:
    return tool if isinstance(tool, str) else tool.model_dump(exclude_defaults=True)


ToolField = Annotated[
    str | McpTools, PlainValidator(_read, json_schema_input_type=str | McpTools), PlainSerializer(_stored)
]
