"""Keeping connections and threads out of a fork of this process, as web servers and multiprocessing make them."""

import os
import threading
from contextlib import AbstractContextManager, ExitStack
from typing import Protocol
from weakref import WeakSet


class Forkable(Protocol):
    def while_forking(self) -> AbstractContextManager[object]:
        """Entered before a fork, and left after it in both processes."""


_registered = WeakSet[Forkable]()
_one_at_a_time = threading.Lock()
_entered = ExitStack()


def register(forkable: Forkable) -> None:
    with _one_at_a_time:
        _registered.add(forkable)


def _enter() -> None:
    _entered.enter_context(_one_at_a_time)
    for forkable in _registered:
        _entered.enter_context(forkable.while_forking())


def _leave() -> None:
    _entered.pop_all().close()


os.register_at_fork(before=_enter, after_in_parent=_leave, after_in_child=_leave)
