"""The commands that measure what jobs came to."""

from pathlib import Path
from typing import Annotated

import typer

from redraft.cli.commands.options import Concurrency, Encoding, Expected, File, Fresh, Json, Limit, Sandbox

app = typer.Typer()

Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME", help="In place of the jobs' own. Repeat it to compare models instead."),
]
MaxUsd = Annotated[
    float | None, typer.Option(metavar="USD", help="The most that all arms may spend together. At the cap they pause.")
]


@app.command()
def report(
    batch: Annotated[
        str | None, typer.Argument(metavar="[BATCH]", help="A batch's name, or its job file. Without one, all batches.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Write the figures as one line of JSON.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write them as one page, with charts.")] = None,
    expected: Expected = None,
) -> None:
    """Say whether reflection pays, from the jobs that have ended."""
    from redraft.cli.report import show_report

    show_report(batch, as_json=json, html=html, expected=expected)


@app.command()
def compare(
    file: File,
    json: Json = False,
    models: Models = None,
    expected: Expected = None,
    concurrency: Concurrency = None,
    fresh: Fresh = False,
    limit: Limit = None,
    encoding: Encoding = None,
    max_usd: MaxUsd = None,
    sandbox: Sandbox = None,
) -> None:
    """Run a job file with each way to reflect, or with several models, and compare them."""
    from redraft.cli import comparison

    comparison.compare(
        file,
        models=models or [],
        expected=expected,
        limit=limit,
        encoding=encoding,
        max_usd=max_usd,
        fresh=fresh,
        concurrency=concurrency,
        as_json=json,
    )
