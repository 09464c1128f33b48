"""The Python client."""

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar, overload

from pydantic import BaseModel
from sqlalchemy.exc import OperationalError

from redraft.checks import registry
from redraft.checks.pydantic import pydantic_models, typed_answers
from redraft.formats import frames
from redraft.formats.frames import F
from redraft.jobs.correction import correction_of
from redraft.jobs.rows import jobs_from
from redraft.jobs.submission import Submitter, read_cap
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job
from redraft.schemas.result import UNFINISHED, Result, Status
from redraft.schemas.tables import jobs as job_table
from redraft.settings import Settings
from redraft.store import approvals, batches, budgets, corrections, job_control, results

M = TypeVar("M", bound=BaseModel)
Rows = str | os.PathLike[str] | Iterable[Any]

# Jobs that `map` keeps submitted ahead of the results that it has handed out.
_MAP_AHEAD = 500
_MAP_AT_ONCE = 50
# Looking for results reads each pending job's row, so `map` rests this long for each between looks.
_MAP_REST_SECONDS = 0.001
_POLL_SECONDS = 0.1
_OTHERS_CALLS_SECONDS = 60


class Client:
    """Submits jobs and reads their results. One client may be shared by many threads.

    With a broker it uses the workers there; without one it runs jobs in this process.
    An argument that is left out comes from its REDRAFT_* variable.
    """

    def __init__(
        self,
        *,
        home: str | os.PathLike[str] | None = None,
        database_url: str | None = None,
        broker_url: str | None = None,
        model: str | None = None,
        concurrency: int | None = None,
    ):
        settings = Settings.load(home=home, database_url=database_url, broker_url=broker_url, model=model)
        self._submitter = Submitter(settings, concurrency)

    def submit(self, job: Job, *, batch: str | None = None, key: str | None = None) -> "Handle":
        """Save a job and start it. A `key` seen before returns the first job's handle."""
        [job_id] = self._submitter.submit_jobs([job], batch, key)
        return Handle(job_id, self._submitter)

    @overload
    def run(self, task: str, *, check: Any, rows: F, **fields: Any) -> F: ...
    @overload
    def run(self, task: str, *, check: Any, rows: Rows, **fields: Any) -> list[Result]: ...
    @overload
    def run(self, task: str, *, check: type[M], **fields: Any) -> Result[M]: ...
    @overload
    def run(self, task: str, *, check: Any, **fields: Any) -> Result: ...
    def run(self, task: str, **fields: Any) -> Any:
        """Submit a job with these fields, and wait for its result. `batch` and `key` are as for `submit`.

        With `rows` it is a template, and the results come in their order. `progress=False` shows no bar.
        """
        handles, bar = self._start(task, fields)
        return _as_given(fields, [handle.wait() for handle in bar(handles)])

    def get(self, job_id: str) -> "Handle":
        """The handle of a job that any process submitted. An unfinished job that nobody runs is carried on."""
        stored = results.get(self._submitter.db, job_id)
        if stored.result.status in UNFINISHED:
            self._submitter.ensure_served(stored.batch)
        return Handle(job_id, self._submitter)

    def map(self, jobs: Iterable[Job], *, batch: str | None = None) -> Iterator[Result]:
        """Each job's result as it ends or needs a person. `jobs` is read only a little ahead."""
        remaining, pending, changed_at = iter(jobs), Counter[str](), time.monotonic()
        while True:
            more = islice(remaining, min(_MAP_AHEAD - len(pending), _MAP_AT_ONCE))
            added = self._submitter.submit_jobs(list(more) if isinstance(jobs, list | tuple) else more, batch)
            pending.update(added)
            if not pending:
                return
            settled = _unless_away(results.settled, self._submitter.db, pending)
            for result in settled:
                yield from [_typed(self._submitter, result)] * pending.pop(result.job_id)
            # With no result yet, submitting more at once would only hold up the first calls.
            if not settled or max(len(added), len(settled)) < _MAP_AT_ONCE:
                time.sleep(len(pending) * _MAP_REST_SECONDS)
            if added or settled:
                changed_at = time.monotonic()
            else:
                # One that has been pruned would be waited for without end.
                _unless_away(results.require, self._submitter.db, next(iter(pending)))
                self._submitter.sleep(_poll_seconds(changed_at))

    def finished(self, *, after: int | None = None, batch: str | None = None, follow: bool = False) -> Iterator[Result]:
        """Results in finishing order, from just after the one whose `cursor` is `after`. None is skipped.

        It ends when it has caught up; with `follow`, when the client closes.
        """
        while not self._submitter.closed:
            page = self._page(after, batch, follow)
            yield from page
            if page:
                after = page[-1].cursor
            elif not follow:
                return
            else:
                self._submitter.sleep(_POLL_SECONDS)

    def set_budget(self, batch: str, max_usd: float | None) -> None:
        """Cap all that a batch spends, or with None lift its cap. The batch need not exist yet."""
        self._submitter.require_open()
        cap = read_cap(math.inf if max_usd is None else max_usd)
        self._submitter.cap(batches.named(self._submitter.db, batch, self._submitter.group), cap)

    def resume(self, batch: str, *, max_usd: float | None = None, release_unknown: bool = False) -> None:
        """Let a paused batch go on, with a new cap on its spending if one is given.

        With `release_unknown`, the caps stop counting what calls of unknown outcome may have cost so far.
        """
        found = batches.find(self._submitter.db, batch)
        self._submitter.cap(found, read_cap(max_usd))
        if release_unknown:
            budgets.release_unknown(self._submitter.db, found.id)
        self._submitter.resume(found)

    def close(self, *, grace: float = 0) -> None:
        """Unfinished jobs stay saved. Calls under way get `grace` seconds to end, and are else made again later."""
        self._submitter.close(grace)

    async def submit_async(self, job: Job, *, batch: str | None = None, key: str | None = None) -> "Handle":
        return await asyncio.to_thread(self.submit, job, batch=batch, key=key)

    @overload
    async def run_async(self, task: str, *, check: Any, rows: F, **fields: Any) -> F: ...
    @overload
    async def run_async(self, task: str, *, check: Any, rows: Rows, **fields: Any) -> list[Result]: ...
    @overload
    async def run_async(self, task: str, *, check: type[M], **fields: Any) -> Result[M]: ...
    @overload
    async def run_async(self, task: str, *, check: Any, **fields: Any) -> Result: ...
    async def run_async(self, task: str, **fields: Any) -> Any:
        handles, bar = await asyncio.to_thread(self._start, task, fields)
        return _as_given(fields, [await handle.wait_async() for handle in bar(handles)])

    async def finished_async(
        self, *, after: int | None = None, batch: str | None = None, follow: bool = False
    ) -> AsyncIterator[Result]:
        while not self._submitter.closed:
            page = await asyncio.to_thread(self._page, after, batch, follow)
            for result in page:
                yield result
            if page:
                after = page[-1].cursor
            elif not follow:
                return
            else:
                await asyncio.sleep(_POLL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        # asyncio turns a Ctrl-C into a cancellation.
        if kind in (KeyboardInterrupt, asyncio.CancelledError):
            self._submitter.interrupt()
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        await asyncio.to_thread(self.__exit__, kind)

    def _start(self, task: str, fields: dict[str, Any]) -> tuple[list["Handle"], Callable[..., Iterable["Handle"]]]:
        fields = {"task": task, **fields}
        batch, key, progress = fields.pop("batch", None), fields.pop("key", None), fields.pop("progress", True)
        if "rows" not in fields:
            return [self.submit(Job.model_validate(fields), batch=batch, key=key)], iter
        if key is not None:
            raise InputError("a key names one job; to run rows again without paying twice, give `batch` and `id`")
        from tqdm import tqdm

        job_ids = self._submitter.submit_jobs(jobs_from(self._submitter.db, fields), batch)
        return [Handle(job_id, self._submitter) for job_id in job_ids], partial(tqdm, unit="job", disable=not progress)

    def _page(self, after: int | None, batch: str | None, follow: bool) -> list[Result]:
        read = partial(results.finished_after, self._submitter.db, after or 0, batch)
        return [_typed(self._submitter, result) for result in (_unless_away(read) if follow else read())]


@dataclass(frozen=True)
class Handle:
    """A submitted job."""

    job_id: str
    _submitter: Submitter = field(repr=False, compare=False)

    def result(self) -> Result:
        """The job as it stands, finished or not."""
        return _typed(self._submitter, results.get(self._submitter.db, self.job_id).result)

    def wait(self, timeout: float | None = None) -> Result:
        """Return when the job ends or needs a person. On TimeoutError the job is still running."""
        started = time.monotonic()
        while not (result := self._settled(started, timeout)):
            self._submitter.sleep(_poll_seconds(started))
        return result

    async def wait_async(self, timeout: float | None = None) -> Result:
        # A thread for each look and none for the wait, so that thousands of jobs can be awaited at once.
        started = time.monotonic()
        while not (result := await asyncio.to_thread(self._settled, started, timeout)):
            await asyncio.sleep(min(0.02 + (time.monotonic() - started) / 10, 1))
        return result

    def cancel(self) -> bool:
        """Stop the job. False if it had already ended."""
        return job_control.cancel(self._submitter.db, job_table.c.id == self.job_id) == 1

    def approve(self, note: str = "", *, id: str | None = None) -> None:
        """Let the effect run that the job waits on, or answer its question. `id` is that of the approval meant."""
        self._answer(True, note, id)

    def reject(self, note: str = "", *, id: str | None = None) -> None:
        """Refuse what the job waits on. It goes on, and its model sees the note."""
        self._answer(False, note, id)

    def correct(self, answer: Any = None, *, accept: bool = False, note: str = "") -> Result:
        """Give a job that has ended your own answer, and wait for its checks. `accept` lets them fail."""
        self._submitter.require_open()
        stored = results.get(db := self._submitter.db, self.job_id)
        text = answer if answer is None or isinstance(answer, str) else exact_json.dumps(frames.as_json(answer))
        corrections.add(
            db, self.job_id, correction_of(db, stored, text, accept=accept, note=note), stored.result.cursor
        )
        self._submitter.ensure_served(stored.batch)
        return self.wait()

    def retry(self, note: str = "") -> bool:
        """Give a job that did not pass another round, in which the model sees the note. False if it needs none."""
        self._submitter.require_open()
        retried = job_control.retry(self._submitter.db, job_table.c.id == self.job_id, {}, approvals.require_note(note))
        self._submitter.ensure_served(results.get(self._submitter.db, self.job_id).batch)
        return retried == 1

    def _answer(self, approve: bool, note: str, approval_id: str | None) -> None:
        self._submitter.require_open()
        approvals.answer(self._submitter.db, self.job_id, approve=approve, note=note, approval_id=approval_id)
        self._submitter.ensure_served(results.get(self._submitter.db, self.job_id).batch)

    def _settled(self, started: float, timeout: float | None) -> Result | None:
        if settled := _unless_away(results.settled, self._submitter.db, [self.job_id]):
            return _typed(self._submitter, settled[0])
        self._submitter.require_open()
        # It may have been pruned.
        _unless_away(results.require, self._submitter.db, self.job_id)
        if timeout is not None and time.monotonic() - started >= timeout:
            raise TimeoutError(f"job {self.job_id} has not ended after {timeout:g} s")
        return None


@overload
def run(task: str, *, check: Any, rows: F, **fields: Any) -> F: ...
@overload
def run(task: str, *, check: Any, rows: Rows, **fields: Any) -> list[Result]: ...
@overload
def run(task: str, *, check: type[M], **fields: Any) -> Result[M]: ...
@overload
def run(task: str, *, check: Any, **fields: Any) -> Result: ...
def run(task: str, **fields: Any) -> Any:
    """`Client.run`, with a client of its own."""
    with Client(concurrency=fields.pop("concurrency", None)) as client:
        found = client.run(task, **fields)
        # In a shared batch, its worker may have begun calls for other clients' jobs.
        client.close(grace=_OTHERS_CALLS_SECONDS)
        return found


def _as_given(fields: dict[str, Any], found: list[Result]) -> Any:
    if "rows" not in fields:
        return found[0]
    return frames.with_results(fields["rows"], found) if frames.is_frame(fields["rows"]) else found


def _typed(submitter: Submitter, result: Result) -> Result:
    """What its validators read is fetched now, since `value` may be asked for when the client has closed."""
    if result.status == Status.PASSED and (model := registry.model_among(result.checks)):
        context, is_text = None, False
        if pydantic_models.takes_context(model) or isinstance(result.answer, str):
            stored = results.get(submitter.db, result.job_id)
            is_text = stored.job.answer != "json"
            context = pydantic_models.context_of(stored.history.inputs.put_into(stored.job))
        result.reader = typed_answers.TypedAnswer(model, context, is_text)
    return result


def _poll_seconds(since: float) -> float:
    """Short at first, so that a quick job on a fleet is not kept waiting for the next look."""
    return min(0.01 + (time.monotonic() - since) / 10, _POLL_SECONDS)


def _unless_away(read: Callable[..., list[Result] | None], *args: object) -> list[Result]:
    """Whoever waits for jobs waits out a restart of the database too."""
    try:
        return read(*args) or []
    except OperationalError:
        return []
