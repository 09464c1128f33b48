"""Lending copies of workspaces to checks. A large one is kept for a while: restoring it beats writing it again."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from redraft.sandbox.changes import spare_watches
from redraft.sandbox.copy import Copy
from redraft.schemas.cores import cores
from redraft.workspace.files import Workspace

# Fewer files than this are written as quickly as they are watched.
MIN_FILES = 30
IDLE_SECONDS = 120
# Of the copies that one process keeps, lent or idle.
# Each takes an inotify instance, of which a user has 128 as a rule.
_MAX_COPIES = min(2 * cores() + 8, 64)
_MAX_BYTES = 2**30

_kept: set[Copy] = set()
# With the timer that will discard it; the one that has waited longest first.
_idle: dict[Copy, threading.Timer] = {}
_lock = threading.Lock()


@contextmanager
def borrow(workspace: Workspace, left_out: frozenset[str]) -> Iterator[Copy]:
    """A copy as the workspace was stored, without `left_out`. One that held other files is never used instead."""
    copy, is_restored = _reuse(workspace, left_out) or _make(workspace, left_out), False
    try:
        yield copy
        # Not after an error, when the check's processes may still be alive.
        is_restored = copy.restore()
    finally:
        if is_restored:
            _shelve(copy)
        else:
            _discard(copy)


def _reuse(workspace: Workspace, left_out: frozenset[str]) -> Copy | None:
    with _lock:
        copy = next((c for c in reversed(_idle) if c.workspace is workspace and c.left_out == left_out), None)
        if not copy:
            return None
        _idle.pop(copy).cancel()
    # Other programs clear out temporary folders too.
    if copy.is_untouched():
        return copy
    _discard(copy)
    return None


def _make(workspace: Workspace, left_out: frozenset[str]) -> Copy:
    copy = Copy(workspace, left_out)
    try:
        copy.fill(watched=len(workspace.manifest) >= MIN_FILES and _admit(copy))
    except BaseException:
        _discard(copy)
        raise
    return copy


def _admit(copy: Copy) -> bool:
    """Find it a place among the kept, at the cost of idle ones if need be."""
    while True:
        with _lock:
            if _fit({copy, *_kept}):
                _kept.add(copy)
                return True
            if not _fit({copy, *_kept} - _idle.keys()):
                return False
            oldest = next(iter(_idle))
        _discard_if_idle(oldest)


def _fit(copies: set[Copy]) -> bool:
    watches = sum(len(copy.workspace.manifest) + len(copy.workspace.folders) for copy in copies)
    size = sum(copy.workspace.size for copy in copies)
    return len(copies) <= _MAX_COPIES and watches <= spare_watches() and size <= _MAX_BYTES


def _shelve(copy: Copy) -> None:
    timer = threading.Timer(IDLE_SECONDS, _discard_if_idle, [copy])
    timer.daemon = True
    with _lock:
        _idle[copy] = timer
        timer.start()


def _discard_if_idle(copy: Copy) -> None:
    with _lock:
        timer = _idle.pop(copy, None)
    if timer:
        timer.cancel()
        _discard(copy)


def _discard(copy: Copy) -> None:
    with _lock:
        _kept.discard(copy)
    copy.close()


@atexit.register
def discard_idle() -> None:
    for copy in list(_idle):
        _discard_if_idle(copy)


def _forget() -> None:
    """In a fork of the worker, the copies are still the parent's."""
    global _lock
    _lock = threading.Lock()
    _kept.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_forget)
