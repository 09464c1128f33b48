"""The providers' batch APIs: half price, no place held, and no call paid for twice."""

import json
import re
import threading
from collections import Counter
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from cachetools import LRUCache
from sqlalchemy import select, update

from redraft import Client, Job, RedraftError
from redraft.jobs import files
from redraft.jobs.submission import Submitter, store_file
from redraft.models.providers import ConnectedModels
from redraft.schemas import tables
from redraft.settings import Settings
from redraft.store import admission, batches, blobs, budgets, comparisons, overview, retention, waves
from redraft.store.clock import NOW
from redraft.store.database import Database
from redraft.store.packer import LONG_CHARS
from redraft.store.results import of_batch
from redraft.testing import Error, Reply, ToolUse
from redraft.workers.wave_poller import WavePoller
from tests import documents, toolbox
from tests.helpers import SHORT, json_lines, redraft, write_jobs
from tests.services import until
from tests.verdicts import opinion

MODELS = ["anthropic:scripted", "openai:scripted"]
PRICES = {model: {"input": 10, "output": 100} for model in MODELS}


@pytest.fixture(autouse=True)
def priced(isolated, monkeypatch, request):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps(PRICES))
    # With so short a lease, PostgreSQL would end any transaction that a busy machine holds up for a second.
    if "either_database" not in request.fixturenames:
        monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "2")


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("redraft.workers.worker._WAVE_SECONDS", 0.1)
    monkeypatch.setattr("redraft.workers.wave_poller._MIN_POLL_SECONDS", 0.1)


def jobs(count, **fields):
    return [{"task": f"Say {number}.", "check": SHORT, "batch_api": True, **fields} for number in range(count)]


def number_of(call):
    return int(re.search(r"Say (\d+)", call.prompt)[1])


def odd_ones_need_repair(call):
    return "Too long" if number_of(call) % 2 and "Too long" not in call.prompt else "Hi"


def run_all(fields, cap=None):
    with Client() as client:
        client.set_budget("b", cap)
        return list(client.map([Job(**one) for one in fields], batch="b"))


def sizes(server):
    return [len(batch.requests) for batch in server.batches.created]


@pytest.mark.parametrize("model", MODELS)
def test_first_tries_go_as_one_wave_and_repairs_as_the_next_at_half_price(serve, either_database, model):
    server = serve(odd_ones_need_repair)
    write_jobs(*jobs(40, model=model, reflect="inline", batch_api=False))
    results = json_lines(redraft("run", "jobs.jsonl", "--batch-api", "--json").stdout)
    assert ([result["attempts"] for result in results], sizes(server)) == ([1, 2] * 20, [40, 20])
    cost, usage = sum(Decimal(str(result["cost_usd"])) for result in results), Counter()
    for result in results:
        usage.update(result["usage"])
    assert cost == server.bill(PRICES) == Decimal(usage["input_tokens"] * 10 + usage["output_tokens"] * 100) / 2_000_000


def test_first_sends_only_first_tries_that_way(serve):
    server = serve(odd_ones_need_repair)
    assert {result.status for result in run_all(jobs(4, batch_api="first"))} == {"passed"}
    assert Counter(call.stage for call in server.calls) == {"": 4, "reflect": 2, "fix": 2}


@pytest.mark.parametrize("model", ["anthropic:scripted", "openai:gpt-5.6"])
def test_tool_turns_and_judges_wait_too(serve, model):
    server = serve([ToolUse("run_python", {"code": "6 * 7"}), "42", opinion()])
    [result] = run_all(jobs(1, model=model, tools="run_python", check=[SHORT, {"type": "judge", "rubric": "Right."}]))
    assert (result.status, sizes(server), "42" in server.calls[1].prompt) == ("passed", [1, 1, 1], True)


@pytest.mark.parametrize("model", MODELS)
def test_each_item_that_fails_is_classified_by_itself(serve, model):
    failures = {0: Error(500, code="batch_expired"), 1: Error(500), 2: Error(400, "a bad picture")}
    server = serve(lambda call: failures.pop(number_of(call), "Hi"))
    results = run_all(jobs(4, model=model))
    assert Counter((result.status, result.attempts) for result in results) == {("passed", 1): 3, ("failed", 0): 1}
    assert Counter(map(number_of, server.calls)) == {0: 2, 1: 2, 2: 1, 3: 1}


def test_items_that_are_throttled_again_and_again_pause_their_batch(serve, monkeypatch):
    monkeypatch.setenv("REDRAFT_RETRIES", "1")
    serve(lambda _: Error(429))
    assert [result.status for result in run_all(jobs(1))] == ["waiting"]


def test_an_item_for_an_unknown_model_pauses_the_batch_at_once(serve):
    server = serve(lambda _: Error(404, "no such model"))
    [result] = run_all(jobs(1))
    assert (result.reason, "answered 404" in result.detail, len(server.calls)) == ("paused", True, 1)


@pytest.mark.parametrize("model", MODELS)
def test_a_server_with_no_batch_api_is_called_at_once(serve, model, caplog):
    server = serve(lambda _: "Hi")
    server.batches.on_create = lambda batch: server.batches.created.remove(batch) or Error(404, "not found")
    assert [result.status for result in run_all(jobs(2, model=model))] == ["passed"] * 2
    assert [call.stage for call in server.calls] == ["act"] * 2
    assert caplog.text.count("called at once, at full price") == 1


def test_a_limit_on_bytes_splits_a_wave(serve, monkeypatch):
    monkeypatch.setattr(waves, "MAX_BYTES", 2_000)
    server = serve(lambda _: "Hi")
    assert {result.status for result in run_all(jobs(9))} == {"passed"}
    assert (sum(sizes(server)), 1 < max(sizes(server)) < 5) == (9, True)


def test_a_full_wave_leaves_at_once_and_its_requests_are_not_kept(serve, either_database, db, monkeypatch):
    monkeypatch.setattr(waves, "MAX_BYTES", 25_000)
    monkeypatch.setattr(waves, "QUIET_SECONDS", 60)
    server = serve(lambda _: "Hi")
    server.batches.are_held = True

    def stored_requests():
        with db.read() as connection:
            return [call.state for call in connection.execute(select(tables.calls)) if call.content]

    with Client() as client:
        handles = [client.submit(Job(**one), batch="b") for one in jobs(5, sources={"book": {"text": "word " * 2_000}})]
        until(lambda: sizes(server) == [2, 2] and stored_requests() == ["unsent"])
        monkeypatch.setattr(waves, "QUIET_SECONDS", 0)
        server.batches.are_held = False
        assert [handle.wait().status for handle in handles] == ["passed"] * 5
    assert sizes(server) == [2, 2, 1]


def test_waves_grow_again_after_one_was_too_large(serve):
    def refuse_once(batch):
        server.batches.on_create = lambda _: None
        server.batches.created.remove(batch)
        return Error(413)

    server = serve(lambda call: "Hi" if "Too long" in call.prompt else "Too long")
    server.batches.on_create = refuse_once
    assert {result.status for result in run_all(jobs(4, reflect="inline"))} == {"passed"}
    assert sizes(server) == [2, 2, 4]


def limit_queue(server, most):
    def enqueue(batch):
        queue = [one for one in server.batches.created if one.outcomes is None and one.id not in refused]
        if sum(len(one.requests) for one in queue) > most():
            refused.add(batch.id)

    refused = set()
    failed, look = (
        {"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded"}]}},
        server.batches._looked_at,
    )
    server.batches.on_create = enqueue
    server.batches._looked_at = lambda batch: failed if batch.id in refused else look(batch)


def test_waves_take_turns_at_a_limit_on_enqueued_tokens(serve):
    limit_queue(server := serve(lambda _: "Hi"), lambda: 1)
    assert [result.status for result in run_all(jobs(2, model=MODELS[1]))] == ["passed"] * 2
    assert sizes(server) == [2, 1, 1]


def test_waves_are_whole_again_after_a_pause_for_a_full_queue(serve, monkeypatch):
    limit_queue(server := serve(lambda _: "Hi"), lambda: 0 if len(server.batches.created) <= 2 else 9)
    with Client() as client:
        with monkeypatch.context() as patch:
            patch.setattr(waves, "QUIET_SECONDS", 60)
            handles = [client.submit(Job(**fields), batch="b") for fields in jobs(3, model=MODELS[1])]
        assert handles[0].wait(60).reason == "paused"
        client.resume("b")
        assert [handle.wait(60).status for handle in handles] == ["passed"] * 3
    assert sizes(server) == [3, 1, 2, 1]


def test_a_wave_that_hangs_holds_another_batch_up_for_one_turn(serve, db, monkeypatch):
    def end_the_turn_in_mid_poll(db, group, max_calls, gather=waves.gather):
        def ask(model):
            room = max_calls(model)
            if not has_ended.is_set():
                has_ended.set()
                monkeypatch.setattr("redraft.workers.wave_limits._TURN_SECONDS", 0.01)
            return room

        gather(db, group, ask)

    has_ended = threading.Event()
    limit_queue(server := serve(lambda _: "Hi"), lambda: 3)
    server.batches.are_held = True
    with Client() as client:
        monkeypatch.setattr(waves, "QUIET_SECONDS", 60)
        for fields in jobs(4, model=MODELS[1]):
            client.submit(Job(**fields), batch="a")
        monkeypatch.setattr(waves, "QUIET_SECONDS", 0)
        until(lambda: sizes(server) == [4, 2])
        small = client.submit(Job(**jobs(1, model=MODELS[1])[0]), batch="b")
        until(lambda: small.result().reason == "batch_api")
        monkeypatch.setattr(waves, "gather", end_the_turn_in_mid_poll)
        until(lambda: sizes(server)[2:])
    assert sizes(server)[:3] == [4, 2, 1]


@pytest.mark.parametrize("model", MODELS)
def test_a_crash_before_the_remote_id_is_saved_pays_for_nothing_twice(serve, fork, model):
    server, exists, killed = serve(lambda _: "Hi"), threading.Event(), threading.Event()
    server.batches.on_create = lambda _: (exists.set(), killed.wait(60), None)[2]
    write_jobs(*jobs(3, model=model))
    run = fork("run", "jobs.jsonl")
    assert exists.wait(60)
    run.kill()
    run.wait()
    killed.set()
    assert redraft("run", "jobs.jsonl").returncode == 0
    assert (sizes(server), len(server.calls)) == ([3], 3)


def test_a_lost_response_is_not_taken_for_anothers_batch_of_the_same_size(serve, monkeypatch):
    server = serve(lambda _: "Hi")
    run_all(jobs(2))

    def vanish(batch):
        server.batches.on_create = lambda _: None
        server.batches.created.remove(batch)
        return Error(500)

    server.batches.on_create = vanish
    assert ([result.status for result in run_all(jobs(2))], sizes(server)) == (["passed"] * 2, [2, 2])


def test_waiting_jobs_hold_no_place_and_outlast_their_process(serve):
    server = serve(lambda _: "Hi")
    server.batches.are_held = True
    with Client(concurrency=1) as client:
        handles = [client.submit(Job(**fields), batch="b") for fields in jobs(30)]
        until(lambda: sum(sizes(server)) == 30)
        assert {(handle.result().status, handle.result().reason) for handle in handles} == {("waiting", "batch_api")}
        assert client.run("Say hi.", check=SHORT, batch="b").status == "passed"
    assert "b is waiting for 30 calls in the batch API of anthropic:scripted" in " ".join(
        redraft("status").stdout.split()
    )
    server.batches.are_held = False
    assert (redraft("wait", "b").returncode, len(server.calls)) == (0, 31)


def test_a_limit_throws_away_no_wave_of_childrens(serve, db):
    def hold_the_second(_):
        server.batches.are_held = len(server.batches.created) > 1

    server = serve(lambda call: ToolUse("aide", {"task": "Go."}) if "Say" in call.prompt else "Hi")
    server.batches.on_create = hold_the_second
    write_jobs(*jobs(2, agents={"aide": {"instructions": "Help.", "check": SHORT}}))
    with closing(Submitter(Settings.load())) as submitter:
        batch = submitter.submit_file(Path("jobs.jsonl"))
        until(lambda: server.batches.are_held and waves.count_past(db, batch.id, 0))
    assert "would throw away" in redraft("run", "jobs.jsonl", "--limit", "1").stderr


def test_an_agent_whose_own_model_has_no_batch_api_is_no_obstacle():
    write_jobs(
        *jobs(1, model=MODELS[0], agents={"aide": {"instructions": "Help.", "check": SHORT, "model": "local:x"}})
    )
    ran = redraft("run", "jobs.jsonl", "--dry-run")
    assert (ran.returncode, "What its agents spend is not counted: aide" in ran.stdout) == (0, True)


@pytest.mark.parametrize("batch_api", [True, False])
def test_a_wave_outlasts_a_limit_and_a_change_to_the_checks(serve, db, batch_api):
    server = serve(lambda _: "Hi")
    server.batches.are_held = True
    write_jobs(*jobs(3))
    with closing(Submitter(Settings.load())) as submitter:
        batch = submitter.submit_file(Path("jobs.jsonl"))
        until(lambda: "batch_0" in (batches.progress(db, batch).awaiting or ""))
    server.batches.are_held = False
    assert "would throw away 2 calls" in redraft("run", "jobs.jsonl", "--limit", "1", "--max-usd", "50").stderr
    assert budgets.cap_of(db, batch.id) is None
    write_jobs(*jobs(3, check=SHORT | {"max_chars": 6}, batch_api=batch_api))
    assert (redraft("run", "jobs.jsonl").returncode, sizes(server), len(server.calls)) == (0, [3], 3)


@pytest.mark.parametrize("model", MODELS)
def test_cancel_cancels_at_the_provider_with_no_worker_alive(serve, model):
    server = serve([])
    server.batches.are_held = True
    with Client() as client:
        client.submit(Job(**jobs(1, model=model)[0]), batch="b")
        until(lambda: "batch_0" in (batches.progress(client._submitter.db, batches.Batch(1, "b")).awaiting or ""))
    redraft("cancel", "b")
    assert [batch.is_cancelled for batch in server.batches.created] == [True]


def test_a_result_for_a_cancelled_job_counts_against_its_batch(serve, db):
    server = serve(lambda _: "Hi")
    server.batches.are_held = True
    with Client() as client:
        kept, cancelled = (client.submit(Job(**fields), batch="b") for fields in jobs(2))
        until(lambda: sum(sizes(server)) == 2)
        cancelled.cancel()
        server.batches.are_held = False
        assert kept.wait(60).status == "passed"
        until(lambda: not waves.exist(db))
    assert overview.one(db, 1).spent_usd == server.bill(PRICES)


def test_a_result_that_its_job_has_passed_over_keeps_nobody_waiting(serve, db):
    server = serve(lambda _: ToolUse("close_account"))
    server.batches.are_held = True
    with closing(Submitter(Settings.load())) as submitter:
        write_jobs(*jobs(1, tools=toolbox.close_account.__name__))
        batch = submitter.submit_file(Path("jobs.jsonl"))
        until(lambda: server.batches.created)
        write_jobs(*jobs(1, tools=toolbox.close_account.__name__, model=MODELS[1], batch_api=False))
        submitter.submit_file(Path("jobs.jsonl"))
        server.batches.are_held = False
        until(lambda: overview.one(db, batch.id).asking)
        assert batches.is_settled(db, batch)


def test_a_cap_holds_at_batch_prices(serve):
    server = serve(uses_all_tokens)
    results = run_all(jobs(12, max_output_tokens=1_000), cap=0.33)
    assert Counter(result.reason for result in results).keys() == {None, "paused"}
    assert Decimal("0.25") < server.bill(PRICES) <= Decimal("0.33")


def deferred(db, count, is_sent=True, **fields):
    """Leaves a batch whose calls have all been made, with no cap on the batch."""
    write_jobs(*jobs(count, max_output_tokens=1_000, **fields))
    with closing(Submitter(Settings.load())) as submitter:
        batch = submitter.submit_file(Path("jobs.jsonl"))
        until(lambda: batches.progress(db, batch).waiting == count)
        until(lambda: is_sent == ("batch_0" in (batches.progress(db, batch).awaiting or "")))
    return batch


def uses_all_tokens(call):
    return Reply("Hi", input_tokens=0, output_tokens=call.body["max_tokens"])


@pytest.mark.parametrize(("flags", "fields"), [(["--max-usd", "0.12"], {}), ([], {"max_usd": 0.04})])
def test_calls_that_have_not_left_are_held_to_a_new_cap(serve, db, monkeypatch, flags, fields):
    server = serve(uses_all_tokens)
    with monkeypatch.context() as patch:
        patch.setattr(waves, "QUIET_SECONDS", 60)
        deferred(db, 3, is_sent=False)
    write_jobs(*jobs(3, max_output_tokens=1_000, **fields))
    redraft("run", "jobs.jsonl", *flags)
    assert 0 < server.bill(PRICES) <= Decimal("0.12")


BOOK = "A line of the book, é.\n" * 2_000


@pytest.mark.parametrize("model", [*MODELS, "openai:gpt-5.6"])
def test_requests_share_their_source_and_arrive_whole(serve, either_database, db, monkeypatch, model):
    server = serve(lambda _: "Hi")
    with monkeypatch.context() as patch:
        patch.setattr(waves, "QUIET_SECONDS", 60)
        deferred(db, 6, is_sent=False, model=model, sources={"book": {"text": BOOK}})
    with db.read() as connection:
        stored = [
            *connection.scalars(select(tables.calls.c.content)),
            *connection.scalars(select(tables.blobs.c.content)),
        ]
    assert sum(map(len, stored)) < 1.5 * len(BOOK)
    assert redraft("run", "jobs.jsonl").returncode == 0
    assert sorted(number_of(call) for call in server.calls if BOOK in call.prompt) == [*range(6)]


@pytest.mark.parametrize("model", MODELS)
def test_a_request_leaves_no_blob_that_a_call_made_at_once_would_not(serve, db, model):
    def digests_after(batch_api):
        with Client() as client:
            fields = jobs(
                4, model=model, batch_api=batch_api, sources={f"s{n}": {"text": f"Page {n}. " * 200} for n in range(5)}
            )
            assert {result.status for result in client.map([Job(**one) for one in fields])} == {"passed"}
        with db.read() as connection:
            return set(connection.scalars(select(tables.blobs.c.digest)))

    serve(lambda _: "Hi")
    assert digests_after(batch_api=False) == digests_after(batch_api=True)


def test_a_picture_that_was_sent_is_not_kept_twice(serve, db):
    server = serve(lambda _: "Hi")
    Path("scan.png").write_bytes(picture := documents.picture([["Invoice 4711", "Total 12.50"]] * 5))
    assert [result.status for result in run_all(jobs(1, sources={"scan": {"file": "scan.png"}}))] == ["passed"]
    with db.read() as connection:
        assert connection.scalars(select(tables.blobs.c.content)).all() == [picture]
    assert len(json.dumps(server.calls[0].body)) > len(picture) > LONG_CHARS


def test_a_wave_goes_on_without_a_job_that_was_pruned_before_it_left(serve, db, monkeypatch):
    monkeypatch.setattr(blobs, "_cache", LRUCache(0, getsizeof=len))
    monkeypatch.setattr(waves, "QUIET_SECONDS", 60)
    server = serve(lambda _: "Hi")
    with Client() as client:
        fields = [one | {"sources": {"book": {"text": BOOK.replace("é", one["task"])}}} for one in jobs(2)]
        gone, kept = (client.submit(Job(**one), batch="b") for one in fields)
        until(lambda: gone.result().reason == kept.result().reason == "batch_api")
    with db.read() as connection:
        group = connection.scalar(select(tables.batches.c.worker_group))
    monkeypatch.setattr(waves, "QUIET_SECONDS", 0)
    waves.gather(db, group, lambda _: 2)
    assert redraft("cancel", gone.job_id).returncode == 0
    assert retention.prune(db, -1, jobs_too=True).jobs == 1
    with Client() as client:
        assert client.get(kept.job_id).wait().status == "passed"
    assert list(map(number_of, server.calls)) == [1]


def test_a_call_that_was_stored_without_its_size_is_sent(serve, either_database, db, monkeypatch):
    server = serve(lambda _: "Hi")
    with monkeypatch.context() as patch:
        patch.setattr(waves, "QUIET_SECONDS", 60)
        deferred(db, 2, is_sent=False)
    before = select(tables.calls).order_by(tables.calls.c.id)
    with db.write() as connection:
        stored = connection.execute(before).all()
        connection.exec_driver_sql("ALTER TABLE redraft_calls DROP COLUMN size")
        connection.exec_driver_sql("UPDATE redraft_version SET version_num = '0009'")
    with closing(Database(Settings.load())) as migrated, migrated.read() as connection:
        assert connection.execute(before).all() == stored
    assert (redraft("run", "jobs.jsonl").returncode, sizes(server)) == (0, [2])


def test_a_cap_that_has_not_changed_holds_no_call(serve, db, monkeypatch):
    serve([])
    monkeypatch.setattr(waves, "QUIET_SECONDS", 60)
    batch = deferred(db, 2, is_sent=False, max_usd=0.5)
    held = comparisons.used_usd(db, [batch])
    store_file(db, batch, files.load(Settings.load(), db, Path("jobs.jsonl")))
    assert comparisons.used_usd(db, [batch]) == held > 0


def test_calls_that_left_under_no_cap_count_toward_a_later_one(serve, db):
    serve(uses_all_tokens).batches.are_held = True
    batch = deferred(db, 3)
    assert comparisons.used_usd(db, [batch]) >= Decimal("0.15")


def test_the_wave_of_a_batch_that_was_paused_and_cancelled_is_recorded(serve, db):
    server = serve(uses_all_tokens)
    server.batches.are_held = True
    batch = deferred(db, 3)
    with db.write() as connection:
        admission.pause(connection, batch.id, "another model's key was refused", since=NOW)
    server.batches.are_held = False
    server.batches._looked_at(server.batches.created[0])
    redraft("cancel", "jobs")
    redraft("wait", "jobs")
    assert overview.one(db, batch.id).spent_usd == server.bill(PRICES) == Decimal("0.15")


def test_a_paused_batchs_wave_is_fetched(serve, db):
    server = serve(uses_all_tokens)
    server.batches.are_held = True
    with Client() as client:
        client.set_budget("b", 0.1)
        sent = client.submit(Job(**jobs(1, max_output_tokens=1_000)[0]), batch="b")
        batch = batches.find(db, "b")
        until(lambda: server.batches.created)
        assert client.run("Say more. " * 2_000, check=SHORT, batch="b").reason == "paused"
        server.batches.are_held = False
        until(lambda: not batches.progress(db, batch).awaiting)
        assert (batches.progress(db, batch).cost_usd, sent.result().reason) == (0.05, "paused")
        client.resume("b", max_usd=1)
        assert (sent.wait(60).status, sizes(server)) == ("passed", [1])


def test_a_paused_batchs_wave_that_fails_keeps_the_reason_and_is_looked_at_on_resume(serve, db):
    server = serve(uses_all_tokens)
    server.batches.are_held = True
    batch = deferred(db, 1)
    with db.write() as connection:
        admission.pause(connection, batch.id, "its cap", since=NOW)
        connection.execute(update(tables.waves).values(created_at=NOW - 3_600, due_at=0))
        group = connection.scalar(select(tables.batches.c.worker_group))
    server.batches._looked_at = lambda _: Error(401, "a wrong key")
    poller = WavePoller(Settings.load(), db, ConnectedModels())
    poller.poll(group)
    assert batches.progress(db, batch).paused == "its cap"
    batches.resume(db, batch)
    poller.poll(group)
    assert "a wrong key" in batches.progress(db, batch).paused


def test_a_retry_after_a_cancel_takes_the_results_of_a_wave_that_had_ended(serve, db):
    server = serve(lambda _: "Hi")
    server.batches.are_held = True
    deferred(db, 3)
    server.batches.are_held = False
    server.batches._looked_at(server.batches.created[0])
    redraft("cancel", "jobs")
    assert (redraft("retry", "jobs").returncode, sizes(server)) == (0, [3])


@pytest.mark.parametrize("target", ["one job", "jobs"])
def test_a_cancel_from_a_shell_with_no_key_pauses_nothing(serve, db, monkeypatch, target):
    serve([]).batches.are_held = True
    batch = deferred(db, 2)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    said = redraft("cancel", target if target == "jobs" else next(iter(of_batch(db, batch))).job_id).stderr
    assert (overview.one(db, batch.id).paused, "needs a key" in said) == (None, target == "jobs")


def test_a_batch_that_the_provider_refuses_pauses_and_goes_on_after_a_resume(serve):
    server = serve(lambda _: "Hi")
    server.batches.on_create = lambda batch: server.batches.created.remove(batch) or Error(400, "no credit balance")
    with Client() as client:
        paused = client.run("Say hi.", check=SHORT, batch_api=True, batch="b")
        assert (paused.reason, "credit balance" in paused.detail) == ("paused", True)
        server.batches.on_create = lambda _: None
        client.resume("b")
        assert client.get(paused.job_id).wait(60).status == "passed"


def test_a_pause_that_holds_only_a_cancelled_wave_is_shown(serve, db, monkeypatch):
    serve([]).batches.are_held = True
    deferred(db, 1)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    redraft("cancel", "jobs")
    assert "Paused: Claude needs a key" in redraft("wait", "jobs").stderr


def test_a_refusal_that_was_on_its_way_during_a_resume_does_not_pause_the_batch(serve):
    def refuse_once(batch):
        server.batches.on_create = lambda _: None
        server.batches.created.remove(batch)
        client.resume("b")
        return Error(400, "no credit balance")

    server = serve(lambda _: "Hi")
    server.batches.on_create = refuse_once
    with Client() as client:
        assert client.run("Say hi.", check=SHORT, batch_api=True, batch="b").status == "passed"


@pytest.mark.parametrize("model", MODELS)
def test_a_call_that_the_results_leave_out_has_an_unknown_cost(serve, db, model):
    server = serve(uses_all_tokens)
    lines = server.batches._lines
    server.batches._lines = lambda *args, **options: "".join(lines(*args, **options).splitlines(keepends=True)[:1])
    run_all(jobs(4, model=model, max_output_tokens=1_000), cap=0.25)
    progress = batches.progress(db, batches.find(db, "b"))
    assert server.bill(PRICES) <= progress.cost_usd + progress.unknown_usd <= 0.25


def test_a_wave_that_the_provider_has_lost_can_be_sent_anew(serve):
    server = serve(lambda _: "Hi")
    server.batches.on_create = server.batches.created.remove
    write_jobs(*jobs(1))
    assert "`cancel` the batch and `retry` it" in " ".join(redraft("run", "jobs.jsonl").stderr.split())
    server.batches.on_create = lambda _: None
    redraft("cancel", "jobs")
    assert (redraft("retry", "jobs").returncode, sizes(server)) == (0, [1])


def test_results_that_a_pause_keeps_from_their_jobs_count_in_the_cost(serve, db):
    server = serve(lambda call: "Hi" if number_of(call) else Error(402, "no credit balance"))
    write_jobs(*jobs(30))
    redraft("run", "jobs.jsonl", "--concurrency", "1")
    progress = batches.progress(db, batches.find(db, "jobs"))
    assert (progress.waiting > 1, progress.cost_usd) == (True, float(server.bill(PRICES)))


def test_a_batch_is_charged_the_sum_of_its_jobs_to_the_last_digit(serve, db, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({MODELS[0]: {"input": 0.075, "output": 0}}))
    serve(lambda _: Reply("Hi", input_tokens=3))
    run_all(jobs(16))
    assert overview.one(db, 1).spent_usd == 16 * Decimal("0.000000112")


def test_a_model_with_no_batch_api_is_refused(solve):
    with pytest.raises(RedraftError, match="azure:a has none"):
        solve(check=SHORT, model="azure:a", batch_api=True)
