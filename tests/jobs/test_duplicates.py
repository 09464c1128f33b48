"""Rows that share a task and have no id keep their own jobs, whatever happens to their neighbours."""

from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import update

from redraft.jobs import files
from redraft.jobs.submission import store_file
from redraft.schemas.tables import jobs
from redraft.settings import Settings
from redraft.store import batches, job_control, results
from redraft.store.database import Database
from tests.helpers import json_lines, redraft, write, write_jobs

TOOLS = """
import redraft

@redraft.tool(effect=True)
def pay_back(order: str) -> str:
    if order == "unknown":
        raise redraft.Permanent("no such order")
    with open("paid", "a") as paid:
        paid.write(order)
    return f"refunded {order}"
"""


def run(*orders, header="order", **check):
    write(".", {"shop_tools.py": TOOLS, "rows.csv": "\n".join([header, *orders])})
    plan = [{"tool": "pay_back", "args": {"order": "{{ order }}"}}]
    fields = {"imports": "shop_tools.py", "approved": ["pay_back"], "plan": plan}
    write_jobs(
        {"rows": "rows.csv", "task": "Refund.", "check": {"type": "text", "required": "refunded", **check}, **fields}
    )
    return json_lines(redraft("run", "jobs.jsonl", "--json").stdout)


def refund_by_hand(result):
    """In a process of its own, since one process cannot load the same tool from two tests' folders."""
    write(".", {"answer.txt": "refunded by hand"})
    [corrected] = json_lines(redraft("correct", result["job_id"], "--answer", "answer.txt", "--json").stdout)
    assert corrected["status"] == "passed"


def stored(rows, limit=None, **check):
    """The job of each word."""
    write(".", {"rows.csv": "\n".join(["word,note", *(row if "," in row else f"{row}," for row in rows)])})
    write_jobs({"rows": "rows.csv", "task": "t", "check": {"type": "text", "required": "{{ word }}", **check}})
    with closing(Database(settings := Settings.load())) as db:
        batch = batches.named(db, "words", "nobody")
        store_file(db, batch, files.load(settings, db, Path("jobs.jsonl"), limit=limit))
        return {result.row["word"]: result.job_id for result in results.of_batch(db, batch)}


def test_no_effect_is_repeated_when_rows_are_removed_and_reordered(serve):
    serve([])
    run("A", "B", "C")
    assert [result["answer"] for result in run("C", "B")] == ["refunded C", "refunded B"]
    assert sorted(Path("paid").read_text()) == ["A", "B", "C"]


def test_a_persons_answer_goes_to_no_other_row(serve):
    serve([])
    refund_by_hand(run("unknown", "B")[0])
    assert [result["answer"] for result in run("D", "B")] == ["refunded D", "refunded B"]


def test_rows_keep_their_effects_and_corrections_when_every_row_and_check_changes(serve):
    serve([])
    run("A", "unknown", "B")
    refund_by_hand(run("unknown", "B")[0])
    again = run("B,x", "unknown,x", header="order,note", max_chars=99)
    assert [result["answer"] for result in again] == ["refunded B", "refunded by hand"]
    assert sorted(Path("paid").read_text()) == ["A", "B"]


def test_a_job_that_was_cancelled_on_request_stays_so_after_a_limit():
    job_id = stored("AB")["B"]
    with closing(Database(Settings.load())) as db:
        job_control.cancel(db, jobs.c.id == job_id)
        stored("AB", limit=1)
        assert (stored("AB")["B"], results.get(db, job_id).result.status) == (job_id, "cancelled")


@pytest.mark.parametrize(
    ("rows", "check"),
    [("CB", {}), ("C", {}), ("ZCAB", {}), (["C,new", "B,new"], {}), ("CB", {"max_chars": 9})],
    ids=["removed", "one left", "added", "another cell changed", "the check changed"],
)
def test_each_row_keeps_its_job(either_database, rows, check):
    before, after = stored("ABC"), stored(rows, **check)
    assert [*after] == [row[0] for row in rows]
    assert all(job == before[word] if word in before else job not in before.values() for word, job in after.items())
    assert stored("ABC") == before


def test_a_row_that_gets_its_first_duplicate_keeps_its_job():
    assert stored("A")["A"] == stored("ZA")["A"]


def test_a_limit_says_how_many_earlier_jobs_it_leaves_out(caplog):
    for limit in (1, None, 3, 1):
        stored("ABC", limit=limit)
    assert caplog.messages == ["--limit leaves out 2 earlier jobs of this batch, until a run without it."]


def test_a_new_row_takes_no_job_from_one_past_the_limit():
    before = stored("AB")
    assert stored("ZAB", limit=1)["Z"] not in before.values()


def test_rows_that_have_all_changed_keep_their_jobs_by_order():
    assert stored("AB") == stored(["A,new", "B,new"], max_chars=9)


def test_a_file_as_long_as_the_last_still_drops_the_row_that_it_lacks():
    stored("ABC")
    assert ([*stored("BC")], [*stored("AC")]) == (["B", "C"], ["A", "C"])


def test_a_row_keeps_its_job_when_the_ones_before_it_have_been_pruned():
    run("A", "B")
    with closing(Database(Settings.load())) as db, db.write() as connection:
        connection.execute(update(jobs).values(finished_at=jobs.c.finished_at - 9 * 86_400))
    *_, last = run("A", "B", "C")
    assert redraft("prune", "--older-than", "5", "--jobs").returncode == 0
    assert ([result["job_id"] for result in run("C")], Path("paid").read_text().count("C")) == ([last["job_id"]], 1)
