"""Batches that meet outages and throttling, with so few retries that counting them against rows would fail some."""

import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler
from itertools import count

import pytest

import redraft
from redraft import Client, Job
from redraft.testing import Error, Reply, ToolUse
from tests import helpers
from tests.chaos import Bucket
from tests.helpers import SHORT, json_lines, write_jobs
from tests.services import until, url_of

ROWS = 12


@pytest.fixture(autouse=True)
def one_retry(isolated, monkeypatch):
    monkeypatch.setenv("REDRAFT_RETRIES", "1")


def outcomes(rows=ROWS, concurrency=2, **fields):
    jobs = (Job(id=str(n), task=f"Row {n}.", **{"check": SHORT, **fields}) for n in range(rows))
    with Client(concurrency=concurrency) as client:
        return {int(result.id): result.reason or result.status for result in client.map(jobs)}


def row_of(call):
    return int(re.search(r"Row (\d+)", call.prompt)[1])


class Outage:
    """Of the second call to the sixth."""

    def __init__(self):
        self.calls = count(1)

    def __call__(self):
        return 2 <= next(self.calls) <= 6


OUTAGES = {}


@redraft.check
def asks_the_ledger(answer):
    if OUTAGES["ledger"]():
        raise redraft.Transient(retry_after=0)


@redraft.tool
def read_ledger() -> str:
    """Read the ledger."""
    return asks_the_ledger("") or "read"


@pytest.fixture
def source(exits):
    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(503 if OUTAGES["ledger"]() else 200)
            self.send_header("retry-after", "0")
            self.end_headers()
            self.wfile.write(b"Open.")

    url = url_of(exits, Site)
    return {"url": f"{url}/"}


@pytest.mark.parametrize("service", ["model", "source", "check", "tool"])
def test_an_outage_fails_no_row(serve, source, service):
    OUTAGES["ledger"] = is_down = Outage()

    def script(call):
        if service == "model" and is_down():
            return Error(503, retry_after=0)
        return ToolUse("read_ledger", {}) if service == "tool" and len(call.body["messages"]) == 1 else "Hi"

    serve(script)
    fields = {
        "source": {"sources": {"s": source}},
        "check": {"check": {"type": "asks_the_ledger"}},
        "tool": {"tools": "read_ledger"},
    }
    assert outcomes(2, **fields.get(service, {})) == {0: "passed", 1: "passed"}
    assert next(is_down.calls) == 8


def test_a_limit_that_nobody_stated_is_found_and_fails_no_row(serve, either_database):
    bucket, lock, answers = Bucket(5), threading.Lock(), Counter()

    def script(_):
        with lock:
            answers[is_allowed := bucket.take()] += 1
        return "Hi" if is_allowed else Error(429, retry_after=0)

    serve(script)
    assert set(outcomes(40, concurrency=8).values()) == {"passed"}
    assert 0 < answers[False] < answers[True]


@pytest.mark.parametrize("bad", [{0}, set(range(0, 60, 4))], ids=["one", "more than the window"])
def test_only_rows_that_keep_failing_while_others_succeed_are_unavailable(serve, monkeypatch, bad):
    # A bad row that waited for its turn to probe might first fail when no good row is left.
    monkeypatch.setattr("redraft.store.service_health.MAX_PROBE_SECONDS", 0)
    serve(lambda call: Error(500, retry_after=0) if row_of(call) in bad else "Hi")
    assert outcomes(80, concurrency=1) == {n: "unavailable" if n in bad else "passed" for n in range(80)}


def test_one_reply_in_the_midst_of_an_outage_does_not_put_the_blame_on_the_other_rows(serve, monkeypatch):
    monkeypatch.setattr("redraft.store.service_health.MAX_PROBE_SECONDS", 0)
    tries, lock, answered = Counter(), threading.Lock(), []

    def script(call):
        with lock:
            tries[row := row_of(call)] += 1
            if not answered and len(tries) == 4 and tries[row] > 1:
                answered.append(tries.copy())
                return "Hi"
            return "Hi" if answered and tries[row] > answered[0][row] + 5 else Error(503, retry_after=0.2)

    serve(script)
    assert outcomes(4, concurrency=1) == dict.fromkeys(range(4), "passed")


def test_failing_rows_leave_their_places_to_those_that_can_show_the_service_to_be_up(serve):
    serve(lambda call: Error(500, retry_after=600) if row_of(call) < 30 else "Hi")
    with pytest.MonkeyPatch.context() as patch, Client(concurrency=1) as client:
        patch.setattr("redraft.store.service_health.MAX_HOLD_SECONDS", 0)
        patch.setattr("redraft.store.service_health.MAX_PROBE_SECONDS", 0)
        *_, last = (client.submit(Job(task=f"Row {n}.", check=SHORT)) for n in range(31))
        assert last.wait(60).status == "passed"


def test_a_run_names_the_outage_that_it_waits_out(serve, fork):
    is_up = threading.Event()
    serve(lambda _: "Hi" if is_up.is_set() else Error(503, "upstream is down"))
    write_jobs({"task": "t", "check": SHORT})
    run = fork("run", "jobs.jsonl")
    assert any(re.match("Waiting to try again: .*scripted.*upstream is down", line) for line in run.stderr)
    is_up.set()
    assert run.wait(60) == 0


def test_a_lasting_outage_pauses_the_batch_and_a_resume_finishes_it(serve, monkeypatch):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "4")
    is_up = threading.Event()
    server = serve(lambda _: "Hi" if is_up.is_set() else Error(503, "upstream is down"))
    write_jobs(*({"task": f"Row {n}.", "check": SHORT} for n in range(100)))
    paused = helpers.redraft("run", "jobs.jsonl", "--json")
    assert (paused.returncode, {result["status"] for result in json_lines(paused.stdout)}) == (3, {"waiting"})
    assert re.search(r"Paused: .*scripted.* down for \d+ s: .*upstream", paused.stderr)
    assert len(server.calls) < 25
    is_up.set()
    assert helpers.redraft("resume", "jobs").returncode == 0


def test_status_says_what_is_awaited(serve):
    serve([Error(503, "upstream is down", retry_after=600)])
    with Client() as client:
        handle = client.submit(Job(task="t", check=SHORT), batch="b")
        until(lambda: handle.result().reason == "backoff")
    assert "upstream is down" in json_lines(helpers.redraft("status", "--json").stdout)[0]["waiting_for"]


def test_a_job_that_waits_for_its_turn_to_probe_still_names_the_cause(serve):
    serve(lambda _: Error(503, "upstream is down", retry_after=0))
    with Client() as client:
        handle = client.submit(Job(task="t", check=SHORT))
        detail = until(lambda: re.search(".*given time to recover.*", handle.result().detail or ""))[0]
    assert detail.endswith("503: upstream is down")


def test_replies_that_keep_breaking_off_are_not_paid_for_all_through_an_outage(serve, solve):
    server = serve(lambda _: Reply("He", stop_reason=None))
    result = solve(check=SHORT)
    assert (result.reason, len(server.calls), "2 times in a row" in result.detail) == ("paused", 2, True)


def test_an_outage_takes_nothing_from_a_jobs_timeout(serve, solve):
    failures = iter(range(4))

    def script(_):
        if next(failures, None) is None:
            return "Hi"
        threading.Event().wait(1.3)
        return Error(504, retry_after=0)

    serve(script)
    assert solve(check=SHORT, timeout=5).status == "passed"


def test_a_program_that_waits_for_a_model_is_told_once(caplog, closed_port):
    with Client() as client:
        for task in ("One.", "Two."):
            client.submit(Job(task=task, check=SHORT, model={"name": "openai:away", "base_url": closed_port}))
        [told] = until(lambda: [message for message in caplog.messages if "Jobs are waiting" in message])
    assert "openai:away" in told
