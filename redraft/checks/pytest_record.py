"""What happened in a test run, as the guest program wrote it down."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redraft.schemas.signal import Finding


@dataclass
class Record:
    started: bool = False
    finished: bool = False
    tests: list[str] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    failures: list[Finding] = field(default_factory=list)
    # The test that had begun and not ended when the run stopped.
    running: str | None = None

    def take(self, event: dict[str, Any]) -> None:
        match event:
            case {"event": "started"}:
                self.started = True
            case {"event": "collected", "tests": list(tests)}:
                self.tests = tests
            case {"event": "running", "test": test}:
                self.running = test
            case {"event": "passed", "test": test}:
                self.passed.add(test)
            case {"event": "skipped", "test": test}:
                self.skipped.add(test)
            case {"event": "failed", "test": test, "traceback": traceback, "error": error}:
                self.failures.append(Finding(where=test, message=traceback, found=error))
            case {"event": "finished"}:
                self.finished = True


def read_record(file: Path, folder: Path) -> Record:
    """Paths come out relative to the workspace, so that they read the same in every copy."""
    record = Record()
    with suppress(FileNotFoundError), file.open(errors="replace") as lines:
        for line in lines:
            # A run that is killed can leave half a line.
            with suppress(ValueError):
                record.take(json.loads(line.replace(f"{folder}/", "")))
    record.passed -= {failure.where for failure in record.failures}
    return record
