"""The command line. Each command imports what it needs when it runs, so that `--help` answers at once."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

SOME_DID_NOT_PASS = 1
BAD_INPUT = 2
NEEDS_A_PERSON = 3
INTERRUPTED = 130

app = typer.Typer(
    help="Checked answers from language models: the model acts, code checks, the model fixes what failed.",
    epilog="Exit status: 0 all passed, 1 some did not, 2 bad input or set-up, 3 paused, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _set_sandbox(value: str | None) -> None:
    """As its variable, which every process that the command starts then reads too."""
    if value:
        os.environ["REDRAFT_SANDBOX"] = value


File = Annotated[Path, typer.Argument(metavar="FILE", help="A job file: YAML, JSON, JSON Lines, CSV, TSV or xlsx.")]
BatchName = Annotated[str, typer.Argument(metavar="BATCH", help="A batch's name, or its job file.")]
JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job's id, BATCH/ID, or the start of its job_id.")]
Either = Annotated[str, typer.Argument(metavar="BATCH|JOB", help="A batch, or one job.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the results here: .jsonl, .csv or .tsv.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON Lines to standard output, and nothing else.")]
Model = Annotated[
    str | None, typer.Option(metavar="NAME", help="anthropic:ID, openai:ID or local:NAME, in place of the jobs' own.")
]
Named = Annotated[str | None, typer.Option(metavar="NAME", help="The batch's name, if not the file's.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Start every job anew, instead of resuming.")]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Take only the first N jobs, as a pilot.")]
MaxUsd = Annotated[
    float | None, typer.Option(metavar="USD", help="The most that the batch may spend in all. At the cap it pauses.")
]
Sandbox = Annotated[
    str | None,
    typer.Option(metavar="auto|none", callback=_set_sandbox, help="`none` runs a model's code with all your rights."),
]
Imports = Annotated[
    list[str] | None, typer.Option("--import", metavar="FILE", help="A file or module with checks; repeatable.")
]
Address = Annotated[str, typer.Option(help="Where Flower listens. Any but loopback needs REDRAFT_FLOWER_PASSWORD.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="Flower's port.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Validate, show a prompt and a cost range; run nothing.")]
Concurrency = Annotated[int | None, typer.Option(metavar="N", min=1, max=1000, help="Model calls at once (8).")]


@app.command()
def run(
    file: File,
    out: Out = None,
    json: Json = False,
    model: Model = None,
    concurrency: Concurrency = None,
    batch: Named = None,
    fresh: Fresh = False,
    limit: Limit = None,
    max_usd: MaxUsd = None,
    dry_run: DryRun = False,
    sandbox: Sandbox = None,
) -> None:
    """Run a job file and wait for it. Run it again to resume."""
    from redraft.cli import previewing, running

    order = running.Order(file, model=model, batch=batch, fresh=fresh, limit=limit, max_usd=max_usd)
    if dry_run:
        previewing.preview(order, out=out, as_json=json)
    else:
        running.run(order, out=out, as_json=json, concurrency=concurrency)


@app.command()
def submit(
    file: File,
    json: Json = False,
    model: Model = None,
    batch: Named = None,
    fresh: Fresh = False,
    limit: Limit = None,
    max_usd: MaxUsd = None,
) -> None:
    """Hand a job file to the workers on REDRAFT_BROKER_URL."""
    from redraft.cli import running

    running.submit(
        running.Order(file, model=model, batch=batch, fresh=fresh, limit=limit, max_usd=max_usd), as_json=json
    )


@app.command()
def wait(batch: BatchName, out: Out = None, json: Json = False, sandbox: Sandbox = None) -> None:
    """Wait until a batch ends or pauses."""
    from redraft.cli import running

    running.wait(batch, out=out, as_json=json)


@app.command()
def results(batch: BatchName, out: Out = None, json: Json = False) -> None:
    """Give a batch's results as they stand."""
    from redraft.cli import looking

    looking.show_results(batch, out=out, as_json=json)


@app.command()
def status(batch: Annotated[str | None, typer.Argument(metavar="[BATCH]")] = None, json: Json = False) -> None:
    """Count the jobs of every batch, or of one."""
    from redraft.cli import looking

    looking.show_status(batch, as_json=json)


@app.command()
def show(
    job: JobName,
    json: Json = False,
    full: Annotated[bool, typer.Option("--full", help="Also print every prompt and reply.")] = False,
) -> None:
    """Tell a job's story, step by step."""
    from redraft.cli import looking

    looking.show_job(job, as_json=json, full=full)


@app.command()
def apply(job: JobName) -> None:
    """Write a passed job's edits to its folder."""
    from redraft.cli import looking

    looking.apply(job)


@app.command()
def retry(
    target: Either,
    model: Model = None,
    max_usd: MaxUsd = None,
    out: Out = None,
    json: Json = False,
    sandbox: Sandbox = None,
) -> None:
    """Give the jobs that did not pass a new round of attempts."""
    from redraft.cli import running

    running.retry(target, model=model, max_usd=max_usd, out=out, as_json=json)


@app.command()
def resume(
    batch: BatchName, max_usd: MaxUsd = None, out: Out = None, json: Json = False, sandbox: Sandbox = None
) -> None:
    """Let a paused batch go on."""
    from redraft.cli import running

    running.resume(batch, max_usd=max_usd, out=out, as_json=json)


@app.command()
def cancel(target: Either) -> None:
    """Stop a batch's unfinished jobs, or one job."""
    from redraft.cli import looking

    looking.cancel(target)


@app.command()
def worker(
    queues: Annotated[
        str, typer.Option(metavar="LIST", help="The queues to serve, with commas between.")
    ] = "model,check,control",
    concurrency: Concurrency = None,
    imports: Imports = None,
    sandbox: Sandbox = None,
) -> None:
    """Run jobs from REDRAFT_BROKER_URL until stopped."""
    from redraft.cli import serving

    serving.serve(queues, concurrency, imports or [])


@app.command()
def up(
    workers: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Worker processes.")] = 1,
    concurrency: Concurrency = None,
    imports: Imports = None,
    sandbox: Sandbox = None,
    address: Address = "127.0.0.1",
    port: Port = 5555,
) -> None:
    """Run Redis, workers and Flower on this machine until stopped."""
    from redraft.cli import local_fleet

    options = [("concurrency", concurrency), *(("import", name) for name in imports or [])]
    worker_args = [f"--{name}={value}" for name, value in options if value]
    local_fleet.up(workers=workers, worker_args=worker_args, address=address, port=port)


@app.command()
def flower(address: Address = "127.0.0.1", port: Port = 5555) -> None:
    """Serve Flower, to watch the workers on REDRAFT_BROKER_URL."""
    from redraft.cli import serving

    serving.serve_flower(address, port)


@app.command()
def prune(
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, max=36_500, help="Since the job ended.")],
    jobs: Annotated[bool, typer.Option("--jobs", help="Delete those jobs and their results too.")] = False,
) -> None:
    """Delete the traces of old jobs."""
    from redraft.cli import looking

    looking.prune(older_than, jobs_too=jobs)


@app.command()
def doctor(json: Json = False) -> None:
    """Say what is set up wrong."""
    from redraft.cli import diagnosing

    diagnosing.doctor(as_json=json)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="redraft")
    except SystemExit as ending:
        if ending.code != INTERRUPTED:
            raise
        # All is saved. A normal exit would wait for a local model to finish its token.
        sys.stdout.flush()
        os._exit(INTERRUPTED)
    except Exception as error:
        from redraft.cli.terminal import complain

        if not complain(error):
            raise
        sys.exit(BAD_INPUT)
