"""One queue's Celery worker, on a thread of its own, so that no queue waits behind another."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

import kombu
from celery import bootsteps
from celery.utils.functional import noop
from celery.worker import WorkController
from kombu.asynchronous import set_event_loop

from redraft.schemas.moves import Message, Queue, Stage
from redraft.schemas.throttle import Throttle
from redraft.workers.celery.app import App, consumer_name, queue_name, task_name
from redraft.workers.celery.pool import Pool

log = logging.getLogger("redraft")

# Celery hands a new worker the process's one event loop; each of ours needs its own.
_EVENT_LOOP = threading.Lock()
# How late Flower may hear of a task.
_EVENT_SECONDS = 0.2


class _TakeWhenFree(bootsteps.StartStopStep):
    """Takes a message from Redis only when the pool has a place for it, and keeps nothing unacknowledged.

    Prefetched messages would sit idle while other workers starve, and Celery 5.7 crashes
    when Redis drops while it holds one. A message that dies with a worker is sent again from the database.
    """

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        consumer.task_consumer.no_ack = True
        qos = consumer.task_consumer.channel.qos
        # Celery acknowledges all the same. That costs a trip to Redis, and kombu would keep each tag for ever.
        qos.ack = noop
        if consumer.hub:
            qos.can_consume = consumer.pool.has_free_place
            consumer.pool.on_free_place = partial(consumer.hub.call_soon, lambda: None)


class _SendEventsTogether(bootsteps.StartStopStep):
    """Celery publishes a task's three events as they come, which costs more than most steps do."""

    requires = ("celery.worker.consumer.events:Events",)
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        self.stop(consumer)
        if consumer.hub:
            consumer.event_dispatcher.on_send_buffered = None
            consumer.event_dispatcher.buffer_limit = 200
            self._timer = consumer.timer.call_repeatedly(_EVENT_SECONDS, consumer.event_dispatcher.flush)

    def stop(self, consumer: Any) -> None:
        if timer := self._timer:
            self._timer = None
            timer.cancel()
            timer()


class _CountOwnTasks(bootsteps.StartStopStep):
    """Celery's heartbeat counts those of the whole process, so Flower would show each once for every queue."""

    requires = ("celery.worker.consumer.heart:Heart",)

    def start(self, consumer: Any) -> None:
        def send(kind: str, **fields: Any) -> None:
            events.send(kind, **fields | {"active": consumer.pool.running})

        if heart := consumer.heart:
            events = heart.eventer
            heart.eventer = SimpleNamespace(enabled=True, send=send)


@dataclass(frozen=True)
class LocalTask:
    """A task that needs no broker, since its sender is in the same worker."""

    stage: Stage
    _consumer: Any
    _task_id: str

    def reserve_place(self) -> bool:
        # Redis may deliver into the last free place at any moment, and that message must not have to wait here.
        return bool(self._consumer.pool.reserve(self._task_id, spare=1))

    def close(self) -> None:
        """Give up its place, unless it was sent."""
        self._consumer.pool.give_up(self._task_id)

    def send(self, message: Message) -> None:
        """Celery takes it as it takes any message, so the task has its events, signals and remote control."""
        name, args = task_name(message.stage), (message.job_id, message.step)
        headers = {"task": name, "id": self._task_id, "argsrepr": repr(args), "kwargsrepr": "{}"}
        unpacked = kombu.Message((args, {}, {}), headers=headers, content_encoding="binary")
        self._consumer.strategies[name](unpacked, None, noop, noop, ())


class Consumer:
    def __init__(
        self, broker_url: str | None, worker: str, group: str, queue: Queue, slots: int, run: Callable[[Message], str]
    ):
        self._closed = threading.Event()
        self._controller: Any = None
        self._name = consumer_name(worker, queue)
        self._options = {"hostname": self._name, "queues": [queue_name(group, queue)], "concurrency": slots}
        self._is_embedded = broker_url is None
        # Counted, since each random one would be a call to the system and a turn for every other thread.
        self._task_ids = map(f"{str(uuid4())[:24]}{{:012x}}".format, count())
        self._app = App(broker_url)
        self._app.steps["consumer"].update([_TakeWhenFree, _SendEventsTogether, _CountOwnTasks])
        for stage in Stage:
            self._app.task(name=task_name(stage), shared=False, lazy=False)(_task(stage, queue, run))
        threading.Thread(target=self._serve, name=f"redraft-{queue}", daemon=True).start()

    def local_task(self, stage: Stage) -> LocalTask | None:
        """None while starting or closed, if Flower has stopped the queue or limited the task's rate, or if full."""
        consumer = self._controller and self._controller.consumer
        tasks = consumer and consumer.task_consumer
        if not (tasks and tasks.queues) or self._closed.is_set() or consumer.task_buckets.get(task_name(stage)):
            return None
        task = LocalTask(stage, consumer, next(self._task_ids))
        # No other worker could take an embedded one's job, so that may as well wait for its slot here.
        return task if self._is_embedded or task.reserve_place() else None

    def start_stranded(self) -> None:
        if pool := self._controller and self._controller.pool:
            pool.start_stranded()

    def close(self) -> None:
        """Take no more messages. Steps that are running are not waited for."""
        self._closed.set()
        if controller := self._controller:
            controller.pool.close()
            controller.consumer.blueprint.state = bootsteps.CLOSE

    def _serve(self) -> None:
        throttle = Throttle()
        while not self._closed.is_set():
            try:
                self._controller = controller = self._build()
                try:
                    controller.blueprint.start(controller)
                finally:
                    # Not `controller.stop()`, which changes the whole process's socket timeout meanwhile.
                    controller.blueprint.stop(controller)
            # Celery ends a worker by SystemExit, which here would end only this thread and leave its queue unserved.
            except (Exception, SystemExit) as error:
                if not self._closed.wait(1) and throttle.is_due():
                    log.error("The consumer %s stopped, and starts again", self._name, exc_info=error)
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
