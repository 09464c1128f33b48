"""Keeping connections and threads out of a fork of this process, as web servers and multiprocessing make them."""

import os
import threading
from contextlib import AbstractContextManager, ExitStack, nullcontext
from weakref import WeakSet


class Forkable:
    def while_forking(self) -> AbstractContextManager[object]:
        """Entered before a fork, and left after it in both processes."""
        return nullcontext()

    def after_fork(self) -> None:
        """Called in the child."""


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


def _leave_in_child() -> None:
    _leave()
    for forkable in _registered:
        forkable.after_fork()


os.register_at_fork(before=_enter, after_in_parent=_leave, after_in_child=_leave_in_child)
