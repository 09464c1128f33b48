"""Stored tallies give the same report as counting every job, whatever has happened to the jobs since."""

from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table, delete, func, insert, select, update

from benchmarks import stored_jobs
from redraft import Client, Job
from redraft.jobs import files, submission
from redraft.report import cache
from redraft.report.builder import build
from redraft.schemas.tables import amendments, jobs
from redraft.schemas.tables import tallies as stored_tallies
from redraft.settings import Settings
from redraft.store import batches, finished, job_control, migrate, results, retention, tallies
from redraft.store.database import Database
from redraft.store.engines import engine_for
from tests.helpers import SHORT, write_jobs
from tests.services import until


@pytest.fixture
def counted(monkeypatch):
    """Spans of ten cursors, for any batch; and the number of jobs in each page that is read."""
    monkeypatch.setattr(tallies, "SPAN", 10)
    monkeypatch.setattr(cache, "FEW_JOBS", -1)
    pages, read = [], finished.read

    def watched(*args):
        page = read(*args)
        pages.append(len(page.jobs))
        return page

    monkeypatch.setattr(finished, "read", watched)
    return pages


def rebuilt(db, batch, counted):
    """The report, checked against one from no tallies, and how many jobs it had to read."""
    counted.clear()
    report, read = build(db, batch), sum(counted)
    with db.write() as connection:
        connection.execute(delete(stored_tallies))
    # Times are rounded to microseconds in each page.
    assert report.model_dump(exclude={"stages"}) == build(db, batch).model_dump(exclude={"stages"})
    return report, read


def test_only_jobs_that_are_new_or_beside_a_change_are_read_again(db, counted):
    batch = stored_jobs.fill(db, 40)
    report, read = rebuilt(db, batch, counted)
    assert (report.passed, report.passed_first_try, report.unresolved, read) == (36, 16, 4, 40)
    assert rebuilt(db, batch, counted)[1] == 0

    stored_jobs.grow(db, batch, 3)
    report, read = rebuilt(db, batch, counted)
    assert (report.passed, read) == (39, 3)

    assert job_control.retry(db, jobs.c.cursor == 39, {}) == 1
    report, read = rebuilt(db, batch, counted)
    assert (report.unresolved, report.unfinished, read) == (3, 1, 9)

    # The last span loses one job and gains one, so its size alone would not tell.
    with db.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.cursor == 41))
    job_control.cancel(db, jobs.c.batch_id == batch.id)
    report, read = rebuilt(db, batch, counted)
    assert (report.passed, report.cancelled, read) == (38, 1, 4)

    with db.write() as connection:
        connection.execute(update(jobs).where(jobs.c.cursor.between(20, 32)).values(finished_at=1))
    retention.prune(db, 1, jobs_too=False)
    report, read = rebuilt(db, batch, counted)
    assert (report.pruned, read) == (13, 19)

    retention.prune(db, 0, jobs_too=True)
    with db.read() as connection:
        assert connection.scalar(select(func.count()).select_from(stored_tallies)) == 0
    assert build(db, batch).jobs == 0


def test_a_job_file_that_changes_finished_jobs_changes_the_report(db, serve, counted, tmp_path):
    def submit(*names, fresh=False, **row):
        write_jobs(*({"id": name, "task": "Count.", "check": SHORT, "row": row} for name in names))
        batch = batches.named(db, "b", "nobody")
        submission.store_file(db, batch, files.load(Settings.load(), db, tmp_path / "jobs.jsonl"), fresh=fresh)
        return batch

    serve(lambda _: "42")
    batch = submit("a", "b")
    with Client() as client:
        client.resume("b")
        until(lambda: batches.progress(db, batch).passed == 2)
    assert rebuilt(db, batch, counted)[0].accuracy is None

    assert rebuilt(db, submit("a", "b"), counted)[1] == 0
    assert rebuilt(db, submit("a", "b", expected="41"), counted)[0].accuracy.final.count == 0
    assert rebuilt(db, submit("a", "b", expected="42"), counted)[0].accuracy.final.count == 2
    assert rebuilt(db, submit("a", expected="42"), counted)[0].passed == 1
    assert rebuilt(db, submit("a", "b", expected="42"), counted)[0].passed == 2
    report, _ = rebuilt(db, submit("a", "b", fresh=True), counted)
    assert (report.passed, report.unfinished) == (0, 2)

    retention.prune(db, 0, jobs_too=True)
    with db.read() as connection:
        assert connection.scalar(select(func.count()).select_from(amendments)) == 0


def test_a_database_in_the_first_format_opens_whole(either_database, serve, monkeypatch):
    # The tests' server rounds floats, and these are compared to the last digit.
    monkeypatch.setenv("PGOPTIONS", "-c extra_float_digits=1")
    """Its rows are a real job's, in the columns that the first format has."""
    serve(["too long", "fine"])
    with Client(database_url="sqlite:///source.db") as client:
        result = client.submit(Job(task="A word.", check=SHORT), batch="old").wait(60)
    first = engine_for(Settings.load())
    with closing(Database(Settings.load(database_url="sqlite:///source.db"))) as source, first.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrate.SCRIPTS))
        command.upgrade(config, "0001")
        for name in ("redraft_batches", "redraft_jobs", "redraft_steps"):
            table = Table(name, MetaData(), autoload_with=connection)
            kept = [column for column in table.c if column.name != "inputs"]
            with source.read() as reading:
                connection.execute(insert(table), [dict(row) for row in reading.execute(select(*kept)).mappings()])
        before = build(source, None), results.trace(source, result.job_id)
    first.dispose()

    with closing(Database(Settings.load())) as db:
        assert results.get(db, result.job_id).result == result
        assert (build(db, None), results.trace(db, result.job_id)) == before
    assert (before[0].passed, before[0].repaired.count) == (1, 1)
