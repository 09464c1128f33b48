"""Results as a workbook, and as the rows of another batch."""

import datetime
import json
import re

import openpyxl

from tests.helpers import ROOT, SHORT, json_lines, redraft, write, write_jobs

OBJECT = {"type": "schema", "schema": {"type": "object", "required": ["key"]}}
FIRST = {"rows": "rows.csv", "id": "{{ name }}", "task": "Read {{ name }}.", "check": OBJECT, "max_attempts": 1}


def sheet(name):
    header, *rows = openpyxl.load_workbook("out.xlsx")[name].iter_rows()
    return [{title.value: cell for title, cell in zip(header, row, strict=True)} for row in rows]


def test_a_workbook_has_typed_cells_a_line_for_each_item_and_the_rows_to_review(serve):
    answer = {"key": 35260112345678000195550010000001231000001234, "day": "2026-02-01", "note": "=1+1"}
    replies = {"a": json.dumps(answer | {"items": [{"n": 1.5}, {"n": 2}]}), "b": "{}"}
    serve(lambda call: replies[re.search(r"Read (\w)", call.prompt)[1]])
    write(".", {"rows.csv": "name,code\na,007\nb,008\n", "first.json": json.dumps(FIRST)})
    assert redraft("run", "first.json", "--out", "out.xlsx", "--explode", "items").returncode == 1

    one, two, three = sheet("Results")
    assert [line["answer.items.n"].value for line in (one, two, three)] == [1.5, 2, None]
    assert (one["code"].value, one["answer.key"].value) == ("007", str(answer["key"]))
    assert (one["answer.day"].value, one["answer.note"].data_type) == (datetime.datetime(2026, 2, 1), "s")
    [to_review] = sheet("Needs review")
    assert (to_review["id"].value, "key" in to_review["problem"].value) == ("b", True)


def test_a_stage_takes_only_passed_answers_and_does_only_what_is_new(serve):
    replies = {"Read a": '{"key": "A"}', "Read b": "{}", "Spell A": "ay", "Spell B": "bee"}
    server = serve(lambda call: replies[re.search(r"(Read|Spell) \w", call.prompt)[0]])
    second = {"rows": {"batch": "first"}, "task": "Spell {{ answer.key }}.", "check": {"type": "text", "max_chars": 3}}
    write(".", {"rows.csv": "name\na\nb\n", "first.json": json.dumps(FIRST), "second.json": json.dumps(second)})
    redraft("run", "first.json")
    assert "1 job, all valid" in redraft("run", "second.json", "--dry-run").stdout
    ran = redraft("run", "second.json", "--json")
    assert [(result["id"], result["answer"]) for result in json_lines(ran.stdout)] == [("a", "ay")]
    assert "Held back from first: 1 row that did not pass (1 unresolved)" in ran.stderr

    replies["Read b"] = '{"key": "B"}'
    redraft("retry", "first")
    before = len(server.calls)
    assert [result["answer"] for result in json_lines(redraft("run", "second.json", "--json").stdout)] == ["ay", "bee"]
    assert len(server.calls) == before + 1


def test_the_report_warns_of_answers_that_are_empty_or_alike(serve):
    serve(lambda call: '{"key": ""}' if re.search(r"Read [0-4]\.", call.prompt) else '{"key": "ACME"}')
    write(".", {"rows.csv": "\n".join(["name", *map(str, range(11))]), "first.json": json.dumps(FIRST)})
    redraft("run", "first.json")
    advice = {one["kind"]: one["text"] for one in json.loads(redraft("report", "first", "--json").stdout)["advice"]}
    assert advice["empty_answers"].startswith("5 of 11 passed answers are empty")
    assert advice["alike_answers"].startswith('6 of 11 passed answers are alike: {"key": "ACME"}')


def test_the_example_turns_pdfs_into_a_workbook(serve):
    def read(call):
        lines = re.findall(r"^(\w[\w ]+?)  +([\d,]+\.\d\d)$", call.prompt, re.MULTILINE)
        *items, total = [{"description": name, "amount": float(amount.replace(",", ""))} for name, amount in lines]
        fields = re.search(r"\]\n(?P<company>.+)\s+Invoice number: (?P<number>\S+) +Date: (?P<date>\S+)", call.prompt)
        return json.dumps(fields.groupdict() | {"items": items, "total": total["amount"]})

    serve(read)
    example = ROOT / "examples/pdf_invoices/invoices.yaml"
    assert redraft("run", example, "--model=openai:scripted", "--out=out.xlsx", "--explode=items").returncode == 0
    lines = sheet("Results")
    assert (len(lines), lines[0]["answer.number"].value, lines[-1]["answer.items.amount"].value) == (8, "007731", 1120)


def test_an_answer_that_lacks_a_field_holds_back_only_its_row(serve):
    server = serve(lambda call: "Hi" if "Say" in call.prompt else '{"total": 1}' if "Full" in call.prompt else "{}")
    is_object = {"type": "schema", "schema": {"type": "object"}}
    write_jobs(*({"id": task, "task": task, "check": is_object} for task in ("Full", "Bare")))
    write_jobs({"rows": {"batch": "jobs"}, "task": "Say {{ answer.total }}", "check": SHORT}, file="next.jsonl")
    redraft("run", "jobs.jsonl")
    ran = redraft("run", "next.jsonl")
    assert "does not fit, such as batch jobs, job Bare" in " ".join(ran.stderr.split())
    assert (ran.returncode, len(server.calls)) == (0, 3)


def test_a_stage_reads_the_answer_and_not_an_earlier_exports_column(serve):
    server = serve(['{"key": "new"}', "ok"])
    second = {"rows": {"batch": "first"}, "task": "Spell {{ answer.key }} as {{ answer.hoped }}.", "check": SHORT}
    write(
        ".",
        {
            "rows.csv": "name,answer.key,answer.hoped\na,old,mine\n",
            "first.json": json.dumps(FIRST),
            "2.json": json.dumps(second),
        },
    )
    assert [redraft("run", file).returncode for file in ("first.json", "2.json")] == [0, 0]
    assert "Spell new as mine." in server.calls[1].prompt
