"""What calls cost however they end, beside the scripted server's own bill; and that they end in time."""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from decimal import Decimal

import pytest
from sqlalchemy import update

from redraft import Client, Job
from redraft.models.base import ModelReply
from redraft.schemas import tables
from redraft.store import batches
from redraft.testing import Error, Reply, ToolUse
from tests.helpers import SHORT, Gate, trace
from tests.services import until

CLAUDE, OPENAI = MODELS = ("anthropic:scripted", "openai:scripted")
PRICES = {model: {"input": 2, "output": 10} for model in MODELS}
LIMIT, LIMIT_USD = 2000, 0.02
# Enough for a busy machine to get a call going.
TIMEOUT = 2
THINKS_ON = Reply("Hi", thinking="", output_tokens=LIMIT, thinking_seconds=600)
WRITES_ON = Reply("word" * LIMIT, writing_seconds=100)


@pytest.fixture(autouse=True)
def priced(isolated, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))


def job(model=CLAUDE, **fields):
    return Job(task="Write a word.", check=SHORT, model=model, max_output_tokens=LIMIT, **fields)


def progress(client):
    return batches.progress(client._submitter.db, batches.find(client._submitter.db, "b"))


def run(one):
    with Client() as client:
        return client.submit(one, batch="b").wait(60), progress(client)


def bill(server):
    return float(server.bill(PRICES))


@pytest.mark.parametrize(
    ("model", "line"),
    [
        *((model, Error(529, retry_after=0)) for model in MODELS),
        *((model, Error(529, in_stream=True)) for model in MODELS),
        (CLAUDE, Error(529, in_stream=True, after="Hello, wor")),
        (CLAUDE, Reply(stop_reason="refusal")),
        (CLAUDE, Reply(stop_reason="refusal", refusal_category="bio")),
        (CLAUDE, Reply("Well", stop_reason="refusal", refusal_category="cyber")),
        (OPENAI, Reply("He", stop_reason="abort")),
    ],
)
def test_a_call_that_the_provider_ended_costs_what_it_bills_and_holds_nothing(serve, model, line):
    server = serve([line, "Hi"])
    result, batch = run(job(model, max_usd=1))
    assert (result.cost_usd, batch.cost_usd, batch.unknown_usd) == (bill(server), bill(server), 0)


@pytest.mark.parametrize("cap", [None, 1])
def test_a_stream_that_shows_all_its_output_costs_what_came_and_holds_little(serve, cap):
    server = serve([Reply("word" * 50, stop_reason=None, output_tokens=70), "Hi"])
    result, batch = run(job(max_usd=cap))
    assert result.usage.output_tokens == 50 + 1
    assert batch.cost_usd < bill(server) < batch.cost_usd + batch.unknown_usd
    assert result.unknown_usd == batch.unknown_usd < LIMIT_USD / 4


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (CLAUDE, Reply("He", thinking="", stop_reason=None, output_tokens=LIMIT - 1)),
        (OPENAI, Reply("He", stop_reason=None, output_tokens=LIMIT - 1)),
        (OPENAI, Error(500, in_stream=True, after="He")),
    ],
)
def test_output_that_may_be_hidden_is_held_up_to_the_token_limit(serve, model, line):
    server = serve([line, "Hi"])
    _, batch = run(job(model))
    assert batch.cost_usd + batch.unknown_usd > max(bill(server), LIMIT_USD)


def test_a_childs_unknown_cost_is_its_parents_too(serve):
    serve([ToolUse("writer", {"task": "Go.", "hand_over": True}), Reply("He", stop_reason=None), "Hi"])
    result, batch = run(job(agents={"writer": {"instructions": "Write.", "check": SHORT}}))
    assert result.unknown_usd == batch.unknown_usd > 0


def test_a_call_that_falls_behind_takes_what_has_arrived_before_it_hangs_up(serve, monkeypatch):
    """As when its worker was frozen until after the deadline."""
    server = serve([Reply("Hi", writing_seconds=0.1)])
    note_output = ModelReply.note_output

    def freeze_once(reply, text):
        monkeypatch.setattr(ModelReply, "note_output", note_output)
        time.sleep(TIMEOUT)

    monkeypatch.setattr(ModelReply, "note_output", freeze_once)
    result, _ = run(job(timeout=TIMEOUT))
    assert (result.answer, result.cost_usd, result.unknown_usd) == ("Hi", bill(server), 0)


@pytest.mark.parametrize("model", MODELS)
def test_keep_alives_do_not_outlast_the_timeout_and_the_thinking_is_not_taken_for_free(serve, model):
    server = serve([THINKS_ON])
    result, batch = run(job(model, timeout=TIMEOUT))
    assert (result.reason, len(server.calls)) == ("timeout", 1)
    assert result.unknown_usd == batch.unknown_usd == pytest.approx(LIMIT_USD, rel=0.2)
    assert result.cost_usd < bill(server) < result.cost_usd + result.unknown_usd


def test_a_reply_that_outlasts_the_timeout_costs_what_was_written(serve):
    server = serve([WRITES_ON])
    result, _ = run(job(timeout=TIMEOUT))
    [call] = (step for step in trace(result.job_id) if step.model)
    assert (result.reason, result.usage.output_tokens) == ("timeout", len(call.reply) // 4)
    assert result.cost_usd <= bill(server) < result.cost_usd + result.unknown_usd < LIMIT_USD / 4


@pytest.fixture
def dribble(serve, exits, monkeypatch):
    """A server that sends `first`, and then `more` for ever."""

    def answer(listener, first, more):
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65_536)
            connection.sendall(first)
            while True:
                connection.sendall(more)
                time.sleep(0.05)

    def start(first, more, variable="OPENAI_BASE_URL"):
        serve([])
        listener = exits.enter_context(socket.create_server(("127.0.0.1", 0)))
        monkeypatch.setenv(variable, f"http://127.0.0.1:{listener.getsockname()[1]}")
        threading.Thread(target=answer, args=[listener, first, more], daemon=True).start()

    return start


@pytest.mark.parametrize(
    ("first", "more", "may_be_billed"),
    [
        (b"", b"", True),
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n", True),
        (b"HTTP/1.1 503 Busy\r\n\r\n", b" ", False),
        (b"HTTP/1.1 200 OK\r\ncontent-type: text/html\r\n\r\n", b"<p>Sign in", False),
    ],
)
def test_nothing_that_a_server_dribbles_outlasts_the_timeout(dribble, first, more, may_be_billed):
    dribble(first, more)
    result, _ = run(job(OPENAI, timeout=TIMEOUT))
    assert (result.reason, result.cost_usd, bool(result.unknown_usd)) == ("timeout", 0, may_be_billed)


def test_a_whole_reply_is_kept_though_its_stream_never_ends(dribble):
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
    chunk = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 1}})
    dribble(f"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {chunk}\n\n".encode(), b":\n\n")
    result, _ = run(job(OPENAI, timeout=TIMEOUT))
    assert (result.answer, result.cost_usd, result.unknown_usd) == ("Hi", 0.00002, 0)


@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_call_that_never_left_holds_nothing(dribble, closed_port, monkeypatch, by_proxy):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    if by_proxy:
        dribble(b"HTTP/1.1 502 No tunnel\r\ncontent-length: 0\r\n\r\n", b"", "HTTPS_PROXY")
    monkeypatch.setenv("OPENAI_BASE_URL", closed_port.replace("http", "https"))
    with Client() as client:
        handle = client.submit(job(OPENAI, max_usd=1), batch="b")
        [fault, *_] = until(lambda: [step.fault for step in trace(handle.job_id) if step.fault])
        assert ("No tunnel" in fault.message) == by_proxy
        client.close()
        assert (progress(client).cost_usd, progress(client).unknown_usd) == (0, 0)


def test_closing_hangs_up_saves_what_the_call_cost_and_spends_none_of_the_job(serve):
    server = serve([WRITES_ON, "Hi"])
    with Client() as client:
        handle = client.submit(job(max_usd=1, max_attempts=1, max_steps=1), batch="b")
        until(lambda: server.bill(PRICES) > Decimal("0.0003"))
    with Client() as client:
        result = client.get(handle.job_id).wait(60)
        assert (result.status, progress(client).unknown_usd) == ("passed", result.unknown_usd)
    stopped, _ = (step for step in trace(result.job_id) if step.model)
    assert (stopped.fault.kind, stopped.usage.output_tokens > 1) == ("incomplete", True)
    assert result.cost_usd <= bill(server) < result.cost_usd + result.unknown_usd < LIMIT_USD / 4


def test_a_cancelled_call_is_hung_up_on_and_its_batch_pays_for_it(serve, either_database):
    server = serve([WRITES_ON])
    with Client() as client:
        handle = client.submit(job(max_usd=1), batch="b")
        until(lambda: server.bill(PRICES) > Decimal("0.0003"))
        handle.cancel()
        cancelled = handle.result()
        until(lambda: progress(client).cost_usd)
        batch = progress(client)
        assert handle.result() == cancelled
    assert batch.cost_usd <= bill(server) < batch.cost_usd + batch.unknown_usd < LIMIT_USD / 4


def test_a_job_that_is_restarted_during_its_call_is_not_stopped_by_that_calls_reservation(serve):
    server = serve([WRITES_ON, "Hi"])
    with Client() as client:
        handle = client.submit(job(max_usd=LIMIT_USD))
        until(lambda: server.bill(PRICES) > Decimal("0.0003"))
        handle.cancel()
        handle.retry()
        assert handle.wait().status == "passed"


def test_a_job_at_its_own_cap_does_not_wait_for_anothers_call_to_settle(serve, monkeypatch):
    monkeypatch.setattr("redraft.workers.metering._SETTLE_SECONDS", 600)
    server = serve([WRITES_ON])
    with Client() as client:
        handle = client.submit(job(max_usd=1), batch="b")
        until(lambda: server.calls)
        handle.cancel()
        assert client.submit(job(max_usd=0.0001), batch="b").wait(60).reason == "budget"


@pytest.mark.parametrize("cap", [None, 1])
def test_a_reply_that_comes_too_late_to_be_saved_is_paid_for_once(serve, monkeypatch, cap):
    # As for a worker that was frozen, and has not yet found out that its job is gone.
    monkeypatch.setattr("redraft.workers.leases.Leases.abandon_lost", lambda _: None)
    server = serve(gate := Gate("Hi"))
    with Client() as client:
        handle = client.submit(job(max_usd=cap), batch="b")
        gate.wait_for_caller()
        with client._submitter.db.write() as connection:
            connection.execute(update(tables.jobs).values(token="another", due_at=0))
        gate.wait_for_caller()
        gate.open()
        result = handle.wait(60)
        until(lambda: progress(client).cost_usd == 2 * result.cost_usd)
        assert (progress(client).cost_usd, progress(client).unknown_usd) == (bill(server), 0)
