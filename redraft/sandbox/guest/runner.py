"""A runner: forks one child for each check, watches over it, and clears up after it.

Its standard input is a socket to the worker, and its arguments may be `sandbox`, `loopback` and `pytest`.
It has one thread and runs no code of any job, so that every child starts from the same clean state.
"""

from __future__ import annotations

import array
import json
import os
import resource
import select
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from . import family, linux, loopback, scratch
from .boot import RECORD
from .mediator import Mediator

RUN, STOP = b"r", b"s"

_ON_LINUX = sys.platform == "linux"
_WATCH_SECONDS = 0.1


def main() -> None:
    worker_pid = os.getppid()
    # Moved to the number that the record will take in each child, so that nothing else is ever there.
    worker = socket.socket(fileno=os.dup2(0, RECORD))
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    if _ON_LINUX:
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    has_own_network = "loopback" in sys.argv and loopback.make_private()
    if "sandbox" in sys.argv:
        linux.drop_capabilities()
    if "pytest" in sys.argv:
        from . import preload

        preload.warm_up()
    with suppress(ConnectionError):
        _tell(worker, {**_describe_interpreter(), "has_own_network": has_own_network})
        # A fork of the worker may hold the socket open after the worker's death.
        while os.getppid() == worker_pid:
            if select.select([worker], [], [], 1)[0]:
                word, descriptors = _receive(worker)
                if not word:
                    break
                if word == RUN:
                    _tell(worker, _RunningCheck(worker, worker_pid, descriptors).run())
    os._exit(0)


def _describe_interpreter() -> dict[str, Any]:
    # Where setuptools has installed a project in editable mode, and a line in sys.path would not do.
    finders = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    return {
        "prefixes": [sys.prefix, sys.base_prefix],
        "path": sys.path,
        "packages": {name: path for finder in finders for name, path in getattr(finder, "MAPPING", {}).items()},
    }


class _RunningCheck:
    def __init__(self, worker: socket.socket, worker_pid: int, descriptors: list[int]):
        self._worker, self._worker_pid = worker, worker_pid
        self._orders = _load(descriptors[0])
        self._descriptors = descriptors[1:]
        self._orphaned = False

    def run(self) -> dict[str, Any]:
        ours, childs = socket.socketpair()
        with ours:
            with childs:
                pid = os.fork()
                if not pid:
                    _become_check(self._orders, self._descriptors, childs)
            for descriptor in self._descriptors:
                os.close(descriptor)
            _, listeners = _receive(ours)
            try:
                result = self._watch(pid, listeners)
            finally:
                family.end(pid)
                for listener in listeners:
                    os.close(listener)
                if self._orphaned:
                    scratch.remove(Path(self._orders["scratch"]))
            return {**result, "error": ours.recv(4096).decode(errors="replace")}

    def _watch(self, pid: int, listeners: list[int]) -> dict[str, Any]:
        config = self._orders
        mediators = {fd: Mediator(fd, config) for fd in listeners}
        woken, waker = socket.socketpair()
        waker.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
        events = select.poll()
        for descriptor in (self._worker.fileno(), woken.fileno(), *listeners):
            events.register(descriptor, select.POLLIN)
        look_at = time.monotonic() + _WATCH_SECONDS
        try:
            while (status := _reap(pid)) is None:
                for descriptor, event in events.poll(_WATCH_SECONDS * 1000):
                    if descriptor == woken.fileno():
                        woken.recv(4096)
                    elif descriptor not in mediators:
                        self._orphaned = not _receive(self._worker)[0]
                        return {"status": -signal.SIGKILL}
                    elif event & select.POLLIN:
                        mediators[descriptor].answer()
                if time.monotonic() > look_at:
                    self._orphaned = os.getppid() != self._worker_pid
                    exceeded = family.exceeded(config["processes"], config["memory_bytes"])
                    if exceeded or self._orphaned:
                        return {"status": -signal.SIGKILL, "exceeded": exceeded}
                    look_at = time.monotonic() + _WATCH_SECONDS
            return {"status": status}
        finally:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            woken.close()
            waker.close()


def _reap(leader: int) -> int | None:
    """Collect the dead, adopted ones too. The leader's exit status, once it has one."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == leader:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        if not pid:
            return None


def _become_check(config: dict[str, Any], descriptors: list[int], runner: socket.socket) -> NoReturn:
    status = 1
    try:
        task = _enter(config, descriptors, runner)
        if task["guest"] == "pytest":
            from . import preload

            runner.close()
            status = preload.start_tests(task)
        elif task["guest"] == "snippet":
            from . import snippet

            runner.close()
            status = snippet.run(task)
        else:
            os.close(RECORD)
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            try:
                os.execv(task["command"][0], task["command"])
            except OSError as error:
                runner.sendall(f"exec: {error.strerror}".encode())
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _enter(config: dict[str, Any], descriptors: list[int], runner: socket.socket) -> dict[str, Any]:
    task_file, stdin, output, record, *ruleset = descriptors
    # Read only now, so that nothing of this job stays in the runner's memory for the next.
    task = _load(task_file)
    os.setsid()
    # A worker that was started with `&` or nohup ignores these, and a test of them would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ignored in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_DFL)
    # Not loaded under plain pytest, so a project may have a module of this name.
    del sys.modules["resource"]
    os.chdir(task["folder"])
    os.environ.clear()
    os.environ.update(task["environment"])
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: config["file_bytes"]}
    if _ON_LINUX:
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        # This one counts what is reserved, which threads and runtimes do generously. The runner counts what is used.
        limits[resource.RLIMIT_DATA] = 2 * config["memory_bytes"] + 2**30
    for kind, limit in limits.items():
        # Fails where the worker's own limit is lower.
        with suppress(ValueError):
            resource.setrlimit(kind, (limit, limit))
    try:
        listeners = [linux.confine(fd, bytes.fromhex(config["filter"]), config["seccomp"]) for fd in ruleset]
    except OSError as error:
        runner.sendall(RUN + f"confine: {error.strerror}".encode())
        os._exit(1)
    runner.sendmsg([RUN], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", listeners))] if listeners else [])
    for target, source in enumerate((stdin, output, output, record)):
        os.dup2(source, target)
    os.closerange(RECORD + 1, runner.fileno())
    os.closerange(runner.fileno() + 1, max(runner.fileno(), *descriptors, *listeners) + 1)
    return task


def _load(descriptor: int) -> dict[str, Any]:
    with os.fdopen(descriptor, "rb") as file:
        loaded: dict[str, Any] = json.load(file)
    return loaded


def _receive(connection: socket.socket) -> tuple[bytes, list[int]]:
    descriptors = array.array("i")
    try:
        word, ancillary, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(8 * descriptors.itemsize))
    except ConnectionError:
        return b"", []
    for _, _, data in ancillary:
        descriptors.frombytes(data)
    return word, list(descriptors)


def _tell(worker: socket.socket, message: dict[str, Any]) -> None:
    worker.sendall(json.dumps(message).encode() + b"\n")
