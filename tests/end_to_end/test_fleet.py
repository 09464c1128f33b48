"""Worker processes on Redis."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from redraft import Client, Job
from redraft.workers.celery.app import App
from tests import chaos
from tests.helpers import FIX_THE_SHOP, FIXED, SHORT, Gate, json_lines, redraft, stages, trace, whole, write, write_jobs
from tests.services import Postgres, until

WORD = Job(task="Write a word.", check=SHORT, model="openai:scripted")


@pytest.fixture
def start_worker(broker, fork):
    def start(*args):
        worker = fork("worker", *args)
        assert "is ready" in worker.stderr.readline()
        return worker

    return start


def test_submit_wait_and_results_with_workers_that_share_no_folder(serve, either_database, start_worker, shop):
    serve(lambda call: whole("orders/total.py", FIXED if call.attempt == 2 else "def total(price): return 1\n"))
    write_jobs(FIX_THE_SHOP | {"id": "shop"})
    assert redraft("submit", "jobs.jsonl").stdout == "jobs\n"
    shutil.rmtree(shop)
    assert json_lines(redraft("status", "jobs", "--json").stdout)[0]["queued"] == 1

    models = start_worker("--queues", "model")
    assert "waiting for a worker of the check, control queue" in redraft("status").stdout
    others = start_worker("--queues", "check,control")
    assert redraft("wait", "jobs").returncode == 0
    [result] = json_lines(redraft("results", "jobs", "--json").stdout)
    assert (result["status"], result["attempts"]) == ("passed", 2)
    for step in trace(result["job_id"]):
        assert f"-{(models if step.model else others).pid}-" in step.worker


def test_a_message_is_a_celery_task_with_a_job_id_and_a_step_number(serve, broker, start_worker):
    serve([])
    start_worker("--queues", "control,check")
    with Client() as client, broker.connect() as redis:
        handle = client.submit(WORD)
        [message] = map(json.loads, until(lambda: redis.lrange("redraft:redraft.model", 0, -1)))
    assert message["headers"]["task"] == "redraft.act"
    assert message["headers"]["argsrepr"] == repr((handle.job_id, 2))
    assert "word" not in json.dumps(message)


def test_a_message_that_is_not_json_is_never_unpacked(serve, broker, start_worker, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    serve(["Hi"])
    worker = start_worker()
    with App(broker.url) as app, Client() as client:
        pickled = {"queue": "redraft.control", "serializer": "pickle", "connection": app.connection()}
        app.send_task("redraft.supervise", [MakesAFolder(), 1], **pickled)
        assert client.submit(WORD).wait(60).status == "passed"
    assert (worker.poll(), (tmp_path / "unpickled").exists()) == (None, False)


def test_cancel_stops_a_check_that_is_running_on_a_worker(serve, start_worker, shop):
    serve([])
    write(shop, {"orders/total.py": "import subprocess\nsubprocess.run(['sleep', '600'])\n"})
    worker = psutil.Process(start_worker().pid)

    def sleepers():
        with suppress(psutil.NoSuchProcess):
            return [child for child in worker.children(recursive=True) if child.name() == "sleep"]

    with Client() as client:
        handle = client.submit(Job(**FIX_THE_SHOP | {"check": {"type": "pytest", "timeout": 600}}))
        [sleeper] = until(sleepers)
        assert handle.cancel()
        until(lambda: not sleeper.is_running())


def test_a_killed_workers_step_runs_elsewhere_and_spends_no_attempt(serve, start_worker, monkeypatch):
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "3")
    server = serve(["Good day", "Hi"], reflection=(gate := Gate("Too long.")))
    doomed = start_worker()
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        doomed.kill()
        gate.open()
        start_worker()
        assert handle.wait(60).attempts == 2
    assert stages(server) == ["act", "reflect", "reflect", "fix"]


def test_a_frozen_worker_that_wakes_writes_nothing(serve, either_database, start_worker, monkeypatch):
    # PostgreSQL ends a transaction that stalls for a third of this.
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "9")
    gate = Gate("stale")
    server = serve(lambda call: gate(call) if len(server.calls) == 1 else "fresh")
    frozen = start_worker()
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        # SQLite has one writer, so the worker must not be frozen in the middle of a write.
        with client._submitter.db.write():
            frozen.send_signal(signal.SIGSTOP)
        gate.open()
        start_worker()
        assert handle.wait(60).answer == "fresh"
        frozen.send_signal(signal.SIGCONT)
        frozen.terminate()
        assert frozen.wait(30) == 0
        assert [result.answer for result in client.finished()] == ["fresh"]
    assert [step.reply for step in trace(handle.job_id) if step.model] == ["fresh"]


def test_workers_outlast_a_restart_of_redis(serve, broker, start_worker):
    server = serve(gate := Gate("Hi"))
    worker = start_worker()
    with Client() as client:
        running = client.submit(WORD)
        gate.wait_for_caller()
        broker.stop()
        accepted_meanwhile = client.submit(WORD)
        gate.open()
        until(lambda: running.result().attempts)
        broker.start()
        assert [handle.wait(90).status for handle in (running, accepted_meanwhile)] == ["passed"] * 2
    assert (worker.poll(), len(server.calls)) == (None, 2)


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_lets_a_running_step_finish_though_another_follows(serve, start_worker, first):
    serve(gate := Gate("Hi"))
    worker = start_worker()
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        os.kill(worker.pid, first)
        assert "Stopping" in worker.stderr.readline()
        worker.terminate()
        gate.open()
        assert (worker.wait(30), handle.result().attempts) == (0, 1)


def test_a_check_may_print_after_the_workers_log_has_closed(serve, broker, spawn):
    serve(["Hi"])
    write(".", {"loud.py": "import redraft\n@redraft.check\ndef loud(answer): print(answer, flush=True)\n"})
    worker = spawn("worker", "--import", "loud.py", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert "is ready" in worker.stdout.readline()
    worker.stdout.close()
    with Client() as client:
        assert client.submit(Job(task="Greet.", check={"type": "loud"})).wait(60).status == "passed"


def test_a_pause_says_that_it_is_a_worker_that_lacks_its_key(start_worker):
    start_worker()
    with Client() as client:
        assert re.search("on the worker at .*ANTHROPIC_API_KEY", client.run("Greet.", check=SHORT).detail)


def test_a_client_with_another_database_is_refused(serve, start_worker, monkeypatch):
    serve([])
    start_worker()
    write_jobs({"task": "t", "check": SHORT})
    monkeypatch.setenv("REDRAFT_HOME", "elsewhere")
    refused = redraft("submit", "jobs.jsonl")
    assert (refused.returncode, "serves another database" in refused.stderr) == (2, True)


def test_a_check_that_no_worker_has_loaded_pauses_before_anything_is_paid(serve, start_worker):
    server = serve(["Hi"])
    loads = "import os, redraft\nopen(f'loaded-{os.getpid()}', 'w')\n@redraft.check\ndef polite(answer): pass\n"
    write(".", {"my_checks.py": loads})
    write_jobs({"task": "t", "check": {"type": "polite"}, "imports": ["my_checks.py"], "model": "openai:scripted"})
    plain = start_worker()
    paused = redraft("run", "jobs.jsonl")
    assert (paused.returncode, "no worker has loaded the check 'polite'" in paused.stderr) == (3, True)
    assert server.calls == []

    start_worker("--import", "my_checks.py", "--queues", "check")
    assert redraft("run", "jobs.jsonl").returncode == 0
    assert not Path(f"loaded-{plain.pid}").exists()

    write(".", {"my_checks.py": loads.replace("pass", "return False")})
    assert "no worker has loaded the version of the check 'polite'" in redraft("run", "jobs.jsonl").stderr


def test_a_reply_in_hand_waits_for_the_database_to_come_back(serve, exits, start_worker, monkeypatch):
    postgres = exits.enter_context(Postgres())
    monkeypatch.setenv("REDRAFT_DATABASE_URL", postgres.url())
    server = serve(gate := Gate("Hi"))
    worker = start_worker()
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        postgres.stop()
        gate.open()
        assert "tried again" in worker.stderr.readline()
        with pytest.raises(TimeoutError):
            handle.wait(0.5)
        postgres.start()
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


def test_a_call_keeps_its_job_through_an_outage_of_the_database_that_outlasts_the_lease(
    serve, exits, start_worker, monkeypatch
):
    postgres = exits.enter_context(Postgres())
    monkeypatch.setenv("REDRAFT_DATABASE_URL", postgres.url())
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "6")
    server = serve(gate := Gate("Hi"))
    holder = start_worker()
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        start_worker()
        postgres.stop()
        holder.send_signal(signal.SIGSTOP)
        with pytest.raises(TimeoutError):
            handle.wait(6)
        postgres.start()
        # The holder is the later of the two to reconnect.
        with pytest.raises(TimeoutError):
            handle.wait(3)
        holder.send_signal(signal.SIGCONT)
        gate.open()
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


POISON = """\
import os, signal, time, redraft

@redraft.check
def fragile(answer):
    is_alone = os.getsid(0) == os.getpid()
    open(f"{answer}-{os.getpid()}", "w")
    # In a worker, the bad one waits until it can take the good one along.
    while not is_alone and (answer == "good" or not os.path.exists(f"good-{os.getpid()}")):
        time.sleep(0.01)
    if answer == "bad":
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two checks must run at once")
def test_a_job_that_kills_its_workers_ends_crashed_and_its_neighbour_does_not(serve, start_worker, monkeypatch):
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "2")
    server = serve([])
    write(".", {"poison.py": POISON})
    with Client() as client:
        bad, good = (
            client.submit(Job(task="long " * 50_000, draft=name, check={"type": "fragile"})) for name in ("bad", "good")
        )
        for _ in range(2):
            assert start_worker("--import", "poison.py").wait(60) == -signal.SIGKILL
        survivor = start_worker("--import", "poison.py")
        assert (bad.wait(60).reason, good.wait(60).status) == ("crashed", "passed")
    assert (survivor.poll(), server.calls) == (None, [])


def test_chaos():
    run = chaos.run(count=120, workers=2, rounds=1, seed=1, error_share=0.1, trouble_seconds=3, per_minute=900)
    assert set(run.faults) == {*chaos.FAULTS, "throttling", "outage"}
    assert [promise for promise, holds in run.promises.items() if not holds] == []
