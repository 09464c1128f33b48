"""The commands that set jobs going: run, submit, wait, retry, resume, approve and reject."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from redraft.cli import terminal
from redraft.cli.output import Output
from redraft.cli.progress import follow
from redraft.cli.stored_jobs import find_target, require_database
from redraft.cli.summary import conclude, request_lines, summing_up
from redraft.formats.export import require_writable
from redraft.formats.output_files import require_not_input
from redraft.jobs.submission import Submitter, read_cap
from redraft.models import providers
from redraft.schemas.errors import SetupError
from redraft.schemas.model_spec import split_ladder, stored
from redraft.schemas.text import dollars, plural
from redraft.settings import Settings
from redraft.store import approvals, batches, budgets, job_control, job_files, results
from redraft.store.batches import Batch


@dataclass(frozen=True)
class FileOptions:
    """What the command line says about a job file."""

    encoding: str | None
    model: str | None
    batch: str | None
    fresh: bool
    limit: int | None
    max_usd: float | None
    batch_api: bool = False


def run(file: Path, options: FileOptions, output: Output, concurrency: int | None) -> None:
    with open_submitter(Settings.load(), output.as_json, output.file, concurrency) as submitter:
        batch = submit_file(submitter, file, options, output.file)
        _follow_to_end(submitter, batch, output, submitted=batches.progress(submitter.db, batch).jobs)


def submit(file: Path, options: FileOptions, *, as_json: bool) -> None:
    settings = Settings.load()
    if not settings.broker_url:
        raise SetupError(
            "`submit` hands jobs to workers: set REDRAFT_BROKER_URL, or use `redraft run` to run them here"
        )
    with open_submitter(settings, as_json) as submitter:
        batch = submit_file(submitter, file, options, None)
        if as_json:
            terminal.print_json(result.to_json() for result in results.of_batch(submitter.db, batch))
        else:
            terminal.out.print(terminal.plain(batch.name))
        _print_submitted(submitter, batch)


def wait(name: str, output: Output) -> None:
    with open_submitter(require_database(), output.as_json, output.file) as submitter:
        batch = batches.find(submitter.db, name)
        if not batches.is_settled(submitter.db, batch):
            submitter.ensure_served(batch)
        _follow_to_end(submitter, batch, output)


def resume(name: str, output: Output, *, max_usd: float | None, release_unknown: bool) -> None:
    with open_submitter(require_database(), output.as_json, output.file) as submitter:
        batch = batches.find(submitter.db, name)
        _note_unread(name)
        submitter.cap(batch, read_cap(max_usd))
        if release_unknown:
            released = budgets.release_unknown(submitter.db, batch.id)
            terminal.note(f"Released {dollars(released)} that was held for calls whose outcome is unknown.")
        submitter.resume(batch)
        _carry_on(submitter, batch, output)


def retry(name: str, output: Output, *, model: str | None, note: str, max_usd: float | None) -> None:
    with open_submitter(require_database(), output.as_json, output.file) as submitter:
        batch, which = find_target(submitter.db, name, only_listed=True)
        _note_unread(name)
        ladder = split_ladder([model]) if model else []
        for named in ladder:
            providers.parse(named)
        submitter.preflight(ladder)
        hint = approvals.require_note(note)
        submitter.cap(batch, read_cap(max_usd), ladder)
        if ladder and batches.progress(submitter.db, batch).unfinished:
            terminal.note("Unfinished jobs keep their model. To change it, `redraft cancel` them first.", "yellow")
        retried = job_control.retry(submitter.db, which, {"model": list(map(stored, ladder))} if ladder else {}, hint)
        terminal.note(f"Retrying {plural(retried, 'job')}.")
        submitter.resume(batch)
        _carry_on(submitter, batch, output)


def answer(name: str, output: Output, *, approve: bool, note: str, approval_id: str | None) -> None:
    with open_submitter(require_database(), output.as_json, output.file) as submitter:
        found = results.find(submitter.db, name)
        request = approvals.answer(
            submitter.db, found.result.job_id, approve=approve, note=note, approval_id=approval_id
        )
        terminal.note("\n".join(["Approved:" if approve else "Rejected:", *request_lines(request)]))
        submitter.ensure_served(found.batch)
        _carry_on(submitter, found.batch, output)


def prepare_output(as_json: bool, out: Path | None = None) -> None:
    if as_json:
        terminal.reserve_stdout()
    if out:
        require_writable(out)
    terminal.show_warnings()


@contextmanager
def open_submitter(
    settings: Settings, as_json: bool, out: Path | None = None, concurrency: int | None = None
) -> Iterator[Submitter]:
    prepare_output(as_json, out)
    with closing(Submitter(settings, concurrency)) as submitter:
        if out:
            require_not_input(out, job_files.inputs(submitter.db), "--out")
        try:
            yield submitter
        except KeyboardInterrupt:
            submitter.interrupt()
            raise


def submit_file(submitter: Submitter, file: Path, options: FileOptions, out: Path | None) -> Batch:
    batch = submitter.submit_file(
        file,
        name=options.batch,
        encoding=options.encoding,
        model=options.model,
        batch_api=options.batch_api,
        out=out,
        limit=options.limit,
        max_usd=options.max_usd,
        fresh=options.fresh,
    )
    note_broker_outage(submitter)
    return batch


def note_broker_outage(submitter: Submitter) -> None:
    if (cause := submitter.broker_outage) is not None:
        terminal.note(f"Redis cannot be reached ({cause}). The jobs are saved, and start when it is back.", "yellow")


def _note_unread(name: str) -> None:
    if os.path.isfile(name):  # noqa: PTH113 (Path raises for a name that is too long)
        terminal.note(f"This does not read {name}. If you have edited it, `redraft run` it first.")


def _carry_on(submitter: Submitter, batch: Batch, output: Output) -> None:
    """With no fleet, nobody else would do the work, so the command stays to do it."""
    if submitter.settings.broker_url and not (output.file or output.as_json):
        _print_submitted(submitter, batch)
    else:
        _follow_to_end(submitter, batch, output)


def _print_submitted(submitter: Submitter, batch: Batch) -> None:
    progress = batches.progress(submitter.db, batch)
    counts = f"{plural(progress.jobs, 'job')}, {progress.unfinished:,} to run"
    terminal.note(f"{counts}. To follow them: redraft wait {shlex.quote(batch.name)}")


def _follow_to_end(submitter: Submitter, batch: Batch, output: Output, *, submitted: int = 0) -> None:
    interrupted = not follow_and_close(submitter, batch)
    with summing_up(interrupted, batch, output):
        conclude(submitter.db, batch, output, interrupted=interrupted, submitted=submitted)


def follow_and_close(submitter: Submitter, batch: Batch, on_poll: Callable[[], None] = lambda: None) -> bool:
    """Follow a batch, and close the submitter. False after a Ctrl-C."""
    try:
        follow(submitter, batch, on_poll)
    except KeyboardInterrupt:
        submitter.interrupt()
        if submitter.settings.broker_url:
            terminal.note(f"The workers go on. To stop them: redraft cancel {shlex.quote(batch.name)}", "yellow")
        return False
    submitter.close()
    return True
