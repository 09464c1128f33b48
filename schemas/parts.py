"""The parts of an agent job: the steps of its plan, and its agents. docs/reference/agents.md has their fields."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from redraft.schemas.callable_spec import CheckField
from redraft.schemas.fields import Count, Form, Label, Name, OneOrMore, Text, require_json
from redraft.schemas.mcp_server import ToolField
from redraft.schemas.model_spec import ModelField

MAX_STEPS = 10_000
MAX_TOOLS = 60


class PlanStep(Form):
    """One call of a tool. `inputs` gives arguments from earlier steps' outputs, each as STEP or STEP.FIELD."""

    name: Name
    tool: Name
    args: dict[str, Any] = Field(default_factory=dict)
    inputs: dict[str, str] = Field(default_factory=dict)
    # The args that no repair may change.
    fixed: OneOrMore[str] = Field(default_factory=list)
    check: OneOrMore[CheckField] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _name_after_tool(cls, data: Any) -> Any:
        data = {"tool": data} if isinstance(data, str) else data
        return {"name": data.get("tool", "step"), **data} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _require_valid_arguments(self) -> Self:
        if both := self.args.keys() & self.inputs.keys():
            raise ValueError(f"step {self.name!r} has {min(both)!r} in both args and inputs")
        if unknown_names := [name for name in self.fixed if name not in self.args]:
            raise ValueError(f"step {self.name!r} has {unknown_names[0]!r} in fixed, but not in args")
        require_json(self.args)
        return self


class Agent(Form):
    """A job without its task, which the model above it supplies."""

    instructions: Text = Field(min_length=1)
    # What the model above it is told; by default, the instructions' start.
    description: Text = ""
    check: OneOrMore[CheckField] = Field(min_length=1)
    model: OneOrMore[ModelField] = Field(default_factory=list)
    answer: Literal["text", "json"] | None = None
    tools: OneOrMore[ToolField] = Field(default_factory=list, max_length=MAX_TOOLS)
    agents: dict[Name, "Agent"] = Field(default_factory=dict, max_length=MAX_TOOLS)
    memory: Label | None = None
    max_attempts: Count = Field(default=3, ge=1, le=100)
    max_steps: Count = Field(default=50, ge=1, le=MAX_STEPS)
