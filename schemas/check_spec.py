"""A check as a job names it: a type with options, or a command line."""

import re
import shlex
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from redraft.schemas.fields import Form, Seconds, require_json

_PYTEST_COMMAND = re.compile(
    r"(?P<python>(?:[^ ]*/)?python[\d.]*)(?: -[Bbsu]+)* -m ?pytest|(?P<folder>[^ ]*/)?py\.?test"
)
_WRAPPED_PYTEST = re.compile(r"(?:^| )(?:-m|run|exec|env|uvx|\w+=\S*|timeout \S+) pytest(?: |$)")
_SHELL_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}
# The default timeouts of a check that may wait for a model, and of one that compiles from scratch.
_JUDGE_SECONDS = 900
_COMPILER_SECONDS = 600


class CheckSpec(Form):
    """One check as a job names it. Fields beyond these three are that check's own options."""

    model_config = ConfigDict(extra="allow")

    type: str
    advisory: bool = False
    timeout: Seconds = Field(default=60, gt=0, le=86_400)

    @property
    def title(self) -> str:
        """Without what tells two functions of one name apart."""
        return self.type.partition("#")[0]

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @model_validator(mode="after")
    def _hold_json(self) -> Self:
        self.options.update({name: _without_paths(value) for name, value in self.options.items()})
        require_json(self.options)
        return self

    @model_validator(mode="before")
    @classmethod
    def _give_slow_checks_time(cls, data: Any) -> Any:
        match data:
            case {"type": "judge" | "citations"}:
                return {"timeout": _JUDGE_SECONDS, **data}
            case {"type": "command", "run": ["cargo" | "go", *_]}:
                return {"timeout": _COMPILER_SECONDS, **data}
        return data

    @model_validator(mode="before")
    @classmethod
    def _read_command(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        words = split_command(data)
        for length in range(1, 6):
            if match := _PYTEST_COMMAND.fullmatch(" ".join(words[:length])):
                python = f"{match['folder']}python" if match["folder"] else match["python"] or ""
                return {"type": "pytest", "args": words[length:], **({"python": python} if "/" in python else {})}
        if _WRAPPED_PYTEST.search(" ".join(words)):
            raise ValueError(
                "run this way, pytest would be judged by its exit status alone; "
                "write `pytest ...`, which uses the workspace's virtual environment, and set variables with `env`"
            )
        return {"type": "command", "run": words}


def _without_paths(option: Any) -> Any:
    if type(option) is list:
        return [str(one) if isinstance(one, PurePath) else one for one in option]
    return str(option) if isinstance(option, PurePath) else option


def split_command(line: str, kind: str = "check") -> list[str]:
    words = shlex.split(line)
    if not words:
        raise ValueError("the command is empty")
    if operators := _SHELL_OPERATORS.intersection(words):
        raise ValueError(f"no shell runs a {kind}, so {min(operators)!r} cannot work; give a list of {kind}s")
    return words


def has_pytest(checks: Iterable[CheckSpec]) -> bool:
    return any(check.type == "pytest" for check in checks)
