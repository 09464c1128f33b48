"""One queue's Celery worker, on a thread of its own, so that no queue waits behind another."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from celery import bootsteps
from celery.worker import WorkController
from kombu.asynchronous import set_event_loop

from redraft.schemas.moves import Message, Queue, Stage
from redraft.workers.app import App, queue_name, task_name
from redraft.workers.pool import Pool

log = logging.getLogger("redraft")

# Celery hands a new worker the process's one event loop; each lane needs its own.
_EVENT_LOOP = threading.Lock()


class _TakeWhenFree(bootsteps.StartStopStep):
    """Takes a message from Redis only when a thread is free for it, and keeps nothing unacknowledged.

    Prefetched messages would sit idle while other workers starve, and Celery 5.7 crashes
    when Redis drops while it holds one. A message that dies with a worker is sent again from the database.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        consumer.task_consumer.no_ack = True
        if consumer.hub:
            consumer.task_consumer.channel.qos.can_consume = consumer.pool.has_room
            consumer.pool.on_room = partial(consumer.hub.call_soon, lambda: None)


class Lane:
    def __init__(
        self, broker_url: str | None, worker: str, crew: str, queue: Queue, slots: int, run: Callable[[Message], str]
    ):
        self._closed = threading.Event()
        self._controller: Any = None
        self._options = {"hostname": f"{queue}@{worker}", "queues": [queue_name(crew, queue)], "concurrency": slots}
        self._is_embedded = broker_url is None
        self._app = App(broker_url)
        self._app.steps["consumer"].add(_TakeWhenFree)
        for stage in Stage:
            self._app.task(name=task_name(stage), shared=False, lazy=False)(_task(stage, queue, run))
        threading.Thread(target=self._serve, name=f"redraft-{queue}", daemon=True).start()

    def close(self) -> None:
        """Take no more messages. Steps that are running are not waited for."""
        self._closed.set()
        if controller := self._controller:
            controller.pool.close()
            controller.consumer.blueprint.state = bootsteps.CLOSE

    def _serve(self) -> None:
        while not self._closed.is_set():
            try:
                self._controller = controller = self._build()
                try:
                    controller.blueprint.start(controller)
                finally:
                    # Not `controller.stop()`, which changes the whole process's socket timeout meanwhile.
                    controller.blueprint.stop(controller)
            except Exception:
                if not self._closed.wait(1):
                    log.exception("The consumer of %s stopped, and starts again", self._options["queues"])
        self._app.close()

    def _build(self) -> Any:
        with _EVENT_LOOP:
            if not self._is_embedded:
                set_event_loop(None)
            return WorkController(
                app=self._app,
                pool_cls=Pool,
                without_mingle=True,
                without_gossip=True,
                without_heartbeat=self._is_embedded,
                ready_callback=self._on_ready,
                **self._options,
            )

    def _on_ready(self, consumer: object) -> None:
        # Starting resets the state that `close` may have set a moment before.
        if self._closed.is_set():
            self.close()


def _task(stage: Stage, queue: Queue, run: Callable[[Message], str]) -> Callable[[str, int], str]:
    def task(job_id: str, step: int) -> str:
        return run(Message(job_id, step, stage, queue))

    return task
