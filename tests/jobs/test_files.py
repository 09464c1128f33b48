"""Job files as people save them, and what running one again does."""

from contextlib import closing
from pathlib import Path

import pytest

from redraft import RedraftError
from redraft.jobs import files
from redraft.jobs.submission import Submitter
from redraft.settings import Settings
from redraft.store import batches, results
from redraft.store.database import Database
from tests.helpers import FIX_THE_SHOP, FIXED, SHORT, redraft, stages, whole, write, write_jobs
from tests.services import until

LINE = '{"id": "007", "task": "Descreva a ação", "check": {"type": "text", "banned": ["no", "não"]}}\n'
YAML = "id: 007\ntask: Descreva a ação\nmodel:\ncheck:\n  type: text\n  banned: [no, não]\n"


def load(name, content):
    write(".", {name: content})
    with closing(Database(Settings.load())) as db:
        return [job.spec for job in files.load(Settings.load(), db, Path(name)).jobs]


def run(file="jobs.jsonl", fresh=False):
    with closing(Submitter(Settings.load())) as submitter:
        batch = submitter.submit_file(Path(file), fresh=fresh)
        until(lambda: batches.is_settled(submitter.db, batch))
        return list(results.of_batch(submitter.db, batch))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINE.encode("utf-8-sig")),
        ("a.jsonl", LINE.encode("utf-16")),
        ("a.jsonl", LINE.encode("utf-16-le")),
        ("a.jsonl", LINE.encode("cp1252")),
        ("A.JSONL", f"\r\n{LINE.strip()}\r\n  \r\n"),
        ("a.json", LINE),
        ("a.jsonl", f"[\n{LINE}]"),
        ("a.json", f"[{LINE}]"),
        ("a.yaml", YAML),
        ("a.yml", f"---\n{YAML}---\n".replace("\n", "\r\n").encode("cp1252")),
        ("a.yaml", f"- {LINE}"),
        (
            "a.csv",
            'ID;Task;Max Attempts;Check\n007;Descreva a ação;;"{""type"": ""text"", ""banned"": [""no"", ""não""]}"',
        ),
    ],
)
def test_a_file_as_really_saved_gives_the_same_job(name, content):
    assert load(name, content) == load("clean.jsonl", LINE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_and_named_as_on_windows_are_read(encoding):
    files = {"in/s.json": '{\r\n"const": "Promoção de ação"\r\n}\r\n', "in/a.txt": "Descreva a ação"}
    write(".", {name: text.encode(encoding) for name, text in files.items()})
    fields = (
        r"rows: in\*.txt",
        "task: t",
        r"check: {type: schema, schema: in\s.json}",
        r"sources: {a: {file: in\a.txt}}",
    )
    [job] = load("a.yaml", "\r\n".join(fields))
    assert job["check"][0]["schema"] == {"const": "Promoção de ação"}
    assert job["sources"]["a"]["text"] == job["row"]["text"] == "Descreva a ação"


BOMB = "a: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", LINE, "ends in .yaml"),
        ("a.jsonl", "\n", "holds no job"),
        ("a.jsonl", LINE + LINE, "a.jsonl:2: the id '007' is taken"),
        ("a.jsonl", LINE.encode() + b'{"task": "\xe7"}', "a.jsonl:2: not readable as text"),
        ("a.jsonl", "[1]", "a job is an object"),
        ("a.jsonl", "[" * 100_000, "nested more than"),
        ("a.json", '{\n"task": "t",\n}', "a.json:2: not valid JSON"),
        ("a.yaml", "task: Fix a.py: now\ncheck: pytest", "a.yaml:1: not valid YAML.*in quotes"),
        ("a.yaml", "task: a\ncheck: pytest\ntask: b", "a.yaml:3: .*'task' is given twice"),
        ("a.yaml", "task: !!python/object/apply:os.getcwd []", "not valid YAML"),
        *(
            ("a.yaml", f"rows: r.csv\n{line}\nid: a", r"a.yaml:2: .*\{\{ name \}\}.* in quotes")
            for line in ("task: {{ name }}", "task: {{ name }} is new", "check: {type: text, required: [a {{ name }}]}")
        ),
        ("a.yaml", "task: a\ntask: Say {{ name }}", "'task' is given twice"),
        ("a.yaml", BOMB, "aliases"),
        ("a.yaml", "task: t\ncheck: pytest\nmetadata: &a [*a]", "nested more than"),
        ("a.yaml", "task: t\ncheck: uv run pytest -q", "by its exit status alone"),
        ("a.yaml", "task: t\ncheck: pytest && ruff", "no shell runs a check"),
        ("a.yaml", "task: t\ncheck: pytest\nmax_attempts: true", "max_attempts: must be a number"),
        ("a.yaml", "task: t\ncheck: pytest\nimports: gone.py", "cannot import .*gone.py"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_names_its_place_and_cause(name, content, message):
    with pytest.raises(RedraftError, match=message):
        load(name, content)


def test_all_of_a_files_problems_are_listed_together():
    lines = [LINE, '{"task": "t", "check": "pytest", "max_attemps": 2}\n', "{oops\n", *['{"task": "t"}\n'] * 3]
    with pytest.raises(RedraftError) as error:
        load("a.jsonl", "".join(lines))
    first, second, third = str(error.value).splitlines()
    assert first == "a.jsonl:2: unknown field 'max_attemps'; did you mean 'max_attempts'?"
    assert second.startswith("a.jsonl:3: not valid JSON")
    assert third == "a.jsonl:4: check is required (also at 5, 6)"


def word(task, **fields):
    return {"task": task, "check": SHORT, **fields}


def test_running_again_pays_only_for_what_changed(serve, either_database):
    server = serve(lambda _: "Hi")
    write_jobs(word("one", id="a"), word("two"), word("two"), word("three"), word("four", id="b"))
    first = run()
    write_jobs(word("two"), word("two"), word("three!"), word("ONE", id="a"), word("four", id="b", metadata=1))
    second = run()
    kept = {result.job_id for result in first}
    assert [result.job_id in kept for result in second] == [True, True, False, False, True]
    assert (len(server.calls), second[-1].metadata) == (7, 1)


def test_a_job_that_comes_back_to_its_file_is_not_paid_for_again(serve):
    server = serve(lambda _: "Hi")
    for tasks in (["one", "two"], ["one"], ["one", "two"]):
        write_jobs(*map(word, tasks))
        assert len(run()) == len(tasks)
    assert len(server.calls) == 2


def test_a_changed_check_judges_the_saved_answer_first(serve):
    server = serve(["Hello", "Hi"])
    outcomes = []
    for limit in (9, 5, 2):
        write_jobs({"task": "Greet.", "check": {"type": "text", "max_chars": limit}})
        [result] = run()
        outcomes.append((result.status, result.answer, result.attempts))
    assert outcomes == [("passed", "Hello", 1), ("passed", "Hello", 1), ("passed", "Hi", 2)]
    assert stages(server) == ["act", "reflect", "fix"]


def test_a_check_that_was_edited_judges_with_its_new_code_in_the_same_process(serve):
    serve(lambda _: "Hi")
    write_jobs({"task": "Greet.", "check": {"type": "edited"}, "imports": ["edited.py"], "max_attempts": 1})
    outcomes = []
    for verdict in (True, False):
        write(".", {"edited.py": f"import redraft\n@redraft.check\ndef edited(answer): return {verdict}\n"})
        outcomes += [result.status for result in run()]
    assert outcomes == ["passed", "unresolved"]


def test_a_change_of_model_or_limits_leaves_finished_jobs_alone(serve):
    server = serve(["Good day"])
    write_jobs(word("one", max_attempts=1))
    run()
    write_jobs(word("one", max_attempts=5, model="openai:scripted"))
    assert ([result.status for result in run()], len(server.calls)) == (["unresolved"], 1)


def test_a_paused_batch_resumes_with_the_model_that_the_file_now_names(serve):
    serve(["Hi"])
    write_jobs(word("one", model="anthropic:no-such-model"))
    assert run()[0].reason == "paused"
    write_jobs(word("one"))
    assert run()[0].status == "passed"


def test_a_saved_patch_is_kept_unless_its_own_files_changed(serve, shop):
    server = serve(lambda _: whole("orders/total.py", FIXED))
    write_jobs(FIX_THE_SHOP)
    run()
    write(shop, {"README.md": "new"})
    assert (run()[0].status, len(server.calls)) == ("passed", 1)
    write(shop, {"orders/total.py": "def total(price): return 'mine'\n"})
    assert "-def total(price): return 'mine'" in run()[0].answer
    assert stages(server) == ["act", "act"]


def test_fresh_starts_anew_and_a_namesake_is_another_batch(serve):
    server = serve(lambda _: "Hi")
    write_jobs(word("one"))
    write_jobs(word("one"), file="other/jobs.jsonl")
    assert [result.batch for result in (*run(), *run(fresh=True), *run("other/jobs.jsonl"))] == [
        "jobs",
        "jobs",
        "jobs-2",
    ]
    assert len(server.calls) == 3


def test_a_mapping_that_overrides_a_merged_key_can_be_named_again():
    checks = ["&short {type: text, max_chars: 9}", "&shorter {<<: *short, max_chars: 5}", "*shorter"]
    specs = load("a.yaml", "".join(f"- task: Say hi.\n  check: {check}\n" for check in checks))
    assert [spec["check"][0]["max_chars"] for spec in specs] == [9, 5, 5]


@pytest.mark.parametrize("command", ["retry", "resume"])
def test_a_command_that_is_given_the_file_and_does_not_read_it_says_so(serve, command):
    serve(["Hi"])
    write_jobs(word("one"))
    run()
    told = ["does not read jobs.jsonl" in redraft(command, name).stderr for name in ("jobs", "jobs.jsonl")]
    assert told == [False, True]
