"""`--expected` on `report` and `compare`, with receipts whose answers are right and wrong by construction."""

import csv
import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from redraft import Client, Job
from redraft.cli import app
from redraft.report import accuracy, cache
from redraft.report.builder import build
from redraft.schemas.errors import InputError
from redraft.settings import Settings
from redraft.store import batches, finished, results, tallies
from redraft.store.database import Database
from redraft.testing import Reply
from tests.helpers import FIX_THE_SHOP, SHOP, SHORT, redraft, whole, write, write_jobs

TRUTH = {"address": "7, Jalan Api 40400 Klang.", "total": "RM 14.10"}
RIGHT = {"address": "7 JALAN API,\n40400 KLANG", "total": 14.1}
NO_TOTAL, MISREAD, CUT = RIGHT | {"total": None}, RIGHT | {"total": 20}, RIGHT | {"address": "7 JALAN API"}
# The first answer, and the next.
ANSWERS = {
    "right": [RIGHT],
    "misread": [MISREAD],
    "mended": [NO_TOTAL, RIGHT],
    "cut": [NO_TOTAL, CUT],
    "spoilt": [RIGHT | {"note": "?"}, MISREAD],
    "unknown": [RIGHT],
}
SCHEMA = {"type": "object", "properties": {"address": {}, "total": {"type": "number"}}, "additionalProperties": False}
TEMPLATE = {
    "rows": "rows.csv",
    "id": "{{ name }}",
    "task": "Read <{{ name }}>.",
    "check": {"type": "schema", "schema": SCHEMA},
    "max_attempts": 2,
}


@pytest.fixture
def receipts(serve):
    def script(call):
        # A fresh draft is the first again.
        answer = ANSWERS[re.search(r"Read <(\w+)>", call.prompt)[1]][call.stage == "fix"]
        return Reply(json.dumps(answer), input_tokens=90, output_tokens=10)

    with Path("rows.csv").open("w", newline="") as file:
        rows = [[name, "" if name == "unknown" else json.dumps(TRUTH)] for name in ANSWERS]
        csv.writer(file).writerows([["name", "truth"], *rows])
    Path("receipts.yaml").write_text(json.dumps(TEMPLATE))
    return serve(script, reflection=Reply("Look again.", input_tokens=90, output_tokens=10))


@pytest.fixture
def command(capsys):
    def command(*args):
        capsys.readouterr()
        app(args, standalone_mode=False)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return command


def pairs(*rates):
    return [(rate.count, rate.of) for rate in rates]


def test_a_report_tells_right_answers_from_passes(receipts, command, db, monkeypatch):
    command("run", "receipts.yaml")
    batch = batches.find(db, "receipts")
    report = build(db, batch, "truth")
    found = report.accuracy
    assert (report.passed, found.left_out, build(db, batch).accuracy) == (6, {"empty": 1}, None)
    assert pairs(found.first, found.final, found.wrong_passes, found.made_worse) == [(2, 5), (2, 5), (3, 5), (2, 3)]
    assert pairs(*found.fields_first.values(), *found.fields.values()) == [(5, 5), (2, 5), (4, 5), (3, 5)]
    assert (found.mended, found.broken, found.fields_made_worse) == (1, 1, {"address": 1, "total": 1})
    assert [(job.id, job.fields) for job in found.made_worse_jobs] == [("cut", ["address"]), ("spoilt", ["total"])]
    assert [results.get(db, job.job_id).result.id for job in found.wrong_pass_jobs] == ["cut", "misread", "spoilt"]
    assert [advice.kind for advice in report.advice] == ["too_few", "some_wrong_passes", "made_worse"]

    assert {
        "right in the end 2 of 5 40.0% 11.8% to 76.9%",
        "address 4 of 5 80.0% 37.6% to 96.4%",
        "made worse by a repair 2 of 3 66.7% 20.8% to 93.9%",
        "Not graded: 1 job with no expected value.",
        f"redraft show {found.made_worse_jobs[0].job_id[:8]} # cut: address",
    } <= set(command("report", "receipts", "--expected", "truth", "--html", "report.html"))
    assert re.search(r"Made worse:\s+cut,\s+spoilt", Path("report.html").read_text())

    # A few jobs at a time give the same, and neither use the stored tallies nor spoil them.
    monkeypatch.setattr(cache, "FEW_JOBS", 0)
    monkeypatch.setattr(tallies, "SPAN", 2)
    monkeypatch.setattr(accuracy, "KEPT", 2)
    fewer = found.model_copy(update={"wrong_pass_jobs": found.wrong_pass_jobs[:2]})
    assert [build(db, batch, column).accuracy for column in (None, "truth", None)] == [None, fewer, None]


def test_one_table_has_the_drafts_and_each_way_and_grading_it_costs_nothing(receipts, command):
    before = command("compare", "receipts.yaml")
    assert "no retry 3 3 18.8% to 81.2% 6 600 unknown unknown" in before
    assert not any("14.10" in call.prompt or "Klang" in call.prompt for call in receipts.calls)
    receipts.calls.clear()

    lines = command("compare", "receipts.yaml", "--expected", "truth")
    assert lines[2:7] == [
        "arm first try passed 95% right 95% attempts tokens cost a pass",
        "no retry 3 3 18.8% to 81.2% 2 of 5 11.8% to 76.9% 6 600 unknown unknown",
        "resample 3 3 18.8% to 81.2% 2 of 5 11.8% to 76.9% 9 900 unknown unknown",
        "inline 3 6 61.0% to 100% 2 of 5 11.8% to 76.9% 9 900 unknown unknown",
        "separate 3 6 61.0% to 100% 2 of 5 11.8% to 76.9% 9 1,200 unknown unknown",
    ]
    assert {
        "made worse by a repair 0 of 3 (0% to 56.1%) 2 of 3 (20.8% to 93.9%) 2 of 3 (20.8% to 93.9%)",
        "Made worse in inline:",
        "Not graded: 1 job with no expected value.",
        "`reflect: inline` gave the most passes for the tokens: 150 tokens a pass, against 200 for separate and 300 "
        "for resample. On 6 jobs, the order may be chance.",
    } <= set(lines)

    figures = json.loads(redraft("compare", "receipts.yaml", "--expected", "truth", "--json").stdout)
    wrong = {line["name"]: line["accuracy"]["wrong_passes"]["count"] for line in figures["no_retry"] + figures["arms"]}
    assert wrong == {"no retry": 1, "resample": 1, "inline": 3, "separate": 3}
    assert not receipts.calls


def test_an_unknown_column_is_refused_before_anything_is_paid_for(receipts, command):
    with pytest.raises(InputError, match=r"unknown column 'truht'; known: name, truth$"):
        command("compare", "receipts.yaml", "--expected", "truht")
    with closing(Database(Settings.load())) as db:
        assert (batches.listing(db), receipts.calls) == ([], [])


def test_a_column_is_looked_for_in_every_row(serve, db, monkeypatch):
    monkeypatch.setattr(finished, "JOBS_AT_ONCE", 2)
    serve(lambda _: "fine")
    with Client() as client:
        list(client.map(Job(task="Say.", check=SHORT, row=row) for row in ({"a": 1}, {}, {"b": ""})))
    found = build(db, None, "b").accuracy
    assert (found.final.of, found.left_out) == (0, {"empty": 3})
    for column in ("c", ""):
        with pytest.raises(InputError, match=r"known: a, b$"):
            build(db, None, column)


def test_edits_cannot_be_compared(serve, command):
    server = serve(lambda call: whole("notes.txt", "mended\n") if "Fix" in call.prompt else "fine")
    write("shop", SHOP)
    edits = FIX_THE_SHOP | {"check": {"type": "text", "required": ["mended"]}, "row": {"truth": "mended"}}
    write_jobs(edits)
    with pytest.raises(InputError, match="answer with edits, which cannot be compared"):
        command("compare", "jobs.jsonl", "--expected", "truth")
    assert not server.calls

    write_jobs(edits, {"task": "Say.", "check": SHORT, "row": {"truth": "Fine."}})
    command("run", "jobs.jsonl")
    assert {
        "right in the end 1 of 1 100% 20.7% to 100%",
        "Not graded: 1 job whose answer is edits, which cannot be compared.",
    } <= set(command("report", "--expected", "truth"))


def test_pruning_leaves_the_first_tries_of_jobs_that_had_later_rounds(receipts, command, db):
    command("run", "receipts.yaml")
    for fields in (["address"], ["total"]):
        Path("receipts.yaml").write_text(
            json.dumps(TEMPLATE | {"check": {"type": "schema", "schema": SCHEMA | {"required": fields}}})
        )
        command("run", "receipts.yaml")
    batch = batches.find(db, "receipts")
    before = build(db, batch, "truth")
    command("prune", "--older-than", "0")
    after = build(db, batch, "truth")
    assert (after.retried, after.pruned, after.accuracy) == (6, 6, before.accuracy)
    assert pairs(before.models[0].first_attempts, after.models[0].first_attempts) == [(3, 6), (3, 6)]
    assert "Its trace has been pruned." in command("show", "mended")
