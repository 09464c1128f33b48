"""A thread for users' code, which can be stopped and has a working folder of its own."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from redraft.schemas.errors import Abandoned

_CLONE_FS = 0x200
# Code with a bare `except` swallows the exception that stops it, unless that happens to come outside its `try`.
_STOP_TRIES, _STOP_SECONDS = 600, 0.5

_VISITING = threading.Lock()
# The working folder to put back, for each thread that shares it.
_visitors: dict[object, Path | None] = {}


class UsersThread(threading.Thread):
    def __init__(self, label: str, code: Callable[[], None]):
        super().__init__(name=f"redraft: {label}", daemon=True)
        self._code, self._is_in_code, self._leaving = code, True, threading.Lock()

    def run(self) -> None:
        with suppress(Abandoned):
            try:
                self._code()
            finally:
                with self._leaving:
                    self._is_in_code = False

    def stop(self) -> None:
        """Raise Abandoned in it, as Ctrl-C would, when it next runs Python. Returns at once."""
        threading.Thread(target=self._interrupt, name=f"{self.name}, stopping", daemon=True).start()

    def _interrupt(self) -> None:
        for _ in range(_STOP_TRIES):
            # Once it has ended, another thread may have its id.
            with self._leaving:
                if not (self._is_in_code and self.is_alive()):
                    return
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(Abandoned))
            self.join(_STOP_SECONDS)


@contextmanager
def own_folder() -> Iterator[None]:
    """For a thread that is about to end. Where it must share its working folder, that is put back afterwards."""
    if _unshare_folder():
        yield
        return
    visitor = object()
    with _VISITING:
        # An earlier visitor may have changed it already.
        _visitors[visitor] = next(iter(_visitors.values()), None) or _folder()
    try:
        yield
    finally:
        with _VISITING, suppress(OSError):
            if (folder := _visitors.pop(visitor)) and folder != _folder():
                os.chdir(folder)


def _unshare_folder() -> bool:
    """Only Linux can, and Docker's default seccomp profile denies it."""
    return sys.platform == "linux" and not _libc().unshare(_CLONE_FS)


@cache
def _libc() -> ctypes.PyDLL:
    # Its calls keep the interpreter's lock, which under load takes far longer to get back than they do.
    return ctypes.PyDLL(None)


def _folder() -> Path | None:
    with suppress(OSError):
        return Path.cwd()
    return None
