"""A Celery thread pool whose places can be reserved, and that an interrupted program does not have to wait for."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from celery._state import task_join_will_block
from celery.concurrency.base import BasePool, apply_target

log = logging.getLogger("redraft")

_Task = Callable[[], None]

# After so many tasks that took less than this, so many more may stand in line. A trip through Redis would cost more.
_QUICK_IN_A_ROW = 20
_QUICK_SECONDS = 0.5
_LINE = 32


class _Thread(threading.local):
    # Whether this is a pool's thread with no task lined up after its present one; else that task.
    is_available = False
    next_task: _Task | None = None


_this_thread = _Thread()
# From then on no thread stays idle, since another pool or a subprocess may need its place.
_short_of_threads = threading.Event()


class Pool(BasePool):
    """Celery's own threads are joined at exit, so Ctrl-C would wait for every model call. These are daemons."""

    body_can_be_buffer = True
    signal_safe = False

    def __init__(self, *args: Any, **options: Any):
        super().__init__(*args, **options)
        self._lock = threading.Lock()
        # When each task began that has a slot, oldest first. Tasks stand in line only while all slots are taken.
        self._running: dict[_Task, float] = {}
        self._quick_in_a_row = 0
        self._reserved: set[str] = set()
        self._line: deque[_Task] = deque()
        # Each idle thread's inbox. The last to finish gets the next task, while its caches are warm.
        self._idle: list[SimpleQueue[_Task | None]] = []
        self._stopped = False
        self._was_full = False
        self.on_free_place: Callable[[], object] = lambda: None

    @property
    def task_join_will_block(self) -> bool:
        """Celery copies this to a global, where True would make the host's `AsyncResult.get()` raise."""
        return bool(task_join_will_block())

    @property
    def running(self) -> int:
        return len(self._running)

    def has_free_place(self) -> bool:
        """If not, `on_free_place` is called when it has."""
        with self._lock:
            self._was_full = self._free_places() < 1
            return not self._was_full

    def reserve(self, task_id: str, *, spare: int) -> bool:
        """Keep a place for this task, if that leaves `spare` others free."""
        with self._lock:
            if has_place := self._free_places() > spare:
                self._reserved.add(task_id)
            return has_place

    def give_up(self, task_id: str) -> None:
        """Free a task's reserved place, unless the task has come."""
        with self._lock:
            self._reserved.discard(task_id)
            self._announce_free_place()

    def on_apply(
        self, target: Any, args: Any, kwargs: Any, callback: Any, accept_callback: Any, correlation_id: str, **_: Any
    ) -> None:
        # Without `app`, Celery would look the task up in the host's current app.
        task = partial(apply_target, target, args, {**kwargs, "app": self.app}, callback, accept_callback)
        with self._lock:
            self._reserved.discard(correlation_id)
            if len(self._running) < self.limit:
                self._start(task)
            else:
                self._line.append(task)

    def start_stranded(self) -> None:
        """The tasks that have a free slot, and stand in line because they could get no thread."""
        with self._lock:
            for _ in range(min(len(self._line), self.limit - len(self._running))):
                self._start(self._line.popleft())

    def on_stop(self) -> None:
        with self._lock:
            self._stopped = True
            while self._idle:
                self._idle.pop().put(None)

    on_terminate = on_stop

    def _free_places(self) -> int:
        """A task may stand in line only behind quick ones. Behind others, another worker might start it sooner."""
        now = time.monotonic()
        is_quick = self._quick_in_a_row >= _QUICK_IN_A_ROW
        is_quick = is_quick and now - next(iter(self._running.values()), now) < _QUICK_SECONDS
        taken = len(self._running) + len(self._reserved) + len(self._line)
        return self.limit + _LINE * is_quick - taken if self.active else 0

    def _announce_free_place(self) -> None:
        if self._was_full and self._free_places() > 0:
            self._was_full = False
            self.on_free_place()

    def _start(self, task: _Task) -> None:
        """A step starts the next as it ends. Its own thread takes that one, since waking another is slow."""
        self._running[task] = time.monotonic()
        in_slot = partial(self._run_in_slot, task)
        if _this_thread.is_available:
            _this_thread.is_available, _this_thread.next_task = False, in_slot
        elif self._idle:
            self._idle.pop().put(in_slot)
        else:
            try:
                threading.Thread(target=self._work, args=[in_slot], name="redraft-pool", daemon=True).start()
            except RuntimeError:
                del self._running[task]
                self._line.appendleft(task)
                if not _short_of_threads.is_set():
                    log.warning("No more threads can be started. Lower --concurrency, or raise `ulimit -u`.")
                _short_of_threads.set()

    def _run_in_slot(self, task: _Task) -> None:
        try:
            task()
        except Exception:
            log.exception("A task's bookkeeping failed")
        with self._lock:
            was_quick = time.monotonic() - self._running.pop(task) < _QUICK_SECONDS
            self._quick_in_a_row = self._quick_in_a_row + 1 if was_quick else 0
            if self._line:
                self._start(self._line.popleft())
            self._announce_free_place()

    def _work(self, task: _Task | None) -> None:
        inbox: SimpleQueue[_Task | None] = SimpleQueue()
        while task:
            _this_thread.is_available, _this_thread.next_task = True, None
            task()
            task = _this_thread.next_task or self._wait_for_task(inbox)

    def _wait_for_task(self, inbox: SimpleQueue[_Task | None]) -> _Task | None:
        with self._lock:
            if self._stopped or _short_of_threads.is_set():
                return None
            self._idle.append(inbox)
        return inbox.get()
