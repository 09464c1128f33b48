"""Jobs that are built one after another share work, and never each other's values."""

from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from redraft import Job
from redraft.jobs.builder import JobBuilder
from redraft.schemas import exact_json
from redraft.settings import Settings
from redraft.store.database import Database
from tests.helpers import SHORT, json_lines, redraft, write, write_jobs

# Equal in Python, and different in JSON.
LOOK_ALIKES = [1, True, 1.0, Decimal("1.00"), {"a": 0, "b": 0}, {"b": 0, "a": 0}, {"b": False, "a": 0}]


def must_be(value):
    return {"type": "schema", "schema": {"const": value}}


@pytest.mark.parametrize(
    "fields_with",
    [
        lambda value: {"check": must_be(value)},
        lambda value: {"agents": {"helper": {"instructions": "Help.", "check": must_be(value)}}},
        lambda value: {"model": {"name": "openai:scripted", "extra": {"option": value}}},
    ],
    ids=["check", "agent's check", "model"],
)
def test_a_job_is_built_as_it_would_be_alone(fields_with):
    jobs = [Job(**{"task": "t", "check": SHORT, **fields_with(value)}) for value in LOOK_ALIKES]
    with closing(Database(settings := Settings.load())) as db:
        together = list(map(JobBuilder(settings, db, Path.cwd()).build, jobs))
        alone = [JobBuilder(settings, db, Path.cwd()).build(job) for job in jobs]
    for one, other in zip(together, alone, strict=True):
        assert (exact_json.dumps(one.spec), one.check_digest) == (exact_json.dumps(other.spec), other.check_digest)


def test_a_row_is_judged_by_its_own_value(serve):
    serve(lambda _: '{"value": 1}')
    write(".", {"rows.jsonl": '{"wanted": 1}\n{"wanted": true}\n'})
    check = {"type": "schema", "schema": {"properties": {"value": {"const": "{{ wanted }}"}}}}
    write_jobs({"rows": "rows.jsonl", "task": "t", "check": check, "max_attempts": 1})
    results = json_lines(redraft("run", "jobs.jsonl", "--json").stdout)
    assert [result["status"] for result in results] == ["passed", "unresolved"]


def test_a_schema_may_be_changed_in_place_from_job_to_job():
    job = Job(task="t", check=must_be(1))
    with closing(Database(settings := Settings.load())) as db:
        builder = JobBuilder(settings, db, Path.cwd())
        first = builder.build(job)
        job.check[0].options["schema"]["const"] = 2
        assert builder.build(job).check_digest != first.check_digest
