"""What checks say about an answer."""

from collections.abc import Sequence
from functools import partial
from operator import is_, not_
from typing import Any

from pydantic import BaseModel, Field, field_validator

from redraft.schemas.text import plural, shorten, some_of, storable

MAX_FINDING_CHARS = 2_000

_is_unknown = partial(is_, None)


class Finding(BaseModel):
    """One thing that is wrong with an answer, in words that a model can act on."""

    check: str = ""
    message: str
    where: str | None = Field(default=None, exclude_if=_is_unknown)
    expected: str | None = Field(default=None, exclude_if=_is_unknown)
    found: str | None = Field(default=None, exclude_if=_is_unknown)

    @field_validator("message", "where", "expected", "found", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> str | None:
        return None if value is None else storable(str(value))

    def shortened(self) -> "Finding":
        return Finding(**{name: shorten(text, MAX_FINDING_CHARS) for name, text in self.model_dump().items()})

    @property
    def gist(self) -> str:
        """For where one line must do. A traceback's last words say more than its first."""
        text = self.found if self.found and "\n" in self.message else self.message
        return f"{self.where}: {text}" if self.where else text

    def __str__(self) -> str:
        separator = "\n" if "\n" in self.message else ": "
        text = f"{self.where}{separator}{self.message}" if self.where else self.message
        sides = {"expected": self.expected, "found": self.found}
        unsaid = [
            f"{side} {value}" for side, value in sides.items() if value and value.split("\n")[0] not in self.message
        ]
        return f"{text} ({', '.join(unsaid)})" if unsaid else text


class _TestsSetAside(BaseModel):
    """Tests that failed and were not held against the answer."""

    # Those that `must_pass` lets stay red.
    still_failing: list[str] = Field(default_factory=list, exclude_if=not_)
    # Those that broke, and passed when they were run once more.
    flaky: list[str] = Field(default_factory=list, exclude_if=not_)

    @property
    def notes(self) -> list[str]:
        kinds = {"red, and not in must_pass": self.still_failing, "flaky": self.flaky}
        return [f"{plural(len(tests), 'test')} {kind}: {some_of(tests)}" for kind, tests in kinds.items() if tests]


class Verdict(_TestsSetAside):
    """One check's judgement of one answer."""

    check: str
    # Which of the job's checks it was.
    position: int = 0
    advisory: bool = False
    score: float
    findings: list[Finding]
    # A judge's, from 1 to 10, by criterion.
    scores: dict[str, float] = Field(default_factory=dict)
    shortcuts: int = 0
    fingerprint: str = ""
    # What confined the answer's code, for a check that ran it.
    isolation: str | None = None
    # What the check wants to remember. It gets the baseline's back when it judges an attempt.
    facts: dict[str, Any] = Field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not self.findings


class Signal(_TestsSetAside):
    """The judgement of all of a job's checks: that of the first one to fail."""

    ok: bool
    score: float
    findings: list[Finding]

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], left_out: Sequence[Finding] = ()) -> "Signal":
        """From the verdicts that decide, and the edits that were left out of the answer."""
        failure = next((verdict for verdict in verdicts if not verdict.ok), None)
        return cls(
            ok=not failure,
            score=failure.score if failure else 1.0,
            findings=[*failure.findings, *left_out] if failure else [],
            still_failing=[test for verdict in verdicts for test in verdict.still_failing],
            flaky=[test for verdict in verdicts for test in verdict.flaky],
        )
