"""The commands that serve a fleet: worker, flower and dashboard."""

import logging
import re
import shlex
import time
from contextlib import closing, suppress

from redraft.agents import mcp_sessions
from redraft.checks.custom import imports
from redraft.cli import terminal
from redraft.cli.constants import FLOWER_PORT
from redraft.dashboard.listener import listen, url
from redraft.schemas.addresses import is_address
from redraft.schemas.errors import InputError, SetupError, unknown
from redraft.schemas.moves import Queue
from redraft.settings import Settings
from redraft.store.database import Database
from redraft.workers.celery import flower
from redraft.workers.worker import Worker

log = logging.getLogger("redraft")

# Under the ten seconds that Docker waits between SIGTERM and SIGKILL.
GRACE_SECONDS = 8


def serve_flower(address: str, port: int) -> None:
    terminal.show_warnings(timed=True)
    flower.serve(_fleet_settings(), address, port)


def serve_dashboard(address: str, port: int, flower_at: str | None) -> None:
    # Workers start from this module too, and need no web server.
    from redraft.dashboard import app

    settings = Settings.load()
    if flower_at and not re.fullmatch(r"[0-9]{1,5}|https?://\S+", flower_at):
        raise InputError(f"--flower is a port, or a URL that starts with http:// or https://, not {flower_at!r}")
    with listen(settings, address, port) as listener:
        terminal.note(f"Dashboard: {url(address, port)}", "bold")
        app.serve(settings, listener, flower_at or (str(FLOWER_PORT) if settings.broker_url else None))


def serve(queue_list: str, concurrency: int | None, to_import: list[str], mcp_servers: list[str]) -> None:
    settings = _fleet_settings()
    queues = [_queue(name) for name in queue_list.split(",")]
    for target in to_import:
        imports.load(target)
    try:
        mcp_sessions.allowed.update(one if is_address(one) else shlex.join(shlex.split(one)) for one in mcp_servers)
    except ValueError as error:
        raise InputError(f"--allow-mcp: {error}") from None
    terminal.show_warnings(timed=True)
    log.setLevel(logging.INFO)

    with closing(Database(settings)) as db:
        worker = Worker(settings, db, queues=queues, concurrency=concurrency)
        with suppress(KeyboardInterrupt):
            slots = ", ".join(f"{queue} x{count}" for queue, count in worker.slots.items())
            log.info("Worker %s is ready: %s; broker %s, database %s", worker.name, slots, worker.broker, db)
            # A signal that another thread receives interrupts no wait here, so this one keeps waking.
            while True:
                time.sleep(0.2)
                db.require_present()
        log.info("Stopping: running steps get %d s to finish, and are then handed back", GRACE_SECONDS)
        with suppress(KeyboardInterrupt):
            worker.close(GRACE_SECONDS)


def _fleet_settings() -> Settings:
    settings = Settings.load()
    if not settings.broker_url:
        raise SetupError(
            "this needs Redis: set REDRAFT_BROKER_URL, such as redis://localhost:6379/0, or use `redraft up`"
        )
    return settings


def _queue(name: str) -> Queue:
    try:
        return Queue(name.strip().removeprefix("redraft."))
    except ValueError:
        raise InputError(unknown("queue", name, map(str, Queue))) from None
