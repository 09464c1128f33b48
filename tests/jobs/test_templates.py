"""One template over many rows."""

import csv
import datetime
import json
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redraft import RedraftError
from redraft.jobs import files
from redraft.jobs.templates import Template
from redraft.settings import Settings
from redraft.store import workspaces
from redraft.store.database import Database
from tests.helpers import FIX_THE_SHOP, SHORT, json_lines, redraft, write, write_jobs

CLEAN = 'sku,product name\n007,Pão; doce\n010,"Fan, ""quiet""\nand small"\n'
TASKS = ["007: Pão; doce", '010: Fan, "quiet"\nand small']


def tasks(rows, content=None, task="{{ sku }}: {{product name}}"):
    if content is not None:
        write(".", {rows: content})
    write_jobs({"rows": rows, "task": task, "check": SHORT})
    with closing(Database(Settings.load())) as db:
        return [job.spec["task"] for job in files.load(Settings.load(), db, Path("jobs.jsonl")).jobs]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", CLEAN),
        ("r.csv", CLEAN.encode("utf-8-sig")),
        ("r.csv", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("r.csv", CLEAN.replace("\n", "\r").encode("cp1252")),
        ("r.csv", 'sep=;\nsku;product name\n007;"Pão; doce"\n010;"Fan, ""quiet""\nand small"'),
        (
            "r.csv",
            'Catalogue, May;;\nsku\n;;\n SKU ;Product_Name;\n\n007;"Pão; doce";\n;;\n010;"Fan, ""quiet""\nand small"',
        ),
        ("r.csv", CLEAN.replace("010,", "sku,product name\n010, ")),
        ("r.csv", "sku,count\nall,2\n\n" + CLEAN.replace("name\n", "name,count\n")),
        ("r.tsv", 'sku\tproduct name\n007\tPão; doce\n010\t"Fan, ""quiet""\nand small"\n'),
        (
            "r.json",
            json.dumps([{"sku": "007", "Product Name": "Pão; doce"}, {"SKU": "010", "product-name": TASKS[1][5:]}]),
        ),
        ("r.jsonl", "\n\n".join(json.dumps({"sku": task[:3], "product name": task[5:]}) for task in TASKS)),
    ],
)
def test_rows_as_really_saved_give_the_same_jobs(name, content):
    assert tasks(name, content) == TASKS


@pytest.mark.parametrize(
    "names",
    [['"Big fan', "lamp", 'pipe 12"'], ['"Big fan', "lamp"], ['"Big" fan', '"Big" lamp'], ["fan", '"', '"', "lamp"]],
)
@pytest.mark.parametrize("rest", ["", "\tnote"])
def test_a_lone_quote_in_a_tsv_joins_no_rows(names, rest):
    lines = [f"{sku}\t{name}{rest}\n" for sku, name in [("sku", "product name"), *enumerate(names)]]
    assert tasks("r.tsv", "".join(lines)) == [f"{sku}: {name}" for sku, name in enumerate(names)]


@pytest.mark.parametrize("cell", ["two\nlines", "if a:\n\tif b:\n\t\tpass", 'a "fan"\n\nand, more'])
@pytest.mark.parametrize("separator", "\t,")
def test_a_spreadsheets_cell_of_several_lines_stays_one(cell, separator):
    with Path("r.tsv").open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([["sku", "product name", "note"], [1, cell, 0], [2, "b", 0]])
    assert tasks("r.tsv") == [f"1: {cell}", "2: b"]


def test_a_workbook_keeps_the_zeros_that_its_cells_show():
    rows = [["Prices"], [], ["SKU", "Price", "Day", "Count"], [7, 12.5, datetime.date(2026, 2, 1), 0.1 + 0.2], ["010"]]
    book = workbook(Notes=[["Read me"]], Data=rows)
    book["Data"]["A4"].number_format, book["Data"]["B4"].number_format = "00000\\-000", "#,##0.00"
    book.save("r.xlsx")
    task = "{{sku}}|{{price}}|{{day}}|{{count}}"
    assert tasks("r.xlsx", task=task) == ["00000-007|12.50|2026-02-01|0.3", "010|||"]


@pytest.mark.parametrize(
    ("value", "shape", "text"),
    [
        (datetime.timedelta(hours=37.5), "[h]:mm:ss", "37:30:00"),
        (datetime.timedelta(hours=-1.5), "[h]:mm:ss", "-1:30:00"),
        (100.1 - 100, "0.00", "0.10"),
        (1249.4881, "0.00", "1249.4881"),
        (99999999999999.9, "0.00", "99999999999999.90"),
        ("one_x000c_two", "@", "one\ftwo"),
    ],
)
def test_a_workbooks_cell_reads_as_it_was_meant(value, shape, text):
    book = workbook(Data=[["cell"], [value]])
    book["Data"]["A2"].number_format = shape
    book.save("r.xlsx")
    assert tasks("r.xlsx", task="{{ cell }}") == [text]


@pytest.mark.parametrize("shape", ["00000_ ", "00000;@", "[$-409]00000", "00000_);\\(00000\\)"])
def test_a_formats_padding_and_sections_hide_no_zeros(shape):
    book = workbook(Data=[["sku"], [42]])
    book["Data"]["A2"].number_format = shape
    book.save("r.xlsx")
    assert tasks("r.xlsx", task="{{ sku }}") == ["00042"]


def test_only_the_row_itself_is_taken_for_it_in_a_rule():
    check = {"type": "rule", "expr": "(seat.row.number  # the guest's\n == row.n and file == 'row.csv')"}
    assert Template({"task": "Seat.", "check": check}, Path()).columns == ["n"]


def test_a_row_beside_an_index_without_a_name_is_not_taken_for_the_header():
    assert tasks("r.csv", ",Word\nid,word\n1,pear\n", "{{ word }}") == ["pear"]
    assert tasks("r.csv", ",Word\n2026,\nid,word\n1,pear\n", "{{ word }}") == ["pear"]
    assert tasks("r.csv", ",word\n7,pear\n9,Word\n", "{{ word }}") == ["pear", "Word"]
    assert tasks("r.csv", ",word\n0,pear\n1,Word\n2,plum\n", "{{ word }}") == ["pear", "Word", "plum"]


def test_an_error_or_a_formula_without_a_value_is_not_sent_as_data():
    workbook(Data=[["sku", "note"], ["=1+1"], ["#N/A"], ["3", "#N/A"]]).save("r.xlsx")
    with pytest.raises(RedraftError, match=r"Data:2: 'sku' holds an error.*\(also at 3\)$"):
        tasks("r.xlsx", task="{{ sku }}")


def test_two_sheets_that_fit_need_a_choice():
    workbook(May=[["sku"], ["1"]], June=[["sku"], ["2"]]).save("r.xlsx")
    with pytest.raises(RedraftError, match=r"name one, as r\.xlsx#May"):
        tasks("r.xlsx", task="{{ sku }}")
    assert tasks("r.xlsx#June", task="{{ sku }}") == ["2"]


def test_a_glob_gives_a_row_for_each_text_file():
    write("docs", {"b.txt": "Olá\r\n".encode("cp1252"), "sub/a.txt": "Hi", ".secret.txt": "no"})
    assert tasks("docs/**/*.txt", task="{{name}} {{path}} {{text}}") == ["b docs/b.txt Olá\n", "a docs/sub/a.txt Hi"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.csv", "sku,title\n1,a\n", "r.csv:1: no column 'product name'; the columns are: sku, title"),
        ("r.jsonl", '{"sku": 1}', "r.jsonl:1: no column 'product name'; the columns are: sku"),
        ("r.csv", "sku,SKU,product name\n1,2,a\n", "cannot be told apart"),
        ("r.csv", "sku,product name\n1,a,b\n2,a\n3,1,5\n", r"r.csv:2: the row has more cells.*\(also at 4\)"),
        ("r.csv", "sku,product name\n1,a\nTwo rows\n", "r.csv:3: the row has fewer cells"),
        ("r.csv", 'sku,product name\n1,"a\n2,b\n', "r.csv:2: a quote is never closed"),
        ("r.csv", "sku,product name,price\n,,R$\n1,a,2\n", "r.csv:2: this looks like a row of units"),
        ("r.csv", "sku,product name,price\n1,a,2\nTotal,,2\n\n", "r.csv:3: this looks like a row of totals"),
        ("r.csv", "sku,product name,price\n1,a,2\nGesamtergebnis,,2\n", "r.csv:3: this looks like a row of totals"),
        ("r.csv", 'sku,product name\n1,a\n2,"\n3,"\n', "r.csv:3: a quote joins lines 3 to 4"),
        ("r.tsv", 'sku\tproduct name\tnote\n1\t"a\tx\n2\tb\n3\t12"\ty\n', "r.tsv:2: a quote joins lines 2 to 4"),
        ("r.csv", "sku,product name\n1,a\nproduct name,sku\nb,2\n", "r.csv:3: this header differs"),
        ("r.csv", "sku,product name\n1,a\nsku,product name,price\n2,b,3\n", "r.csv:3: this header differs"),
        ("r.csv", "sku,product name\n", "holds no row"),
        ("r.json", "[1]", "a row is an object"),
        ("r.xlsx", "sku,product name\n", "not a readable .xlsx"),
        ("r.pdf", "", "rows come from"),
    ],
)
def test_what_is_ambiguous_names_its_file_line_and_cause(name, content, message):
    with pytest.raises(RedraftError, match=message):
        tasks(name, content)


def render(value, **fields):
    return Template({"task": "t", "check": SHORT, **fields}, Path.cwd()).render({"x": value, "other": "secret"})


@given(st.text(alphabet="{} otherx\\1'\"$"))
def test_a_rows_text_is_never_expanded_again(value):
    assert render(value, task='a {{ x }} {{ "{{" }} {"b": {"c": 1}}')["task"] == f'a {value} {{{{ {{"b": {{"c": 1}}}}'


@pytest.mark.parametrize(
    ("value", "fields", "name", "expected"),
    [
        ("a b' -k", {"check": "pytest test_{{ x }}.py"}, "check", [{"type": "pytest", "args": ["test_a b' -k.py"]}]),
        ("$(id)", {"check": "node --test {{ x }}"}, "check", [{"type": "command", "run": ["node", "--test", "$(id)"]}]),
        ("a.b", {"check": {"matches": ["^{{x}}"]}}, "check", [{"matches": [r"^a\.b"]}]),
        (["a"], {"check": {"required": "{{x}}"}}, "check", [{"required": ["a"]}]),
        ("1 or 1", {"check": {"expr": "a == '{{ X }}' == row.X"}}, "check", [{"expr": "a == row['x'] == row['x']"}]),
        ("a", {"check": "grep -c {{ x }}"}, "check", [{"type": "command", "run": ["grep", "-c", "a"]}]),
        ({"n": 1}, {"check": {"expr": "a == {{ x.n }}"}}, "check", [{"expr": "a == row['x']['n']"}]),
        ("*", {"editable": ["src/{{x}}.py"]}, "editable", [r"src/\*.py"]),
        ("../?a", {"sources": {"s": {"url": "http://h/p/{{x}}"}}}, "sources", {"s": {"url": "http://h/p/..%2F%3Fa"}}),
        ({"name": 1.5}, {"task": "{{ x.name }} {{ x }}"}, "task", '1.5 {"name": 1.5}'),
    ],
)
def test_a_value_stays_one_value_wherever_it_goes(value, fields, name, expected):
    assert render(value, **fields)[name] == expected


@pytest.mark.parametrize(
    ("value", "fields", "message"),
    [
        ("--collect-only", {"check": "pytest {{ x }}"}, "as an option"),
        ("@args.txt", {"check": "pytest {{ x }}"}, "as an option"),
        ("/etc/x.py", {"check": "pytest {{ x }}"}, "outside the workspace"),
        ("a/../../b", {"check": "pytest tests/{{ x }}.py"}, "outside the workspace"),
        ("/etc", {"check": "ruff check --stdin-filename={{ x }}"}, "outside the workspace"),
        ("../secret", {"sources": {"s": {"file": "docs/{{ x }}"}}}, "plain path"),
        (".env", {"sources": {"s": {"file": "{{ x }}"}}}, "plain path"),
        ("~root", {"workspace": "{{ x }}"}, "plain path"),
        ("link/passwd", {"sources": {"s": {"file": "{{ x }}"}}}, "leads out of"),
        ("ls", {"check": "{{ x }}"}, "choose what runs"),
        ("ls", {"check": "uv run {{ x }}"}, "choose what runs"),
        ("a", {"check": "python check_{{ x }}.py"}, "choose what runs"),
        ("a", {"check": "sh -ec 'echo {{ x }}'"}, "choose what runs"),
        ("a", {"check": "bash -o pipefail -ec 'true {{ x }}'"}, "choose what runs"),
        ("a", {"check": "python -W ignore {{ x }}"}, "choose what runs"),
        ("/", {"check": {"type": "pytest", "readable": ["{{ x }}"]}}, "never chooses"),
        ("a", {"check": "pytest -p {{ x }}"}, "choose what runs"),
        ("a", {"check": {"type": "command", "run": ["ruff", "--{{ x }}"]}}, "choose what runs"),
        ("a", {"check": {"type": "{{ x }}"}}, "never chooses"),
        ("a", {"setup": ["pip install {{ x }}"]}, "never chooses"),
        ("a", {"include": ["{{ x }}"]}, "never chooses"),
        ("a", {"check": {"type": "pytest", "env": {"LD_PRELOAD": "{{ x }}"}}}, "never chooses"),
        ("a", {"imports": ["{{ x }}.py"]}, "never chooses"),
        ("a", {"model": "local:{{ x }}"}, "never chooses"),
        ("a", {"sources": {"s": {"url": "http://h{{ x }}/"}}}, "after the host"),
        ("a", {"check": {"expr": "a == 'No. {{ x }} A'"}}, "longer text"),
    ],
)
def test_a_row_chooses_no_option_program_or_outside_path(tmp_path, value, fields, message):
    Path("link").symlink_to(tmp_path.parent)
    with pytest.raises(RedraftError, match=message):
        render(value, **fields)


def test_a_pilot_then_the_rest_then_one_edited_row(serve):
    server = serve(lambda call: "=1+1" if "Say c" in call.prompt else "-1.5")
    write(".", {"rows.csv": "Word;Status\na;new\nb;@home\nc;\n"})
    write_jobs({"rows": "rows.csv", "task": "Say {{ word }}", "check": SHORT, "model": "openai:scripted"})
    [pilot] = json_lines(redraft("run", "jobs.jsonl", "--limit", "1", "--json").stdout)
    assert (pilot["row"], len(server.calls)) == ({"Word": "a", "Status": "new"}, 1)
    assert (redraft("run", "jobs.jsonl").returncode, len(server.calls)) == (0, 3)

    write(".", {"rows.csv": "Word;Status\nç;new\nb;@home\nc;noted\n"})
    assert (redraft("run", "jobs.jsonl", "--out", "out.csv").returncode, len(server.calls)) == (0, 4)
    header, *rows = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert header[:7] == ["Word", "Status", "id", "redraft_status", "reason", "attempts", "answer"]
    assert [(*row[:2], row[3], row[6]) for row in rows] == [
        ("ç", "new", "passed", "-1.5"),
        ("b", "'@home", "passed", "-1.5"),
        ("c", "noted", "passed", "'=1+1"),
    ]
    for command in ("retry", "results"):
        assert "would overwrite rows.csv" in redraft(command, "jobs", "--out", "rows.csv").stderr


def test_a_dry_run_needs_no_key_and_leaves_nothing(shop):
    write(".", {"rows.csv": "who\nAna\nBo\n"})
    write_jobs(FIX_THE_SHOP | {"rows": "rows.csv", "task": "{{ who }} asks: fix orders/total.py"})
    shown = redraft("run", "jobs.jsonl", "--dry-run").stdout
    for text in ("Ana asks: fix", "def total(price)", "Protected in its workspace: tests/test_total.py", "2 jobs"):
        assert text in shown
    [found] = json_lines(redraft("run", "jobs.jsonl", "--dry-run", "--json").stdout)
    assert 0 < found["cost_usd_low"] < found["cost_usd_high"] < 1
    assert not Path(".redraft").exists()


@pytest.mark.parametrize(("cap", "cause"), [("-1", "is from 0 to"), ("5", "price")])
def test_a_dry_run_refuses_a_cap_as_the_run_would(cap, cause):
    write_jobs({"task": "Greet.", "check": SHORT, "model": "openai:unheard-of"})
    ran = redraft("run", "jobs.jsonl", "--dry-run", "--max-usd", cap)
    assert (ran.returncode, cause in ran.stderr) == (2, True)


def test_a_later_templates_rows_stay_in_an_earlier_jobs_workspace():
    write(".", {"a.txt": "Hello", "data.csv": "name\nAda\n"})
    first = {"task": "Shorten it.", "workspace": ".", "answer_file": "a.txt", "check": SHORT}
    write_jobs(first, {"rows": "data.csv", "task": "Greet {{ name }}.", "check": SHORT})
    with closing(Database(Settings.load())) as db:
        built, _ = files.load(Settings.load(), db, Path("jobs.jsonl")).jobs
        assert set(workspaces.load(db, built.workspace_id).manifest) == {"a.txt", "data.csv"}


def test_a_tuple_is_filled_as_a_list_is():
    template = Template({"task": "Greet.", "plan": ({"tool": "echo", "args": {"value": ("{{ who }}",)}},)}, Path())
    assert template.render({"who": "Ann"})["plan"][0]["args"] == {"value": ["Ann"]}
