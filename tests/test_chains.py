"""A job in a chain of the user's own Celery app."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from celery import chain

from redraft.schemas.errors import SetupError
from redraft.testing import Reply
from tests.helpers import Gate, write
from tests.processes import Forked
from tests.services import Postgres, until

APP = """
import celery, redraft

app = celery.Celery("shop", broker="{url}", backend="{url}", set_as_current=False)
answer = redraft.celery_task(app, broker_url="")

@app.task(name="brief", shared=False)
def brief(product):
    return {{"task": f"Announce our {{product}}."}}

@app.task(name="publish", shared=False)
def publish(result):
    return f"{{result['status']}}: {{result['answer']}}"
"""
CHECK = {"type": "text", "max_chars": 9}
EAGER = f"""
retries = []
celery.signals.task_retry.connect(lambda **_: retries.append(1), weak=False)
print(answer.apply(kwargs=dict(task="Announce.", check={CHECK})).get()["status"], "after", len(retries), "retries")
"""
HELD_ONCE_STORED = """
import os, pathlib, time

def submit(*args, submit=redraft.Client.submit, **options):
    handle = submit(*args, **options)
    pathlib.Path("held").touch()
    while os.path.exists("held"):
        time.sleep(0.01)
    return handle

celery.signals.worker_process_init.connect(lambda **_: setattr(redraft.Client, "submit", submit), weak=False)
"""


def start_chain(broker, exits, gate, more=""):
    write(".", {"shop.py": APP.format(url=broker.url) + more, "worker.log": ""})
    args = ["-A", "shop", "worker", "-c", "1", "-l", "info", "-f", "worker.log"]
    worker = Forked("celery", args, sys.stdout, sys.stderr)
    exits.callback(worker.wait)
    exits.callback(worker.terminate)
    exits.callback(gate.open)
    shop = runpy.run_path("shop.py")
    exits.callback(shop["app"].close)
    ended = chain(shop["brief"].s("fan"), shop["answer"].s(check=CHECK), shop["publish"].s()).delay()
    return shop, ended


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_chain_outlasts_a_restart_of_the_database(serve, broker, exits, monkeypatch, has_begun):
    serve(gate := Gate("A fan."))
    postgres = exits.enter_context(Postgres())
    monkeypatch.setenv("REDRAFT_DATABASE_URL", postgres.new_database())
    if has_begun:
        monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    else:
        postgres.stop()
    _, ended = start_chain(broker, exits, gate)
    if has_begun:
        gate.wait_for_caller()
        postgres.stop()
    until(lambda: "waits for the database" in Path("worker.log").read_text())
    postgres.start()
    gate.open()
    assert ended.get(timeout=60) == "passed: A fan."


def test_a_chain_waits_for_a_job_that_was_stored_just_before_the_database_stopped(serve, broker, exits, monkeypatch):
    serve(gate := Gate("A fan."))
    postgres = exits.enter_context(Postgres())
    monkeypatch.setenv("REDRAFT_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    _, ended = start_chain(broker, exits, gate, HELD_ONCE_STORED)
    exits.callback(Path("held").unlink, missing_ok=True)
    gate.wait_for_caller()
    until(Path("held").exists)
    postgres.stop()
    Path("held").unlink()
    until(lambda: ended.ready() or Path("worker.log").read_text().count("waits for the database") >= 2)
    postgres.start()
    gate.open()
    assert ended.get(timeout=60) == "passed: A fan."


def test_a_chain_that_cannot_log_in_to_the_database_fails_in_the_end(broker, postgres, exits, monkeypatch):
    monkeypatch.setenv("REDRAFT_DATABASE_URL", postgres.url().replace("redraft@", "stranger@"))
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0.5")
    _, ended = start_chain(broker, exits, Gate("A fan."))
    with pytest.raises(SetupError, match='role "stranger" does not exist'):
        ended.get(timeout=60)
    assert Path("worker.log").read_text().count("waits for the database") == 2


def test_an_eager_task_waits_for_its_job(serve, broker):
    serve([Reply("A fan.", thinking_seconds=0.5)])
    write(".", {"eager.py": APP.format(url=broker.url) + EAGER})
    ran = subprocess.run([sys.executable, "eager.py"], capture_output=True, text=True, timeout=60)
    assert ran.stdout == "passed after 0 retries\n"


def test_the_only_worker_does_other_work_while_the_job_runs(serve, broker, exits):
    server = serve(gate := Gate("A fan."))
    shop, ended = start_chain(broker, exits, gate)
    gate.wait_for_caller()
    assert shop["brief"].delay("lamp").get(timeout=60) == {"task": "Announce our lamp."}
    gate.open()
    assert (ended.get(timeout=60), len(server.calls)) == ("passed: A fan.", 1)
    with pytest.raises(ValueError, match="unknown field 'chek'"):
        shop["answer"].delay(task="Announce.", chek=CHECK).get(timeout=60)
