"""Logging a lasting failure once a minute, and not at every try."""

import math
import time

_QUIET_SECONDS = 60


class Throttle:
    def __init__(self) -> None:
        self._at = -math.inf

    def is_due(self) -> bool:
        if is_due := time.monotonic() - self._at > _QUIET_SECONDS:
            self._at = time.monotonic()
        return is_due
