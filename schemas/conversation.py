"""What an agent has said, called and seen."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field


class ToolSpec(BaseModel):
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(BaseModel):
    id: str = ""
    name: str
    # As JSON text, in which numbers keep their digits.
    arguments: str = ""
    # None until it has run.
    result: str | None = None
    failed: bool = False
    # From the person who approved or rejected it.
    note: str = ""
    # The job that a call of an agent started.
    child: str | None = None
    # For a result that is too long to show: its number among the conversation's long ones, and its length.
    kept_as: int = Field(default=0, exclude_if=lambda number: not number)
    length: int = Field(default=0, exclude_if=lambda length: not length)

    @property
    def sendable_arguments(self) -> dict[str, Any]:
        """A provider refuses a request that gives it back arguments which are no valid JSON object."""
        try:
            arguments = json.loads(self.arguments)
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}


class Turn(BaseModel):
    """A reply that asked for tools."""

    text: str = ""
    calls: list[ToolCall]
    # The reply in its provider's own form, for one that must get its thinking back unchanged.
    blocks: list[dict[str, Any]] = Field(default_factory=list)


class Note(BaseModel):
    text: str = Field(min_length=1, max_length=500, description="One fact, complete in itself.")
    importance: int = Field(default=5, ge=1, le=10, description="7 or more: worth knowing in later jobs too.")


class Conversation(BaseModel):
    """From old to new: notes and a line for each call, then a few turns retold in full, then the live turns."""

    notes: list[Note] = Field(default_factory=list)
    # The signatures of what its code had defined by the last fold.
    defined: list[str] = Field(default_factory=list)
    log: list[str] = Field(default_factory=list)
    retold: list[Turn] = Field(default_factory=list)
    # Sent as they were received, after an opening that has this digest.
    live: list[Turn] = Field(default_factory=list)
    opening: str = ""
    # The blobs of the results that were too long to show.
    long_results: list[str] = Field(default_factory=list)

    # The fingerprints of calls that failed, and in words the one that has done so twice.
    failures: list[str] = Field(default_factory=list)
    repeated: str | None = None

    @property
    def pending(self) -> list[ToolCall]:
        return [call for turn in self.live[-1:] for call in turn.calls if call.result is None]


class Consent(BaseModel):
    """A person's say on one effect or one question. `started` is saved before an effect runs."""

    state: Literal["asked", "approved", "rejected", "started"]
    why: str = ""
    tool: str | None = None
    arguments: str | None = None
    # Whether it was started before, and may have had its effect.
    interrupted: bool = False
    note: str = ""
