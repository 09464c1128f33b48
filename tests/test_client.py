"""The Python client and its embedded worker."""

import asyncio
import itertools
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from importlib.util import find_spec
from unittest.mock import Mock

import pytest
from PIL import Image

from redraft import Client, Job, RedraftError
from redraft.formats import text
from redraft.jobs import source_files
from redraft.testing import Error
from tests.helpers import SHORT, Gate, redraft, write
from tests.services import until


def job(task="Write a word.", **fields):
    return Job(task=task, check=SHORT, **fields)


def test_result_never_blocks_and_wait_times_out_with_the_job_still_running(serve):
    serve(gate := Gate("Hi"))
    with Client() as client:
        handle = client.submit(job(id="greeting", metadata=[1, {"a": None}]))
        gate.wait_for_caller()
        assert (handle.result().status, handle.result().answer) == ("running", None)
        with pytest.raises(TimeoutError):
            handle.wait(timeout=0.05)
        gate.open()
        result = handle.wait(60)
    assert (result.id, result.answer, result.metadata) == ("greeting", "Hi", [1, {"a": None}])


def test_a_key_is_paid_for_once_and_refuses_another_job(serve, either_database):
    server = serve(lambda _: "Hi")
    with Client() as client, ThreadPoolExecutor(6) as pool:
        handles = list(pool.map(lambda n: client.submit(job(), key="order-1", batch=f"b{n % 2}"), range(6)))
        assert len({handle.job_id for handle in handles}) == 1
        assert handles[0].wait(60).status == "passed"
        with pytest.raises(RedraftError, match="differs in task"):
            client.submit(job("Another."), key="order-1")
    assert len(server.calls) == 1


def test_a_program_runs_again_after_a_retry_with_another_model(serve):
    serve(["Far too long a word.", "Hi"])
    best = "anthropic:scripted-best"
    with Client() as client:
        first = client.run("Greet.", check=SHORT, key="k", max_attempts=1)
        assert redraft("retry", first.job_id, "--model", "anthropic:mistyped").returncode == 3
        assert "`redraft cancel` them first" in redraft("retry", first.job_id, "--model", best).stderr
        redraft("cancel", first.job_id)
        redraft("retry", first.job_id, "--model", best)
        for model in ({}, {"model": best}):
            again = client.run("Greet.", check=SHORT, key="k", max_attempts=1, **model)
            assert (again.job_id, again.answer, again.attempts) == (first.job_id, "Hi", 2)
        with pytest.raises(RedraftError, match="differs in model"):
            client.run("Greet.", check=SHORT, key="k", max_attempts=1, model="anthropic:another")


@pytest.mark.parametrize(
    ("value", "same", "other"),
    [
        (1, 1.0, True),
        (Decimal("19.99"), Decimal("19.99"), "19.99"),
        ((1, 2), (1, 2), (2, 1)),
        ({1: "a", "b": 0}, {"b": 0, 1: "a"}, {1: "a", "b": False}),
    ],
)
def test_a_key_compares_jobs_as_json(serve, value, same, other):
    serve(lambda _: "Hi")
    with Client() as client:
        first = client.submit(job(row={"cell": value}), key="k")
        assert client.submit(job(row={"cell": same}), key="k").job_id == first.job_id
        with pytest.raises(RedraftError, match=r"differs in row; give this one another"):
            client.submit(job(row={"cell": other}), key="k")


def test_a_cancelled_job_stays_so_but_is_retried_with_its_keys_latest_check(serve):
    def at_least(chars):
        return lambda answer: len(answer) >= chars

    serve(gate := Gate("Hi"))
    with Client() as client:
        client.submit(Job(task="Greet.", check=at_least(1), max_attempts=1), key="k").cancel()
        gate.open()
        handle = client.submit(Job(task="Greet.", check=at_least(50), max_attempts=1), key="k")
        assert handle.result().status == "cancelled"
        handle.retry()
        assert handle.wait(60).status == "unresolved"


def test_a_pause_goes_with_its_last_job_though_another_is_running(serve):
    gate, later = Gate("Hi"), iter([Error(401), "Ho"])
    serve(lambda call: gate(call) if "slow" in call.prompt else next(later))
    with Client() as client:
        running = client.submit(job("Be slow."), batch="b")
        gate.wait_for_caller()
        paused = client.submit(job(), batch="b")
        assert paused.wait().reason == "paused"
        paused.cancel()
        gate.open()
        assert (running.wait().status, client.submit(job(), batch="b").wait().status) == ("passed", "passed")


def test_map_does_not_wait_for_a_job_that_has_been_pruned(serve):
    gate = Gate("Hi")
    serve(lambda call: gate(call) if "slow" in call.prompt else "Hi")
    with Client() as client:
        results = client.map([job(), job("Be slow.")])
        next(results)
        gate.open()
        until(lambda: len(list(client.finished())) == 2)
        redraft("prune", "--older-than", "0", "--jobs")
        with pytest.raises(RedraftError, match="no job"):
            next(results)


def test_cancel_ends_a_job_at_once(serve):
    serve(gate := Gate("Hi"))
    with Client() as client:
        handle = client.submit(job())
        gate.wait_for_caller()
        assert handle.cancel()
        assert handle.wait(1).status == "cancelled"
        assert not handle.cancel()


def test_map_yields_results_as_they_finish(serve):
    gate = Gate("Hi")
    serve(lambda call: gate(call) if "slow" in call.prompt else "Hi")
    with Client() as client:
        results = client.map(job(name, id=name) for name in ("slow", "quick"))
        assert next(results).id == "quick"
        gate.open()
        assert [result.id for result in results] == ["slow"]


def test_map_reads_an_endless_generator_only_a_little_ahead(serve):
    serve(lambda _: "Hi")
    numbers = itertools.count()
    with Client() as client:
        assert next(client.map(job(f"Job {number}") for number in numbers)).status == "passed"
    assert next(numbers) <= 500


def test_map_starts_a_job_in_an_abandoned_batch_before_a_slow_generator_gives_the_next(serve):
    server = serve(lambda _: "Hi")
    with Client() as client:
        client.submit(job(), batch="b").wait(60)

    def jobs():
        yield job()
        until(lambda: len(server.calls) == 2)

    with Client() as client:
        assert [result.status for result in client.map(jobs(), batch="b")] == ["passed"]


def test_map_runs_all_of_a_burst_while_its_generator_waits(serve):
    server = serve(lambda _: "Hi")

    def jobs():
        yield from (job(f"Job {number}") for number in range(10))
        until(lambda: len(server.calls) == 10)

    with Client() as client:
        assert [result.status for result in client.map(jobs())] == ["passed"] * 10


def test_a_generator_may_delete_a_jobs_file_once_map_asks_for_the_next(serve, tmp_path):
    serve(lambda _: "Hi")

    def jobs():
        for shade in range(3):
            Image.new("L", (40, 40), shade).save(file := tmp_path / "scan.png")
            yield job(sources={"scan": file})
            file.unlink()

    with Client() as client:
        assert [result.status for result in client.map(jobs())] == ["passed"] * 3


def test_a_list_reads_each_of_many_files_once(serve, monkeypatch):
    serve(lambda _: "Hi")
    monkeypatch.setattr(source_files, "_CACHED_CHARS", 80)
    monkeypatch.setattr(text, "read_text", read_text := Mock(wraps=text.read_text))
    write(".", {f"{n}.txt": f"Book number {n}." for n in range(10)})
    with Client() as client:
        results = client.map([job(sources={"book": f"{n % 10}.txt"}) for n in range(20)])
        assert ({result.status for result in results}, read_text.call_count) == ({"passed"}, 10)


def test_an_id_that_comes_twice_among_rows_names_one_job(serve):
    server = serve(lambda _: "Hi")
    rows = [{"name": name} for name in "abab"]
    with Client() as client:
        found = client.run("Greet {{ name }}.", check=SHORT, model="openai:scripted", id="{{ name }}", rows=rows)
    assert ([result.job_id for result in found[:2]] * 2, len(server.calls)) == ([each.job_id for each in found], 2)


def test_a_key_holds_when_a_checks_timeout_changes_as_a_default_may(serve):
    server = serve(["Hi"])
    with Client() as client:
        first, again = (client.run("Greet.", check=SHORT | {"timeout": seconds}, key="k") for seconds in (60, 600))
    assert (again.job_id, again.status, len(server.calls)) == (first.job_id, "passed", 1)


def test_map_takes_nothing_from_a_generator_after_a_job_that_it_cannot_store(serve):
    serve(lambda _: "Hi")
    tasks = iter(["One.", "Another.", "A third."])
    with Client() as client, pytest.raises(RedraftError, match="differs in task"):
        list(client.map(job(task, id="same") for task in tasks))
    assert list(tasks) == ["A third."]


def test_concurrency_bounds_the_calls_at_once(serve):
    gate = Gate("Hi")
    server = serve(gate)
    with Client(concurrency=3) as client:
        handles = [client.submit(job(f"Job {number}")) for number in range(20)]
        until(lambda: len(server.calls) == 3)
        with pytest.raises(TimeoutError):
            handles[3].wait(0.5)
        assert len(server.calls) == 3
        assert handles[-1].result().status == "queued"
        gate.open()
        assert {handle.wait(60).status for handle in handles} == {"passed"}


def test_the_feed_goes_on_from_a_cursor_in_another_client(serve):
    serve(lambda _: "Hi")
    with Client() as client:
        ids = [client.submit(job(f"Job {number}")).wait(60).job_id for number in range(3)]
        first = next(client.finished())
    with Client() as client:
        assert [first.job_id, *(result.job_id for result in client.finished(after=first.cursor))] == ids


def test_submitting_waiting_and_the_feed_can_be_awaited(serve):
    serve(gate := Gate("Hi"))

    async def main():
        async with Client() as client:
            handles = [await client.submit_async(job(f"Job {number}")) for number in range(50)]
            waits = asyncio.gather(*(handle.wait_async(60) for handle in handles))
            fed = asyncio.ensure_future(anext(client.finished_async(follow=True)))
            # Were any of them to block the loop or fill its threads, the gate would never open.
            await asyncio.sleep(0)
            await asyncio.to_thread(gate.open)
            return await waits, await fed

    results, fed = asyncio.run(main())
    assert {result.status for result in results} == {"passed"}
    assert fed.cursor == 1


@pytest.mark.parametrize("again", [lambda c, old: c.get(old.job_id), lambda c, old: c.submit(job(), key="k")])
def test_a_closed_clients_job_is_carried_on_and_its_saved_reply_not_paid_again(serve, again):
    server = serve(["Good day", "Hi"], reflection=(gate := Gate("Too long.")))
    with Client() as client:
        handle = client.submit(job(), key="k")
        gate.wait_for_caller()
    with pytest.raises(RedraftError, match="closed"):
        handle.wait()
    gate.open()
    with Client() as client:
        result = again(client, handle).wait(60)
    assert (result.job_id, result.status, result.attempts) == (handle.job_id, "passed", 2)
    assert [call.stage for call in server.calls] == ["act", "reflect", "reflect", "fix"]


def test_closing_does_not_wait_for_a_locked_database(serve, monkeypatch):
    monkeypatch.setattr("redraft.workers.worker._HAND_BACK_SECONDS", 0)
    monkeypatch.setattr("redraft.workers.worker._HANG_UP_SECONDS", 0)
    monkeypatch.setattr("redraft.store.database._WRITER_SECONDS", 0)
    serve(gate := Gate("Hi"))
    with Client() as client, ThreadPoolExecutor() as pool, closing(sqlite3.connect(client._submitter.db.file)) as other:
        client.submit(job())
        gate.wait_for_caller()
        other.execute("BEGIN IMMEDIATE")
        gate.open()
        until(client._submitter.db._writing.locked)
        # As the watcher does, when its read hangs.
        with client._submitter._serving:
            pool.submit(client.close).result(20)


def test_a_signals_handler_can_close_a_client_while_it_submits(serve, monkeypatch):
    serve(["Hi"])
    client = Client()
    monkeypatch.setattr("redraft.jobs.submission.Worker", lambda *_, **__: client.close() or sys.exit())

    def submit():
        with suppress(SystemExit):
            client.submit(job())

    (thread := threading.Thread(target=submit, daemon=True)).start()
    thread.join(20)
    assert not thread.is_alive()


def test_an_embedded_worker_leaves_an_abandoned_batch_alone(serve):
    gate = Gate("Hi")
    server = serve(lambda call: gate(call) if "abandoned" in call.prompt else "Hi")
    with Client() as client:
        client.submit(job("abandoned"))
        gate.wait_for_caller()
    with Client() as client:
        client.submit(job()).wait(60)
        assert len(list(client.finished())) == 1
    assert len(server.calls) == 2


def test_a_second_client_watches_and_takes_over_when_the_first_closes(serve):
    server = serve(gate := Gate("Hi"))
    with Client() as second:
        with Client() as first:
            job_id = first.submit(job()).job_id
            gate.wait_for_caller()
            with pytest.raises(TimeoutError):
                second.get(job_id).wait(1)
            assert len(server.calls) == 1
        gate.open()
        until(lambda: list(second.finished()))


def test_a_call_that_outlasts_the_lease_is_not_repeated(serve, monkeypatch):
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "3")
    server = serve(gate := Gate("Hi"))
    with Client() as client:
        handle = client.submit(job())
        gate.wait_for_caller()
        with pytest.raises(TimeoutError):
            handle.wait(5)
        gate.open()
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


def test_closing_leaves_no_thread_behind(serve):
    serve(["Hi"])
    before = set(threading.enumerate())
    with Client() as client:
        client.submit(job()).wait(60)
    until(lambda: not [thread for thread in set(threading.enumerate()) - before if "redraft" in thread.name], 10)


def test_a_client_forgets_the_batches_that_have_finished(serve):
    gate = Gate("Hi")
    serve(lambda call: gate(call) if "Slowly" in call.prompt else "Hi")
    with Client() as client:
        slow = client.submit(Job(task="Slowly.", check=SHORT), batch="slow")
        for name in "abc":
            client.submit(Job(task="Quickly.", check=SHORT), batch=name).wait(60)
        until(lambda: [batch.name for batch in client._submitter._is_ours] == ["slow"])
        gate.open()
        assert slow.wait(60).status == "passed"


def test_without_credentials_the_message_says_what_to_do():
    with Client() as client, pytest.raises(RedraftError, match=r"ANTHROPIC_API_KEY.*local:"):
        client.submit(job())


def test_importing_redraft_loads_nothing_heavy_and_creates_nothing(tmp_path):
    program = "import redraft, redraft.cli, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"anthropic", "celery", "sqlalchemy", "pydantic", "rich"} & set(loaded)
    assert list(tmp_path.iterdir()) == []


def test_a_text_job_loads_nothing_for_edits_tools_or_other_providers(serve):
    serve(["Hi"])
    program = f"import redraft, sys; print(redraft.run('t', check={SHORT}).status, *sys.modules)"
    status, *loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {"answers.rewrite", "checks.pytest.pytest_check", "tasks.kinds.tools", "models.openai.provider"}
    assert status == "passed"
    assert all(find_spec(f"redraft.{name}") for name in ours)
    assert not {"sqlalchemy.dialects.postgresql", *(f"redraft.{name}" for name in ours)} & set(loaded)


HOST_PROGRAM = """\
import logging, socket
import celery, kombu.pools, sqlmodel
from celery.result import assert_will_not_block

app = celery.Celery("host")
kombu.pools.set_limit(77)
from redraft import Client, Job

with Client() as client:
    result = client.submit(Job(task="t", check={"type": "text", "max_chars": 5})).wait(60)
    assert result.status == "passed"
    assert_will_not_block()
assert celery.current_app._get_current_object() is app
assert not [name for name in app.tasks if "redraft" in name]
assert kombu.pools.get_limit() == 77
assert socket.getdefaulttimeout() is None
assert not logging.getLogger().handlers
assert not sqlmodel.SQLModel.metadata.tables
"""


def test_the_host_programs_celery_and_logging_stay_as_they_were(serve, closed_port):
    serve(["Hi"])
    write(".", {"host.py": HOST_PROGRAM, "tasks.py": "raise SystemExit('the wrong tasks')"})
    theirs = closed_port.replace("http", "redis")
    variables = {"CELERY_BROKER_URL": theirs, "CELERY_BROKER_WRITE_URL": theirs, "CELERY_RESULT_BACKEND": theirs}
    ran = subprocess.run([sys.executable, "host.py"], env=os.environ | variables, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr, ran.stdout) == (0, "", "")
