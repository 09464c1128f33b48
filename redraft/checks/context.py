"""What a built-in check is given, and what it gives back."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redraft.checks.values import walk
from redraft.sandbox import copies
from redraft.sandbox.copy import Copy
from redraft.schemas.deadline import Deadline
from redraft.schemas.history import Answer
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.settings import Settings
from redraft.workspace.edits import changed_files
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard

NO_WORKSPACE = Workspace({}, lambda _: [])


@dataclass(frozen=True)
class CheckContext:
    """One answer before one check."""

    job: Job
    answer: Answer
    workspace: Workspace | None
    is_baseline: bool
    # What this check noted at the baseline.
    baseline_facts: dict[str, Any]
    timeout: float
    deadline: Deadline
    settings: Settings

    @contextmanager
    def borrow_copy(self, reveal: Collection[str] = ()) -> Iterator[Copy]:
        """The workspace with the answer in it and no hidden file but those in `reveal`, alone in a scratch folder."""
        workspace = self.workspace or NO_WORKSPACE
        with copies.borrow(workspace, Guard(self.job, workspace).hidden_files().difference(reveal)) as copy:
            copy.edit(changed_files(workspace, self.answer))
            yield copy

    @contextmanager
    def fresh_copy(self) -> Iterator[Path]:
        """For a user's check, which may leave a process or an open file behind. So no other check ever gets it."""
        workspace = self.workspace or NO_WORKSPACE
        with closing(Copy(workspace, Guard(self.job, workspace).hidden_files())) as copy:
            copy.fill(watched=False)
            copy.edit(changed_files(workspace, self.answer))
            yield copy.folder


@dataclass
class CheckReport:
    findings: list[Finding]
    # The share of tests or rules that hold.
    score: float = 0
    shortcuts: int = 0
    # What makes this failure the same as another; by default, the findings. Empty: it says nothing particular.
    fingerprint_parts: list[str] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    isolation: str | None = None
    still_failing: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)


def score_rules(findings_by_rule: Iterable[Finding | None]) -> CheckReport:
    """Of rules that each give a finding, or None where they hold."""
    listed = list(findings_by_rule)
    return CheckReport([finding for finding in listed if finding], score=listed.count(None) / len(listed))


def score_findings(findings: list[Finding], answer: Any) -> CheckReport:
    """Where rules cannot be counted, each of an answer's values counts as one that holds."""
    values = sum(not isinstance(value, dict | list) for _, value in walk(answer))
    return CheckReport(findings, score=values / max(values + len(findings), 1))
