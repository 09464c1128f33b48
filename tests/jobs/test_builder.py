"""Jobs that are built one after another share work, and never each other's values."""

from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest

from redraft import Client, Job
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


def test_a_generator_may_rewrite_the_files_that_its_jobs_name(serve):
    serve(lambda _: "[1]")

    def jobs():
        for number in (1, 22):
            write(".", {"schema.json": f'{{"const": [{number}]}}', "folder/number": f"{number}\n"})
            yield Job(
                id=f"schema {number}", task="t", check={"type": "schema", "schema": "schema.json"}, max_attempts=1
            )
            yield Job(id=f"folder {number}", task="t", workspace="folder", check="grep -x 1 number", max_attempts=1)

    with Client() as client:
        passed = {result.id for result in client.map(jobs()) if result.status == "passed"}
    assert passed == {"schema 1", "folder 1"}


LEDGER_CHECK = """
import pydantic, redraft

@redraft.check
class AsBooked(pydantic.BaseModel):
    total: int

    @pydantic.model_validator(mode="after")
    def agree(self, info):
        assert self.total == info.context["row"]["booked"]
        return self
"""


def test_an_answer_is_checked_again_when_a_row_that_a_validator_reads_has_changed(serve):
    serve(lambda _: '{"total": 10}')
    write_jobs(
        {"rows": "rows.jsonl", "task": "t", "imports": "ledger.py", "check": {"type": "AsBooked"}, "max_attempts": 1}
    )
    statuses = []
    for booked in (10, 99):
        write(".", {"ledger.py": LEDGER_CHECK, "rows.jsonl": f'{{"booked": {booked}}}\n'})
        statuses += [result["status"] for result in json_lines(redraft("run", "jobs.jsonl", "--json").stdout)]
    assert statuses == ["passed", "unresolved"]


@pytest.mark.parametrize("given", [{"file": "book.txt"}, {"content": b"A long book.", "encoding": "ascii"}])
def test_jobs_that_are_built_together_hold_one_copy_of_a_source(db, given):
    Path("book.txt").write_text("A long book.")
    builder, others = JobBuilder(Settings.load(), db, Path.cwd()), {}
    for number in range(20):
        others[f"page {number}"] = write(".", {f"{number}.txt": "A page."}) / f"{number}.txt"
    first, second = (builder.build(Job(task=task, check=SHORT, sources={"book": given} | others)) for task in "ab")
    assert first.spec["sources"]["book"]["text"] is second.spec["sources"]["book"]["text"]
