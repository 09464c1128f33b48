"""The commands that set jobs going: run, submit, wait, retry, resume, approve and reject."""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from redraft.batches import submitting
from redraft.batches.desk import Desk, read_cap
from redraft.batches.export import require_writable
from redraft.cli import terminal
from redraft.cli.looking import find_target, require_database
from redraft.cli.progress import follow
from redraft.cli.summary import conclude, request_lines
from redraft.models import prices, providers
from redraft.schemas.errors import SetupError
from redraft.schemas.job import split_ladder
from redraft.schemas.text import plural
from redraft.settings import Settings
from redraft.store import approvals, batches, results, steering
from redraft.store.batches import Batch


@dataclass(frozen=True)
class Order:
    """A job file, and what the command line says about it."""

    file: Path
    model: str | None
    batch: str | None
    fresh: bool
    limit: int | None
    max_usd: float | None


def run(order: Order, *, out: Path | None, as_json: bool, concurrency: int | None) -> None:
    with _desk(Settings.load(), as_json, out, concurrency) as desk:
        _see_through(desk, _submit(desk, order, out), out, as_json)


def submit(order: Order, *, as_json: bool) -> None:
    settings = Settings.load()
    if not settings.broker_url:
        raise SetupError(
            "`submit` hands jobs to workers: set REDRAFT_BROKER_URL, or use `redraft run` to run them here"
        )
    with _desk(settings, as_json) as desk:
        batch = _submit(desk, order, None)
        if as_json:
            terminal.print_json(result.to_json() for result in results.of_batch(desk.db, batch))
        else:
            terminal.out.print(terminal.plain(batch.name))
        _tell_submitted(desk, batch)


def wait(name: str, *, out: Path | None, as_json: bool) -> None:
    with _desk(require_database(), as_json, out) as desk:
        batch = batches.find(desk.db, name)
        if not batches.is_settled(desk.db, batch):
            desk.attend(batch)
        _see_through(desk, batch, out, as_json)


def resume(name: str, *, max_usd: float | None, out: Path | None, as_json: bool) -> None:
    with _desk(require_database(), as_json, out) as desk:
        batch = batches.find(desk.db, name)
        desk.cap(batch, read_cap(max_usd))
        desk.resume(batch)
        _carry_on(desk, batch, out, as_json)


def retry(name: str, *, model: str | None, max_usd: float | None, out: Path | None, as_json: bool) -> None:
    with _desk(require_database(), as_json, out) as desk:
        batch, which = find_target(desk.db, name)
        ladder = split_ladder([model]) if model else []
        for rung in ladder:
            providers.parse(rung)
        desk.preflight(ladder)
        desk.cap(batch, read_cap(max_usd), ladder)
        retried = steering.retry(desk.db, which, {"model": ladder} if ladder else {})
        terminal.note(f"Retrying {plural(retried, 'job')}.")
        desk.resume(batch)
        _carry_on(desk, batch, out, as_json)


def answer(name: str, *, approve: bool, note: str, approval_id: str | None, out: Path | None, as_json: bool) -> None:
    with _desk(require_database(), as_json, out) as desk:
        stored = results.find(desk.db, name)
        request = approvals.answer(desk.db, stored.result.job_id, approve=approve, note=note, approval_id=approval_id)
        terminal.note("\n".join(["Approved:" if approve else "Rejected:", *request_lines(request)]))
        desk.attend(stored.batch)
        _carry_on(desk, stored.batch, out, as_json)


@contextmanager
def _desk(settings: Settings, as_json: bool, out: Path | None = None, concurrency: int | None = None) -> Iterator[Desk]:
    if as_json:
        terminal.reserve_stdout()
    if out:
        require_writable(out)
    terminal.show_warnings()
    with closing(Desk(settings, concurrency)) as desk:
        if out:
            batches.require_not_input(desk.db, out, "--out")
        yield desk


def _submit(desk: Desk, order: Order, out: Path | None) -> Batch:
    cap = read_cap(order.max_usd)
    jobs = submitting.load(desk.settings, desk.db, order.file, model=order.model, out=out, limit=order.limit)
    desk.preflight(jobs.models, runs_code=jobs.runs_code)
    prices.require_known(jobs.models if cap is not None and cap.is_finite() else [], desk.settings.prices)
    if order.batch is None:
        batch = batches.for_file(desk.db, jobs.path, desk.crew)
    else:
        batch = batches.named(desk.db, order.batch, desk.crew)
    desk.cap(batch, cap, jobs.models)
    submitting.submit(desk.db, batch, jobs, fresh=order.fresh)
    desk.attend(batch)
    if not desk.broker_is_up:
        terminal.note("Redis cannot be reached. The jobs are saved, and start when it is back.", "yellow")
    return batch


def _carry_on(desk: Desk, batch: Batch, out: Path | None, as_json: bool) -> None:
    """With no fleet, nobody else would do the work, so the command stays to do it."""
    if desk.settings.broker_url and not (out or as_json):
        _tell_submitted(desk, batch)
    else:
        _see_through(desk, batch, out, as_json)


def _tell_submitted(desk: Desk, batch: Batch) -> None:
    progress = batches.progress(desk.db, batch)
    counts = f"{plural(progress.jobs, 'job')}, {progress.unfinished:,} to run"
    terminal.note(f"{counts}. To follow them: redraft wait {shlex.quote(batch.name)}")


def _see_through(desk: Desk, batch: Batch, out: Path | None, as_json: bool) -> None:
    interrupted = False
    try:
        follow(desk, batch)
    except KeyboardInterrupt:
        interrupted = True
    desk.close()
    conclude(desk.db, batch, out=out, as_json=as_json, interrupted=interrupted)
