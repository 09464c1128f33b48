"""The `report` command: the figures as tables, as JSON and as a page."""

import threading
from pathlib import Path

from rich.table import Table

from redraft.cli import terminal
from redraft.cli.report_tables import render
from redraft.cli.stored_jobs import open_database
from redraft.formats.output_files import require_not_input
from redraft.report.builder import build
from redraft.report.figures import ReportFigures
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.store import batches, job_files
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.workspace.writer import replacing

SILENT_SECONDS = 2.0


def show_report(name: str | None, *, as_json: bool, html: Path | None, expected: str | None = None) -> None:
    with open_database() as db:
        if html:
            _require_replaceable(db, html)
        figures = _count(db, None if name is None else batches.find(db, name), expected)
    if html:
        _write_page(figures, html)
    if as_json:
        terminal.print_json([exact_json.dumps(figures.model_dump())])
    else:
        for part in render(figures):
            terminal.out.print(part, soft_wrap=not isinstance(part, Table))
    if html:
        terminal.note(f"The report is in {html}.")


def _count(db: Database, batch: Batch | None, expected: str | None) -> ReportFigures:
    later = "" if expected else " Later reports build on this."
    notice = threading.Timer(SILENT_SECONDS, terminal.note, [f"Counting the jobs.{later}", "dim"])
    notice.start()
    try:
        return build(db, batch, expected)
    finally:
        notice.cancel()


def _require_replaceable(db: Database, file: Path) -> None:
    if file.exists() and not file.is_file():
        raise InputError(f"--html needs a file, and {file} is not one")
    require_not_input(file, job_files.inputs(db), "--html")


def _write_page(report: ReportFigures, file: Path) -> None:
    from redraft.dashboard.renderer import standalone

    try:
        with replacing(file.resolve()) as draft:
            draft.write_text(standalone(report), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
