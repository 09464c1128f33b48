"""The client inside programs that fork, share a batch between requests, or treat warnings as errors."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import redraft
from redraft import Client, Job
from tests.helpers import SHORT, Gate
from tests.services import until

FORKS = """
import multiprocessing, redraft

client = redraft.Client()

def greet(name):
    return client.submit(redraft.Job(task=name, check=lambda answer: name != answer)).wait(60).status

assert greet("parent") == "passed"
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(greet, "ab") == ["passed"] * 2
    assert greet("parent again") == "passed"
    client.close()
    assert pool.map(greet, "cd") == ["passed"] * 2
"""


def python(*arguments):
    ran = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=150)
    assert not ran.returncode, ran.stderr
    return ran.stderr


def test_forks_of_a_client_in_use_lose_nothing(serve, either_database):
    server = serve(lambda _: "Hi")
    python("-c", FORKS)
    with Client() as client:
        assert (len(list(client.finished())), len(server.calls)) == (6, 6)


def test_a_fork_does_not_wait_for_a_lock_that_the_parent_held(broker):
    with Client() as client, client._submitter._broker._lock:
        child = multiprocessing.get_context("fork").Process(target=client.close)
        child.start()
        child.join(30)
        child.kill()
    assert child.exitcode == 0


def test_a_run_does_not_hang_up_on_anothers_job_in_its_batch(serve, caplog):
    first, second = Gate("One"), Gate("Two")
    server = serve(lambda call: (first if "First" in call.prompt else second)(call))
    with ThreadPoolExecutor() as requests:
        runs = []
        for task, gate in {"First": first, "Second": second}.items():
            runs.append(requests.submit(redraft.run, task, check=SHORT, batch="orders"))
            gate.wait_for_caller()
        first.open()
        until(lambda: "calls under way" in caplog.text)
        second.open()
        assert ([run.result(60).answer for run in runs], len(server.calls)) == (["One", "Two"], 2)


def test_a_close_with_grace_saves_the_calls_under_way(serve, caplog):
    server = serve(gate := Gate("Hi"))
    with Client() as client, ThreadPoolExecutor() as thread:
        job_id = client.submit(Job(task="First", check=SHORT)).job_id
        gate.wait_for_caller()
        thread.submit(client.close, grace=60)
        until(lambda: "calls under way" in caplog.text)
        gate.open()
    with Client() as client:
        assert (client.get(job_id).wait(60).status, len(server.calls)) == ("passed", 1)


def test_after_a_rolling_restart_the_new_process_runs_what_the_old_one_left(serve):
    serve(gate := Gate("Hi"))
    with Client() as new:
        with Client() as old:
            old.set_budget("orders", None)
            new.resume("orders")
            until(lambda: not new._submitter._is_ours)
            old.submit(Job(task="Last", check=SHORT), batch="orders")
            gate.wait_for_caller()
        gate.open()
        until(lambda: list(new.finished(batch="orders")))


def test_a_check_that_only_another_process_has_is_named(serve):
    serve(gate := Gate("Hi"))
    other = "import redraft, sys; sys.stderr.write(redraft.run('t', check=lambda _: True, batch='orders').detail)"
    with Client() as client:
        client.submit(Job(task="First", check=SHORT), batch="orders")
        gate.wait_for_caller()
        gate.open()
        assert "'lambda' exists only in the process that submitted it" in python("-c", other)


def test_no_connection_to_a_model_is_left_open(serve):
    serve(lambda _: "Hi")
    runs = f"[redraft.run('t', check={SHORT}, model=f'{{p}}:scripted') for p in ('anthropic', 'openai')]"
    assert "ResourceWarning" not in python("-Walways", "-c", f"import gc, redraft; {runs}; gc.collect()")
