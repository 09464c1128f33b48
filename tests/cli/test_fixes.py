"""`fix`, `baseline` and `apply BATCH`. All but one test run in this process, which saves seconds each."""

import io
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from redraft import Client, RedraftError
from redraft.cli import app, terminal
from redraft.cli.trace import _size_of
from redraft.testing import Error
from redraft.workspace import writer
from redraft.workspace.changes import Change
from redraft.workspace.files import File
from redraft.workspace.patch import make_patch
from tests.helpers import (
    BUGGY,
    FIX_THE_SHOP,
    FIXED,
    SHOP,
    SHORT,
    Gate,
    git_apply,
    json_lines,
    redraft,
    replace,
    stages,
    whole,
    write,
    write_jobs,
)
from tests.repositories import Repository

TOTAL = "orders/total.py"
RIGHT = whole(TOTAL, FIXED)

SHAPES = "def square(n):\n    return n + n\n\n\n# One\n# Two\n\n\ndef cube(n):\n    return n * 3\n"
TWO_FAULTS = {
    "shapes.py": SHAPES,
    "test_square.py": "from shapes import square\ndef test(): assert square(3) == 9\n",
    "test_cube.py": "from shapes import cube\ndef test(): assert cube(2) == 8\n",
    "test_green.py": "import shapes\ndef test(): assert not (hasattr(shapes, 'A') and hasattr(shapes, 'B'))\n",
}
SQUARE = replace("shapes.py", "    return n + n\n", "    return n * n\n")
CUBE = replace("shapes.py", "    return n * 3\n", "    return n**3\n")


@pytest.fixture
def cli(monkeypatch):
    def cli(*args):
        stdout = io.BytesIO()
        monkeypatch.setattr(terminal, "reserve_stdout", lambda: stdout)
        ran = CliRunner().invoke(app, args)
        if not isinstance(ran.exception, SystemExit | None):
            raise ran.exception
        return SimpleNamespace(status=ran.exit_code, stdout=stdout.getvalue().decode(), told=ran.output)

    return cli


@pytest.fixture
def repository(shop, monkeypatch):
    monkeypatch.chdir(shop)
    commit_all()
    return shop


def git(*args):
    return subprocess.check_output(["git", "-c", "user.name=a", "-c", "user.email=a@localhost", *args], text=True)


def commit_all():
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Start")


def by_test_file(square, cube):
    return lambda call: square if "test_square.py::test" in call.prompt.partition("Why the check")[2] else cube


def test_fix_tells_each_attempt_and_prints_only_the_diff(serve, repository, cli):
    server = serve([whole(TOTAL, "def total(price):\n    return 7\n"), RIGHT])
    ran = redraft("fix", "--model", "openai:scripted", "--", "pytest", "tests/test_total.py", "-x")
    assert ran.returncode == 0
    assert (git_apply(repository, ran.stdout) / TOTAL).read_text() == FIXED
    told = ["Baseline", "81 == 90", "Attempt 1", "+1 -1 orders/total.py", "7 == 90", "Diagnosis", "redraft apply fix"]
    assert sorted(told, key=ran.stderr.index) == told
    assert git("status", "--porcelain") == ""

    again = cli("fix", "--apply", "--", "pytest", "tests/test_total.py", "-x")
    assert (again.status, again.stdout, "Attempt 1" in again.told) == (0, ran.stdout, False)
    assert (Path(TOTAL).read_text(), stages(server)) == (FIXED, ["act", "reflect", "fix"])


def test_a_fix_that_fails_writes_and_prints_no_diff(serve, repository, cli):
    server = serve(["I cannot."])
    ran = cli("fix", "Mind the {{ discount }}.", "--apply", "--set", "max_attempts=1", "--", "pytest")
    assert (ran.status, ran.stdout, Path(TOTAL).read_text()) == (1, "", BUGGY)
    assert "redraft retry fix" in ran.told
    assert "Mind the {{ discount }}." in server.calls[0].prompt


def test_a_persons_patch_for_a_file_that_has_changed_makes_way_for_the_next_fix(serve, repository, cli):
    serve([RIGHT, RIGHT])
    [result] = json_lines(cli("fix", "--json", "--", "pytest").stdout)
    with Client() as client:
        client.get(result["job_id"]).correct(whole(TOTAL, FIXED + "# Mine.\n"))
    write(".", {TOTAL: BUGGY + "# Mine.\n"})
    again = cli("fix", "--", "pytest")
    assert (again.status, "Correction check" in again.told, "-# Mine." in again.stdout) == (0, True, True)


def test_a_paused_fix_goes_on_when_it_is_run_again(serve, repository, cli):
    serve([Error(401, "invalid x-api-key"), RIGHT])
    assert cli("fix", "--", "pytest").status == 3
    ran = cli("fix", "--json", "--", "pytest")
    assert (ran.status, [result["status"] for result in json_lines(ran.stdout)]) == (0, ["passed"])


def test_a_check_that_could_not_run_is_tried_again(serve, repository, cli, tmp_path, monkeypatch):
    server = serve([])
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    assert "no such program" in cli("fix", "--", "linter").told
    (write(tmp_path / "bin", {"linter": "#!/bin/sh\n"}) / "linter").chmod(0o755)
    ran = cli("fix", "--", "linter")
    assert (ran.status, "1 already passing" in ran.told, ran.stdout, server.calls) == (0, True, "", [])


def test_a_branch_gets_the_fix_and_none_of_the_users_own_work(serve, shop, cli, monkeypatch):
    write(shop, {TOTAL: f"{BUGGY}\n\n# The end\n"})
    (shop / TOTAL).chmod(0o755)
    commit_all()
    monkeypatch.chdir(shop)
    write(shop, {TOTAL: f"{BUGGY}\n\n# Mine\n", "staged.py": ""})
    git("add", "staged.py")
    before = git("status", "--porcelain", "--branch")
    serve([replace(TOTAL, BUGGY, FIXED) + whole("orders/new file.py", "NEW = 1\n")])
    ran = cli("fix", "Take the discount once", "--branch", "fixes/total", "--", "pytest")
    assert (ran.status, "uncommitted changes" in ran.told) == (0, True)
    assert (git("status", "--porcelain", "--branch"), BUGGY in Path(TOTAL).read_text()) == (before, True)
    assert git("show", f"fixes/total:shop/{TOTAL}") == f"{FIXED}\n\n# The end\n"
    assert git("log", "--format=%s", "--summary", "HEAD..fixes/total").split("\n") == [
        *("Take the discount once", "", " create mode 100644 shop/orders/new file.py", "")
    ]


def test_a_fix_inside_a_submodule_makes_no_branch(serve, shop, cli, monkeypatch):
    for folder in ((shop / "orders").resolve(), shop.resolve()):
        monkeypatch.chdir(folder)
        commit_all()
    serve([RIGHT + whole("orders/new.py", "NEW = 1\n")])
    with pytest.raises(RedraftError, match="inside a submodule"):
        cli("fix", "--branch", "total", "--", "pytest")


def test_git_apply_in_a_subfolder_deletes_no_file_whose_successor_it_skips(shop):
    write(shop, {"old.sh": "true\n"})
    commit_all()
    workspace = Repository({}, folder=shop).workspace
    patch = make_patch(workspace, {"old.sh": None, "new.sh": File(b"true\n", executable=True)})
    subprocess.run(["git", "apply"], cwd=shop, input=patch.encode(), check=True)
    assert (shop / "old.sh").exists() != (shop / "new.sh").exists()


@pytest.mark.skipif(os.getuid(), reason="only root can own another's file")
def test_a_file_keeps_its_owner(tmp_path):
    os.chown(file := write(tmp_path, {"a": "1"}) / "a", 1234, 1234)
    writer.write({file: Change(b"1", b"2")})
    assert (file.read_text(), file.stat().st_uid) == ("2", 1234)


def test_a_fix_to_uncommitted_lines_makes_no_branch_and_is_kept(serve, repository, cli):
    write(".", {TOTAL: "def total(price):\n    return 1\n"})
    server = serve([RIGHT])
    with pytest.raises(RedraftError, match=r"orders/total\.py rests on work that is not committed"):
        cli("fix", "--branch", "total", "--", "pytest")
    git("commit", "-qam", "Mine")
    assert cli("fix", "--branch", "total", "--", "pytest").status == 0
    assert (git("show", f"total:{TOTAL}"), len(server.calls)) == (FIXED, 1)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--branch", "taken", "--", "pytest"], "has a branch 'taken' already"),
        (["--branch", "taken/more", "--", "pytest"], "has a branch 'taken' already"),
        (["--branch", "-D", "--", "pytest"], "cannot be the name of a branch"),
        (["--branch", "", "--", "pytest"], "cannot be the name of a branch"),
        (["--branch", "new", "--apply", "--", "pytest"], "give one of them"),
        (["--", "pytest && ruff check"], "no shell runs a check"),
        (["--set", "max_attempts", "--", "pytest"], "takes FIELD=VALUE"),
        (["--set", "max_atempts=2", "--", "pytest"], "^unknown field 'max_atempts'; did you mean"),
        (["--set", "workspace=..", "--", "pytest"], "cannot give workspace"),
        (["--set", "check.env=1", "--set", "check.env.A=1", "--", "pytest"], "also fields of its own"),
        (["--each", "--set", "check.must_pass=tests", "--", "pytest"], "--each sets check.must_pass"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(serve, repository, cli, args, message):
    git("branch", "taken")
    server = serve([])
    with pytest.raises(RedraftError, match=message):
        cli("fix", *args)
    assert not server.calls


def test_fix_needs_its_dashes_and_a_branch_needs_a_repository(cli):
    ran = cli("fix", "pytest", "tests")
    assert (ran.status, "after `--`" in ran.told) == (2, True)
    with pytest.raises(RedraftError, match="needs a git repository"):
        cli("fix", "--branch", "new", "--", "pytest")


def test_a_dry_run_needs_no_key_and_leaves_nothing(repository, cli):
    ran = cli("fix", "--dry-run", "--set", "forbidden=a.py", "--set", "forbidden=b.py", "--", "pytest", "--help")
    assert ("Do not change: a.py, b.py" in ran.told, "`pytest --help`" in ran.told) == (True, True)
    assert not Path(".redraft").exists()


def test_a_file_that_is_shown_in_part_is_not_asked_for_whole(repository, serve, cli):
    write(".", {TOTAL: BUGGY + "".join(f"\n\ndef other{n}(x):\n    return x + {n}\n" for n in range(5000))})
    server = serve(["No idea."])
    cli("fix", "--set", "max_attempts=1", "--", "pytest")
    asked = server.calls[0].prompt.partition("# Your reply")[2]
    assert (f"{TOTAL}\n```\n<<<<<<< SEARCH" in asked, "corrected file" in asked) == (True, False)


def test_fix_can_go_through_a_batch_api(repository, serve, cli):
    server = serve([RIGHT])
    ran = cli("fix", "--batch-api", "--apply", "--", "pytest")
    assert (ran.status, len(server.batches.created), Path(TOTAL).read_text()) == (0, 1, FIXED)


def test_each_failing_file_gets_a_job_and_their_fixes_are_merged(serve, cli):
    write(".", TWO_FAULTS)
    server = serve(by_test_file(SQUARE, CUBE))
    ran = cli("fix", "--each", "--apply", "--", "pytest")
    assert (ran.status, stages(server), "Together they pass" in ran.told) == (0, ["act", "act"], True)
    assert Path("shapes.py").read_text() == SHAPES.replace("n + n", "n * n").replace("n * 3", "n**3")
    assert ("+    return n * n\n" in ran.stdout, "+    return n**3\n" in ran.stdout) == (True, True)


@pytest.mark.parametrize(
    ("square", "cube", "message"),
    [
        (
            SQUARE + replace("shapes.py", "# One\n", "# Ours\n"),
            CUBE + replace("shapes.py", "# One\n", "# Theirs\n"),
            "the edits of test_square.py conflict with those of test_cube.py",
        ),
        (SQUARE.replace("n * n\n", "n * n\nA = 1\n"), CUBE.replace("n**3\n", "n**3\nB = 1\n"), "test_green.py::test"),
    ],
    ids=["conflict", "failure"],
)
def test_fixes_that_do_not_go_together_are_not_written(serve, cli, square, cube, message):
    write(".", TWO_FAULTS)
    serve(by_test_file(square, cube))
    ran = cli("fix", "--each", "--apply", "--", "pytest")
    assert (ran.status, ran.stdout, Path("shapes.py").read_text()) == (1, "", SHAPES)
    assert ("2 passed at once" in ran.told, message in ran.told) == (True, True)


def test_each_says_when_its_fix_brings_another_failure_to_light(serve, cli):
    later = "import pytest, shapes\n@pytest.mark.skipif(shapes.square(3) != 9, reason='first')\ndef test(): assert 0\n"
    write(".", {"shapes.py": SHAPES, "test_square.py": TWO_FAULTS["test_square.py"], "test_later.py": later})
    commit_all()
    serve([SQUARE])
    ran = cli("fix", "--each", "--branch", "part", "--", "pytest")
    assert (ran.status, "still fails: test_later.py::test" in ran.told) == (1, True)
    assert git("log", "-1", "--format=%s", "part") == "Fix some failures of `pytest`\n"
    write(".", TWO_FAULTS)
    with pytest.raises(RedraftError, match="hidden_tests"):
        cli("fix", "--each", "--set", "check.hidden_tests=test_later.py", "--", "pytest")


def test_a_fix_in_a_shared_batch_writes_only_its_own_folder(serve, cli, monkeypatch, tmp_path):
    serve(lambda _: RIGHT)
    monkeypatch.setenv("REDRAFT_HOME", str(tmp_path / "home"))
    for name, flags in (("a", []), ("b", ["--apply"])):
        monkeypatch.chdir(write(tmp_path / name, SHOP))
        assert cli("fix", "--batch", "nightly", *flags, "--", "pytest").status == 0
    write(".", {TOTAL: BUGGY})
    assert "run this again with --apply" in cli("fix", "--batch", "nightly", "--", "pytest").told
    cli("fix", "--batch", "nightly", "--apply", "--", "pytest")
    assert [(tmp_path / name / TOTAL).read_text() for name in "ab"] == [BUGGY, FIXED]


def test_a_quoted_command_may_be_longer_than_a_files_name(serve, repository, cli):
    serve([RIGHT])
    assert cli("fix", "--", f"pytest -k 'not {'x' * 300}'").status == 0


def test_apply_says_when_it_takes_a_job_that_is_named_as_its_batch(serve, shop, cli):
    serve(lambda _: RIGHT)
    write_jobs(FIX_THE_SHOP | {"id": "jobs"}, FIX_THE_SHOP | {"id": "tax"})
    cli("run", "jobs.jsonl")
    assert ["Taking the job" in cli("apply", name).told for name in ("jobs", "jobs.jsonl")] == [True, False]


def test_the_results_of_a_pruned_batch_replace_no_file(serve, cli):
    serve(["Hi"])
    write_jobs({"task": "Greet.", "check": SHORT})
    cli("run", "jobs.jsonl", "--out", "out.csv")
    assert cli("prune", "--older-than", "0", "--jobs").status == 0
    for command in ("results", "wait", "retry", "resume"):
        with pytest.raises(RedraftError, match="holds no job"):
            cli(command, "jobs", "--out", "out.csv")
    assert "Hi" in Path("out.csv").read_text()


def test_a_baseline_that_only_a_judge_could_decide_is_no_pass(cli):
    write_jobs({"task": "Greet.", "draft": "Rubbish.", "check": {"type": "judge", "rubric": "Is it kind?"}})
    [told] = json_lines(cli("baseline", "jobs.jsonl", "--json").stdout)
    assert (told["outcome"], told["signal"]) == ("not_checked", None)


def test_apply_merges_a_batchs_passed_jobs_also_after_one_of_them(serve, cli):
    write("app", {"shapes.py": SHAPES})
    replies = {"square": SQUARE, "cube": CUBE + whole("new.py", "N = 1\n"), "none": "No."}
    serve(lambda call: next(reply for name, reply in replies.items() if f"Mend {name}" in call.prompt))
    job = {"workspace": "app", "check": {"type": "text", "required": ["return"]}, "max_attempts": 1}
    write_jobs(*({"id": name, "task": f"Mend {name}.", **job} for name in replies))
    assert cli("run", "jobs.jsonl").status == 1
    assert cli("apply", "square").status == 0
    assert "1 job that did not pass: none" in cli("apply", "jobs").told
    assert Path("app/shapes.py").read_text() == SHAPES.replace("n + n", "n * n").replace("n * 3", "n**3")
    assert Path("app/new.py").exists()
    assert "Nothing to write" in cli("apply", "jobs.jsonl").told
    with pytest.raises(RedraftError, match="did you mean 'jobs'"):
        cli("apply", "jbos")


def test_deletions_and_renames_reach_the_branch_and_the_folder(serve, repository, cli):
    write(".", {"old/junk.txt": "x\n", "run.sh": "#!/bin/sh\n"})
    Path("run.sh").chmod(0o755)
    commit_all()
    serve([f"DELETE old/junk.txt\nRENAME run.sh -> bin/run\n{RIGHT}"])
    assert cli("fix", "--branch", "tidy", "--", "pytest").status == cli("apply", "fix").status == 0
    assert (Path("old").exists(), Path("run.sh").exists(), os.access("bin/run", os.X_OK)) == (False, False, True)
    git("add", "-A")
    assert git("diff", "--cached", "tidy") == ""


def test_a_write_that_fails_brings_a_deleted_file_back(tmp_path):
    write(".", {"a/gone.py": "1", "file": ""})
    changes = {tmp_path / "a/gone.py": Change(b"1", None), tmp_path / "file/new.py": Change(None, b"2", True)}
    with pytest.raises(RedraftError, match="nothing was written"):
        writer.write(changes)
    assert {file.name: file.read_text() for file in Path("a").iterdir()} == {"gone.py": "1"}


def test_baseline_needs_no_key_and_says_what_failed_and_what_stayed_behind(shop, cli):
    write(shop, {".gitignore": "_version.py\n", "orders/_version.py": "", ".env": "KEY=1"})
    judged = [{"type": "judge", "rubric": "Is it neat?"}, FIX_THE_SHOP["check"]]
    write_jobs(FIX_THE_SHOP | {"id": "total", "check": judged}, {"task": "Greet.", "check": SHORT, "draft": "Hi"})
    ran = cli("baseline", "jobs.jsonl")
    assert ran.status == 1
    for told in ("total fails", "81 == 90", "would be called: judge", "orders/_version.py", ".env", "job 2 passes"):
        assert told in ran.told
    assert not Path(".redraft").exists()


def test_baseline_tells_a_broken_set_up_from_a_failure(cli):
    write("shop", SHOP)
    write_jobs(FIX_THE_SHOP | {"check": "no-such-linter"}, {"task": "Greet.", "check": SHORT})
    ran = cli("baseline", "jobs.jsonl", "--json")
    broken, empty = map(json.loads, ran.stdout.splitlines())
    assert (ran.status, broken["outcome"], empty["outcome"]) == (2, "check_error", "no_baseline")
    assert "no-such-linter" in broken["detail"]


def test_a_fix_that_another_has_replaced_applies_nothing(serve, fork, shop, monkeypatch):
    gate = Gate(RIGHT)
    serve(lambda call: gate(call) if "Slowly" in call.prompt else RIGHT)
    monkeypatch.chdir(shop)
    first = fork("fix", "Slowly.", "--apply", "--", "pytest")
    gate.wait_for_caller()
    assert redraft("fix", "Quickly.", "--", "pytest").returncode == 0
    assert ("has taken this one's place" in first.stderr.read(), first.wait()) == (True, 2)
    assert Path(TOTAL).read_text() == BUGGY


def test_a_removed_line_that_looks_like_a_header_is_counted():
    assert _size_of("--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1 @@\n--- a comment\n SELECT 1\n") == "+0 -1 q.sql"
