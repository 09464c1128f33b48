"""Starting the command line quickly: a new process, forked from one that has imported most of what it needs."""

import atexit
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import chdir
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path

LIBRARIES = [
    *("anthropic.resources", "openai.resources", "celery.app.base", "celery.worker.consumer", "alembic.command"),
    *("genai_prices.data", "httpx2", "jsonschema", "psycopg", "rich.progress", "sqlmodel", "typer", "yaml"),
    *("celery.app.amqp", "celery.app.control", "celery.backends.base", "celery.worker.components", "chardet"),
    *("httpcore2", "truststore", "sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql", "xlsxwriter"),
]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, *LIBRARIES, "redraft.client", "redraft.cli"])


@cache
def _start_server():
    """It imports from the folder that it starts in, and a test's folder may have `tests` of its own."""
    with chdir(Path(__file__).parents[1]):
        forkserver.ensure_running()


class Forked:
    """`python -m MODULE ARGS`, with the methods of `subprocess.Popen`. It writes to two open files."""

    def __init__(self, module, args, stdout, stderr):
        _start_server()
        # A connection is what multiprocessing can hand to another process.
        with Connection(os.dup(stdout.fileno())) as out, Connection(os.dup(stderr.fileno())) as err:
            arguments = (module, list(map(str, args)), dict(os.environ), [out, err])
            self._process = _context.Process(target=_main, args=arguments)
            self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    def send_signal(self, number):
        os.kill(self.pid, number)

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=60):
        self._process.join(timeout)
        assert self.poll() is not None, f"still running after {timeout} s"
        return self.poll()


def run_module(module, args, timeout):
    """What `subprocess.run` returns for `python -m MODULE ARGS`."""
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        process = Forked(module, args, stdout, stderr)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(args, status, *(Path(file.name).read_text() for file in (stdout, stderr)))


def _main(module, args, env, outputs):
    os.environ.clear()
    os.environ.update(env)
    for descriptor, output in enumerate(outputs, 1):
        os.dup2(output.fileno(), descriptor)
        output.close()
    # Whatever started the tests may ignore these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    sys.argv[1:], sys.path[0], tempfile.tempdir = args, str(Path.cwd()), None
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        # As the interpreter would, and multiprocessing does not.
        threading._shutdown()
        atexit._run_exitfuncs()
