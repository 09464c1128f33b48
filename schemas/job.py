"""A job: a task, its checks and its limits."""

import re
import shlex
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from redraft.schemas import exact_json
from redraft.schemas.fields import Count, Form, Label, Name, OneOrMore, Seconds, Text

AnswerKind = Literal["text", "json", "edits"]

MAX_USD = 10**9
MAX_STEPS = 10_000
MAX_TOOLS = 60

_PYTEST_COMMAND = re.compile(
    r"(?P<python>(?:[^ ]*/)?python[\d.]*)(?: -[Bbsu]+)* -m ?pytest|(?P<folder>[^ ]*/)?py\.?test"
)
_WRAPPED_PYTEST = re.compile(r"(?:^| )(?:-m|run|exec|env|uvx|\w+=\S*|timeout \S+) pytest(?: |$)")
_SHELL_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}
# The default timeout of a check that may wait for a model.
_JUDGE_SECONDS = 900


def split_ladder(models: list[str]) -> list[str]:
    """Where only a string can be given, commas stand between a ladder's rungs."""
    return [rung.strip() for model in models for rung in model.split(",")]


def _require_json(value: Any) -> Any:
    if type(value) is dict and all(type(key) is type(item) is str for key, item in value.items()):
        return value
    exact_json.check_depth(value)
    try:
        exact_json.dumps(value)
    except TypeError as error:
        raise ValueError(str(error)) from None
    return value


class CheckSpec(Form):
    """One check as a job names it. Fields beyond these three are that check's own options."""

    model_config = ConfigDict(extra="allow")

    type: str
    advisory: bool = False
    timeout: Seconds = Field(default=60, gt=0, le=86_400)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _hold_json(self) -> Self:
        _require_json(self.options)
        return self

    @model_validator(mode="before")
    @classmethod
    def _give_judges_time(cls, data: Any) -> Any:
        has_judge = isinstance(data, dict) and data.get("type") in ("judge", "citations")
        return {"timeout": _JUDGE_SECONDS, **data} if has_judge else data

    @model_validator(mode="before")
    @classmethod
    def _read_command(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        words = shlex.split(data)
        if not words:
            raise ValueError("the command is empty")
        if operators := _SHELL_OPERATORS.intersection(words):
            raise ValueError(f"no shell runs a check, so {min(operators)!r} cannot work; give a list of checks")
        for length in range(1, 6):
            if match := _PYTEST_COMMAND.fullmatch(" ".join(words[:length])):
                python = f"{match['folder']}python" if match["folder"] else match["python"] or ""
                return {"type": "pytest", "args": words[length:], **({"python": python} if "/" in python else {})}
        if _WRAPPED_PYTEST.search(" ".join(words)):
            raise ValueError(
                "run this way, pytest would be judged by its exit status alone; "
                "write `pytest ...`, which uses the workspace's virtual environment"
            )
        return {"type": "command", "run": words}


class Source(Form):
    """Material for the prompt: the text itself, a file that holds it, or a page that a worker fetches."""

    text: Text | None = None
    file: Path | None = None
    url: Text | None = Field(default=None, max_length=8_000)

    @field_validator("url")
    @classmethod
    def _require_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an address that starts with http:// or https://")
        return url.strip()

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if [self.text, self.file, self.url].count(None) != 2:
            raise ValueError("give one of text, file and url")
        return self


class PlanStep(Form):
    """One call of a tool. `inputs` gives arguments from earlier steps' outputs, each as STEP or STEP.FIELD."""

    name: Name
    tool: Name
    args: dict[str, Any] = Field(default_factory=dict)
    inputs: dict[str, str] = Field(default_factory=dict)
    # The args that no repair may change.
    fixed: OneOrMore[str] = Field(default_factory=list)
    check: OneOrMore[CheckSpec] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _name_after_tool(cls, data: Any) -> Any:
        data = {"tool": data} if isinstance(data, str) else data
        return {"name": data.get("tool", "step"), **data} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _require_sound_arguments(self) -> Self:
        if both := self.args.keys() & self.inputs.keys():
            raise ValueError(f"step {self.name!r} has {min(both)!r} in both args and inputs")
        if strangers := [name for name in self.fixed if name not in self.args]:
            raise ValueError(f"step {self.name!r} has {strangers[0]!r} in fixed, but not in args")
        _require_json(self.args)
        return self


class Agent(Form):
    """A job without its task, which the model above it supplies."""

    instructions: Text = Field(min_length=1)
    # What the model above it is told; by default, the instructions' start.
    description: Text = ""
    check: OneOrMore[CheckSpec] = Field(min_length=1)
    model: OneOrMore[str] = Field(default_factory=list)
    answer: Literal["text", "json"] | None = None
    tools: OneOrMore[Name] = Field(default_factory=list, max_length=MAX_TOOLS)
    agents: dict[Name, "Agent"] = Field(default_factory=dict, max_length=MAX_TOOLS)
    memory: Label | None = None
    max_attempts: Count = Field(default=3, ge=1, le=100)
    max_steps: Count = Field(default=50, ge=1, le=MAX_STEPS)


class Job(Form):
    """What to do and how to tell that it is done. docs/jobs.md describes each field."""

    id: Text | None = Field(default=None, min_length=1, max_length=200)
    task: Text = Field(max_length=4_000_000)
    check: OneOrMore[CheckSpec] = Field(min_length=1)
    model: OneOrMore[str] = Field(default_factory=list)
    answer: AnswerKind | None = None
    draft: Text | None = None
    sources: dict[str, Source] = Field(default_factory=dict)
    imports: OneOrMore[Path] = Field(default_factory=list)

    workspace: Path | None = None
    answer_file: str | None = None
    editable: OneOrMore[str] = Field(default_factory=list)
    forbidden: OneOrMore[str] = Field(default_factory=list)
    hidden: OneOrMore[str] = Field(default_factory=list)
    unprotect: OneOrMore[str] = Field(default_factory=list)

    tools: OneOrMore[Name] = Field(default_factory=list, max_length=MAX_TOOLS)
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
        return list(dict.fromkeys([*self.tools, *(step.tool for step in self.plan)]))

    @property
    def converses(self) -> bool:
        """Whether the model is offered anything to call."""
        return bool(self.tools or self.agents) and not self.plan

    @property
    def all_checks(self) -> list[CheckSpec]:
        return [*self.check, *(check for step in self.plan for check in step.check)]

    def child(self, name: str, task: str) -> "Job":
        """The job in which one of its agents takes on a task."""
        agent = self.agents[name]
        inherited = ("imports", "approved", "reflect", "max_output_tokens", "max_usd", "timeout", "row")
        fields = {field: getattr(self, field) for field in inherited}
        fields |= {field: value for field, value in agent if field in Job.model_fields}
        # A page that was fetched is not fetched again.
        sources = {key: s if s.text is None else Source(text=s.text) for key, s in self.sources.items()}
        fields |= {"id": name, "model": agent.model or self.model, "sources": sources}
        return Job(task=f"{agent.instructions}\n\n{task}", **fields)

    def model_for(self, attempts_made: int) -> str:
        """The ladder's rung for the next attempt."""
        return self.model[min(attempts_made, len(self.model) - 1)]

    def as_stored(self) -> dict[str, Any]:
        """Every field, defaults too, so that a stored job keeps its meaning when a default changes."""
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
    def _split_ladder(cls, models: list[str]) -> list[str]:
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
        return _require_json(value)
