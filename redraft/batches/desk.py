"""What the client and the command line share: the database, and whoever does the work."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from redraft.models import providers
from redraft.schemas.errors import InputError, RedraftError
from redraft.settings import Settings
from redraft.store import admission, batches, roster
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.workers.broker import Broker
from redraft.workers.worker import Worker

_WATCH_SECONDS = 0.5


class Desk:
    """With a broker, it wakes the fleet. Without one, it starts an embedded worker when there is work."""

    def __init__(self, settings: Settings, concurrency: int | None = None):
        if concurrency is not None and concurrency < 1:
            raise InputError("concurrency must be at least 1")
        self.settings, self.db = settings, Database(settings)
        self._closed = threading.Event()
        self._concurrency = concurrency
        self._lock = threading.RLock()
        self._settled = threading.Condition()
        self._worker: Worker | None = None
        self._broker = Broker(settings.broker_url, roster.FLEET) if settings.broker_url else None
        # Batches that we want done but another crew runs.
        self._watched: set[Batch] = set()
        self._preflown: set[str] = set()
        self.broker_is_up = not self._broker or self._broker.pair_with(self.db)

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @property
    def crew(self) -> str:
        return roster.FLEET if self._broker else self._embedded().crew

    def preflight(self, models: Iterable[str]) -> None:
        """Refuse models that the embedded worker could not call. A fleet's workers have keys of their own."""
        for model in () if self._broker else sorted(set(models) - self._preflown):
            providers.preflight(model)
            self._preflown.add(model)

    def attend(self, batch: Batch) -> None:
        """See that a batch gets done: by our crew, unless another is at it, and then as soon as that one stops."""
        with self._lock:
            if batches.adopt(self.db, batch.id, self.crew):
                self._watched.discard(batch)
                (self._broker or self._embedded().broker).send(admission.admit(self.db, self.crew))
            elif batch not in self._watched:
                self._watched.add(batch)
                threading.Thread(target=self._watch, args=[batch], name="redraft-watch", daemon=True).start()

    def resume(self, batch: Batch) -> None:
        batches.resume(self.db, batch)
        self.attend(batch)

    def is_watching(self, batch: Batch) -> bool:
        return batch in self._watched

    def nap(self, seconds: float) -> None:
        """Wait for a while, or until the embedded worker settles a job."""
        with self._settled:
            self._settled.wait(seconds)

    def require_open(self) -> None:
        if self.closed:
            raise RedraftError(
                "the client is closed; its unfinished jobs are saved, and a new client's `get` carries them on"
            )

    def close(self) -> None:
        with self._lock:
            if self.closed:
                return
            self._closed.set()
        if self._worker:
            self._worker.close()
        if self._broker:
            self._broker.close()
        self.db.close()

    def _embedded(self) -> Worker:
        with self._lock:
            self.require_open()
            self._worker = self._worker or Worker(
                self.settings, self.db, concurrency=self._concurrency, on_settled=self._wake
            )
            return self._worker

    def _watch(self, batch: Batch) -> None:
        while batch in self._watched and not self._closed.wait(_WATCH_SECONDS):
            # The database may be away for a while, or the desk may have closed just now.
            with suppress(SQLAlchemyError, RedraftError):
                self.attend(batch)

    def _wake(self) -> None:
        with self._settled:
            self._settled.notify_all()
