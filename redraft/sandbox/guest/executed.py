"""The lines of the workspace that failing tests execute.

A tracer slows code down and keeps its objects alive, so the tests that count run without one. A few that failed then
run again in a fork, whose outcomes go nowhere.
"""

from __future__ import annotations

import os
import select
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from _pytest.runner import runtestprotocol

from .record import record_writer

MAX_TESTS = 10
MAX_LINES = 10_000
SECONDS = 2


def note_lines(items: list[Any], folder: str, seal: str) -> None:
    # The first of each function's cases, before the second of any.
    firsts = {item.nodeid.partition("[")[0]: item for item in reversed(items)}
    chosen = list(dict.fromkeys([*reversed(list(firsts.values())), *items]))[:MAX_TESTS]
    alive, holder = os.pipe()
    if not (pid := os.fork()):
        _Tracer(folder, seal).run(chosen)
    os.close(holder)
    # Its own alarm cannot end a wait in compiled code, or outlast a test that sets another.
    select.select([alive], [], [], SECONDS + 1)
    os.close(alive)
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


class _Tracer:
    def __init__(self, folder: str, seal: str):
        self._folder, self._note = f"{folder}/", record_writer(seal)
        self._lines: set[tuple[str, int]] = set()

    def run(self, items: list[Any]) -> NoReturn:
        try:
            signal.signal(signal.SIGALRM, self._finish)
            signal.alarm(SECONDS)
            nowhere = os.open(os.devnull, os.O_WRONLY)
            for descriptor in (1, 2):
                os.dup2(nowhere, descriptor)
            threading.settrace(self._enter)
            for item in items:
                # Wording the failure again would take longer than the test.
                item._repr_failure_py = lambda *_, **__: ""
                sys.settrace(self._enter)
                runtestprotocol(item, log=False)
        finally:
            self._finish()

    def _enter(self, frame: FrameType, *_: object) -> Any:
        return self._step if frame.f_code.co_filename.startswith(self._folder) else None

    def _step(self, frame: FrameType, *_: object) -> Any:
        self._lines.add((frame.f_code.co_filename, frame.f_lineno or 1))
        return self._step

    def _finish(self, *_: object) -> NoReturn:
        try:
            signal.alarm(0)
            sys.settrace(None)
            self._note("executed", lines=sorted(self._lines.copy())[:MAX_LINES])
        finally:
            os._exit(0)
