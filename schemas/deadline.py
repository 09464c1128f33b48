"""How long a step may go on, and whether anyone still wants it."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redraft.schemas.errors import Abandoned, RetryLater


class Deadline:
    """Shared by a running step and the thread that renews its lease."""

    # Time for the work around a model call or a check: loading, copying a workspace, saving.
    MARGIN_SECONDS = 120

    def __init__(self) -> None:
        self._abandoned = threading.Event()
        # Set when the worker is stopping: no call starts any more, and one that is under way is hung up on then.
        self.stops_at = math.inf
        self.restart()

    def restart(self) -> None:
        """For a job's next step. A job that was abandoned stays so."""
        # Time in line or setting up, which is no work on the job and does not count toward its timeout.
        self.waited = 0.0
        self.allow(0)

    def allow(self, seconds: float) -> None:
        """Announce work that may take this long, so that the lease is renewed meanwhile."""
        self._at = time.monotonic() + seconds + self.MARGIN_SECONDS

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Around what is no work on the job."""
        started, waited = time.monotonic(), self.waited
        try:
            yield
        finally:
            seconds = time.monotonic() - started
            self.waited, self._at = waited + seconds, self._at + seconds

    @property
    def passed(self) -> bool:
        return time.monotonic() > self._at

    def stop_in(self, seconds: float) -> None:
        self.stops_at = time.monotonic() + seconds

    def raise_if_stopping(self) -> None:
        """Before a call starts."""
        self.raise_if_abandoned()
        if self.stops_at < math.inf:
            raise RetryLater(0, "its worker was stopping")

    @property
    def abandoned(self) -> bool:
        return self._abandoned.is_set()

    def abandon(self) -> None:
        self._abandoned.set()

    def raise_if_abandoned(self) -> None:
        if self.abandoned:
            raise Abandoned

    def sleep(self, seconds: float) -> None:
        self._abandoned.wait(seconds)
        self.raise_if_abandoned()
