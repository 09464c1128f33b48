"""One transaction for all the threads that have something to save."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class _Waiter(Generic[T, R]):
    item: T
    # It is woken once: with what came of its item, or with None if it is to write the next group.
    inbox: SimpleQueue[tuple[R] | Exception | None] = field(default_factory=SimpleQueue)


class GroupCommit(Generic[T, R]):
    """Nobody waits for a group to form: it is those who came while the commit before was under way."""

    def __init__(self, write: Callable[[Sequence[T]], Sequence[R]]):
        """`write` stores items in one transaction, and gives a result for each."""
        self._write = write
        self._waiting: list[_Waiter[T, R]] = []
        self._is_writing = False
        self._lock = threading.Lock()

    def commit(self, item: T) -> R:
        waiter: _Waiter[T, R] = _Waiter(item)
        with self._lock:
            self._waiting.append(waiter)
            self._choose_writer()
        while (result := waiter.inbox.get()) is None:
            self._write_waiting()
        if isinstance(result, Exception):
            raise result
        return result[0]

    def _choose_writer(self) -> None:
        if self._waiting and not self._is_writing:
            self._is_writing = True
            self._waiting[0].inbox.put(None)

    def _write_waiting(self) -> None:
        with self._lock:
            group, self._waiting = self._waiting, []
        try:
            self._write_group(group)
        finally:
            with self._lock:
                self._is_writing = False
                self._choose_writer()

    def _write_group(self, group: list[_Waiter[T, R]]) -> None:
        try:
            values = self._write([waiter.item for waiter in group])
        except Exception as error:
            if len(group) == 1:
                group[0].inbox.put(error)
            else:
                # What one item causes is for its own thread alone to meet.
                for waiter in group:
                    self._write_group([waiter])
        else:
            for waiter, value in zip(group, values, strict=True):
                waiter.inbox.put((value,))
