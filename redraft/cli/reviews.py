"""`correct`: a person's answer to one job, or those in a workbook's review sheet."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer

from redraft.cli import terminal
from redraft.cli.constants import INTERRUPTED, NEEDS_A_PERSON, SOME_DID_NOT_PASS
from redraft.cli.output import Output
from redraft.cli.progress import follow
from redraft.cli.runs import open_submitter
from redraft.cli.stored_jobs import require_database
from redraft.cli.summary import print_interrupted, print_lines
from redraft.cli.trace import gists
from redraft.formats.review_sheet import NAME, Review, prefixed_columns, read_reviews
from redraft.formats.text import decode, read_text
from redraft.jobs.correction import correction_of
from redraft.jobs.submission import Submitter
from redraft.schemas.errors import InputError
from redraft.schemas.result import UNFINISHED, USABLE
from redraft.schemas.tables import jobs
from redraft.store import corrections, job_control, results
from redraft.store.approvals import require_note
from redraft.store.database import Database
from redraft.store.results import StoredJob

Action = tuple[StoredJob, Callable[[], object]]


def correct(name: str, *, file: Path | None, accept: bool, note: str, as_json: bool) -> None:
    with open_submitter(require_database(), as_json) as submitter:
        db = submitter.db
        # A job's id is often the name of its document.
        if file or accept or note or not name.lower().endswith(".xlsx"):
            stored = _find(db, name)
            actions = [_correcting(db, stored, _text_of(file, stored) if file else None, accept, note)]
        else:
            actions = _of_sheet(db, Path(name))
        for _, act in actions:
            act()
        raise typer.Exit(_follow(submitter, [stored for stored, _ in actions], as_json))


def _find(db: Database, name: str) -> StoredJob:
    try:
        return results.find(db, name)
    except InputError as error:
        if not os.path.isfile(name):  # noqa: PTH113 (Path raises for a name that is too long)
            raise
        if name.lower().endswith(".xlsx"):
            raise InputError(f"a workbook has its own columns for --answer, --accept and --note ({error})") from None
        raise InputError(f"answers are read only from a workbook that `--out FILE.xlsx` wrote ({error})") from None


def _text_of(file: Path, stored: StoredJob) -> str:
    text = decode("standard input", sys.stdin.buffer.read()) if str(file) == "-" else read_text(file, None)
    if stored.job.answer != "text" or stored.job.answer_file:
        return text
    # An editor ends a file with a line break, which is no part of a sentence.
    return text.replace("\r\n", "\n").removesuffix("\n")


def _correcting(db: Database, stored: StoredJob, text: str | None, accept: bool, note: str) -> Action:
    correction = correction_of(db, stored, text, accept=accept, note=note)
    return stored, partial(corrections.add, db, stored.result.job_id, correction, stored.result.cursor)


def _of_sheet(db: Database, file: Path) -> list[Action]:
    """All rows are read before any is acted on."""
    for name, ours in prefixed_columns(file).items():
        terminal.note(f"The column `{name}` is the rows' own, and is not read. Yours is `{ours}`.")
    if not (actions := list(filter(None, map(partial(_of_row, db), read_reviews(file))))):
        terminal.note(f"Nothing in the review sheet is new. Edits outside the sheet {NAME!r} are not read.")
    return actions


def _of_row(db: Database, row: Review) -> Action | None:
    """None for what an earlier reading of the sheet has done."""
    try:
        stored = results.get(db, row.job_id)
        if not row.is_about(stored.result):
            raise InputError(
                "its id and its job_id are of different jobs, as after sorting only some of the columns; "
                "undo that, or export the results again"
            )
        if not stored.is_listed:
            raise InputError("its job has started anew or left its file since the export; export the results again")
        if row.answer is None and not row.accept:
            return _hinting(db, stored, row)
        if not row.has_seen(stored.result):
            done = stored.history.correction and stored.history.correction.attempt.answer
            differs = not done or row.answer not in (None, done.text)
            if stored.result.status in USABLE:
                if differs:
                    terminal.note(
                        f"{row.place}: its job has been finished with another answer since, and is left so. "
                        f"To replace that: redraft correct {row.job_id[: results.SHORT_ID]} --answer FILE"
                    )
                return None
            if not (differs or row.accept) and not stored.history.unchecked:
                return None
            if done and differs:
                terminal.note(f"{row.place}: this replaces a correction that was made since the export.")
            if row.answer is None:
                raise InputError("the job's answer has changed since the export; write the one that you accept")
        return _correcting(db, stored, row.answer, row.accept, row.note)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None


def _hinting(db: Database, stored: StoredJob, row: Review) -> Action | None:
    if (hint := require_note(row.note)) == stored.history.inputs.hint:
        return None
    if hint in stored.history.earlier_hints:
        terminal.note(f"{row.place}: its note is not used, since the model has had it before.")
        return None
    if stored.result.status not in job_control.RETRIABLE:
        terminal.note(f"{row.place}: its note is not used, since only a job that did not pass takes a hint.")
        return None
    if stored.history.correction and not row.has_seen(stored.result):
        terminal.note(f"{row.place}: its note is not used, since it would drop a correction made since the export.")
        return None
    return stored, partial(job_control.retry, db, jobs.c.id == row.job_id, {}, hint)


def _follow(submitter: Submitter, changed: list[StoredJob], as_json: bool) -> int:
    """Returns the exit status, which is of these jobs alone."""
    job_ids, batches = [stored.result.job_id for stored in changed], {stored.batch for stored in changed}
    for batch in batches:
        submitter.ensure_served(batch)
    try:
        while len(results.settled(submitter.db, job_ids)) < len({*job_ids}):
            submitter.sleep(0.1)
    except KeyboardInterrupt:
        submitter.interrupt()
        for batch in batches:
            print_interrupted(batch, Output(None, as_json))
        return INTERRUPTED
    ended = [results.get(submitter.db, job_id).result for job_id in job_ids]
    if as_json:
        terminal.print_json(result.to_json() for result in ended)
    else:
        for result in ended:
            print_lines(terminal.out, [result])
            for line in gists(result.signal.findings if result.signal else []):
                terminal.out.print(line)
    # With no fleet, the rest of an unfinished batch has been started too, and its calls are being paid for.
    for batch in batches:
        if not submitter.settings.broker_url and not submitter.is_watching(batch):
            follow(submitter, batch)
    if any(result.status in UNFINISHED for result in ended):
        terminal.note("Its batch is paused, or it waits for an approval: see `redraft status`.", "magenta")
        return NEEDS_A_PERSON
    return 0 if all(result.status in USABLE for result in ended) else SOME_DID_NOT_PASS
