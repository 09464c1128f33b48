"""A folder that is moved, copied or deleted is not paid for again."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from redraft import Client, Job, RedraftError
from redraft.cli import patches
from redraft.jobs.submission import Submitter
from redraft.settings import Settings
from redraft.store import batches, results
from tests.helpers import BUGGY, FIXED, SHOP, SHORT, Gate, json_lines, redraft, whole, write, write_jobs
from tests.services import until

MODEL = {"model": "openai:scripted"}
EDIT = {"task": "Fix it.", "workspace": "shop", "check": {"type": "text", "required": ["total"]}, **MODEL}


@pytest.fixture
def server(serve, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", '{"openai:scripted": {"input": 1, "output": 1}}')
    write("old/shop", SHOP)
    write_jobs(EDIT, EDIT | {"id": "named"}, {"task": "Greet.", "check": SHORT, **MODEL}, file="old/jobs.jsonl")
    return serve(lambda call: "Hi" if "Greet." in call.prompt else whole("orders/total.py", FIXED))


def run(file="jobs.jsonl", **options):
    """The batch's name and cap, and its jobs' ids."""
    with closing(Submitter(Settings.load())) as submitter:
        batch = submitter.submit_file(Path(file), **options)
        until(lambda: batches.is_settled(submitter.db, batch))
        progress = batches.progress(submitter.db, batch)
        assert progress.passed == progress.jobs
        return batch.name, progress.max_usd, [result.job_id for result in results.of_batch(submitter.db, batch)]


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_folder_that_takes_its_home_along_resumes(server, monkeypatch, tmp_path, carry):
    monkeypatch.chdir("old")
    before = run(max_usd=5)
    monkeypatch.chdir(carry(tmp_path / "old", tmp_path / "a/new"))
    patches.apply("named")
    assert Path("shop/orders/total.py").read_text() == FIXED
    assert carry is shutil.move or (tmp_path / "old/shop/orders/total.py").read_text() == BUGGY
    write("shop", SHOP)
    assert (run(), len(server.calls)) == (before, 3)


@pytest.mark.parametrize("name", [None, "mine"])
def test_a_folder_that_leaves_its_home_behind_resumes(server, either_database, name):
    before = run("old/jobs.jsonl", name=name, max_usd=5, limit=2)
    shutil.move("old", "new")
    batch, cap, job_ids = run("new/jobs.jsonl", name=name)
    assert ((batch, cap, job_ids[:2]), len(job_ids), len(server.calls)) == (before, 3, 3)


def test_another_file_of_the_same_name_is_not_taken_for_one_that_has_gone(server):
    run("old/jobs.jsonl", max_usd=5)
    shutil.rmtree("old")
    write_jobs({"task": "Greet. Twice.", "check": SHORT, **MODEL}, file="new/jobs.jsonl")
    assert run("new/jobs.jsonl")[:2] == ("jobs-2", None)


def test_a_job_from_python_is_found_again_in_a_moved_folder(server, monkeypatch, tmp_path):
    def solve():
        with Client() as client:
            return client.submit(Job(**EDIT), key="k").wait(60)

    monkeypatch.chdir("old")
    before = solve()
    monkeypatch.chdir(shutil.move(tmp_path / "old", tmp_path / "new"))
    assert (solve(), len(server.calls)) == (before, 1)


def test_deleting_the_home_stops_a_run_before_its_next_call(serve, fork):
    server = serve(gate := Gate("Good day"))
    write_jobs(*({"task": f"Greet {n}.", "check": SHORT, **MODEL} for n in range(20)))
    process = fork("run", "jobs.jsonl", "--concurrency", "1")
    gate.wait_for_caller()
    shutil.rmtree(".redraft")
    gate.open()
    told = process.stderr.read()
    assert (process.wait(), len(server.calls), Path(".redraft").exists()) == (2, 1, False)
    assert ("Traceback" in told, "redraft.db was deleted or moved" in told.splitlines()[-1]) == (False, True)


def test_whoever_waits_in_python_learns_that_the_home_is_gone(serve):
    serve(gate := Gate("Hi"))
    with Client() as client:
        handle = client.submit(Job(task="Greet.", check=SHORT, **MODEL))
        gate.wait_for_caller()
        shutil.rmtree(".redraft")
        gate.open()
        with pytest.raises(RedraftError, match="was deleted or moved"):
            handle.wait(60)


@pytest.mark.parametrize(("tasks", "listed"), [("ac", "ac"), ("xy", "abcxy")], ids=["renamed", "another file"])
def test_a_file_that_goes_on_with_a_batch_takes_over_from_its_like_that_has_gone(serve, tasks, listed):
    serve(lambda _: "Hi")
    for name, its_tasks in {"old": "abc", "new": tasks}.items():
        file = write(".", {f"{name}.json": json.dumps([{"id": t, "task": t, "check": SHORT} for t in its_tasks])})
        ran = redraft("run", f"{name}.json", "--batch", "letters", "--json")
        (file / f"{name}.json").unlink()
    assert "".join(sorted(result["id"] for result in json_lines(ran.stdout))) == listed


def test_a_config_maps_file_is_the_same_in_every_pod(server):
    def mount(folder):
        write_jobs({"task": "Greet.", "check": SHORT, **MODEL}, file=f"config/{folder}/jobs.jsonl")
        Path("config/jobs.jsonl").unlink(missing_ok=True)
        Path("config/jobs.jsonl").symlink_to(f"{folder}/jobs.jsonl")
        return run("config/jobs.jsonl")

    assert mount("..2026_12_30_02_00_01.1184") == mount("..2026_12_31_02_00_02.4027")
    assert (redraft("results", "config/jobs.jsonl").returncode, len(server.calls)) == (0, 1)
