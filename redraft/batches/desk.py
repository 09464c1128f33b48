"""What the client and the command line share: the database, and whoever does the work."""

import math
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal

from sqlalchemy.exc import SQLAlchemyError

from redraft import sandbox
from redraft.models import prices, providers
from redraft.schemas.errors import InputError, RedraftError
from redraft.schemas.job import MAX_USD
from redraft.settings import Settings
from redraft.store import admission, batches, budgets, roster
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.workers.broker import Broker
from redraft.workers.worker import Worker

_WATCH_SECONDS = 0.5


def read_cap(max_usd: float | None) -> Decimal | None:
    """None keeps a batch's cap, and infinity lifts it."""
    if max_usd not in (None, math.inf) and not 0 <= (max_usd or 0) <= MAX_USD:
        raise InputError(f"a cap on spending is from 0 to {MAX_USD:,} dollars, not {max_usd}")
    return None if max_usd is None else Decimal(str(max_usd))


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
        self._is_ours: dict[Batch, bool] = {}
        self._watcher = threading.Thread(target=self._watch, name="redraft-watch", daemon=True)
        self._preflown: set[str] = set()
        self._isolation: str | None = None
        self.broker_is_up = not self._broker or self._broker.pair_with(self.db)

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @property
    def crew(self) -> str:
        return roster.FLEET if self._broker else self._embedded().crew

    def preflight(self, models: Iterable[str], *, runs_code: bool = False) -> None:
        """Refuse jobs that the embedded worker could not run. A fleet's workers have a set-up of their own."""
        if self._broker:
            return
        for model in sorted(set(models) - self._preflown):
            providers.preflight(model)
            self._preflown.add(model)
        if runs_code and not self._isolation:
            self._isolation = sandbox.require(self.settings)

    def cap(self, batch: Batch, max_usd: Decimal | None, models: Collection[str] = ()) -> None:
        """Under a cap, the models to come need known prices: these, or else those that its jobs name."""
        cap = budgets.cap_of(self.db, batch.id) if max_usd is None else max_usd if max_usd.is_finite() else None
        if cap is not None:
            prices.require_known(models or batches.models_to_come(self.db, batch), self.settings.prices)
        if max_usd is not None:
            budgets.set_cap(self.db, batch.id, cap)

    def attend(self, batch: Batch) -> None:
        """See that a batch gets done: by our crew, unless another is at it, and then as soon as that one stops."""
        with self._lock:
            self._is_ours[batch] = batches.adopt(self.db, batch.id, self.crew)
            if self._is_ours[batch]:
                (self._broker or self._embedded().broker).send(admission.admit(self.db, self.crew))
            if not self._watcher.ident:
                self._watcher.start()

    def resume(self, batch: Batch) -> None:
        batches.resume(self.db, batch)
        self.attend(batch)

    def attends(self, batch: Batch) -> bool:
        return batch in self._is_ours

    def is_watching(self, batch: Batch) -> bool:
        return self._is_ours.get(batch) is False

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

    def _watch(self) -> None:
        """Even a batch that was ours may not stay so: another process takes it if this one is suspended."""
        while not self._closed.wait(_WATCH_SECONDS):
            # The database may be away for a while, or the desk may have closed just now.
            with suppress(SQLAlchemyError, RedraftError):
                for batch in batches.with_other_crew(self.db, list(self._is_ours), self.crew):
                    self.attend(batch)

    def _wake(self) -> None:
        with self._settled:
            self._settled.notify_all()
