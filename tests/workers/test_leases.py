"""A machine that sleeps, a database that stalls, and a clock that is set back."""

import time
from types import SimpleNamespace

from sqlalchemy import update

from redraft import Client, Job
from redraft.schemas.tables import batches, jobs
from redraft.store import claims, rescue
from redraft.store.clock import NOW
from redraft.testing import Error
from redraft.workers import worker
from tests.helpers import SHORT, Gate
from tests.services import until

WORD = Job(task="Write a word.", check=SHORT)


def test_a_worker_that_has_slept_keeps_its_jobs(serve, db, monkeypatch):
    server = serve(gate := Gate("Hi"))
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        ours = client._submitter._worker
        until(lambda: time.monotonic() > ours._spare_claims_until)
        monkeypatch.setattr(worker, "time", SimpleNamespace(time=lambda: time.time() + 90, monotonic=time.monotonic))
        for expired_by in (0, 90):
            with db.write() as connection:
                connection.execute(update(jobs).values(due_at=jobs.c.due_at - expired_by))
            for _ in range(2):
                until(lambda swept_at=ours._swept_at: ours._swept_at > swept_at)
        gate.open()
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


def test_a_sweep_that_the_database_kept_waiting_takes_no_job_from_its_worker(serve, db, monkeypatch):
    server, prompt_rescue = serve(gate := Gate("Hi")), rescue.rescue

    def stalled_rescue(*args, **options):
        later = SimpleNamespace(time=lambda: time.time() + 90, monotonic=lambda: time.monotonic() + 90)
        monkeypatch.setattr(worker, "time", later)
        with db.write() as connection:
            connection.execute(update(jobs).values(due_at=NOW - 60))
        monkeypatch.setattr(rescue, "rescue", prompt_rescue)
        return prompt_rescue(*args, **options)

    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        ours = client._submitter._worker
        until(lambda: ours._swept_at > ours._spare_claims_until)
        monkeypatch.setattr(rescue, "rescue", stalled_rescue)
        until(lambda: rescue.rescue is prompt_rescue)
        for _ in range(3):
            until(lambda swept_at=ours._swept_at: ours._swept_at > swept_at)
        gate.open()
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


def test_a_batch_that_was_resumed_in_the_future_can_pause(serve, db):
    serve(lambda _: Error(401))
    with Client() as client:
        client.set_budget("b", None)
        with db.write() as connection:
            connection.execute(update(batches).values(resumed_at=NOW + 3600))
        assert client.submit(WORD, batch="b").wait(20).reason == "paused"


def test_sweeps_that_are_always_slow_still_find_a_dead_workers_job(serve, db, monkeypatch):
    serve(["Hi"])
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "2")
    prompt_rescue, prompt_claim = rescue.rescue, claims.claim

    def slow_rescue(*args, **options):
        time.sleep(0.8)
        return prompt_rescue(*args, **options)

    def claim_and_die(*args, **options):
        monkeypatch.setattr(claims, "claim", prompt_claim)
        prompt_claim(*args, **options)
        return []

    monkeypatch.setattr(rescue, "rescue", slow_rescue)
    monkeypatch.setattr(claims, "claim", claim_and_die)
    with Client() as client:
        assert client.submit(WORD).wait(30).status == "passed"
