"""Live progress on standard error: a bar on a terminal, an occasional line in a log."""

import time

from rich.progress import BarColumn, MofNCompleteColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from redraft.batches.desk import Desk
from redraft.cli import terminal
from redraft.store import batches, roster
from redraft.store.batches import Batch, Progress

_LOG_SECONDS = 10
_NO_WORKER_SECONDS = 3


def follow(desk: Desk, batch: Batch) -> None:
    """Return when the batch has ended or paused."""
    columns = SpinnerColumn(), BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn()
    text = TextColumn("{task.description}", markup=False)
    started = logged_at = time.monotonic()
    logged, told = None, set()
    with Bar(*columns, text, console=terminal.err, transient=True, disable=not terminal.err.is_terminal) as bar:
        task = bar.add_task("")
        while True:
            asked_at = time.monotonic()
            progress = batches.progress(desk.db, batch)
            if progress.settled:
                return
            done, now = progress.jobs - progress.unfinished, time.monotonic()
            bar.update(task, total=progress.jobs, completed=done, description=_describe(progress))
            if bar.disable and now - logged_at > _LOG_SECONDS and progress != logged:
                logged, logged_at = progress, now
                terminal.note(f"{done:,}/{progress.jobs:,} done: {_describe(progress)}")
            if (notice := _notice(desk, batch, now - started)) and notice not in told:
                told.add(notice)
                terminal.note(notice, "yellow")
            # Counting a large batch takes a while; it never gets more than a tenth of the time.
            time.sleep(min(10 * (now - asked_at), 5))
            desk.nap(0.2)


def _describe(progress: Progress) -> str:
    counts = {
        "running": progress.running,
        "waiting": progress.waiting,
        "passed": progress.passed,
        "unresolved": progress.unresolved,
        "failed": progress.failed,
    }
    told = [f"{count:,} {name}" for name, count in counts.items() if count]
    return ", ".join([*told, f"cost {terminal.dollars(progress.cost_usd)}"])


def _notice(desk: Desk, batch: Batch, waited: float) -> str | None:
    if desk.is_watching(batch):
        return "Another process is running this batch; watching it."
    if waited > _NO_WORKER_SECONDS and (queues := roster.unserved(desk.db, batch.id)):
        return f"No worker serves the {', '.join(queues)} queue; start one with `redraft worker`."
    if waited > _NO_WORKER_SECONDS and (why := batches.backoff_cause(desk.db, batch)):
        return f"Waiting to try again: {why}"
    return None
