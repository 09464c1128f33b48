"""`run --dry-run`."""

from contextlib import closing
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path

from redraft.cli import terminal
from redraft.cli.runs import FileOptions, prepare_output
from redraft.cli.stored_jobs import has_database
from redraft.cli.terminal import plain
from redraft.jobs import duplicates, files
from redraft.jobs import preview as previews
from redraft.jobs.submission import read_cap, require_prices
from redraft.schemas import exact_json
from redraft.schemas.text import dollars, plural, some_of
from redraft.settings import Settings
from redraft.store import batches, finished, reruns
from redraft.store.database import Database
from redraft.store.reruns import Rerun

_PATHS_SHOWN = 30


def preview(file: Path, options: FileOptions, *, out: Path | None, as_json: bool) -> None:
    prepare_output(as_json, out)
    settings = Settings.load()
    given = {name: getattr(options, name) for name in ("encoding", "model", "batch_api", "limit")}
    with files.unstored(settings, file, out=out, **given) as (db, loaded):
        require_prices(read_cap(options.max_usd), loaded, settings)
        found = previews.preview(settings, db, loaded, _earlier_costs(settings, loaded))
        if as_json:
            terminal.print_json([exact_json.dumps(asdict(found) | {"prompt": found.prompt.model_dump()})])
        else:
            _print(found)
            _print_rerun(_rerun(settings, loaded, options))


def _earlier_costs(settings: Settings, file: files.JobFile) -> list[Decimal]:
    if not has_database(settings):
        return []
    with closing(Database(settings)) as db:
        return finished.costs_of_alike(db, str(file.path), next(iter(file.jobs)).spec)


def _rerun(settings: Settings, file: files.JobFile, options: FileOptions) -> Rerun:
    if options.fresh or not has_database(settings):
        return Rerun()
    with closing(Database(settings)) as db:
        if not (batch := batches.existing(db, options.batch, file.path)):
            return Rerun()
        return reruns.of_file(db, batch, str(file.path), duplicates.matched(db, batch, file).jobs.pages())


def _print_rerun(jobs: Rerun) -> None:
    counts = {
        "Left as they have ended, at no cost": jobs.ended,
        "Checked again, and repaired if the model's answer fails": jobs.reopened,
        "Run again, effects included, since their plan or agents changed": jobs.restarted,
        "Started anew, since their task or sources changed": jobs.replaced,
        "Taken out of the results, since this run does not list them": jobs.removed,
        "Of all those, losing a person's answer": jobs.uncorrected,
    }
    if lines := [f"  {what}: {plural(count, 'job')}" for what, count in counts.items() if count]:
        terminal.out.print(plain("\n".join(["That is for all of its jobs, and some have been run before.", *lines])))


def _print(found: previews.Preview) -> None:
    show = terminal.out.print
    if found.plan:
        show(plain(f"The first job's plan, which calls a model only to be repaired: {', '.join(found.plan)}"))
    else:
        show(plain("The first job's prompt, before any baseline's signal is added:\n", "bold"))
        show(plain(f"{found.prompt.system}\n", "dim"))
        show(plain(f"{found.prompt.user}\n"))
    for one in found.prompt.attachments:
        show(plain(f"Attached: {one.name}, {plural(one.pages, 'page')}, about {one.tokens:,} tokens"))
    for cause in found.unreadable[:_PATHS_SHOWN]:
        show(plain(f"This job would fail: {cause}", "yellow"))
    if found.prompt.tools:
        show(plain(f"Offered to the model: {', '.join(tool.name for tool in found.prompt.tools)}"))
    if found.protected:
        show(plain(f"Protected in its workspace: {some_of(found.protected, _PATHS_SHOWN)}"))
    show(plain(f"{plural(found.jobs, 'job')}, all valid, for {', '.join(found.models)}. Nothing was run.", "bold"))
    if not found.plan:
        show(plain(f"A first prompt has about {found.prompt_tokens:,} tokens."))
    if found.agents and not found.earlier_jobs:
        show(plain(f"What its agents spend is not counted: {', '.join(found.agents)}.", "yellow"))
    if found.cost_usd_low is None or found.cost_usd_high is None:
        show(plain("Cost: unknown, because a model has no known price."))
    else:
        basis = f"going by {plural(found.earlier_jobs, 'earlier job')} of this file"
        guess = "at a guess; after a pilot with --limit, it goes by that"
        show(plain(f"Likely cost: {dollars(found.cost_usd_likely)}, {basis if found.earlier_jobs else guess}.", "bold"))
        show(
            plain(
                f"Cost: from about {dollars(found.cost_usd_low)}, if all pass at once with replies of "
                f"{previews.SHORT_REPLY_TOKENS} tokens, to about {dollars(found.cost_usd_high)}, "
                f"if all use every attempt with replies of {previews.LONG_REPLY_TOKENS:,}."
            )
        )
