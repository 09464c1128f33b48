"""A Celery app that keeps to itself, since it may share a process with the user's own."""

from dataclasses import asdict
from typing import Any

# Before any thread needs it: two that import its modules at once can deadlock.
import celery.events  # noqa: F401
from celery import Celery
from celery._state import _deregister_app
from celery.loaders.app import AppLoader
from kombu import Connection
from kombu.utils.url import maybe_sanitize_url

from redraft.schemas.moves import Queue
from redraft.store.worker_groups import FLEET
from redraft.workers.celery.memory_transport import Transport as MemoryTransport
from redraft.workers.celery.redis_url import RedisUrl


def queue_name(group: str, queue: Queue) -> str:
    return f"redraft.{queue}" if group == FLEET else f"redraft.{queue}.{group}"


def consumer_name(worker: str, queue: str) -> str:
    return f"{queue}@{worker}"


def task_name(stage: str) -> str:
    return f"redraft.{stage}"


class _NoConfigLoader(AppLoader):
    def read_configuration(self, env: str = "") -> None:
        """CELERY_CONFIG_MODULE belongs to the host program."""


class _DiscreetConnection(Connection):
    def info(self) -> dict[str, Any]:
        """Flower shows this, and Celery masks only the master's password, not that of a sentinel or a key file."""
        info = {name: value for name, value in super().info().items() if name not in ("ssl", "transport_options")}
        # A Unix socket's is its whole URL.
        return info | {"hostname": maybe_sanitize_url(info["hostname"])}


class App(Celery):
    """With no broker URL it uses the in-memory transport."""

    # As class attributes and overrides, because CELERY_* variables outrank anything in `conf`.
    backend_cls = "disabled"

    def __init__(self, broker_url: str | None):
        super().__init__("redraft", loader=_NoConfigLoader, set_as_current=False, fixups=[])
        # Finalizing would add Celery's own tasks, which are slow to make, and those that the host program has shared.
        self.finalized = True
        # Else it would get those that the host shares later.
        _deregister_app(self)
        self.redis = RedisUrl.parse(broker_url) if broker_url else None
        self.conf.update(
            accept_content=["json"],
            task_ignore_result=True,
            # The rescuer sends again what could not be sent.
            task_publish_retry=False,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            worker_enable_remote_control=broker_url is not None,
            worker_send_task_events=broker_url is not None,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_prefetch_multiplier=0,
            worker_detect_quorum_queues=False,
        )

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        if not self.redis:
            return Connection(transport=MemoryTransport)
        return _DiscreetConnection(**asdict(self.redis))

    connection = connection_for_read = connection_for_write
