"""The `up` command: Redis, workers, Flower and the dashboard on this machine, kept running."""

import ctypes
import fcntl
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from redraft.cli import terminal
from redraft.cli.constants import BAD_INPUT, DASHBOARD_PORT
from redraft.cli.servers import GRACE_SECONDS
from redraft.dashboard.listener import listen, url
from redraft.schemas.errors import SetupError
from redraft.schemas.text import digest, exit_status
from redraft.settings import Settings
from redraft.store.database import Database
from redraft.store.engines import make_home
from redraft.workers.celery import flower

_REDRAFT = [sys.executable, "-P", "-m", "redraft"]
_MAX_SOCKET_BYTES = 100
_PR_SET_PDEATHSIG = 1


@dataclass
class Service:
    name: str
    command: list[str]
    process: subprocess.Popen[bytes] | None = None
    start_at: float = 0
    delay: float = 0.5

    def start_if_due(self) -> None:
        """Start it if it is due. One that keeps dying is given longer each time."""
        now = time.monotonic()
        if self.process and (status := self.process.poll()) is not None:
            if status == BAD_INPUT and not self.start_at:
                raise SetupError(f"{self.name} could not start")
            self.delay = min(self.delay * 2, 30) if now - self.start_at < 30 else 0.5
            terminal.note(f"{self.name} ended with {exit_status(status)}, and starts again.", "yellow")
            self.process, self.start_at = None, now + self.delay
        if not self.process and now >= self.start_at:
            # In a session of its own, so that Ctrl-C reaches only us and the order of stopping is ours.
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=_end_with_parent
            )


def up(*, workers: int, worker_args: list[str], address: str, port: int, dashboard_port: int | None) -> None:
    settings = Settings.load()
    flower.require_safe(settings, address)
    make_home(settings.home)
    Database(settings).close()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        _take_lock(stack, settings.home)
        socket_file = _socket_file(settings.home)
        own_url = f"redis+socket://{socket_file}"
        os.environ["REDRAFT_BROKER_URL"] = broker_url = settings.broker_url or own_url
        redis = [_start_redis(stack, socket_file)] if broker_url == own_url else []
        others = [Service(f"Worker {number}", [*_REDRAFT, "worker", *worker_args]) for number in range(1, workers + 1)]
        others.append(Service("Flower", [*_REDRAFT, "flower", "--address", address, "--port", str(port)]))
        dashboard_port = dashboard_port or free_port(settings, address, 0 if port == DASHBOARD_PORT else DASHBOARD_PORT)
        options = [f"--address={address}", f"--port={dashboard_port}", f"--flower={port}"]
        others.append(Service("The dashboard", [*_REDRAFT, "dashboard", *options]))
        stack.callback(_stop, others)

        terminal.note(f"Flower: {url(address, port)}/tasks", "bold")
        if not settings.broker_url:
            also = " that has the same REDRAFT_DATABASE_URL" if settings.database_url else ""
            terminal.note(f"To send jobs here from another shell{also}:")
            variables = {"REDRAFT_BROKER_URL": broker_url, "REDRAFT_HOME": str(settings.home)}
            terminal.out.print(
                terminal.plain("export " + " ".join(f"{n}={shlex.quote(v)}" for n, v in variables.items()))
            )
        while True:
            for service in (*redis, *others):
                service.start_if_due()
            time.sleep(0.2)


def free_port(settings: Settings, address: str, preferred: int) -> int:
    """A port that nobody asked for is no reason to refuse, as it would be to a second `up` on one machine."""
    try:
        listener = listen(settings, address, preferred)
    except SetupError:
        listener = listen(settings, address, 0)
    with listener:
        return int(listener.getsockname()[1])


def _take_lock(stack: ExitStack, home: Path) -> None:
    try:
        fcntl.flock(stack.enter_context((home / "up.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(f"`redraft up` is already running for {home}") from None


def _socket_file(home: Path) -> Path:
    """In the home, unless that path is too long for a socket or would not survive in a URL."""
    file = home / "redis.sock"
    if len(bytes(file)) <= _MAX_SOCKET_BYTES and shlex.quote(str(file)) == str(file) and "%" not in str(file):
        return file
    folder = Path(tempfile.gettempdir(), f"redraft-up-{digest(str(home))[:12]}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid() or folder.lstat().st_mode & 0o077:
        raise SetupError(f"{folder} is not private to you; delete it, or set a shorter REDRAFT_HOME")
    return folder / "redis.sock"


def _start_redis(stack: ExitStack, socket_file: Path) -> Service:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        raise SetupError("redis-server is not installed (apt install redis-server); or set REDRAFT_BROKER_URL")
    # No port and nothing on disk: only this user can reach it, and the database holds all that matters.
    options = {"port": "0", "unixsocket": str(socket_file), "unixsocketperm": "700", "save": "", "logfile": os.devnull}
    options["dir"] = str(socket_file.parent)
    redis = Service("Redis", [program, *(word for name, value in options.items() for word in (f"--{name}", value))])
    stack.callback(_stop, [redis])
    for _ in range(200):
        redis.start_if_due()
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(socket_file)) == 0:
                return redis
        time.sleep(0.05)
    raise SetupError(f"Redis did not start: {shlex.join(redis.command)}")


def _stop(services: list[Service]) -> None:
    running = [service.process for service in services if service.process]
    try:
        for process in running:
            process.terminate()
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(2 * GRACE_SECONDS)
    finally:
        for process in running:
            process.kill()


def _end_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
