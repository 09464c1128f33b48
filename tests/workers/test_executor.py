"""A job that stays with its worker: when its steps are saved, and what it must still respect."""

import itertools
import json
import threading
import time
from base64 import b64decode
from collections import Counter
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import DEFAULT, Mock

import pytest
from sqlalchemy import event, select, update
from sqlalchemy.exc import InternalError, OperationalError

import redraft
from redraft import Client, Job
from redraft.schemas import deadline, tables
from redraft.schemas.moves import Queue, Run, Stage
from redraft.schemas.result import Usage
from redraft.settings import Settings
from redraft.store import blobs, claims, job_control, rescue, results, retries, states
from redraft.store.claims import Save
from redraft.store.database import Database
from redraft.testing import Reply, ToolUse
from redraft.workers import executor, isolation, leases
from redraft.workers import worker as workers
from redraft.workers.celery import pool
from tests.helpers import SHORT, Gate, stages, trace
from tests.services import until
from tests.store.test_store import add, admit, claim, group, outcome
from tests.toolbox import made

WORD = Job(task="Write a word.", check=SHORT, model="openai:scripted")
REPAIR = ["supervise", "act", "check", "supervise", "reflect", "fix", "check", "supervise"]


def second_time_lucky(call):
    return "Hi" if call.attempt == 2 else "Good day"


def pause(db):
    with db.write() as connection:
        connection.execute(update(tables.batches).values(paused="no credit"))


def row_of(db, job_id):
    with db.read() as connection:
        return connection.execute(select(tables.jobs).where(tables.jobs.c.id == job_id)).one()


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)


@pytest.fixture
def start_worker(broker, exits):
    """A fleet's worker in this process, once all of its consumers are taking messages."""

    def start(concurrency):
        db = exits.enter_context(closing(Database(Settings.load())))
        worker = workers.Worker(Settings.load(), db, concurrency=concurrency)
        exits.callback(worker.close)
        with broker.connect() as redis:
            until(lambda: redis.info("clients")["blocked_clients"] == 3)
        return worker

    return start


@pytest.fixture(params=["embedded", "redis"])
def client_with(request, exits):
    """A client whose jobs get this many model calls at once."""

    def connect(concurrency):
        if request.param == "redis":
            request.getfixturevalue("start_worker")(concurrency)
        return exits.enter_context(Client(concurrency=concurrency))

    return connect


@pytest.fixture
def held(db):
    group(db)
    add(db)
    return claim(db, *admit(db), lease=-1)


def test_a_job_that_is_kept_has_the_same_claim_and_a_new_lease(db, held):
    saving = Save(held, [outcome(held, Run(Stage.ACT))], lease=600)
    assert claims.save(db, [saving]) == [True]
    assert claims.still_held(db, [held]) == {held.token}
    assert (claim(db, saving.due), rescue.rescue(db, "group")) == (None, [])


def test_a_save_that_is_made_again_charges_nothing_twice_and_undoes_no_intent(db, held):
    saving = Save(held, [outcome(held, Run(Stage.ACT), usage=Usage(input_tokens=7))], lease=600)
    claims.save(db, [saving])
    with db.write() as connection:
        connection.execute(update(tables.jobs).values(history={"intent": "committed since"}))
    assert claims.save(db, [saving]) == [True]
    row = row_of(db, held.job_id)
    assert (row.input_tokens, row.step, row.history) == (7, 2, {"intent": "committed since"})


@pytest.mark.parametrize(
    "lose", [lambda db: rescue.rescue(db, "group"), lambda db: job_control.cancel(db, tables.jobs.c.step == 1)]
)
def test_a_claim_that_was_lost_or_cancelled_saves_nothing_and_the_rest_of_its_group_does(db, held, lose):
    assert lose(db)
    add(db)
    other = claim(db, *admit(db))
    saves = [Save(each, [outcome(each, Run(Stage.ACT))], lease=600) for each in (held, other)]
    assert claims.save(db, saves) == [False, True]
    assert [len(results.trace(db, each.job_id)) for each in (held, other)] == [0, 1]
    assert [each and each.token for each in claims.refresh(db, [held, other])] == [None, other.token]


@pytest.fixture
def commits(monkeypatch):
    """The stages in each save, with none made because a step has lagged."""
    seen, save = [], claims.save

    def recording(db, saves):
        seen.extend([outcome.step.stage for outcome in each.outcomes] for each in saves)
        return save(db, saves)

    monkeypatch.setattr(claims, "save", recording)
    monkeypatch.setattr(leases, "LAG_SECONDS", 600)
    return seen


@pytest.fixture
def ready_client(exits):
    """An embedded client whose worker has all its consumers up, so that no job leaves it."""

    def connect(**options):
        client = exits.enter_context(Client(**options))
        consumers = client._submitter._embedded()._executor.consumers
        until(lambda: all(consumer.local_task(Stage.ACT) for consumer in consumers.values()))
        return client

    return connect


def test_a_reply_is_committed_at_once_and_free_steps_ride_along(serve, commits, ready_client):
    serve(second_time_lucky)
    job_id = ready_client().submit(WORD).wait(60).job_id
    assert commits == [["supervise", "act"], ["check", "supervise", "reflect"], ["fix"], ["check", "supervise"]]
    steps = trace(job_id)
    assert [step.stage for step in steps] == REPAIR
    assert all(step.started_at + step.seconds <= then.started_at + 0.002 for step, then in itertools.pairwise(steps))


def test_every_step_before_a_tool_call_is_saved_first(serve, commits, ready_client):
    serve([ToolUse("add", {"a": 1}), "1"])
    assert ready_client().submit(WORD.model_copy(update={"tools": ["add"]})).wait(60).status == "passed"
    assert (commits, made()) == ([["supervise"], ["act"]] * 3 + [["check", "supervise"]], ["add 1 0"])


def test_free_steps_show_in_the_trace_while_a_slow_call_is_under_way(serve, ready_client):
    serve(second_time_lucky, reflection=(gate := Gate("Too long.")))
    handle = ready_client().submit(WORD)
    gate.wait_for_caller()
    until(lambda: len(trace(handle.job_id)) == 4)
    assert handle.result().answer == "Good day"
    gate.open()
    assert [step.stage for step in trace(handle.wait(60).job_id)] == REPAIR


def test_a_worker_that_closes_saves_its_free_steps(serve, commits, ready_client):
    serve(second_time_lucky, reflection=(gate := Gate("Too long.")))
    client = ready_client()
    handle = client.submit(WORD)
    gate.wait_for_caller()
    client.close()
    gate.open()
    # The call that was hung up on follows them, with what it has cost.
    assert until(lambda: trace(handle.job_id)[4:])[0].stage == "reflect"
    assert [step.stage for step in trace(handle.job_id)] == REPAIR[:5]


def amend(db, job_id, **fields):
    spec = row_of(db, job_id).spec | fields
    with db.write() as connection:
        connection.execute(update(tables.jobs).where(tables.jobs.c.id == job_id).values(spec=spec))


def test_a_job_that_stays_takes_up_a_change_to_its_fields(serve, ready_client):
    server = serve(second_time_lucky, reflection=(gate := Gate("Too long.")))
    client = ready_client()
    handle = client.submit(WORD)
    gate.wait_for_caller()
    amend(client._submitter.db, handle.job_id, model=["openai:another"])
    gate.open()
    assert (handle.wait(60).status, server.calls[-1].model) == ("passed", "another")


@pytest.mark.parametrize(
    "newer", [{"telepathy": True}, {"check": [SHORT | {"telepathy": True}]}, {"model": ["telepathy:one"]}]
)
def test_a_job_with_a_newer_field_is_left_untouched_to_others_and_that_is_said_once(serve, ready_client, caplog, newer):
    server = serve(second_time_lucky, reflection=(gate := Gate("Too long.")))
    client = ready_client()
    db, job_id = client._submitter.db, client.submit(WORD).job_id
    gate.wait_for_caller()
    spec = row_of(db, job_id).spec
    amend(db, job_id, **newer)
    gate.open()
    first = until(lambda: (row := row_of(db, job_id)).reason == "backoff" and row)
    again = until(lambda: (row := row_of(db, job_id)).reason == "backoff" and row.due_at > first.due_at and row)
    assert (again.history, again.step, again.lost_leases, len(server.calls)) == (first.history, 6, 0, 2)
    assert ("'telepathy'" in again.detail, caplog.text.count("newer Redraft")) == (True, 1)

    with db.write() as connection:
        connection.execute(update(tables.jobs).values(spec=spec))
    assert client.get(job_id).wait(60).status == "passed"


def test_a_job_of_a_newer_release_is_named_as_such_when_it_is_read(serve, solve, db):
    serve(["Hi"])
    amend(db, job_id := solve(check=SHORT).job_id, telepathy=True)
    with pytest.raises(redraft.RedraftError, match="needs a newer Redraft: unknown field 'telepathy'"):
        results.get(db, job_id)


def test_a_batch_can_be_capped_though_its_model_has_a_newer_setting(serve, solve, db):
    serve(["Far too long"])
    result = solve(check=SHORT, max_attempts=1)
    amend(db, result.job_id, model=[{"name": "openai:unpriced", "telepathy": True}])
    with Client() as client, pytest.raises(redraft.RedraftError, match="openai:unpriced"):
        client.resume(result.batch, max_usd=1)


def test_a_job_whose_check_no_other_process_can_load_stays_in_its_worker(serve, solve, monkeypatch):
    monkeypatch.setattr(isolation, "LOST_LEASES", 0)
    serve(["Hi"])
    assert solve(check=lambda answer: answer == "Hi").status == "passed"


def test_an_isolated_step_outlasts_an_outage_that_is_longer_than_its_lease(serve, ready_client, monkeypatch):
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "1")
    monkeypatch.setattr(isolation, "is_needed", lambda claim, _: claim.stage == Stage.ACT)
    # Each pause between tries counts as an hour, which is longer than a step may take.
    pauses = Mock(wraps=time.sleep)
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600 * pauses.call_count, sleep=pauses)
    for module in (isolation, retries, deadline):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(isolation, "with_retries", renewals := Mock(wraps=retries.with_retries))
    server = serve(gate := Gate("Hi"))
    client = ready_client()
    job, file = client.submit(WORD), client._submitter.db.file
    gate.wait_for_caller()
    away, lapses_at = file.rename("away.db"), time.monotonic() + 1
    until(lambda: pauses.called and time.monotonic() > lapses_at)
    before = renewals.call_count
    away.rename(file)
    # Only now, so that its worker finds the step still under way.
    until(lambda: renewals.call_count > before, 10)
    gate.open()
    assert (job.wait(60).status, len(server.calls)) == ("passed", 1)


def fail_for_a_while(db, words, error):
    """The next three statements that hold these words fail. Returns the count of those still to fail."""
    left = [3]

    @event.listens_for(db._engine, "before_cursor_execute")
    def fail(_connection, _cursor, statement, *_):
        if words in statement and left[0]:
            left[0] -= 1
            raise error(statement, None, Exception("failed"))

    return left


@pytest.mark.parametrize("error", [OperationalError, InternalError])
def test_a_reply_whose_save_fails_is_saved_again(serve, commits, ready_client, error):
    server, client = serve(["Hi"]), ready_client()
    left = fail_for_a_while(client._submitter.db, "INSERT INTO redraft_steps", error)
    assert (client.submit(WORD).wait(60).status, len(server.calls), left) == ("passed", 1, [0])


@pytest.mark.parametrize("error", [OperationalError, InternalError])
def test_a_reply_is_kept_if_the_database_fails_while_its_stage_takes_it_in(serve, ready_client, monkeypatch, error):
    monkeypatch.setenv("REDRAFT_EMBEDDINGS", "words")
    client, failures = ready_client(), []

    def reply(_):
        failures.append(fail_for_a_while(client._submitter.db, "INSERT INTO redraft_memories", error))
        return Reply(tools=[ToolUse("keep_note", {"text": "Be brief.", "importance": 9})], output_tokens=7)

    server = serve(lambda call: "Hi" if failures else reply(call))
    fields = {"tools": ["add"], "memory": "notes"}
    result = client.submit(WORD.model_copy(update=fields)).wait(60)
    assert (result.status, failures, len(server.calls), result.usage.output_tokens) == ("passed", [[0]], 2, 8)
    assert "Kept." in server.calls[1].prompt


@pytest.mark.parametrize("error", [OperationalError, InternalError])
def test_an_effect_is_recorded_if_the_database_fails_after_it(serve, ready_client, error):
    client = ready_client()
    left = fail_for_a_while(client._submitter.db, "INSERT INTO redraft_blob_uses", error)
    serve([Reply(tools=[ToolUse("close_account")] * 2), "Hi"])
    result = client.submit(WORD.model_copy(update={"tools": ["close_account"], "approved": ["close_account"]})).wait(60)
    assert (result.reason, left, made()) == ("approval", [0], ["close_account"])
    assert [step.call.name for step in trace(result.job_id) if step.call] == ["close_account"]


def test_a_childs_answer_is_handed_over_if_the_database_fails_as_it_is_taken(serve, ready_client, monkeypatch):
    client, answer = ready_client(), "A long answer." * 1000
    keep = Mock(wraps=blobs.keep, side_effect=[OperationalError("", None, Exception("failed")), DEFAULT])
    monkeypatch.setattr(blobs, "keep", keep)
    server = serve([ToolUse("writer", {"task": "Write.", "hand_over": True}), answer, "The parent's answer."])
    check = {"type": "text", "required": ["answer"]}
    job = Job(
        task="Write.", check=check, model=WORD.model, agents={"writer": {"instructions": "Write.", "check": check}}
    )
    assert (client.submit(job).wait(60).answer, keep.call_count, len(server.calls)) == (answer, 2, 2)


def test_waiting_for_the_database_takes_nothing_from_a_jobs_timeout(serve, ready_client):
    client = ready_client()

    @event.listens_for(client._submitter.db._engine, "before_cursor_execute")
    def stall(_connection, _cursor, statement, *_):
        if "INSERT INTO redraft_effects" in statement:
            time.sleep(2)

    serve([ToolUse("pay", {"amount": 1}), "Hi"])
    job = WORD.model_copy(update={"tools": ["pay"], "approved": ["pay"], "timeout": 2})
    result = client.submit(job).wait(60)
    assert (result.status, min(step.seconds for step in trace(result.job_id)) >= 0) == ("passed", True)


def test_every_step_is_a_task_for_flower_though_only_the_first_is_sent(serve, broker, start_worker, exits):
    serve(second_time_lucky)
    redis = exits.enter_context(broker.connect())
    listener = exits.enter_context(redis.pubsub(ignore_subscribe_messages=True))
    listener.psubscribe("*celeryev/task*")
    start_worker(4)
    with Client() as client:
        job_id = client.submit(WORD).wait(60).job_id
    assert [step.stage for step in trace(job_id)] == REPAIR
    # Not even the first is sent if the worker's sweep admits the job before the client does.
    assert redis.info("commandstats").get("cmdstat_lpush", {}).get("calls", 0) <= 1

    events = []

    def all_heard():
        while heard := listener.get_message():
            events.extend(json.loads(b64decode(json.loads(heard["data"])["body"])))
        return len(events) == 3 * len(REPAIR)

    until(all_heard)
    received = sorted((event for event in events if event["type"] == "task-received"), key=lambda event: event["args"])
    assert [(event["name"], event["args"], event["hostname"].partition("@")[0]) for event in received] == [
        (f"redraft.{stage}", repr((job_id, number)), Stage(stage).queue) for number, stage in enumerate(REPAIR, 1)
    ]
    for kind in ("task-started", "task-succeeded"):
        assert {event["uuid"] for event in events if event["type"] == kind} == {event["uuid"] for event in received}


class Crowd:
    """Counts who is inside at once. The first stay until all slots are taken, and a moment longer."""

    def __init__(self, slots):
        self.slots, self.inside, self.most, self.changed = slots, 0, 0, threading.Condition()

    def visit(self):
        with self.changed:
            self.inside += 1
            self.most = max(self.most, self.inside)
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.most >= self.slots, 30)
            self.changed.wait_for(lambda: self.most > self.slots, 0.02)
            self.inside -= 1


def test_no_queue_runs_more_steps_at_once_than_it_has_slots(serve, client_with):
    calls, checks = Crowd(3), Crowd(2)

    @redraft.check
    def crowded(answer):
        checks.visit()
        return answer == "Hi"

    serve(lambda call: calls.visit() or second_time_lucky(call), reflection=lambda _: calls.visit() or "Too long.")
    job = Job(task="Write a word.", check={"type": "crowded"}, model="openai:scripted")
    assert Counter(result.status for result in client_with(3).map([job] * 12)) == {"passed": 12}
    assert (calls.most, checks.most) == (3, 2)


def test_a_job_does_not_keep_a_slot_that_another_batch_is_waiting_for(serve, client_with):
    server = serve(second_time_lucky, reflection=(gate := Gate("Too long.")))
    client = client_with(1)
    first = client.submit(WORD, batch="first")
    gate.wait_for_caller()
    second = client.submit(WORD, batch="second")
    # Its supervisor has been, so its message is on the way.
    until(lambda: trace(second.job_id))
    later = client.submit(WORD, batch="later")
    until(lambda: trace(later.job_id))
    gate.open()
    assert [handle.wait(60).status for handle in (first, second, later)] == ["passed"] * 3
    assert stages(server)[:3] == ["act", "reflect", "act"]


def test_a_claim_that_is_lost_in_line_and_made_again_leaves_no_lease_behind(serve, commits, ready_client):
    gate = Gate("Hi")
    server, client = serve(lambda call: gate(call) if "Slowly" in call.prompt else "Hi"), ready_client(concurrency=1)
    client.submit(WORD.model_copy(update={"task": "Slowly."}))
    gate.wait_for_caller()
    db, executor, job_id = client._submitter.db, client._submitter._embedded()._executor, client.submit(WORD).job_id
    first = until(lambda: [*executor._kept.values()])[0]
    with db.write() as connection:
        connection.execute(update(tables.jobs).where(tables.jobs.c.id == job_id).values(states.sent() | {"due_at": 0}))
    until(lambda: any(lease is not first for lease in [*executor._kept.values()]))
    gate.open()
    assert (client.get(job_id).wait(60).status, len(server.calls)) == ("passed", 2)
    until(lambda: not executor.leases.is_busy(*Queue))


def test_a_batch_that_pauses_during_one_call_makes_no_next_and_loses_no_slot(serve, client_with):
    gates = [Gate("Too long.") for _ in range(4)]
    turns = itertools.count()
    server = serve(second_time_lucky, reflection=lambda call: gates[next(turns)](call))
    client = client_with(3)
    for done, gate in enumerate(gates):
        handle = client.submit(WORD, batch="b")
        gate.wait_for_caller()
        pause(client._submitter.db)
        gate.open()
        assert (handle.wait(60).reason, stages(server).count("fix")) == ("paused", done)
        client.resume("b")
        assert handle.wait(60).status == "passed"

    crowd = Crowd(3)
    server._script = lambda _: crowd.visit() or "Hi"
    list(client.map([WORD] * 3))
    assert crowd.most == 3


def test_a_worker_that_is_closing_saves_its_step_and_leaves_the_next_to_others(serve, broker, start_worker):
    serve(gate := Gate("Hi"))
    worker = start_worker(4)
    with Client() as client, broker.connect() as redis:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        closer = threading.Thread(target=worker.close, args=[60])
        closer.start()
        until(lambda: not redis.info("clients")["blocked_clients"])
        gate.open()
        closer.join()
        row = row_of(client._submitter.db, handle.job_id)
        assert (row.stage, row.token, row.lost_leases, redis.llen("redraft:redraft.check")) == ("check", None, 0, 1)


def test_a_task_whose_rate_is_limited_goes_through_the_broker(serve, broker, start_worker):
    serve(second_time_lucky, reflection=(gate := Gate("Too long.")))
    control = start_worker(4).broker._app.control
    assert len(control.rate_limit("redraft.fix", "100/s", reply=True, limit=3, timeout=30)) == 3
    with Client() as client, broker.connect() as redis:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        redis.config_resetstat()
        gate.open()
        assert handle.wait(60).status == "passed"
        assert redis.info("commandstats")["cmdstat_lpush"]["calls"] == 1


def test_a_job_in_line_behind_steps_that_turn_out_slow_goes_to_another_worker(serve, start_worker, monkeypatch):
    gate = Gate("Hi")
    serve(lambda call: gate(call) if "Slowly" in call.prompt else "Hi")
    first = start_worker(1)
    with Client() as client:
        with monkeypatch.context() as all_seem_quick:
            all_seem_quick.setattr(pool, "_QUICK_IN_A_ROW", 0)
            all_seem_quick.setattr(pool, "_QUICK_SECONDS", 600)
            all_seem_quick.setattr(executor, "_STALLED_SECONDS", 600)
            client.submit(WORD.model_copy(update={"task": "Slowly."}))
            gate.wait_for_caller()
            behind = client.submit(WORD)
            until(lambda: any(message.stage == Stage.ACT for message in first._executor._kept.copy()))
        with closing(workers.Worker(Settings.load(), client._submitter.db, queues=[Queue.MODEL])):
            assert behind.wait(60).status == "passed"
        assert [step.stage for step in trace(behind.job_id)] == REPAIR[:4]
        gate.open()


@pytest.mark.parametrize("refused", ["redraft-leave", "redraft_admit"])
def test_a_worker_that_cannot_start_leaves_no_thread(exits, monkeypatch, refused):
    start, started = threading.Thread.start, []

    def start_or_refuse(thread):
        if thread.name == refused:
            raise RuntimeError("can't start new thread")
        start(thread)
        started.append(thread)

    db = exits.enter_context(closing(Database(Settings.load())))
    monkeypatch.setattr(threading.Thread, "start", start_or_refuse)
    with pytest.raises(RuntimeError, match="new thread"):
        workers.Worker(Settings.load(), db)
    until(lambda: not any(thread.is_alive() for thread in started), 20)
