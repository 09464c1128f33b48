"""What a built-in check is given, and what it gives back."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redraft.sandbox.process import scratch_folder
from redraft.schemas.deadline import Deadline
from redraft.schemas.history import Answer
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.settings import Settings
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard


@dataclass(frozen=True)
class Trial:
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
    def fresh_copy(self, reveal: Collection[str] = ()) -> Iterator[Path]:
        """The workspace with the answer in it and no hidden file but those in `reveal`, alone in a scratch folder."""
        with scratch_folder() as folder:
            if self.workspace:
                hides = Guard(self.job, self.workspace).hides
                self.workspace.copy_to(folder, self.answer.files, lambda path: hides(path) and path not in reveal)
            yield folder


@dataclass
class Report:
    findings: list[Finding]
    # The share of tests or rules that hold.
    score: float = 0
    shortcuts: int = 0
    # What makes this failure the same as another; by default, the findings. Empty: it says nothing particular.
    essence: list[str] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    isolation: str | None = None
