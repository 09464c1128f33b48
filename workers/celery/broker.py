"""Sending the messages that wake workers. Losing one only delays its step."""

import logging
import threading
import time
from collections.abc import Collection
from typing import Any

from kombu import Connection, Producer
from kombu.exceptions import KombuError

from redraft.schemas.errors import SetupError
from redraft.schemas.moves import Message, Queue
from redraft.store.database import Database
from redraft.workers.celery.app import App, queue_name, task_name
from redraft.workers.celery.redis_errors import cause_of, raise_if_refused
from redraft.workers.celery.redis_url import PREFIX

log = logging.getLogger("redraft")

IDENTITY_KEY = f"{PREFIX}database"

_QUIET_SECONDS = 1
_REPLY_SECONDS = 5


class Broker:
    def __init__(self, url: str | None, group: str):
        self._app = App(url)
        self._group, self._outages = group, _outages(url)
        # A connection of our own: Celery's pool is the process's, and using it would resize the host's.
        self._connection: Connection = self._app.connection_for_write()
        self._producer: Producer | None = None
        self._lock = threading.Lock()
        self._down_at: float | None = None
        # Why Redis could last not be reached.
        self.cause = ""

    def __str__(self) -> str:
        return str(self._connection.as_uri())

    def send(self, messages: Collection[Message]) -> None:
        if not messages:
            return
        with self._lock:
            # While Redis is silent, each try would hold every sender up for a whole timeout.
            if self._down_at and time.monotonic() - self._down_at < _QUIET_SECONDS:
                return
            try:
                for message in messages:
                    self._publish(message)
                    self._down_at = None
            except self._outages as error:
                if not self._down_at:
                    notice = "Cannot reach Redis at %s (%s). Jobs are saved, and go on when it is back."
                    log.warning(notice, self, cause_of(error))
                self._reset(error)

    def pair_with(self, db: Database, *, as_worker: bool = False, only_look: bool = False) -> bool:
        """Refuse a Redis that turns us down, or serves another database, whose workers would never see our jobs.

        Returns False if Redis cannot be reached.
        """
        from redis import Redis

        with self._lock:
            try:
                # Not kombu's client, which prefixes the key of SET but not that of GET.
                redis: Any = Redis(connection_pool=self._connection.default_channel.pool)
                if not only_look:
                    redis.set(IDENTITY_KEY, db.identity, nx=True)
                paired = redis.get(IDENTITY_KEY)
                if as_worker:
                    self._try_what_consumers_need(redis)
            except self._outages as error:
                self._reset(error)
                raise_if_refused(error, str(self))
                return False
        if paired and paired.decode() != db.identity:
            raise SetupError(
                f"the Redis at {self} serves another database than {db}; give clients and workers "
                "the same REDRAFT_DATABASE_URL or REDRAFT_HOME, "
                f"or if that database is gone, delete the key {IDENTITY_KEY}"
            )
        return True

    def running(self, consumers: Collection[str]) -> set[str]:
        """Those that answer through Redis, and say that they take from a queue."""
        with self._lock:
            try:
                ask = self._app.control.inspect(list(consumers), timeout=_REPLY_SECONDS, connection=self._connection)
                return {consumer for consumer, queues in (ask.active_queues() or {}).items() if queues}
            except self._outages as error:
                self._reset(error)
                return set()

    def delete_queues(self) -> None:
        with self._lock:
            for queue in Queue:
                self._connection.default_channel.queue_delete(queue_name(self._group, queue))

    def close(self) -> None:
        with self._lock:
            self._connection.collect()
            self._app.close()

    def _try_what_consumers_need(self, redis: Any) -> None:
        redis.register_script("return 1")()
        with redis.pubsub() as subscriber:
            subscriber.psubscribe(f"{PREFIX}{self._connection.default_channel.keyprefix_fanout}celery.pidbox")
            subscriber.get_message(timeout=_REPLY_SECONDS)

    def _publish(self, message: Message) -> None:
        self._producer = self._producer or Producer(self._connection.default_channel)
        self._app.send_task(
            task_name(message.stage),
            (message.job_id, message.step),
            queue=queue_name(self._group, message.queue),
            producer=self._producer,
            ignore_result=True,
            add_to_parent=False,
        )

    def _reset(self, error: Exception) -> None:
        self.cause = cause_of(error)
        self._connection.collect()
        self._connection, self._producer = self._app.connection_for_write(), None
        self._down_at = time.monotonic()


def _outages(url: str | None) -> tuple[type[Exception], ...]:
    if not url:
        return KombuError, OSError
    # Late, since it is slow to import and the embedded worker has no use for it.
    from redis import RedisError

    return KombuError, RedisError, OSError
