"""The commands that a person answers a job with."""

from pathlib import Path
from typing import Annotated

import typer

from redraft.cli.commands.options import JobName, Json, Out, Sandbox
from redraft.cli.output import Output

app = typer.Typer()

Note = Annotated[str, typer.Option(metavar="TEXT", help="An answer or a reason, which the model sees.")]
Id = Annotated[str | None, typer.Option("--id", metavar="ID", help="Answer this request, and no later one.")]


@app.command()
def approve(
    job: JobName, note: Note = "", id: Id = None, out: Out = None, json: Json = False, sandbox: Sandbox = None
) -> None:
    """Let a job's effect run, or answer its question."""
    from redraft.cli import runs

    runs.answer(job, Output(out, json), approve=True, note=note, approval_id=id)


@app.command()
def reject(
    job: JobName, note: Note = "", id: Id = None, out: Out = None, json: Json = False, sandbox: Sandbox = None
) -> None:
    """Refuse a job's effect. The job goes on without it."""
    from redraft.cli import runs

    runs.answer(job, Output(out, json), approve=False, note=note, approval_id=id)


@app.command()
def correct(
    job: Annotated[
        str, typer.Argument(metavar="JOB|FILE.xlsx", help="A job, or a workbook with its review sheet filled in.")
    ],
    answer: Annotated[Path | None, typer.Option(metavar="FILE", help="The right answer; - is standard input.")] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Let the answer stand even if its checks fail.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why; it is kept with the job.")] = "",
    json: Json = False,
    sandbox: Sandbox = None,
) -> None:
    """Give a job your own answer, which goes through its checks."""
    from redraft.cli import reviews

    reviews.correct(job, file=answer, accept=accept, note=note, as_json=json)
