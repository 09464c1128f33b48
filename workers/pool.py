"""A Celery thread pool that an interrupted program does not have to wait for."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from celery._state import task_join_will_block
from celery.concurrency.base import BasePool, apply_target

log = logging.getLogger("redraft")


class Pool(BasePool):
    """Celery's own threads are joined at exit, so Ctrl-C would wait for every model call. These are daemons."""

    body_can_be_buffer = True
    signal_safe = False

    def __init__(self, *args: Any, **options: Any):
        super().__init__(*args, **options)
        self._waiting: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._taken = self._threads = 0
        self.on_room: Callable[[], object] = lambda: None

    @property
    def task_join_will_block(self) -> bool:
        """Celery copies this to a global, where True would make the host's `AsyncResult.get()` raise."""
        return bool(task_join_will_block())

    def has_room(self) -> bool:
        return bool(self.active and self._taken < self.limit)

    def on_apply(
        self, target: Any, args: Any, kwargs: Any, callback: Any = None, accept_callback: Any = None, **_: Any
    ) -> None:
        # Without `app`, Celery would look the task up in the host's current app.
        self._waiting.put(partial(apply_target, target, args, {**kwargs, "app": self.app}, callback, accept_callback))
        with self._lock:
            self._taken += 1
            if self._threads < min(self._taken, self.limit):
                self._threads += 1
                threading.Thread(target=self._work, name="redraft-pool", daemon=True).start()

    def on_stop(self) -> None:
        for _ in range(self.limit):
            self._waiting.put(None)

    on_terminate = on_stop

    def _work(self) -> None:
        while task := self._waiting.get():
            try:
                task()
            except Exception:
                log.exception("A task's bookkeeping failed")
            with self._lock:
                self._taken -= 1
            self.on_room()
