"""What Ctrl-C does to the calls under way."""

import asyncio
import json
import signal
import threading
from contextlib import closing, suppress

import pytest

from redraft import Client, Job
from redraft.settings import Settings
from redraft.store import batches
from redraft.store.database import Database
from redraft.testing import Reply
from tests.helpers import SHORT, Gate, redraft, trace, write, write_jobs
from tests.services import until
from tests.verdicts import opinion

PRICES = {"anthropic:scripted": {"input": 2, "output": 10}}


@pytest.fixture
def run(fork, monkeypatch):
    """Six jobs under a cap, two at a time."""
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
    write_jobs(*({"task": f"Word {n}", "check": SHORT} for n in range(6)))
    command = ("run", "jobs.jsonl", "--max-usd", "1", "--concurrency", "2")
    return lambda: fork(*command)


def interrupt(process):
    process.send_signal(signal.SIGINT)
    assert any("Ctrl-C now" in line for line in process.stderr)


def status():
    with closing(Database(Settings.load())) as db:
        return batches.progress(db, batches.find(db, "jobs"))


def test_the_first_starts_nothing_new_and_saves_the_calls_under_way(serve, run):
    server = serve(gate := Gate("Hi"))
    process = run()
    until(lambda: len(server.calls) == 2)
    interrupt(process)
    gate.open()
    assert (process.wait(60), len(server.calls)) == (130, 2)
    with Client() as client:
        client.resume("jobs")
        until(lambda: status().passed == 6)
    assert len(server.calls) == 6
    batch = status()
    assert (batch.cost_usd, batch.unknown_usd) == (float(server.bill(PRICES)), 0)


def test_a_comparison_saves_the_calls_under_way(serve, run, fork):
    server = serve(gate := Gate("Hi"))
    process = fork("compare", "jobs.jsonl", "--concurrency", "2")
    until(lambda: len(server.calls) == 2)
    interrupt(process)
    gate.open()
    assert (process.wait(60), redraft("compare", "jobs.jsonl").returncode, len(server.calls)) == (130, 0, 6)


def test_a_correction_saves_its_judges_call_and_says_how_to_carry_on(serve, solve, fork):
    serve(["Far too long"])
    job_id = solve(check=[SHORT, {"type": "judge", "rubric": "Kind."}], max_attempts=1).job_id
    serve(gate := Gate(opinion(True)))
    write(".", {"answer.txt": "Hi"})
    process = fork("correct", job_id, "--answer", "answer.txt")
    gate.wait_for_caller()
    interrupt(process)
    gate.open()
    assert (process.wait(60), "redraft resume" in process.stderr.read()) == (130, True)
    assert [step.fault for step in trace(job_id) if step.stage == "check" and step.model] == [None]


def test_the_second_hangs_up_and_holds_little_of_the_cap(serve, run):
    server = serve(lambda _: Reply("word" * 2000, writing_seconds=100))
    process = run()
    until(lambda: len(server.calls) == 2 and server.bill(PRICES) > 0.001)
    interrupt(process)
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), len(server.calls)) == (130, 2)
    batch = status()
    assert 0 < batch.cost_usd <= server.bill(PRICES) < batch.cost_usd + batch.unknown_usd < 0.02


def leave_by_ctrl_c(start):
    with suppress(KeyboardInterrupt), Client() as client:
        start(client)
        raise KeyboardInterrupt


def leave_by_cancellation(start):
    async def main():
        async with Client() as client:
            start(client)
            raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


@pytest.mark.parametrize("leave", [leave_by_ctrl_c, leave_by_cancellation])
def test_an_interrupted_program_saves_the_calls_under_way(serve, caplog, leave):
    serve(gate := Gate(Reply("Hi", thinking_seconds=0.5)))
    handles = []

    def start(client):
        handles.append(client.submit(Job(task="Write a word.", check=SHORT)))
        gate.wait_for_caller()

    threading.Thread(target=lambda: until(lambda: "Ctrl-C now" in caplog.text) and gate.open(), daemon=True).start()
    leave(start)
    assert [(step.reply, step.fault) for step in trace(handles[0].job_id) if step.model] == [("Hi", None)]
