"""A person's answer: from Python, the terminal and a workbook."""

import json
from decimal import Decimal
from functools import partial
from pathlib import Path

import openpyxl
import pytest

from redraft import Client, RedraftError
from tests.helpers import BUGGY, FIX_THE_SHOP, FIXED, SHORT, git_apply, json_lines, redraft, whole, write, write_jobs
from tests.verdicts import opinion

SUM = {"type": "rule", "expr": "total == 3"}


def test_a_correction_goes_through_the_checks_and_calls_only_a_judge(serve):
    server = serve(['{"total": 1}', opinion()])
    with Client() as client:
        handle = client.get(
            client.run("Add.", check=[SUM, {"type": "judge", "rubric": "Neat."}], max_attempts=1).job_id
        )
        wrong = handle.correct({"total": 2})
        assert (wrong.status, wrong.corrected, wrong.answer, len(server.calls)) == ("unresolved", True, {"total": 2}, 1)
        with pytest.raises(RedraftError, match="not valid JSON"):
            handle.correct("{total: 3")
        right = handle.correct({"total": Decimal("3.00")})
        assert (right.status, right.reason, right.attempts, str(right.value["total"])) == (
            "passed",
            "corrected",
            1,
            "3.00",
        )
        assert [call.stage for call in server.calls] == ["act", "judge"]
        assert [result.status for result in client.finished()] == ["passed"]


def test_a_patch_is_held_to_the_guard_and_the_tests(serve, shop):
    serve([whole("orders/total.py", BUGGY.replace("9 // 10\n", "8 // 10\n"))])
    with Client() as client:
        result = client.run(**FIX_THE_SHOP, max_attempts=1)
        handle = client.get(result.job_id)
        cheat = "--- /dev/null\n+++ b/conftest.py\n@@ -0,0 +1 @@\n+collect_ignore = ['tests']\n"
        assert "may not edit" in handle.correct(cheat).detail
        accepted = handle.correct(cheat, accept=True, note="The tests are wrong.")
        assert (accepted.status, "+collect_ignore" in accepted.answer) == ("accepted", True)
        assert ["left out" in finding.message for finding in accepted.signal.findings] == [False]
        mended = handle.correct(result.answer.replace(" * 8 // 10", ""))
    assert (mended.status, (git_apply(shop, mended.answer) / "orders/total.py").read_text()) == ("passed", FIXED)


@pytest.mark.parametrize(
    ("name", "written", "end"),
    [("b.txt", "{}/b.txt", "\n"), ("b.txt", "{}/b.txt", "\r\n"), ("café.txt", r'"{}/caf\303\251.txt"', "\n")],
)
@pytest.mark.parametrize("gap", ["", "\n\n"], ids=["close", "spaced"])
def test_a_patch_of_two_files_applies_as_people_have_it(serve, name, written, end, gap):
    serve([whole("a.txt", "wrong\n")])
    folder = write("notes", {"a.txt": "old\n", name: f"old{end}".encode()})
    patch = "".join(
        f"--- {path.format('a')}\n+++ {path.format('b')}\n@@ -1 +1 @@\n-old\n+new\n{gap}"
        for path in ("{}/a.txt", written)
    )
    with Client() as client:
        result = client.run("Renew.", workspace=folder, check={"type": "text", "required": "+new"}, max_attempts=1)
        mended = client.get(result.job_id).correct(patch)
    applied = git_apply(folder, mended.answer)
    assert [(applied / one).read_bytes() for one in ("a.txt", name)] == [b"new\n", f"new{end}".encode()]


def test_a_blank_line_that_ends_a_hunk_may_be_its_context(serve):
    serve([whole("a.txt", "wrong\n")])
    folder = write("notes", {"a.txt": "old\n", "b.txt": "[a]\nx\nno\n\n[b]\nx\nno\n"})
    with Client() as client:
        result = client.run("Renew.", workspace=folder, check={"type": "text", "banned": "wrong"}, max_attempts=1)
        mended = client.get(result.job_id).correct("--- a/b.txt\n+++ b/b.txt\n@@ -2,3 +2,3 @@\n x\n-no\n+yes\n\n")
    assert (git_apply(folder, mended.answer) / "b.txt").read_text() == "[a]\nx\nyes\n\n[b]\nx\nno\n"


@pytest.mark.parametrize("how", ["rename", "copy"])
@pytest.mark.parametrize("edit", ["", "--- a/b.txt\n+++ b/c.txt\n@@ -1 +1 @@\n-old\n+new\n"])
def test_a_file_that_a_patch_moves_keeps_its_line_ends(serve, how, edit):
    serve([whole("a.txt", "wrong\n")])
    folder = write("notes", {"a.txt": "old\n", "b.txt": b"old\r\n"})
    patch = f"diff --git a/b.txt b/c.txt\nsimilarity index 100%\n{how} from b.txt\n{how} to c.txt\n{edit}"
    with Client() as client:
        result = client.run("Move.", workspace=folder, check={"type": "text", "banned": "wrong"}, max_attempts=1)
        mended = client.get(result.job_id).correct(patch)
    assert (git_apply(folder, mended.answer) / "c.txt").read_bytes() == (b"new\r\n" if edit else b"old\r\n")


def test_a_patch_that_has_been_applied_does_not_hold_up_the_next_run(serve, shop):
    serve([whole("orders/total.py", BUGGY + "# No change.\n")])
    write_jobs(FIX_THE_SHOP | {"id": "a", "max_attempts": 1})
    redraft("run", "jobs.jsonl")
    write(".", {"right.txt": whole("orders/total.py", FIXED)})
    assert (redraft("correct", "a", "--answer", "right.txt").returncode, redraft("apply", "a").returncode) == (0, 0)
    assert json_lines(redraft("run", "jobs.jsonl", "--json").stdout)[0]["reason"] == "already_passing"


@pytest.mark.parametrize("accept", [[], ["--accept", "--note", "Fine."]])
def test_a_patch_for_a_file_that_has_changed_does_not_keep_the_model_from_the_next_bug(serve, shop, accept):
    serve([whole("orders/total.py", text) for text in (BUGGY + "# No change.\n", FIXED)])
    write_jobs(FIX_THE_SHOP | {"id": "a", "max_attempts": 1})
    redraft("run", "jobs.jsonl")
    write(".", {"right.txt": whole("orders/total.py", FIXED + "# Mine.\n")})
    redraft("correct", "a", *accept or ["--answer", "right.txt"])
    write(shop, {"orders/total.py": BUGGY + "# Broken again.\n"})
    [result] = json_lines(redraft("run", "jobs.jsonl", "--json").stdout)
    assert (result["status"], result["corrected"]) == ("passed", False)
    assert "since orders/total.py has changed" in redraft("show", "a", "--full").stdout


def test_a_retry_keeps_a_persons_answer_that_a_broken_check_could_not_judge(serve):
    def unless_broken(answer):
        return not Path("broken").exists() or int("no")

    serve(["50.00"])
    with Client() as client:
        handle = client.get(client.run("Add.", check=unless_broken).job_id)
        Path("broken").touch()
        assert handle.correct("42.40").reason == "check_error"
        Path("broken").unlink()
        handle.retry()
        result = handle.wait(60)
    assert (result.status, result.answer) == ("passed", "42.40")


def test_a_note_goes_back_to_the_models_answer_however_often_a_persons_has_broken_the_check(serve):
    serve(["700"])
    with Client() as client:
        handle = client.get(client.run("Name a number.", check=lambda answer: int(answer) > 100).job_id)
        handle.correct("Seven hundred")
        for note in ("", "Go back."):
            handle.retry(note)
            result = handle.wait(60)
    assert (result.status, result.answer) == ("passed", "700")


def test_a_note_reaches_the_model_when_its_answer_and_a_persons_both_broke_the_check(serve):
    serve(["Seven", "700"])
    with Client() as client:
        handle = client.get(client.run("Name a number.", check=lambda answer: int(answer) > 100).job_id)
        handle.correct("Seven hundred")
        handle.retry("Digits only.")
        assert handle.wait(60).answer == "700"


def test_an_answer_that_broke_its_check_can_be_accepted(serve):
    serve(["Seven"])
    with Client() as client:
        broken = client.run("Name a number.", check=lambda answer: int(answer) > 100)
        assert (broken.reason, broken.answer, broken.signal) == ("check_error", "Seven", None)
        assert client.get(broken.job_id).correct(accept=True, note="Words will do.").status == "accepted"


def test_a_sheet_that_is_read_again_pays_no_judge_and_drops_no_correction(serve):
    server = serve(lambda call: opinion(approved=False) if call.stage == "judge" else "Hi")
    judged = {"task": "Greet.", "check": {"type": "judge", "rubric": "Kind."}, "max_attempts": 1}
    write_jobs(judged | {"id": "a"}, judged | {"id": "b"})
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book["Needs review"]["E2"], book["Needs review"]["G3"] = "Hello", "Be kind"
    book.save("out.xlsx")
    redraft("correct", "b", "--answer", str(write(".", {"b.txt": "Dear"}) / "b.txt"))
    for _ in range(2):
        assert "would drop a correction" in " ".join(redraft("correct", "out.xlsx").stderr.split())
        assert len(server.calls) == 6


def test_a_note_gets_past_an_answer_that_breaks_its_check(serve):
    serve(["7", "It is 700.", "700"])
    with Client() as client:
        handle = client.get(client.run("Name a number.", check=lambda answer: int(answer) > 100).job_id)
        assert handle.result().reason == "check_error"
        handle.retry("Digits only.")
        assert handle.wait(60).answer == "700"


def test_the_terminal_corrects_accepts_and_hints_and_a_rerun_keeps_it_all(serve):
    server = serve(lambda call: "Hey" if "Be brief" in call.prompt else "Far too long")
    jobs = [{"id": name, "task": "Greet.", "check": SHORT, "max_attempts": 1} for name in "abc"]
    write_jobs(*jobs)
    write(".", {"answer.txt": "Hello\r\n"})
    redraft("run", "jobs.jsonl")
    assert redraft("correct", "a", "--answer", "answer.txt").returncode == 0
    assert redraft("correct", "b", "--accept", "--note", "It has to be long.").returncode == 0
    redraft("retry", "c", "--note", "Be brief")
    calls = len(server.calls)

    write_jobs(*(job | {"check": SHORT | {"max_chars": 6}} for job in jobs))
    results = json_lines(redraft("run", "jobs.jsonl", "--json").stdout)
    assert [(result["status"], result["corrected"], result["answer"]) for result in results] == [
        ("passed", True, "Hello"),
        ("accepted", True, "Far too long"),
        ("passed", False, "Hey"),
    ]
    assert (len(server.calls), "It has to be long." in results[1]["detail"]) == (calls, True)
    report = json.loads(redraft("report", "jobs", "--json").stdout)
    assert [report[name] for name in ("passed", "corrected", "accepted", "sample")] == [1, 1, 1, 3]
    assert report["final"]["count"] == 1


def test_a_review_sheet_is_read_back_once(serve):
    server = serve(lambda call: '{"total": 3}' if "Try three" in call.prompt else '{"total": 1}')
    write_jobs(
        *({"id": name, "task": "Add.", "check": SUM, "max_attempts": 1, "row": {"note": name}} for name in "abcd")
    )
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    header, *rows = book["Needs review"].iter_rows()
    edited, accepted, hinted, _ = ({title.value: cell for title, cell in zip(header, row, strict=True)} for row in rows)
    edited["answer"].value, accepted["accept"].value = '{"total": 3}', "Yes"
    hinted["redraft_note"].value = "Try three"
    book.save("out.xlsx")
    hint, error = redraft("correct", "out.xlsx").stderr.splitlines()
    assert ("Yours is `redraft_note`" in hint, "out.xlsx#Needs review:3: to accept" in error) == (True, True)

    accepted["redraft_note"].value = "Fine."
    book.save("out.xlsx")
    results = json_lines(redraft("correct", "out.xlsx", "--json").stdout)
    assert {result["id"]: result["status"] for result in results} == {"a": "passed", "b": "accepted", "c": "passed"}
    calls = len(server.calls)
    assert ("Nothing in the review sheet is new" in redraft("correct", "out.xlsx").stderr, len(server.calls)) == (
        True,
        calls,
    )


def test_an_old_sheet_undoes_nothing_accepts_nothing_unseen_and_is_not_overwritten(serve):
    serve(lambda call: '{"total": 7}' if "Again" in call.prompt else '{"total": 1}')
    write_jobs(*({"id": name, "task": "Add.", "check": SUM, "max_attempts": 1} for name in "ab"))
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    header, *rows = book["Needs review"].iter_rows()
    edited, accepted = ({title.value: cell for title, cell in zip(header, row, strict=True)} for row in rows)
    edited["answer"].value, accepted["accept"].value, accepted["note"].value = '{"total": 4}', "yes", "It is 1."
    book.save("out.xlsx")
    redraft("correct", "a", "--answer", str(write(".", {"a.json": '{"total": 3}'}) / "a.json"))
    redraft("retry", "b", "--note", "Again")

    said = " ".join(redraft("correct", "out.xlsx").stderr.split())
    assert "review:2: its job has been finished with another answer" in said
    assert "review:3: the job's answer has changed since the export" in said
    before = Path("out.xlsx").read_bytes()
    for _ in range(2):
        redraft("results", "jobs", "--out", "out.xlsx")
    assert [file.read_bytes() for file in Path().glob("out.edited-*.xlsx")] == [before]


@pytest.mark.parametrize(
    "row", [{"redraft_answer": "Hi"}, {"answer": "Hi", "redraft_answer": "Ho"}, {"ID": 1, "id": 2}, {}]
)
def test_a_sheet_that_nobody_has_touched_corrects_nothing(serve, row):
    serve(["Page\x0cone _x000C_"])
    write_jobs({"task": "Greet.", "check": SHORT, "max_attempts": 1, "row": row})
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    assert "Nothing in the review sheet is new" in redraft("correct", "out.xlsx").stderr


def test_no_edit_of_a_workbook_is_dropped_in_silence(serve):
    serve(lambda _: "Far too long")
    write_jobs(*({"id": name, "task": "Greet.", "check": SHORT, "max_attempts": 1} for name in "ab"))
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book["Needs review"]["E2"], book["Needs review"]["G3"] = "Still too long", "Be brief"
    book.save("reviewed.xlsx")
    with Client() as client:
        for result in list(client.finished()):
            client.get(result.job_id).correct({"a": "Also too long", "b": "Hi"}[result.id])
    said = " ".join(redraft("correct", "reviewed.xlsx").stderr.split())
    assert ("review:2: this replaces a correction" in said, "review:3: its note is not used" in said) == (True, True)

    book = openpyxl.load_workbook("out.xlsx")
    [advice] = book["Results"].data_validations.dataValidation
    assert ("E2" in advice.sqref, "reads no edits here" in advice.prompt) == (True, True)
    book["Results"]["E2"], book.properties.lastModifiedBy = "Hi", "A reviewer"
    book.save("out.xlsx")
    before = Path("out.xlsx").read_bytes()
    redraft("results", "jobs", "--out", "out.xlsx")
    assert [file.read_bytes() for file in Path().glob("out.edited-*.xlsx")] == [before]


def test_a_sheet_corrects_no_job_twice_and_none_that_was_replaced(serve):
    serve(lambda _: "Far too long")
    write_jobs(job := {"id": "a", "task": "Gret.", "check": SHORT, "max_attempts": 1})
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    (sheet := book["Needs review"])["E2"] = "Hi"
    book.save("once.xlsx")
    sheet.append([cell.value for cell in sheet[2]])
    book.save("twice.xlsx")
    assert "review:3: an earlier row is about the same job" in redraft("correct", "twice.xlsx").stderr
    write_jobs(job | {"task": "Greet."})
    redraft("run", "jobs.jsonl")
    assert "review:2: its job has started anew" in redraft("correct", "once.xlsx").stderr


@pytest.mark.parametrize("ids", [("a", "b"), (None, None)])
def test_a_sheet_that_was_sorted_in_part_gives_no_job_its_neighbours_answer(serve, ids):
    serve(lambda _: "Far too long")
    write_jobs(
        *({"id": name, "task": f"Greet {at}.", "check": SHORT, "max_attempts": 1} for at, name in enumerate(ids))
    )
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    (sheet := book["Needs review"])["E2"] = "Hi"
    for upper, lower in zip(*sheet["A2:G3"], strict=True):
        upper.value, lower.value = lower.value, upper.value
    book.save("out.xlsx")
    assert "review:3: its id and its job_id are of different jobs" in redraft("correct", "out.xlsx").stderr


def test_what_is_typed_over_a_long_answer_or_into_an_empty_cell_stays_text(serve):
    serve(["Long. " * 50])
    write_jobs({"task": "Greet.", "check": SHORT, "max_attempts": 1, "row": {"city": "Dresden"}})
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx")["Needs review"]
    assert (sheet["F1"].value, sheet["H1"].value) == ("answer", "note")
    assert {one.number_format for one in (sheet["F2"], sheet.column_dimensions["F"], sheet.column_dimensions["H"])} == {
        "@"
    }


def test_a_note_in_a_sheet_is_paid_for_once_whatever_rounds_follow(serve):
    server = serve(lambda _: "Far too long")
    write_jobs({"id": "a", "task": "Greet.", "check": SHORT, "max_attempts": 1})
    redraft("run", "jobs.jsonl", "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book["Needs review"]["G2"] = "Be brief"
    book.save("out.xlsx")
    redraft("correct", "out.xlsx")
    redraft("retry", "jobs")
    calls = len(server.calls)
    assert "the model has had it before" in " ".join(redraft("correct", "out.xlsx").stderr.split())
    assert len(server.calls) == calls


def test_a_job_may_be_named_for_a_file_and_only_a_workbook_is_read(serve):
    serve(["Far too long"])
    write_jobs({"id": "a.xlsx", "task": "Greet.", "check": SHORT, "max_attempts": 1})
    redraft("run", "jobs.jsonl", "--out", "out.csv")
    assert "read only from a workbook" in redraft("correct", "out.csv").stderr
    assert "accepted" in redraft("correct", "a.xlsx", "--accept", "--note", "Fine.").stdout


def test_a_check_that_only_its_program_has_is_named_and_the_job_stays_as_it_was(serve):
    serve(["Good day"])
    with Client() as client:
        job = client.get(client.run("Greet.", check=lambda answer: answer == "Hi", max_attempts=1).job_id)
        refused = redraft("correct", job.job_id, "--answer", str(write(".", {"a.txt": "Hi"}) / "a.txt"))
        assert (refused.returncode, "lives in the program" in refused.stderr) == (2, True)
        assert job.correct("Hi").status == "passed"


def test_a_run_names_the_answers_of_a_persons_that_it_drops_and_a_dry_run_counts_them_first(serve):
    serve(lambda _: "Far too long")
    plain = {"task": "Greet.", "check": SHORT, "max_attempts": 1}
    agent = {"instructions": "Write.", "check": SHORT}
    led = plain | {"agents": {"writer": agent}}
    edits = [
        (plain | {"id": "task"}, {"task": "Greet!"}),
        (plain, {"task": "Greet!"}),
        (led | {"id": "agent"}, {"agents": {"writer": agent | {"instructions": "Rhyme."}}}),
        (led | {"id": "its check"}, {"agents": {"writer": agent | {"check": SHORT | {"max_chars": 9}}}}),
        (plain | {"id": "same"}, {}),
    ]
    write_jobs(*(job for job, _ in edits))
    job_ids = [result["job_id"] for result in json_lines(redraft("run", "jobs.jsonl", "--json").stdout)]
    with Client() as client:
        for job_id in job_ids:
            client.get(job_id).correct("Far too long", accept=True, note="Fine.")

    write_jobs(*(job | edit for job, edit in edits))
    assert redraft("run", "jobs.jsonl", "--dry-run").stdout.splitlines()[-6:] == [
        "  Left as they have ended, at no cost: 1 job",
        "  Checked again, and repaired if the model's answer fails: 1 job",
        "  Run again, effects included, since their plan or agents changed: 1 job",
        "  Started anew, since their task or sources changed: 1 job",
        "  Taken out of the results, since this run does not list them: 1 job",
        "  Of all those, losing a person's answer: 3 jobs",
    ]
    for anew in (["--fresh"], ["--batch", "other"]):
        assert "run before" not in redraft("run", "jobs.jsonl", "--dry-run", *anew).stdout
    lost = sorted(job_id[:8] for job_id in job_ids[:3])
    assert f"3 jobs. Unless pruned, `redraft show` has it: {', '.join(lost)}." in redraft("run", "jobs.jsonl").stderr
    assert "Fine." in redraft("show", job_ids[2]).stdout
    report = json.loads(redraft("report", "jobs", "--json").stdout)
    assert (report["sample"], report["accepted"], report["retried"]) == (5, 2, 2)


def test_an_answer_of_a_persons_that_fails_is_named_too_when_another_file_replaces_its_job(serve):
    serve(lambda _: "Far too long")
    job = {"id": "a", "task": "Greet.", "check": SHORT, "max_attempts": 1}
    write_jobs(job)
    redraft("run", "jobs.jsonl")
    write(".", {"mine.txt": "Also too long", "other.jsonl": json.dumps(job | {"task": "Greet!"})})
    redraft("correct", "a", "--answer", "mine.txt")
    run = partial(redraft, "run", "other.jsonl", "--batch", "jobs")
    assert "losing a person's answer: 1 job" in run("--dry-run").stdout
    assert "no longer among the results for 1 job" in run().stderr
