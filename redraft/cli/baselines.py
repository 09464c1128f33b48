"""`baseline`: what a job file's checks say before any model is called."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import typer
from rich.text import Text

from redraft.cli import terminal
from redraft.cli.constants import BAD_INPUT, SOME_DID_NOT_PASS
from redraft.cli.runs import prepare_output
from redraft.cli.terminal import plain
from redraft.cli.trace import render_verdicts
from redraft.jobs.baseline import Baseline, baselines_of
from redraft.schemas import exact_json
from redraft.schemas.text import plural
from redraft.settings import Settings
from redraft.workspace.snapshot import left_behind

_PATHS_SHOWN = 20
# What is said of each outcome, its style, and its exit status.
_OUTCOMES = {
    "passes": ("passes as it stands", "green", 0),
    "fails": ("fails, and a model would be asked to fix this", "yellow", SOME_DID_NOT_PASS),
    "check_error": ("cannot be checked", "red", BAD_INPUT),
    "not_checked": ("has only checks that call a model", "dim", 0),
    "no_baseline": ("has no workspace or draft to start from, so there is nothing to check", "dim", 0),
}


def show(file: Path, *, encoding: str | None, limit: int | None, as_json: bool) -> None:
    prepare_output(as_json)
    settings, status, told = Settings.load(), 0, set()
    own_files = {settings.home, *settings.database_files, file.resolve()}
    behind_of = cache(lambda folder, *include: left_behind(folder, own_files, include))
    for number, baseline in enumerate(baselines_of(settings, file, encoding=encoding, limit=limit), 1):
        job = baseline.job
        behind = behind_of(*(workspace := (job.workspace, *job.include))) if job.workspace else {}
        status = max(status, _OUTCOMES[baseline.outcome][2])
        if as_json:
            terminal.print_json([exact_json.dumps(_as_json(baseline, behind))])
            continue
        for line in _tell(baseline, job.id or f"job {number}"):
            terminal.out.print(line)
        if job.workspace and workspace not in told:
            told.add(workspace)
            for line in _render_left_behind(job.workspace, behind):
                terminal.out.print(line)
    raise typer.Exit(status)


def _as_json(baseline: Baseline, behind: Mapping[str, str]) -> dict[str, Any]:
    start = baseline.start
    return {
        "id": baseline.job.id,
        "outcome": baseline.outcome,
        "detail": baseline.error,
        "signal": start.signal.model_dump() if start and start.checked and baseline.outcome != "not_checked" else None,
        "skipped": baseline.skipped,
        "left_behind": behind,
    }


def _tell(baseline: Baseline, name: str) -> Iterator[Text]:
    words, style, _ = _OUTCOMES[baseline.outcome]
    yield Text.assemble(plain(f"{name} ", "bold"), (words, style))
    if baseline.start:
        yield from render_verdicts(baseline.start.verdicts)
    if baseline.error:
        yield plain(f"    check_error: {baseline.error}")
    if baseline.start and baseline.skipped:
        yield plain(f"    Not run, since a model would be called: {', '.join(baseline.skipped)}", "dim")


def _render_left_behind(folder: Path, behind: Mapping[str, str]) -> Iterator[Text]:
    yield plain(f"{'Stayed' if behind else 'Nothing stayed'} behind in {folder}", "bold")
    by_reason: dict[str, list[str]] = {}
    for path, why in sorted(behind.items()):
        by_reason.setdefault(why, []).append(path)
    for why, paths in by_reason.items():
        more = f", and {plural(len(paths) - _PATHS_SHOWN, 'other')}" if len(paths) > _PATHS_SHOWN else ""
        yield plain(f"    {why}: {', '.join(paths[:_PATHS_SHOWN])}{more}")
