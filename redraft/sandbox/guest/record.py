"""The record: what a confined process tells the worker, apart from its output."""

from __future__ import annotations

import json
import os
from typing import Callable

from .boot import RECORD


def record_writer(seal: str) -> Callable[..., None]:
    pid = os.getpid()

    def note(event: str, **details: object) -> None:
        # A fork may find its way back into our code.
        if os.getpid() == pid:
            with open(RECORD, "w", closefd=False) as record:
                record.write(f"{seal} {json.dumps({'event': event, **details})}\n")

    return note
