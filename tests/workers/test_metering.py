"""Caps on spending and rate limits."""

import json
import os
import re
from decimal import Decimal

import pytest

from redraft import Client, Job, RedraftError
from redraft.store import service_health
from redraft.testing import Error, Reply
from tests.helpers import SHORT, Gate, json_lines, redraft, trace, write_jobs
from tests.services import until

MODEL = "openai:scripted"
CENT = 1000


@pytest.fixture(autouse=True)
def priced(isolated, monkeypatch):
    """A reply costs a cent for each thousand tokens, and input is free."""
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({MODEL: {"input": 0, "output": 10}}))


def job(task="t", **fields):
    return Job(task=task, check=SHORT, model=MODEL, **{"max_output_tokens": CENT, **fields})


def use_all_room(text):
    return lambda call: Reply(text(call), output_tokens=call.body["max_tokens"])


def test_a_job_stops_short_of_its_cap_with_its_best_answer(serve):
    line = use_all_room(lambda call: "x" * (5 + call.attempt))
    server = serve(line, reflection=line)
    with Client() as client:
        result = client.submit(job(max_usd=0.036, max_attempts=9)).wait(60)
    assert (result.status, result.reason, result.attempts, result.answer) == ("unresolved", "budget", 2, "x" * 7)
    assert [call.body["max_tokens"] for call in server.calls] == [CENT, CENT, CENT, 600]
    assert result.cost_usd == 0.036


def test_a_cap_never_lowers_a_reply_limit_to_less_than_its_thinking_budget(serve, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({"anthropic:old": {"input": 0, "output": 10}}))
    serve(["Hi"])
    model = {"name": "anthropic:old", "extra": {"thinking": {"type": "enabled", "budget_tokens": 10 * CENT}}}
    with Client() as client:
        assert client.run("t", check=SHORT, model=model, max_usd=0.09).reason == "budget"


def test_an_answer_whose_judge_the_cap_does_not_cover_is_kept_through_a_retry(serve):
    serve(use_all_room(lambda _: "Hi"))
    judged = Job(task="t", check={"type": "judge", "rubric": "Good."}, model=MODEL, max_usd=0.01)
    with Client() as client:
        first = (handle := client.submit(judged)).wait(60)
        handle.retry()
        assert {(one.reason, one.answer, one.signal) for one in (first, handle.wait(60))} == {("budget", "Hi", None)}


def test_a_retry_that_is_refused_leaves_the_cap(serve):
    serve(["Hi"])
    write_jobs({"task": "t", "check": SHORT, "model": MODEL})
    redraft("run", "jobs.jsonl", "--max-usd", "1")
    assert redraft("retry", "jobs", "--max-usd", "inf", "--note", "x" * 5_000).returncode == 2
    assert json_lines(redraft("status", "--json").stdout)[0]["max_usd"] == 1


def test_a_reply_that_the_cap_cut_off_is_not_asked_for_again(serve):
    server = serve(lambda _: Reply("He", stop_reason="max_tokens", output_tokens=1))
    with Client() as client:
        result = client.submit(job(max_usd=0.006)).wait(60)
    assert (result.reason, len(server.calls)) == ("budget", 1)
    assert f"cut off, with {server.calls[0].body['max_tokens']:,} tokens" in result.detail


def test_a_reply_that_anothers_reservation_cut_off_is_asked_for_again_at_no_attempt(serve):
    first, later = Gate("Hi"), [Reply("He", stop_reason="max_tokens", output_tokens=1), "Hello"]
    server = serve(lambda call: first(call) if len(server.calls) == 1 else later.pop(0))
    with Client() as client:
        client.set_budget("b", 0.052)
        client.submit(job(max_output_tokens=3 * CENT), batch="b")
        first.wait_for_caller()
        second = client.submit(job(max_output_tokens=3 * CENT), batch="b")
        until(lambda: len(server.calls) == 2)
        first.open()
        result = second.wait(60)
    assert (result.answer, result.attempts) == ("Hello", 1)
    assert [call.body["max_tokens"] for call in server.calls] == [3 * CENT, 2048, 3 * CENT]


def test_a_call_that_broke_off_counts_at_its_worst_while_its_output_is_unknown(serve):
    server = serve([Error(503, retry_after=0), Reply("He", stop_reason=None), "Hi"])
    with Client() as client:
        assert client.submit(job(max_usd=0.012), batch="b").wait(60).reason == "budget"
    assert len(server.calls) == 2
    [status] = json_lines(redraft("status", "--json").stdout)
    assert (status["cost_usd"], status["unknown_usd"]) == (0.00001, 0.00999)


def test_status_shows_what_replaced_and_pruned_jobs_cost(serve):
    serve(use_all_room(lambda _: "Hi"))
    for task in ("One.", "Two."):
        write_jobs({"id": "a", "task": task, "check": SHORT, "model": MODEL, "max_output_tokens": CENT})
        redraft("run", "jobs.jsonl")
    [status] = json_lines(redraft("status", "--json").stdout)
    assert (status["cost_usd"], status["removed_usd"]) == (0.01, 0.01)
    redraft("prune", "--older-than", "0", "--jobs")
    assert "pruned count for $0.0200 more" in redraft("status").stdout


def test_a_call_of_unknown_cost_does_not_switch_the_cap_off(serve):
    line = use_all_room(lambda call: "x" * (5 + call.attempt))
    server = serve(lambda call: line(call) if len(server.calls) > 1 else Reply("He", stop_reason=None), reflection=line)
    with Client() as client:
        assert client.submit(job(max_usd=0.04, max_attempts=20)).wait(60).reason == "budget"
    assert len(server.calls) == 4


def test_a_batch_pauses_at_its_cap_and_resumes_with_a_higher_one(serve, either_database):
    server = serve(use_all_room(lambda _: "Hi"))
    write_jobs(*({"task": f"Job {n}", "check": SHORT, "model": MODEL, "max_output_tokens": CENT} for n in range(20)))
    paused = redraft("run", "jobs.jsonl", "--max-usd", "0.07", "--json")
    assert (paused.returncode, len(server.calls), "higher --max-usd" in paused.stderr) == (3, 7, True)
    assert sorted(result["status"] for result in json_lines(paused.stdout)) == ["passed"] * 7 + ["waiting"] * 13
    assert (
        redraft("resume", "jobs", "--max-usd", "inf" if os.environ.get("REDRAFT_DATABASE_URL") else "0.2").returncode,
        len(server.calls),
    ) == (0, 20)


def test_calls_wait_while_live_reservations_fill_the_cap_and_a_dead_ones_stays(serve):
    gate = Gate(cheap := Reply("Hi", output_tokens=1))
    server = serve(lambda call: gate(call) if "Job" in call.prompt else cheap)
    with Client() as client:
        client.submit(job(), batch="b").wait(60)
        client.resume("b", max_usd=0.025)
        handles = {f"Job {n}": client.submit(job(f"Job {n}"), batch="b") for n in range(4)}
        until(
            lambda: len(server.calls) == 3 and any("under way" in (h.result().detail or "") for h in handles.values())
        )
        handles.pop(server.calls[-1].prompt.split("\n")[2]).cancel()
        assert json_lines(redraft("status", "--json").stdout)[0]["unknown_usd"] == 0.01
        assert len(server.calls) == 3
        gate.open()
        assert {handle.wait(60).status for handle in handles.values()} == {"passed"}


def test_a_budget_holds_from_a_batchs_first_job(serve):
    server = serve(use_all_room(lambda _: "Hi"))
    with Client() as client:
        client.set_budget("b", 0.02)
        results = list(client.map((job(f"Job {n}") for n in range(4)), batch="b"))
        assert (len(server.calls), "paused" in {result.reason for result in results}) == (2, True)
        with pytest.raises(RedraftError, match="no price"):
            client.submit(Job(task="t", check=SHORT), batch="b")
        for wrong in (-1, float("nan"), Decimal("nan"), "5", True):
            with pytest.raises(RedraftError, match="from 0 to"):
                client.set_budget("b", wrong)
        client.set_budget("b", None)
        client.resume("b")
        assert {client.get(result.job_id).wait(60).status for result in results} == {"passed"}


def test_unknown_costs_are_shown_apart_and_count_until_they_are_released(serve):
    server = serve([Reply("He", stop_reason=None)] * 2 + ["Hi"])
    with Client() as client:
        client.set_budget("b", 0.012)
        handle = client.submit(job(), batch="b")
        paused = handle.wait(60)
        assert re.search(r"\$0.00001.* spent and \$0.01.* unknown.*--release-unknown", paused.detail)
        client.resume("b")
        assert (handle.wait(60).reason, len(server.calls)) == ("paused", 1)
        client.resume("b", release_unknown=True)
        assert (handle.wait(60).reason, len(server.calls)) == ("paused", 2)
    assert "may have cost up to $0.01" in redraft("status").stdout
    resumed = redraft("resume", "b", "--release-unknown")
    assert (resumed.returncode, "Released $0.01" in resumed.stderr, "unknown" in resumed.stdout) == (0, True, False)


def test_a_cap_on_a_model_of_unknown_price_is_refused_up_front(serve):
    server = serve([])
    with Client() as client, pytest.raises(RedraftError, match="REDRAFT_PRICES"):
        client.submit(Job(task="t", check=SHORT, max_usd=Decimal(1)))
    write_jobs({"task": "t", "check": SHORT})
    refused = redraft("run", "jobs.jsonl", "--max-usd", "1")
    assert (refused.returncode, "no price" in refused.stderr, server.calls) == (2, True, [])
    with Client() as client:
        client.submit(Job(task="t", check=SHORT), batch="b").wait(60)
        with pytest.raises(RedraftError, match="no price"):
            client.resume("b", max_usd=1)


def turn(db, model="m", requests=0, tokens=0):
    return service_health.take_permit(db, model, request_seconds=requests, token_seconds=tokens)


def test_calls_are_spaced_for_each_model_and_waiters_spread_out(db):
    assert turn(db, requests=100).taken
    waiters = [turn(db, requests=100) for _ in range(3)]
    assert [(waiter.taken, round(waiter.seconds, -2)) for waiter in waiters] == [
        (False, 100),
        (False, 200),
        (False, 300),
    ]
    assert turn(db, "other", requests=100).taken


def test_an_urgent_job_goes_ahead_of_those_that_wait_for_the_rate_limit(serve, monkeypatch):
    monkeypatch.setenv("REDRAFT_REQUESTS_PER_MINUTE", "30")
    server = serve(lambda _: "Hi")
    with Client() as client:
        handles = [client.submit(job(f"Job {n}"), batch="huge") for n in range(12)]
        until(lambda: sum(handle.result().reason == "backoff" for handle in handles) >= 8)
        client.submit(job("Urgent", priority=1), batch="small").wait(60)
    assert len(server.calls) < 8


def test_tokens_beyond_the_estimate_delay_the_next_call(db):
    service_health.note_reply(db, "m", turn(db, tokens=0.001), extra_token_seconds=100)
    assert round(turn(db, tokens=0.001).seconds, -2) == 100


def test_a_jobs_own_timeout_is_not_held_against_its_model(serve, exits):
    serve(gate := Gate("Hi"))
    exits.callback(gate.open)
    with Client() as client:
        assert {result.reason for result in client.map([job(timeout=0.2)] * 4)} == {"timeout"}
        assert turn(client._submitter.db, MODEL) == service_health.Permit(True)


@pytest.mark.parametrize(
    ("variable", "first"), [("REQUESTS", "Hi"), ("TOKENS", "Hi"), ("UNLIMITED", Error(429, retry_after=50))]
)
def test_a_limit_or_a_429_holds_back_every_worker(serve, monkeypatch, variable, first):
    monkeypatch.setenv(f"REDRAFT_{variable}_PER_MINUTE", "1")
    server = serve([first])
    with Client() as one, Client() as other:
        met_it = one.submit(job())
        until(lambda: met_it.result().status in ("passed", "waiting"))
        held = other.submit(job())
        assert MODEL in until(lambda: held.result().detail)
        assert (held.result().reason, len(server.calls), trace(held.job_id)[-1].stage) == ("backoff", 1, "supervise")
