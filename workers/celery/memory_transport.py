"""Celery's in-memory transport, made to wake its consumer instead of being polled once a second."""

from queue import Queue
from typing import Any

from kombu.transport import memory, virtual

# How soon an idle consumer notices that its worker has closed.
_IDLE_SECONDS = 0.5


class Channel(memory.Channel):
    # Not the host program's, should it use this transport too.
    queues: dict[str, Any] = {}

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # Blocking is fair because each of our consumers has a single queue. One that was deleted is not made again.
        return (self.queues.get(queue) or Queue()).get(timeout=_IDLE_SECONDS)

    def _delete(self, queue: str, exchange: str, *_: Any, **__: Any) -> None:
        # Each of our queues has an exchange to itself.
        self.queues.pop(queue, None)
        self.state.exchanges.pop(exchange, None)

    def close(self) -> None:
        # Not the parent's, which walks through `queues` while other workers of this process add and delete theirs.
        virtual.Channel.close(self)
        self.queues = {}


class Transport(memory.Transport):
    Channel = Channel
    global_state = virtual.BrokerState()
    polling_interval = 0
