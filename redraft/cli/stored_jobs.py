"""The commands that need the database and no worker: results, status, show, cancel and prune."""

import shlex
from contextlib import closing

from rich.table import Table
from sqlalchemy import ColumnElement

from redraft.cli import terminal
from redraft.cli.output import Output
from redraft.cli.summary import conclude, missing_worker, unknown_cost
from redraft.cli.terminal import plain
from redraft.cli.trace import render
from redraft.formats.export import require_writable
from redraft.formats.output_files import require_not_input
from redraft.jobs import relocation
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, RedraftError, SetupError
from redraft.schemas.tables import jobs
from redraft.schemas.text import dollars, plural
from redraft.settings import Settings
from redraft.store import approvals, batches, job_control, job_files, results, retention, traces, waves, worker_groups
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.store.engines import default_file

_COUNTS = ("jobs", "queued", "running", "waiting", "passed", "accepted", "unresolved", "failed", "cancelled")


def show_results(name: str, output: Output) -> None:
    if out := output.file:
        require_writable(out)
    with open_database() as db:
        if out:
            require_not_input(out, job_files.inputs(db), "--out")
        conclude(db, batches.find(db, name), output, every_job=not out)


def show_status(name: str | None, *, as_json: bool) -> None:
    if not name and not has_database(Settings.load()):
        terminal.note("No batches yet. `redraft run FILE` starts one.")
        return
    with open_database() as db:
        listed = [batches.find(db, name)] if name else batches.listing(db)
        counted = [batches.progress(db, batch) for batch in listed]
        if as_json:
            terminal.print_json(exact_json.dumps(progress.model_dump()) for progress in counted)
            return
        unserved = {b.name: worker_groups.unserved(db, b.id) for b in listed if not batches.is_settled(db, b)}
        asking = {b.name for b in listed if approvals.pending(db, 1, b.id)}
    shown = [name for name in _COUNTS if name in ("jobs", "passed") or any(getattr(p, name) for p in counted)]
    table = Table(box=None, pad_edge=False)
    table.add_column("batch", overflow="fold")
    for heading in (*shown, "cost"):
        table.add_column(heading, justify="right", no_wrap=True)
    for progress in counted:
        table.add_row(plain(progress.batch), *(f"{getattr(progress, n):,}" for n in shown), dollars(progress.cost_usd))
    terminal.out.print(table)
    for progress in counted:
        if progress.removed_usd:
            removed = f"Jobs that were replaced, removed or pruned count for {dollars(progress.removed_usd)} more."
            terminal.out.print(plain(f"{progress.batch}: {removed}"))
        if progress.unknown_usd:
            terminal.out.print(plain(f"{progress.batch}: {unknown_cost(progress.unknown_usd)}"))
        if queues := unserved.get(progress.batch):
            terminal.out.print(plain(f"{progress.batch} is waiting for {missing_worker(queues)}", "yellow"))
        if progress.waiting_for:
            terminal.out.print(plain(f"{progress.batch} is waiting to try again: {progress.waiting_for}", "yellow"))
        if progress.awaiting:
            terminal.out.print(plain(f"{progress.batch} is waiting for {progress.awaiting}", "yellow"))
        if progress.batch in asking:
            asked = f"your approval: `redraft results {shlex.quote(progress.batch)}` shows the requests"
            terminal.out.print(plain(f"{progress.batch} is waiting for {asked}", "magenta"))
        if progress.paused:
            terminal.out.print(plain(f"{progress.batch} is paused: {progress.paused}", "magenta"))


def show_job(name: str, *, as_json: bool, full: bool) -> None:
    with open_database() as db:
        stored = results.find(db, name)
        if as_json:
            terminal.print_json([exact_json.dumps(traces.whole(db, stored.result.job_id))])
        else:
            for line in render(stored, results.trace(db, stored.result.job_id), full=full):
                terminal.out.print(line)


def cancel(name: str) -> None:
    with open_database() as db:
        batch, which = find_target(db, name)
        if which.compare(jobs.c.batch_id == batch.id):
            job_files.give_up_adding(db, batch)
        terminal.out.print(f"Cancelled {plural(job_control.cancel(db, which), 'job')}.")
        if waves.exist(db):
            _cancel_waves(db, batch)


def _cancel_waves(db: Database, batch: Batch) -> None:
    """No worker may be alive to do it. All else is left to workers: this shell may lack their keys and prices."""
    from redraft.models.providers import ConnectedModels
    from redraft.workers.wave_poller import cancel_wave

    waves.poll_now(db, batch.id)
    models = ConnectedModels()
    for wave in waves.unwanted(db, batch.id):
        try:
            cancel_wave(db, wave, models)
        except RedraftError as error:
            terminal.note(f"{wave.remote_id} could not be cancelled from here, so a worker will try: {error}", "yellow")
    if awaiting := batches.progress(db, batch).awaiting:
        terminal.note(f"There are {awaiting}. `redraft wait` records what they cost.")


def prune(days: float, *, jobs_too: bool) -> None:
    with open_database() as db:
        pruned = retention.prune(db, days, jobs_too=jobs_too)
    counts = (plural(pruned.steps, "step"), plural(pruned.jobs, "job"), plural(pruned.files, "stored file"))
    terminal.out.print(f"Deleted {', '.join(counts)}.")


def find_target(db: Database, name: str, *, only_listed: bool = False) -> tuple[Batch, ColumnElement[bool]]:
    """A batch or else a job, as its batch and a condition on jobs."""
    try:
        batch = batches.find(db, name)
    except InputError as no_batch:
        try:
            stored = results.find(db, name)
        except InputError as no_job:
            raise InputError(f"{no_batch}\n{no_job}") from None
        if only_listed and not stored.is_listed:
            raise InputError(
                "this job is not among its batch's results: for an agent's job, retry its parent; "
                "for one that was replaced or taken out, run its file again"
            ) from None
        return stored.batch, jobs.c.id == stored.result.job_id
    return batch, jobs.c.batch_id == batch.id


def require_database() -> Settings:
    """Looking for a job in the wrong folder should not leave an empty home there."""
    settings = Settings.load()
    if not has_database(settings):
        raise SetupError(f"nothing has been run in {settings.home}; go to the folder where it was, or set REDRAFT_HOME")
    return settings


def has_database(settings: Settings) -> bool:
    return bool(settings.database_url) or default_file(settings).exists()


def open_database() -> closing[Database]:
    db = Database(require_database())
    relocation.follow_database(db)
    return closing(db)
