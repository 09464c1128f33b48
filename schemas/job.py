"""A job: a task, its checks and its limits."""

from collections.abc import Callable
from decimal import Decimal
from operator import not_
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import Field, field_validator

from redraft.schemas.callable_spec import CheckField
from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.fields import Count, Form, Label, Name, OneOrMore, Seconds, Text, require_json
from redraft.schemas.mcp_server import McpTools, ToolField
from redraft.schemas.model_spec import ModelField, NamedModel, split_ladder
from redraft.schemas.parts import MAX_STEPS, MAX_TOOLS, Agent, PlanStep
from redraft.schemas.source import Source

AnswerKind = Literal["text", "json", "edits"]

MAX_USD = 10**9


class Job(Form):
    """What to do and how to tell that it is done. docs/reference/jobs.md describes each field."""

    id: Text | None = Field(default=None, min_length=1, max_length=200)
    task: Text = Field(max_length=4_000_000)
    check: OneOrMore[CheckField] = Field(min_length=1)
    model: OneOrMore[ModelField] = Field(default_factory=list)
    system: Text = Field(default="", max_length=1_000_000, exclude_if=not_)
    batch_api: bool | Literal["first"] = Field(default=False, exclude_if=not_)
    answer: AnswerKind | None = None
    draft: Text | None = None
    sources: dict[str, Source] = Field(default_factory=dict)
    # Of its rows and source files. They are read at submission, so it is not stored.
    encoding: Label | None = Field(default=None, exclude=True)
    imports: OneOrMore[Path] = Field(default_factory=list)

    workspace: Path | None = None
    include: OneOrMore[str] = Field(default_factory=list, exclude_if=not_)
    setup: OneOrMore[str] = Field(default_factory=list, max_length=50, exclude_if=not_)
    answer_file: str | None = None
    editable: OneOrMore[str] = Field(default_factory=list)
    forbidden: OneOrMore[str] = Field(default_factory=list)
    hidden: OneOrMore[str] = Field(default_factory=list)
    unprotect: OneOrMore[str] = Field(default_factory=list)

    tools: OneOrMore[ToolField] = Field(default_factory=list, max_length=MAX_TOOLS)
    approved: OneOrMore[Name] = Field(default_factory=list)
    plan: list[PlanStep] = Field(default_factory=list, max_length=100)
    agents: dict[Name, Agent] = Field(default_factory=dict, max_length=MAX_TOOLS)
    memory: Label | None = None

    if_passing: Literal["stop", "attempt"] = "stop"
    on_repeat: Literal["stop", "restart", "continue"] = "stop"
    reflect: Literal["separate", "inline", "resample"] = "separate"
    max_attempts: Count = Field(default=3, ge=1, le=100)
    max_steps: Count = Field(default=50, ge=1, le=MAX_STEPS)
    max_output_tokens: Count = Field(default=32_768, ge=1, le=1_000_000)
    max_usd: Decimal | None = Field(default=None, ge=0, le=MAX_USD)
    timeout: Seconds | None = Field(default=None, gt=0)

    priority: Count = Field(default=0, ge=-1_000_000, le=1_000_000)
    metadata: Any = Field(default_factory=dict)
    # The row of a template that the job was made from.
    row: dict[str, Any] = Field(default_factory=dict)

    if TYPE_CHECKING:
        # The fields take looser forms than they hold: a string for a check, one model for a ladder.
        def __init__(self, *, task: str, check: Any, **fields: Any) -> None: ...

    @property
    def tool_names(self) -> list[str]:
        """The tools that it may call: those that it lists, and those of its plan."""
        listed = (tool for tool in self.tools if isinstance(tool, str))
        return list(dict.fromkeys([*listed, *(step.tool for step in self.plan)]))

    @property
    def mcp_tools(self) -> list[McpTools]:
        return [tool for tool in self.tools if isinstance(tool, McpTools)]

    @property
    def all_checks(self) -> list[CheckSpec]:
        return [*self.check, *(check for step in self.plan for check in step.check)]

    def child(self, name: str, task: str) -> "Job":
        """The job in which one of its agents takes on a task."""
        agent = self.agents[name]
        inherited = (
            "imports",
            "approved",
            "reflect",
            "max_output_tokens",
            "max_usd",
            "timeout",
            "row",
            "sources",
            "system",
            "batch_api",
        )
        fields = {field: getattr(self, field) for field in inherited}
        fields |= {field: value for field, value in agent if field in Job.model_fields}
        fields |= {"id": name, "model": agent.model or self.model}
        return Job(task=f"{agent.instructions}\n\n{task}", **fields)

    def model_for(self, attempts_made: int) -> NamedModel:
        """The ladder's model for the next attempt."""
        return self.model[min(attempts_made, len(self.model) - 1)]

    def as_stored(self) -> dict[str, Any]:
        """Defaults too, so that a stored job keeps its meaning when a default changes.

        A field that the first release lacks is left out while it is empty, so that its workers can take the job.
        """
        return self.model_dump() | {
            "workspace": self.workspace and str(self.workspace),
            "imports": list(map(str, self.imports)),
        }

    @field_validator("task")
    @classmethod
    def _require_words(cls, task: str) -> str:
        if not task.strip():
            raise ValueError("is empty")
        return task

    @field_validator("model")
    @classmethod
    def _split_ladder(cls, models: list[NamedModel]) -> list[NamedModel]:
        return split_ladder(models)

    @field_validator("check")
    @classmethod
    def _require_a_deciding_check(cls, checks: list[CheckSpec]) -> list[CheckSpec]:
        if all(check.advisory for check in checks):
            raise ValueError("every check is advisory, so nothing could fail")
        return checks

    @field_validator("metadata", "row")
    @classmethod
    def _hold_json(cls, value: Any) -> Any:
        return require_json(value)


Part = TypeVar("Part", Job, Agent, PlanStep)


def with_checks(part: Part, change: Callable[[CheckSpec], CheckSpec]) -> Part:
    """With each check changed, those of its steps and its agents too."""
    changed: dict[str, Any] = {"check": list(map(change, part.check))}
    if isinstance(part, Job) and part.plan:
        changed["plan"] = [with_checks(step, change) for step in part.plan]
    if not isinstance(part, PlanStep) and part.agents:
        changed["agents"] = {name: with_checks(agent, change) for name, agent in part.agents.items()}
    return part if changed == {"check": part.check} else part.model_copy(update=changed)
