"""Submission: storing jobs, and seeing that a worker takes them."""

import logging
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from redraft import sandbox
from redraft.jobs import duplicates, files, pages, relocation
from redraft.jobs.builder import JobBuilder
from redraft.jobs.files import JobFile
from redraft.jobs.prefixes import PrefixFinder
from redraft.models import prices, providers
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, RedraftError
from redraft.schemas.job import MAX_USD, Job
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.text import digest, plural, some_of, storable
from redraft.settings import Settings
from redraft.store import admission, batches, budgets, corrections, forks, intake, job_files, waves, worker_groups
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.store.intake import BuiltJob
from redraft.store.results import SHORT_ID
from redraft.workers.celery.broker import Broker
from redraft.workers.worker import Worker

log = logging.getLogger("redraft")

_WATCH_SECONDS = 0.5
_GRACE_SECONDS = 5


def read_cap(max_usd: float | None) -> Decimal | None:
    """None keeps a batch's cap, and infinity lifts it."""
    if max_usd is None:
        return None
    is_number = isinstance(max_usd, int | float | Decimal) and not isinstance(max_usd, bool)
    if not (is_number and (max_usd == math.inf or 0 <= float(max_usd) <= MAX_USD)):
        raise InputError(f"a cap on spending is from 0 to {MAX_USD:,} dollars, not {max_usd!r}")
    return Decimal(str(max_usd))


def require_prices(cap: Decimal | None, file: JobFile, settings: Settings) -> None:
    if cap is not None and cap.is_finite():
        prices.require_known(file.models, settings.prices)


def _require_no_wave_past(db: Database, batch: Batch, limit: int) -> None:
    if paid := waves.count_past(db, batch.id, limit):
        raise InputError(
            f"--limit would throw away {plural(paid, 'call')} that a batch API has taken; "
            "run without it, or `redraft cancel` first"
        )


def store_file(db: Database, batch: Batch, file: JobFile, *, fresh: bool = False) -> None:
    """Bring the batch into line with the file, and let it run."""
    file = file if fresh else duplicates.matched(db, batch, file)
    corrected = corrections.listed(db, batch)
    with job_files.adding(db, batch, file.path, file.inputs, file.sample) as keep_alive:
        if fresh:
            intake.unlist_all(db, batch)
        # A new batch starts when all of it is in. One that has jobs already is not held up.
        if not (before := batches.progress(db, batch).jobs):
            batches.set_sealed(db, batch, False)
        list_jobs(db, batch, file, keep_alive)
        batches.set_sealed(db, batch, True)
    if file.limit is not None and (left_out := before - batches.progress(db, batch).jobs) > 0:
        log.warning("--limit leaves out %s of this batch, until a run without it.", plural(left_out, "earlier job"))
    if corrected and (lost := sorted(corrected - corrections.listed(db, batch))):
        why = "A person's answer is no longer among the results for %s. Unless pruned, `redraft show` has it: %s."
        log.warning(why, plural(len(lost), "job"), some_of([job_id[:SHORT_ID] for job_id in lost]))
    batches.resume(db, batch)


def list_jobs(db: Database, batch: Batch, file: JobFile, keep_alive: Callable[[], None]) -> None:
    """Add the file's new and changed jobs to the batch, and take out those that it no longer lists."""
    # Each commit rewrites pages all over the indexes, so fewer are faster; but each holds the write lock meanwhile.
    for page in file.jobs.pages():
        for part in pages.split(page, len(page)):
            intake.add_listed(db, batch, part, str(file.path), file.digest)
            keep_alive()
    intake.unlist_missing(db, batch, str(file.path), file.digest, len(file.jobs))


def _built(builder: JobBuilder, jobs: list[Job]) -> Iterator[BuiltJob]:
    for number, job in enumerate(jobs, 1):
        try:
            yield builder.build(Job.model_validate(job))
        except InputError as error:
            if len(jobs) == 1:
                raise
            raise InputError(f"job {number} of {len(jobs):,}: {error}") from None


class Submitter(forks.Forkable):
    """With a broker, it wakes the fleet. Without one, it starts an embedded worker when there is work."""

    def __init__(self, settings: Settings, concurrency: int | None = None):
        if concurrency is not None and concurrency < 1:
            raise InputError("concurrency must be at least 1")
        self.settings, self.db = settings, Database(settings)
        relocation.follow_database(self.db)
        self._closed = threading.Event()
        self._concurrency = concurrency
        self._preflight = lru_cache(100)(providers.preflight)
        self._capped: set[Batch] = set()
        self._isolation: str | None = None
        self._prefixes = PrefixFinder()
        self._batch_named = lru_cache(100)(partial(batches.named, self.db))
        self._start_in_this_process()
        forks.register(self)
        # Why Redis could not be reached at the start, if it could not.
        self.broker_outage = self._broker.cause if self._broker and not self._broker.pair_with(self.db) else None

    def _start_in_this_process(self) -> None:
        # Two locks, so that closing does not wait behind a look at a database that hangs.
        # Reentrant, since a signal's handler may close the client on the thread that is submitting.
        self._serving, self._opening = threading.RLock(), threading.RLock()
        self._settled, self._settled_at = threading.Condition(), -math.inf
        self._worker: Worker | None = None
        self._broker = Broker(url, worker_groups.FLEET) if (url := self.settings.broker_url) else None
        self._is_ours: dict[Batch, bool] = {}
        # Watched even while they are idle, since another process may add jobs and then stop.
        self._resumed = deque[Batch](maxlen=100)
        self._watcher = threading.Thread(target=self._watch, name="redraft-watch", daemon=True)
        self._name = uuid.uuid4().hex[:6]

    def after_fork(self) -> None:
        """A child has none of the parent's threads, so it gets a worker and batches of its own."""
        self._start_in_this_process()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    @property
    def group(self) -> str:
        return worker_groups.FLEET if self._broker else self._embedded().group

    def submit_file(
        self,
        file: Path,
        *,
        name: str | None = None,
        encoding: str | None = None,
        model: str | None = None,
        batch_api: bool = False,
        out: Path | None = None,
        limit: int | None = None,
        max_usd: float | None = None,
        fresh: bool = False,
    ) -> Batch:
        """Store what is new in a job file, in the batch of that name or else the file's own, and start it."""
        cap = read_cap(max_usd)
        jobs = files.load(
            self.settings, self.db, file, encoding=encoding, model=model, batch_api=batch_api, out=out, limit=limit
        )
        self.preflight(jobs.models, runs_code=jobs.runs_code)
        require_prices(cap, jobs, self.settings)
        relocation.follow_file(self.db, jobs.path, jobs.sample, name)
        if name is None:
            batch = batches.for_file(self.db, jobs.path, self.group)
        else:
            batch = batches.named(self.db, name, self.group)
        if batch.name in jobs.fed_by:
            raise InputError(f"the batch {batch.name!r} cannot take its rows from itself; give this stage its own")
        if jobs.limit is not None and not fresh:
            _require_no_wave_past(self.db, batch, jobs.limit)
        self.cap(batch, cap, jobs.models)
        store_file(self.db, batch, jobs, fresh=fresh)
        self.ensure_served(batch)
        return batch

    def submit_jobs(self, jobs: Iterable[Job], name: str | None, key: str | None = None) -> list[str]:
        """Store jobs, start them, and return their ids."""
        self.require_open()
        if key is not None and not (isinstance(key, str) and 0 < len(key) <= 500 and storable(key) == key):
            raise InputError("a key is a string of 1 to 500 characters")
        job_ids = []
        # Of a list, none starts unless all are valid. A generator may be slow to give the next, or change its files.
        for together in [jobs] if isinstance(jobs, list) else chunks(jobs, 1):
            builder = JobBuilder(self.settings, self.db, Path.cwd(), prefixes=self._prefixes, are_held=True)
            job_ids += self._store(list(_built(builder, together)), name, key)
        self._serve_unfinished(job_ids)
        return job_ids

    def preflight(self, models: Iterable[NamedModel], *, runs_code: bool = False) -> None:
        """Refuse jobs that the embedded worker could not run. A fleet's workers have a set-up of their own."""
        if self._broker:
            return
        for model in sorted(set(models), key=str):
            self._preflight(model)
        if runs_code and not self._isolation:
            self._isolation = sandbox.require(self.settings)

    def cap(self, batch: Batch, max_usd: Decimal | None, models: Collection[NamedModel] = ()) -> None:
        """Under a cap, the models to come need known prices: these, or else those that its jobs name."""
        cap = budgets.cap_of(self.db, batch.id) if max_usd is None else max_usd if max_usd.is_finite() else None
        if cap is not None:
            prices.require_known(models or batches.models_to_come(self.db, batch), self.settings.prices)
        if max_usd is not None:
            budgets.set_cap(self.db, batch.id, cap)
            (self._capped.discard if cap is None else self._capped.add)(batch)

    def ensure_served(self, batch: Batch) -> None:
        """See that a batch gets done: by our group, unless another is at it, and then as soon as that one stops."""
        with self._serving:
            self._is_ours[batch] = batches.adopt(self.db, batch.id, self.group)
            if self._is_ours[batch] and self._broker:
                self._broker.send(admission.admit(self.db, self.group))
            elif self._is_ours[batch]:
                self._embedded().admit_soon()
            if not self._watcher.ident:
                self._watcher.start()

    def resume(self, batch: Batch) -> None:
        batches.resume(self.db, batch)
        self._resumed.append(batch)
        self.ensure_served(batch)

    def is_watching(self, batch: Batch) -> bool:
        return self._is_ours.get(batch) is False

    def sleep(self, seconds: float, *, looked_at: float = math.inf) -> None:
        """Wait for a while, or until the embedded worker settles a job. Not at all if it has since `looked_at`."""
        with self._settled:
            if self._settled_at < looked_at:
                self._settled.wait(seconds)

    def require_open(self) -> None:
        self.db.require_present()
        if self.closed:
            raise RedraftError(
                "the client is closed; its unfinished jobs are saved, and a new client's `get` carries them on"
            )

    def interrupt(self) -> None:
        """Close after a Ctrl-C. Calls under way are paid for, so they get a moment to be saved, until a second one."""
        with suppress(KeyboardInterrupt):
            self.close(_GRACE_SECONDS)

    def close(self, grace: float = 0) -> None:
        with self._opening:
            if self.closed:
                return
            self._closed.set()
        try:
            if self._worker:
                self._worker.close(grace)
        finally:
            if self._broker:
                self._broker.close()
            self.db.close()

    def _batch_for(self, built: BuiltJob, name: str | None) -> Batch:
        self.preflight(built.models, runs_code=built.runs_code)
        batch = self._batch_named(self._name_for(built.spec["model"]) if name is None else name, self.group)
        if batch in self._capped:
            self.cap(batch, None, built.models)
        return batch

    def _store(self, jobs: list[BuiltJob], name: str | None, key: str | None) -> list[str]:
        job_ids = []
        for batch, its_own in groupby([(self._batch_for(built, name), built) for built in jobs], itemgetter(0)):
            for page in pages.split(built for _, built in its_own):
                job_ids += (added := intake.add(self.db, batch, page, key))
                # More may be slow to come, and no worker looks at a batch that is not its group's.
                if batch not in self._is_ours:
                    self._serve_unfinished(added)
        return job_ids

    def _name_for(self, ladder: list[object]) -> str:
        """A batch for each ladder, so that one model's trouble pauses no job that uses another."""
        return f"client-{self._name}-{digest(exact_json.dumps(ladder))[:4]}"

    def _serve_unfinished(self, job_ids: list[str]) -> None:
        for batch in batches.with_unfinished(self.db, job_ids) if job_ids else []:
            self.ensure_served(batch)

    def _embedded(self) -> Worker:
        with self._opening:
            self.require_open()
            self._worker = self._worker or Worker(
                self.settings, self.db, concurrency=self._concurrency, on_settled=self._wake
            )
            return self._worker

    def _watch(self) -> None:
        """Even a batch that was ours may not stay so: another process takes it if this one is suspended."""
        while not self._closed.wait(_WATCH_SECONDS):
            # The database may be away for a while, or the submitter may have closed just now.
            with suppress(SQLAlchemyError, RedraftError):
                self._forget_finished()
                for batch in batches.with_other_group(self.db, [*self._is_ours, *self._resumed], self.group):
                    self.ensure_served(batch)

    def _forget_finished(self) -> None:
        # Under the lock, so that a batch which has just been given a job is served after this, and not before.
        with self._serving:
            unfinished = batches.unfinished(self.db, self._is_ours) if self._is_ours else []
            self._is_ours = {batch: self._is_ours[batch] for batch in unfinished}

    def _wake(self) -> None:
        with self._settled:
            self._settled_at = time.monotonic()
            self._settled.notify_all()
