"""The record: what a confined process tells the worker, apart from its output."""

from __future__ import annotations

import json
import os
from typing import Callable

from .boot import RECORD


def record_writer(seal: str) -> Callable[..., None]:
    # Taken now, since a test may have patched them by the time that its outcome is noted.
    getpid, dumps, record = os.getpid, json.dumps, open(RECORD, "w", closefd=False)  # noqa: SIM115
    pid = getpid()

    def note(event: str, **details: object) -> None:
        # A fork may find its way back into our code.
        if getpid() == pid:
            record.write(f"{seal} {dumps({'event': event, **details})}\n")
            record.flush()

    return note
