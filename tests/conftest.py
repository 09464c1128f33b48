import gc
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from redraft import Client, Job
from redraft.settings import Settings
from redraft.store.database import Database
from redraft.testing import ScriptedServer
from tests.helpers import REDRAFT, SHOP, write
from tests.processes import Forked
from tests.services import Postgres, Redis

settings.register_profile(
    "seeded", phases=[Phase.generate], derandomize=True, max_examples=150, deadline=None, database=None
)
settings.load_profile("seeded")
gc.disable()


def pytest_runtest_setup():
    """With so many libraries loaded, a collection stalls a test for seconds, and its jobs run out of time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def closed_port():
    """The URL of a port that is ours, and where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, closed_port):
    """An empty folder, no credentials, and no way to reach a real provider."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AWS_", "AZURE_", "OPENAI_", "REDRAFT_", "CELERY_", "OTEL_", "VIRTUAL_ENV")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", closed_port)
    monkeypatch.setenv("OPENAI_BASE_URL", closed_port)
    # The SDK looks for a profile under the home folder. Downloaded models and packages stay where they are.
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def exits(isolated):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(exits):
    return lambda script, **options: exits.enter_context(ScriptedServer(script, **options))


@pytest.fixture
def solve():
    """Run one job on an embedded worker."""

    def solve(task="Write a word.", **fields):
        with Client() as client:
            return client.submit(Job(task=task, **fields)).wait(timeout=120)

    return solve


@pytest.fixture
def shop():
    return write("shop", SHOP)


@pytest.fixture
def spawn(exits):
    """Start the command line in the background, in a new interpreter."""
    # A shell's background job ignores Ctrl-C, and would pass that on to the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def spawn(*args, **options):
        process = subprocess.Popen([*REDRAFT, *args], text=True, **options)
        exits.enter_context(process)
        exits.callback(process.kill)
        return process

    return spawn


@pytest.fixture
def fork(exits):
    """As `spawn`, and seconds sooner. Its `stderr` is a pipe."""

    def fork(*args):
        reading, writing = os.pipe()
        with Path(os.devnull).open("w") as stdout, os.fdopen(writing, "w") as stderr:
            process = Forked("redraft", args, stdout, stderr)
        process.stderr = exits.enter_context(os.fdopen(reading))
        exits.callback(process.wait)
        exits.callback(process.kill)
        return process

    return fork


@pytest.fixture
def broker(exits, monkeypatch):
    server = exits.enter_context(Redis())
    monkeypatch.setenv("REDRAFT_BROKER_URL", server.url)
    return server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, monkeypatch, isolated):
    if request.param == "postgresql":
        monkeypatch.setenv("REDRAFT_DATABASE_URL", request.getfixturevalue("postgres").new_database())


@pytest.fixture
def db(either_database):
    with closing(Database(Settings.load())) as db:
        yield db
