"""Runs pytest in a check's process and writes each test's outcome down: RECORD_FILE [PYTEST ARGS].

The job may name any interpreter, so this imports nothing of Redraft and keeps to older syntax.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any, TextIO

import pytest

MAX_CHARS = 1_800


class Recorder:
    def __init__(self, record: TextIO):
        self._record = record

    def note(self, event: str, **details: object) -> None:
        print(json.dumps({"event": event, **details}), file=self._record, flush=True)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.note("collected", tests=[item.nodeid for item in session.items])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._note_failure(report)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.note("running", test=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._note_failure(report)
        elif report.skipped:
            self.note("skipped", test=report.nodeid)
        elif report.when == "call":
            self.note("passed", test=report.nodeid)

    def pytest_sessionfinish(self) -> None:
        self.note("finished")

    def _note_failure(self, report: Any) -> None:
        traceback = report.longreprtext
        error = "\n".join(line[1:].strip() for line in traceback.splitlines() if line.startswith("E "))
        self.note("failed", test=report.nodeid, traceback=_cut(traceback), error=_cut(error or traceback))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARS else f"{text[: MAX_CHARS // 2]}\n[...]\n{text[-MAX_CHARS // 2 :]}"


def main(record_file: str, *args: str) -> int:
    # As `python -m pytest` does, but after pytest is loaded, so that no file here can stand in for it.
    sys.path.insert(0, str(Path.cwd()))
    with Path(record_file).open("w") as record:
        recorder = Recorder(record)
        recorder.note("started")
        return pytest.main(["--rootdir=.", "--tb=short", "-q", *args, "--color=no"], plugins=[recorder])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
