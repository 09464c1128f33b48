"""The command line."""

import atexit
import gc
import os
import resource
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

from redraft.checks.custom import imports
from redraft.cli import streams
from redraft.cli.commands import approvals, fleet, jobs, memory, repairs, reports
from redraft.cli.constants import BAD_INPUT, INTERRUPTED

_START_UP_SECONDS = 5
# macOS allows no more.
_OPEN_FILES = 10_240

app = typer.Typer(
    help="Checked answers from language models: the model acts, code checks, the model fixes what failed.",
    epilog="Exit status: 0 all passed, 1 some did not, 2 bad input or set-up, 3 needs a person, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for group in (jobs, repairs, approvals, reports, memory, fleet):
    app.add_typer(group.app)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("redraft"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    _collect_seldom()
    _stop_on_signals()
    _allow_more_open_files()
    streams.guard()
    try:
        _run()
    except Exception as error:
        from redraft.cli.terminal import complain

        if not complain(error):
            raise
        sys.exit(BAD_INPUT)


def _run() -> None:
    try:
        app(prog_name="redraft")
    except SystemExit as system_exit:
        if system_exit.code != INTERRUPTED:
            streams.require_written()
            raise
        # All is saved. A normal exit would wait for a local model to finish its token.
        sys.stdout.flush()
        os._exit(INTERRUPTED)


def _stop_on_signals() -> None:
    """As on Ctrl-C, but only once: a service manager and `up` may both send one, and a second would end the grace."""
    first = threading.Lock()

    def interrupt(*_: object) -> None:
        if first.acquire(blocking=False):
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    # A closed terminal, unless under nohup. By way of SIGTERM, for which a web server has a handler of its own.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _allow_more_open_files() -> None:
    """Each call under way takes one, and a shell may start with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 < hard < _OPEN_FILES else _OPEN_FILES, hard))


def _collect_seldom() -> None:
    """What imports make stays. By default it is searched for garbage again and again."""
    gc.set_threshold(50_000, 50)
    gc.disable()
    timer = threading.Timer(_START_UP_SECONDS, _start_collecting)
    timer.daemon = True
    timer.start()
    atexit.register(_skip_last_collection, timer)


def _start_collecting() -> None:
    """Only among what is made from now on, or every thread would stand still while the SDK is searched."""
    gc.freeze()
    gc.enable()


def _skip_last_collection(start_up: threading.Timer) -> None:
    """It is a fifth of a short run. Only users' code may need it, to flush a file that was left open."""
    start_up.cancel()
    (gc.unfreeze if imports.was_used.is_set() else gc.freeze)()
