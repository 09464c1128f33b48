"""Flower, set up to show Redraft's stages and to change nothing."""

import ipaddress
import logging
from contextlib import suppress
from typing import Any

from redraft.schemas.errors import SetupError
from redraft.schemas.moves import Queue
from redraft.settings import Settings
from redraft.store.worker_groups import FLEET
from redraft.workers.celery.app import App, queue_name

USER = "redraft"

_OPTIONS = {
    "read_only": True,
    "tasks_columns": "name,args,result,state,received,runtime,worker",
    # Flower's own stop at ten seconds, which most model calls exceed.
    "task_runtime_metric_buckets": [0.01, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0],
    "purge_offline_workers": 3600,
}


def is_loopback(address: str) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def require_safe(settings: Settings, address: str) -> None:
    if not is_loopback(address) and not settings.flower_password:
        raise SetupError(
            f"others could reach Flower on {address!r}, so it needs a password: set REDRAFT_FLOWER_PASSWORD"
        )


def celery_app(settings: Settings) -> App:
    app = App(settings.broker_url)
    if app.redis:
        # Flower counts the queues over a connection of its own.
        app.conf.update(broker_transport_options=app.redis.transport_options, broker_use_ssl=app.redis.ssl or None)
    return app


def serve(settings: Settings, address: str, port: int) -> None:
    """Not through Flower's command, which would run a flowerconfig.py from the working folder."""
    from flower.app import Flower
    from flower.options import options
    from flower.urls import settings as web_settings
    from flower.views import BaseHandler

    require_safe(settings, address)
    password = settings.flower_password
    basic_auth = [f"{USER}:{password.get_secret_value()}"] if password else []
    for name, value in {**_OPTIONS, "address": address, "port": port, "basic_auth": basic_auth}.items():
        setattr(options, name, value)
    # It asks for the workers as it starts, and complains a dozen times if they are still starting too.
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)
    # Else it counts only the queues of the workers that answered then.
    BaseHandler.get_active_queue_names = lambda _: [queue_name(FLEET, queue) for queue in Queue]
    flower = Flower(capp=celery_app(settings), options=options, **web_settings)
    try:
        flower.start_http_server()
    except OSError as error:
        raise SetupError(f"Flower cannot listen on {address}:{port}: {error.strerror}; choose another --port") from None
    _follow_workers(flower)
    with suppress(KeyboardInterrupt):
        flower.start()


def _follow_workers(flower: Any) -> None:
    """By itself it keeps a dead worker's last figures, and its API lacks the workers that started after it."""
    flower.io_loop.call_later(1, _follow_workers, flower)
    state = flower.events.state
    for name, worker in state.workers.items():
        if not worker.alive:
            worker.active = 0
            state.metrics.worker_online.labels(name).set(0)
            state.metrics.worker_number_of_currently_executing_tasks.labels(name).set(0)
        elif name not in flower.workers:
            flower.update_workers()
