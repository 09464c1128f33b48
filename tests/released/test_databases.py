"""Databases that the first release wrote open whole, and their jobs carry on."""

import json
import os
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import update

from redraft import Client, Job
from redraft.schemas import exact_json
from redraft.schemas.tables import workers
from redraft.settings import Settings
from redraft.store import memories, traces
from redraft.store.clock import NOW
from redraft.store.database import Database
from redraft.store.engines import engine_for
from redraft.store.migrate import is_current
from tests.helpers import git_apply, json_lines, redraft, write
from tests.released import scenario
from tests.released.scenario import HERE


class Released:
    """A restored database, with its rows and results as the release had them."""

    def __init__(self, name, restore, site):
        dump = (HERE / f"{name}.sql").read_text("utf-8")
        for mark, value in {"@FOLDER@": Path.cwd(), "@HERE@": HERE, "@SITE@": site}.items():
            dump = dump.replace(mark, str(value))
        restore(dump)
        self.site = site
        self.results = {(r["batch"], r["id"]): r for r in json_lines((HERE / f"{name}.jsonl").read_text("utf-8"))}

    def read(self, connection, schema=""):
        jobs = connection.execute(f"SELECT id, spec FROM {schema}redraft_jobs")
        self.specs = {job_id: json.loads(spec) for job_id, spec in jobs}
        columns = ("number", "stage", "attempt", "model", "input_tokens", "decision", "why")
        self.steps = {job_id: [] for job_id in self.specs}
        wanted = f"SELECT job_id, body, {', '.join(columns)} FROM {schema}redraft_steps ORDER BY number"
        for job_id, body, *values in connection.execute(wanted):
            step = json.loads(body) | dict(zip(columns, values, strict=True))
            self.steps[job_id].append(step | {"usage": {"input_tokens": step.pop("input_tokens")}})


@pytest.fixture
def released(either_database, closed_port, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", scenario.PRICES)
    monkeypatch.setenv("REDRAFT_EMBEDDINGS", "words")
    write(".", scenario.files() | {".redraft/.gitignore": "*\n"})
    if url := os.environ.get("REDRAFT_DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as connection:
            released = Released("postgresql", connection.execute, closed_port)
            released.read(connection, "public.")
    else:
        with closing(sqlite3.connect(".redraft/redraft.db")) as connection:
            released = Released("sqlite", connection.executescript, closed_port)
            released.read(connection)
    return released


def cut_to(old, new):
    """`new` without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: cut_to(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def test_every_result_job_and_step_is_as_it_was(released):
    with closing(Database(Settings.load())) as db:
        shown = {job_id: json.loads(exact_json.dumps(traces.whole(db, job_id))) for job_id in released.specs}
        [lesson] = memories.listing(db, "depot")
    assert (len(released.results), len(shown), "It was misread." in lesson.text) == (30, 33, True)
    for result in released.results.values():
        assert cut_to(result, shown[result["job_id"]]) == result
    for job_id, job in shown.items():
        stored = {"job": released.specs[job_id], "steps": released.steps[job_id]}
        assert cut_to(stored, job) == stored


def test_unfinished_jobs_carry_on_and_nothing_saved_is_paid_for_or_done_again(released, serve):
    server = serve(scenario.reply, reflection=scenario.reply)
    unfinished = {name: r for name, r in released.results.items() if r["status"] in ("waiting", "running")}
    with Client() as client:
        handles = {name: client.get(result["job_id"]) for name, result in unfinished.items()}
        page = Job(**scenario.job("page", "keyed", sources={"page": {"url": f"{released.site}/page.txt"}}))
        assert client.submit(page, batch="keyed", key="page") == handles["keyed", "page"]
        for name in scenario.BATCHES["approval"]:
            handles["approval", name].approve(id=unfinished["approval", name]["approval"]["id"])
        assert "may have had its effect" in handles["killed", "started-effect"].wait(120).detail
        handles["killed", "started-effect"].reject()
        results = {name: handle.wait(120) for name, handle in handles.items()}
        feed = [result.job_id for result in client.finished()]

    assert {name: result.status for name, result in results.items()} == dict.fromkeys(unfinished, "passed")
    assert sorted(feed) == sorted(result["job_id"] for result in released.results.values())
    for (batch, name), result in results.items():
        if twin := released.results.get(("finished", name)):
            assert (result.answer, result.attempts) == (twin["answer"], twin["attempts"])
        assert result.usage.input_tokens >= unfinished[batch, name]["usage"]["input_tokens"]
    assert (git_apply("maths", results["killed", "edits"].answer) / "double.py").read_text() == scenario.FIXED

    calls = {name: [c for c in server.calls if scenario.asker(c) == name[::-1]] for name in unfinished}
    left = {"answer": ["fix"], "edits": ["fix"], "tool": ["act"], "plan": ["reflect"], "page": ["fix"]}
    left |= {"effect": ["act"], "started-effect": ["act"], "family": ["act"] * 2, "childs-effect": ["act"] * 2}
    left |= {"planned-effect": [], "unchecked": [], "unbegun": ["act", "reflect", "fix"]}
    assert {name: [call.stage for call in calls[name]] for name in calls} == {name: left[name[1]] for name in calls}
    for batch in ("paused", "killed", "backoff"):
        assert all(part in calls[batch, "answer"][0].prompt for part in ("São João", "21.50", "It was misread."))
        assert all(part in calls[batch, "tool"][0].prompt for part in ("Lisboa", "250"))
    assert scenario.PAGE in calls["keyed", "page"][0].prompt
    done = {"weigh found": 3, "ship effect": 1, "ship planned": 1, "ship childs-effect": 1, "read held": 1}
    assert Counter(Path("depot.log").read_text().splitlines()) == done


def test_no_migration_runs_under_a_live_worker_of_the_release(released):
    def let_workers_live(seconds):
        with engine.begin() as connection:
            connection.execute(update(workers).values(alive_until=NOW + seconds))

    engine = engine_for(Settings.load())
    let_workers_live(600)
    refused = redraft("status")
    assert (refused.returncode, "stop its workers" in refused.stderr) == (2, True)
    with engine.connect() as connection:
        assert not is_current(connection)
    let_workers_live(-1)
    engine.dispose()
    assert redraft("status").returncode == 0


def test_a_finished_file_that_is_run_again_is_left_alone(released, serve):
    server = serve([])
    again = redraft("run", "finished.jsonl", "--json")
    before = [result for (batch, _), result in released.results.items() if batch == "finished"]
    assert (again.returncode, cut_to(before, json_lines(again.stdout)), server.calls) == (1, before, [])


def test_a_file_that_has_moved_since_keeps_its_batch_and_is_not_written_over(released, serve):
    server = serve([])
    assert "would overwrite" in redraft("results", "finished", "--out", "finished.jsonl").stderr
    write("moved", scenario.files())
    Path("finished.jsonl").unlink()
    again = json_lines(redraft("run", "moved/finished.jsonl", "--json").stdout)
    before = [result["job_id"] for (batch, _), result in released.results.items() if batch == "finished"]
    assert ([result["job_id"] for result in again], server.calls) == (before, [])
