"""On PostgreSQL, batches are locked before their other rows, and in the order in which a save locks them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import insert, select, text, update

from redraft import Job
from redraft.jobs.builder import JobBuilder
from redraft.schemas import tables
from redraft.schemas.errors import InputError
from redraft.settings import Settings
from redraft.store import (
    approvals,
    batches,
    comparisons,
    first_drafts,
    intake,
    job_control,
    job_files,
    relocation,
    retention,
)
from redraft.store.locks import lock_batches
from tests.helpers import SHORT
from tests.services import until, waits_for_a_lock

FILE = Path("/old/jobs.yaml")


def cancel(db):
    job_control.cancel(db, tables.jobs.c.name.is_(None))


def prune(db):
    retention.prune(db, 0, jobs_too=True)


def retry(db):
    job_control.retry(db, tables.jobs.c.name.is_(None), {})


def move_jobs(db):
    relocation.move_jobs(db, tables.jobs.c.name.is_(None), str, str)


def move(db):
    relocation.move_file(db, FILE, Path("/new/jobs.yaml"), str, str)


def batch_with_a_job(db, name):
    """Its job has a call of unknown cost on account."""
    batch = batches.for_file(db, FILE / name, "group")
    [job_id] = intake.add(db, batch, [JobBuilder(Settings.load(), db, Path.cwd()).build(Job(task="t", check=SHORT))])
    with db.write() as connection:
        connection.execute(insert(tables.reservations).values(token=name, job_id=job_id, batch_id=batch.id, usd=1))
    return batch.id


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
@pytest.mark.parametrize("action", [cancel, prune, retry, move, move_jobs])
def test_a_later_batch_is_not_held_while_an_earlier_one_is_waited_for(db, action):
    earlier, later = (batch_with_a_job(db, name) for name in "ba")
    if action in (prune, retry):
        cancel(db)
    with db.write() as connection:
        # A row that is rewritten comes last in a scan.
        for table, column in ((tables.batches, "id"), (tables.reservations, "batch_id")):
            connection.execute(update(table).where(table.c[column] == earlier).values({column: earlier}))
        connection.execute(text("ANALYZE"))

    with ThreadPoolExecutor(1) as pool, db.write() as connection:
        lock_batches(connection, [earlier])
        acting = pool.submit(action, db)
        until(lambda: waits_for_a_lock(db))
        unlocked = connection.scalars(select(tables.batches.c.id).with_for_update(key_share=True, skip_locked=True))
        assert set(unlocked) == {earlier, later}
    acting.result()


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    "action",
    [
        comparisons.drop_lost,
        job_control.expire_checks,
        lambda db, batch: first_drafts.share(db, batch, batch),
        lambda db, batch: first_drafts.drop_outdated(db, batch, batch),
    ],
    ids=["drop_lost", "expire_checks", "share", "drop_outdated"],
)
def test_a_change_to_many_jobs_waits_for_their_batch(db, action):
    batch_with_a_job(db, "a")
    batch = batches.for_file(db, FILE / "a", "group")
    with ThreadPoolExecutor(1) as pool, db.write() as connection:
        lock_batches(connection, [batch.id])
        acting = pool.submit(action, db, batch)
        until(lambda: waits_for_a_lock(db))
        assert not acting.done()
    acting.result()


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_an_approval_waits_for_its_jobs_batch(db):
    batch_id = batch_with_a_job(db, "a")
    with ThreadPoolExecutor(1) as pool, db.write() as connection:
        lock_batches(connection, [batch_id])
        approving = pool.submit(approvals.answer, db, connection.scalar(select(tables.jobs.c.id)), approve=True)
        until(lambda: approving.done() or waits_for_a_lock(db))
        assert not approving.done()
    with pytest.raises(InputError, match="approval"):
        approving.result()


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_a_files_row_is_not_held_while_its_batch_is_waited_for(db):
    batch = batches.for_file(db, FILE, "group")
    with job_files.adding(db, batch, FILE, [], []):
        with ThreadPoolExecutor(1) as pool, db.write() as connection:
            lock_batches(connection, [batch.id])
            giving_up = pool.submit(job_files.give_up_adding, db, batch)
            until(lambda: waits_for_a_lock(db))
            unlocked = connection.scalars(select(tables.job_files.c.path).with_for_update(skip_locked=True))
            assert list(unlocked) == [str(FILE)]
        giving_up.result()
