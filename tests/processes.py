"""Starting the command line quickly: a new process, forked from one that has imported most of what it needs."""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

LIBRARIES = [
    *("anthropic.resources", "openai.resources", "celery.app.base", "celery.worker.consumer", "alembic.command"),
    *("genai_prices.data", "httpx2", "jsonschema", "psycopg", "rich.progress", "sqlmodel", "typer", "yaml"),
]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, *LIBRARIES, "redraft.client"])


def run_module(module, args, timeout):
    """What `subprocess.run` returns for `python -m MODULE ARGS`."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _context.Process(target=_main, args=(module, list(map(str, args)), dict(os.environ), outputs))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"still running after {timeout} s"
        finally:
            process.kill()
        return subprocess.CompletedProcess(args, process.exitcode, *(output.read_text() for output in outputs))


def _main(module, args, env, outputs):
    os.environ.clear()
    os.environ.update(env)
    for descriptor, output in enumerate(outputs, 1):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv[1:], sys.path[0], tempfile.tempdir = args, str(Path.cwd()), None
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        # As the interpreter would, and multiprocessing does not.
        threading._shutdown()
        atexit._run_exitfuncs()
