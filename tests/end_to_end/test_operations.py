"""Running a fleet: `up`, Flower, the compose file and `prune`."""

import base64
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request

import psutil
import pytest
import yaml
from sqlalchemy import update

from redraft import Client, Job
from redraft.cli import local_fleet
from redraft.schemas import tables
from redraft.settings import Settings
from redraft.store import results, retention
from tests.helpers import ROOT, SHORT, redraft, trace, write
from tests.services import Redis, free_port, until

SECRET_JOB = Job(task="The secret task.", check=SHORT, model="openai:scripted")


def get(port, path, password=None):
    """The page, or the status that refused it; None while nothing listens."""
    login = {"Authorization": "Basic " + base64.b64encode(f"redraft:{password}".encode()).decode()} if password else {}
    try:
        return (
            urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=login))
            .read()
            .decode()
        )
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def in_chromium(url, tmp_path, *flags):
    quiet = "gpu quic background-networking component-update sync".split()  # noqa: SIM905
    command = [shutil.which("chromium"), "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    command += [f"--user-data-dir={tmp_path / 'chromium'}", "--virtual-time-budget=3000", *flags]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    return subprocess.run([*command, *as_root, url], capture_output=True, text=True, timeout=90, check=True).stdout


def test_up_runs_jobs_shows_them_in_flower_restarts_what_dies_and_stops_it_all(serve, spawn, exits, tmp_path):
    serve(lambda call: "Hi" if call.attempt == 2 else "The secret answer")
    port, dashboard, log = free_port(), free_port(), exits.enter_context((tmp_path / "log").open("w+"))
    up = spawn("up", f"--port={port}", f"--dashboard-port={dashboard}", stdout=subprocess.PIPE, stderr=log)
    variables = dict(word.split("=", 1) for word in shlex.split(up.stdout.readline())[1:])
    until(lambda: "control@" in (get(port, "/workers?json=1") or ""))
    assert "already running" in redraft("up").stderr

    with Client(broker_url=variables["REDRAFT_BROKER_URL"]) as client:
        job_id = client.submit(SECRET_JOB).wait(60).job_id
        page = until(
            lambda: (
                "job passed" in (dom := in_chromium(f"http://127.0.0.1:{port}/tasks", tmp_path, "--dump-dom")) and dom
            )
        )
        for shown in ("redraft.reflect", job_id, "attempt 1: failed", "attempt 2: passed"):
            assert shown in page
        assert "redraft.model" in get(port, "/broker")
        listed = until(lambda: get(dashboard, "/jobs"))
        assert (job_id in listed, f'href="http://127.0.0.1:{port}/tasks"' in listed) == (True, True)

        first = psutil.Process(up.pid).children()
        for child in first:
            child.kill()
        assert client.submit(SECRET_JOB).wait(90).status == "passed"
    until(lambda: get(port, "/healthcheck") and get(dashboard, "/healthcheck"))

    second = psutil.Process(up.pid).children()
    assert (len(first), len(second)) == (4, 4)
    up.send_signal(signal.SIGINT)
    assert up.wait(60) == 0
    assert not any(child.is_running() for child in second)
    assert not re.search("secret|scripted-key|Traceback", page + (tmp_path / "log").read_text())


def test_flower_lists_the_queues_that_no_worker_serves(broker, fork):
    port = free_port()
    fork("flower", f"--port={port}")
    fork("worker", "--queues=control")
    [worker] = until(lambda: json.loads(get(port, "/workers?json=1") or "{}").get("data"))
    until(lambda: "redraft.control" in str(get(port, f"/worker/{worker['hostname']}")))

    assert set(re.findall(r"redraft\.(\w+)", get(port, "/broker"))) == {"check", "control", "model"}


def gauges(port, name):
    found = re.findall(rf'^flower_worker_{name}{{worker="(\w+)@.* (\d+)', get(port, "/metrics") or "", re.MULTILINE)
    return {queue: int(value) for queue, value in found}


def test_flower_counts_a_running_step_once_and_only_while_its_worker_lives(serve, broker, fork, exits):
    port, answer = free_port(), threading.Event()
    serve(lambda _: answer.wait() and "Hi")
    exits.callback(answer.set)
    fork("flower", f"--port={port}")
    worker = fork("worker", "--queues=model,control")
    exits.enter_context(Client()).submit(SECRET_JOB)

    until(lambda: gauges(port, "number_of_currently_executing_tasks") == {"model": 1, "control": 0})
    worker.kill()
    until(lambda: gauges(port, "online") == {"model": 0, "control": 0})
    assert gauges(port, "number_of_currently_executing_tasks") == {"model": 0, "control": 0}
    assert [row["active"] for row in json.loads(get(port, "/workers?json=1"))["data"]] == [0, 0]


def test_flowers_api_lists_a_worker_that_started_later(broker, fork, monkeypatch):
    monkeypatch.setenv("REDRAFT_FLOWER_PASSWORD", "hunter2")
    port = free_port()
    fork("flower", f"--port={port}")
    assert until(lambda: get(port, "/api/workers?refresh=1", "hunter2")) == "{}"
    fork("worker", "--queues=control")
    until(lambda: "control@" in get(port, "/api/workers", "hunter2"))


@pytest.mark.parametrize("command", ["up", "flower"])
def test_flower_needs_a_password_off_loopback(command, closed_port, monkeypatch):
    monkeypatch.setenv("REDRAFT_BROKER_URL", closed_port.replace("http", "redis"))
    refused = redraft(command, "--address", "0.0.0.0")
    assert (refused.returncode, "REDRAFT_FLOWER_PASSWORD" in refused.stderr) == (2, True)


def test_the_compose_files_services_run_a_job_as_plain_processes(serve, spawn, exits, postgres):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert not re.search(r"\$\{\w*PASSWORD(?!:\?)", json.dumps(services))
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", []))
    assert all("healthcheck" in service for service in services.values())
    settings = {f"REDRAFT_{name.upper()}" for name in Settings.model_fields}
    passed_on = {variable for service in services.values() for variable in service["environment"]}
    # The image has its own home, and a job's model is chosen where it is submitted.
    assert settings - passed_on == {"REDRAFT_HOME", "REDRAFT_MODEL"}
    assert all("REDRAFT_SANDBOX" in services[name]["environment"] for name in ("model-worker", "check-worker"))

    server, port, dashboard = serve(["Good day", "Hi"]), free_port(), free_port()
    here = {"REDRAFT_BROKER_URL": exits.enter_context(Redis()).url, "REDRAFT_DATABASE_URL": postgres.new_database()}
    given = {**server.env, **here, "REDRAFT_FLOWER_PASSWORD": "hunter2"}
    base = {name: value for name, value in os.environ.items() if name not in server.env}
    health = [sys.executable, *services["check-worker"]["healthcheck"]["test"][2:]]
    assert subprocess.run(health, env=base | here).returncode == 1
    for name in ("model-worker", "check-worker", "flower", "dashboard"):
        command = re.sub(r"\$\{\w+:-(\d+)\}", r"\1", " ".join(services[name]["command"])).replace(
            "0.0.0.0", "127.0.0.1"
        )
        _, *args = re.sub("[58]555", lambda old: str(port if old[0] == "5555" else dashboard), command).split()
        environment = {variable: given[variable] for variable in services[name]["environment"] if variable in given}
        assert ("ANTHROPIC_API_KEY" in environment) == (name == "model-worker")
        spawn(*args, env=base | environment)

    with Client(broker_url=here["REDRAFT_BROKER_URL"], database_url=here["REDRAFT_DATABASE_URL"]) as client:
        assert client.submit(SECRET_JOB).wait(90).attempts == 2
    assert subprocess.run(health, env=base | here).returncode == 0
    until(lambda: get(port, "/healthcheck"))
    assert (get(port, "/tasks"), "<html" in get(port, "/tasks", "hunter2")) == (401, True)
    assert until(lambda: get(dashboard, "/healthcheck")) == "OK"
    assert (get(dashboard, "/jobs"), "The secret task." in get(dashboard, "/jobs", "hunter2")) == (401, True)


def test_up_gives_the_dashboard_another_port_when_its_usual_one_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as other:
        usual = other.getsockname()[1]
        assert local_fleet.free_port(Settings.load(), "127.0.0.1", usual) != usual
    assert local_fleet.free_port(Settings.load(), "127.0.0.1", usual) == usual


def age_everything(db, days):
    with db.write() as connection:
        for column in (tables.jobs.c.finished_at, tables.workspaces.c.stored_at):
            connection.execute(update(column.table).values({column: column - days * retention.DAY}))


def test_prune_deletes_old_traces_and_on_request_old_jobs_with_the_files_that_only_they_needed(serve, solve, db, shop):
    serve(lambda _: "Hi")
    job = {"workspace": shop, "answer": "text", "check": SHORT, "model": "openai:scripted"}
    old = solve(**job)
    age_everything(db, 31)
    write(shop, {"orders/total.py": "new"})
    new = solve(**job)

    assert redraft("prune", "--older-than", "30").stdout == "Deleted 4 steps, 0 jobs, 0 stored files.\n"
    assert (trace(old.job_id), results.get(db, old.job_id).result) == ([], old)
    assert retention.prune(db, 30, jobs_too=True) == retention.Pruned(jobs=1, files=1)
    assert (results.finished_after(db, 0), len(trace(new.job_id))) == ([new], 4)
