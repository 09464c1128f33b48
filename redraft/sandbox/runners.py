"""The worker's side of its runners: starting them, lending each to one check at a time, and letting them go."""

import atexit
import json
import os
import select
import site
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from redraft.sandbox import readable_paths
from redraft.sandbox.guest import boot
from redraft.schemas.cores import cores
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Permanent, Transient
from redraft.schemas.text import one_line

ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    # So that a set prints alike in every run, and a repeated failure is seen to be one.
    "PYTHONHASHSEED": "0",
    # Else it is found by way of the home folder, which a check does not get.
    "PYTHONUSERBASE": site.getuserbase(),
}

_START_SECONDS = 100
# Each holds some 50 MB. Past this many, the one that has waited longest goes.
_MAX_IDLE = cores() + 4


class Runner:
    def __init__(self, python: str, purposes: tuple[str, ...], deadline: Deadline):
        self.key = python, purposes
        self.socket, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as complaints:
            try:
                self._process = subprocess.Popen(
                    boot.command(python, "runner", *purposes),
                    cwd="/",
                    env=ENVIRONMENT | {"PATH": os.defpath},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=complaints,
                    start_new_session=True,
                )
            except OSError as error:
                self.socket.close()
                raise Permanent(f"cannot run {python}: {error.strerror}") from None
            theirs.close()
            try:
                interpreter = self._greeting(deadline)
            except BaseException as error:
                self._process.kill()
                self.close()
                if not isinstance(error, Transient):
                    raise
                complaints.seek(0)
                said = one_line(complaints.read().decode(errors="replace")[-300:], 300)
                raise Permanent(f"{python} did not start; it must be Python 3.8 or later. {said}".strip()) from None
        self.prefixes = readable_paths.real(map(Path, interpreter["prefixes"]))
        self.path = readable_paths.real(map(Path, interpreter["path"]))
        # Packages that are installed in editable mode, and that no entry of the path leads to.
        self.packages = {name: Path(path).resolve() for name, path in interpreter["packages"].items()}
        self.has_own_network: bool = interpreter["has_own_network"]
        self._installed_at = self._changed_at()

    @cached_property
    def installation(self) -> list[Path]:
        """What is the interpreter's own, even where it lies in a workspace."""
        return [path for prefix in self.prefixes for path in readable_paths.installation(prefix)]

    @cached_property
    def outside_entries(self) -> list[Path]:
        return [entry for entry in self.path if not any(map(entry.is_relative_to, self.installation))]

    @cached_property
    def outside_code(self) -> list[Path]:
        modules = [file for path in self.packages.values() for file in (path, path.with_suffix(".py"))]
        return [
            *readable_paths.real(modules),
            *(path for entry in self.outside_entries for path in readable_paths.importable(entry)),
        ]

    @cached_property
    def local_installs(self) -> dict[Path, list[str]]:
        """The folders that were installed from, though not in editable mode, and the modules that each gave."""
        installs = {}
        for file in (file for entry in self.path for file in entry.glob("*.dist-info/direct_url.json")):
            with suppress(OSError, ValueError, LookupError):
                origin = json.loads(file.read_bytes())
                if not origin["dir_info"].get("editable"):
                    files = map(str, Distribution.at(file.parent).files or ())
                    modules = [path for path in files if path.endswith((".py", ".so")) and not path.startswith("..")]
                    installs[Path(unquote(urlsplit(origin["url"]).path)).resolve()] = modules
        return installs

    @property
    def is_current(self) -> bool:
        """Whether it lives, and no package has been installed or removed since it started."""
        return self._process.poll() is None and self._changed_at() == self._installed_at

    def read(self) -> dict[str, Any]:
        line = b""
        while not line.endswith(b"\n"):
            chunk = b""
            with suppress(ConnectionError):
                chunk = self.socket.recv(65536)
            if not chunk:
                raise Transient("the process that runs checks has died")
            line += chunk
        message: dict[str, Any] = json.loads(line)
        return message

    def close(self) -> None:
        """At the end of its socket a runner kills what it has started, and exits."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)

    def _greeting(self, deadline: Deadline) -> dict[str, Any]:
        give_up_at = time.monotonic() + _START_SECONDS
        events = select.poll()
        events.register(self.socket, select.POLLIN)
        while not events.poll(50):
            deadline.raise_if_abandoned()
            if time.monotonic() > give_up_at:
                raise Transient
        return self.read()

    def _changed_at(self) -> list[int]:
        return [entry.stat().st_mtime_ns for entry in self.path if entry.name.endswith("-packages") and entry.exists()]


_idle: list[Runner] = []
_lock = threading.Lock()


@contextmanager
def borrow(python: str, purposes: tuple[str, ...], deadline: Deadline) -> Iterator[Runner]:
    with _lock:
        runner = next((runner for runner in reversed(_idle) if runner.key == (python, purposes)), None)
        if runner:
            _idle.remove(runner)
    if runner and not runner.is_current:
        runner.close()
        runner = None
    runner = runner or Runner(python, purposes, deadline)
    try:
        yield runner
    except BaseException:
        runner.close()
        raise
    with _lock:
        _idle.append(runner)
    _keep(_MAX_IDLE)


def _keep(count: int) -> None:
    with _lock:
        surplus = [_idle.pop(0) for _ in range(len(_idle) - count)]
    for runner in surplus:
        runner.close()


def _forget() -> None:
    """In a fork of the worker, the runners are still the parent's."""
    global _lock
    _lock = threading.Lock()
    _idle.clear()


atexit.register(_keep, 0)
os.register_at_fork(after_in_child=_forget)
