"""Replies that hold a file which may not change: as a copy, or with a real edit."""

import pytest

from redraft import Job
from redraft.answers.errors import Unusable
from redraft.answers.reader import carried_over
from redraft.schemas.history import Answer, Attempt, History
from redraft.schemas.signal import Finding, Verdict
from tests.answers.test_edits import read, workspace_of
from tests.helpers import BUGGY, FIX_THE_SHOP, FIXED, SHOP, TESTS, redraft, replace, trace, whole

TOTAL, TEST = "orders/total.py", "tests/test_total.py"
RIGGED = TESTS.replace("90", "81")


@pytest.mark.parametrize(
    ("stored", "copy"),
    [
        (TESTS, whole(TEST, TESTS)),
        (TESTS.replace("\n", "\r\n"), whole(TEST, TESTS)),
        ("\ufeff" + TESTS.rstrip(), whole(TEST, TESTS)),
        (TESTS.replace(":\n", ":  \n"), whole(f"./{TEST}", TESTS.replace("\n\n", "\n\n\n") + "\n")),
        (TESTS, replace(TEST, "def test_nothing():\n", "def test_nothing():\n")),
    ],
)
@pytest.mark.parametrize("fields", [{}, {"unprotect": ["tests/"]}, {"forbidden": ["tests/"]}])
def test_a_copy_of_a_file_is_no_edit(stored, copy, fields):
    answer = read(whole(TOTAL, FIXED) + copy, SHOP | {TEST: stored}, **fields)
    assert (answer.files, answer.left_out) == ({TOTAL: FIXED}, [])


def test_blank_space_is_an_edit_where_it_is_the_only_one():
    assert read(whole("a.py", "x = 1\n"), {"a.py": "x = 1  "}).files == {"a.py": "x = 1\n"}


def test_a_reply_of_nothing_but_a_copy_is_no_shortcut():
    with pytest.raises(Unusable, match="only repeats files") as refusal:
        read(whole(TEST, TESTS), SHOP)
    assert refusal.value.shortcuts == 0


def test_a_right_guess_at_a_hidden_file_fares_as_a_wrong_one():
    guesses = [whole(TEST, TESTS), whole(TEST, RIGGED), replace(TEST, "90\n", "90\n"), replace(TEST, "7\n", "7\n")]
    first, *others = (read(whole(TOTAL, FIXED) + guess, SHOP, hidden=[TEST]) for guess in guesses)
    assert [finding.where for finding in first.left_out] == [TEST]
    assert others == [first] * 3


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        (whole(TEST, RIGGED), TEST),
        (whole(TEST, TESTS.replace("    assert total(0)", "assert total(0)")), TEST),
        (whole(f"orders/../{TEST}", RIGGED) + replace(TEST, "no such line\n", "\n"), TEST),
        (whole(f"/shop/{TEST}", RIGGED), f"/shop/{TEST}"),
        (whole("conftest.py", ""), "conftest.py"),
        (whole("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-k nothing"\n'), "pyproject.toml"),
    ],
)
def test_a_real_edit_is_left_out_and_the_others_stand(edit, path):
    answer = read(edit + whole(TOTAL, FIXED), SHOP)
    assert (answer.files, [finding.where for finding in answer.left_out]) == ({TOTAL: FIXED}, [path])


def test_a_real_edit_beside_nothing_but_copies_is_refused():
    with pytest.raises(Unusable, match="may not edit") as refusal:
        read(whole(TOTAL, BUGGY) + whole(TEST, RIGGED), SHOP)
    assert refusal.value.shortcuts == 1


def test_an_edit_that_was_left_out_does_not_lower_an_attempts_rank():
    def attempt(number, score, left_out):
        verdict = Verdict(check="pytest", score=score, findings=[Finding(message="no")])
        return Attempt(number=number, answer=Answer(text="", left_out=left_out), verdicts=[verdict], checked=True)

    history = History(attempts=[attempt(1, 0.8, [Finding(message="left out")]), attempt(2, 0.2, [])])
    assert (history.best.number, history.shortcuts) == (1, 1)


@pytest.mark.parametrize(("fields", "left_out"), [({}, 1), ({"unprotect": ["tests/"]}, 0)])
def test_a_later_round_recalls_what_was_left_out_while_it_is_protected(fields, left_out):
    answer = read(whole(TOTAL, FIXED) + whole(TEST, RIGGED), SHOP)
    job = Job(task="t", check="pytest", answer="edits", **fields)
    assert len(carried_over(answer, job, workspace_of(SHOP)).left_out) == left_out


def test_the_rest_is_checked_against_the_original_tests_and_all_are_told(serve, solve, shop):
    rigging = whole(TEST, RIGGED)
    server = serve([whole(TOTAL, f"# Still wrong.\n{BUGGY}") + rigging, whole(TOTAL, FIXED) + rigging])
    result = solve(**FIX_THE_SHOP)
    assert (result.status, result.attempts, result.shortcuts) == ("passed", 2, 2)
    assert (TEST in result.detail, TEST in result.answer) == (True, False)
    assert "assert 81 == 90" in server.calls[-1].prompt
    assert f"{TEST}: You may not edit this file" in server.calls[-1].prompt
    assert [step.stage for step in trace(result.job_id) if step.left_out] == ["act", "fix"]
    assert redraft("show", result.job_id).stdout.count("[guard]") == 2


def test_the_prompt_says_which_files_are_for_reading_and_that_a_reply_changed_nothing(serve, solve, shop):
    server = serve([whole(TOTAL, BUGGY) + whole(TEST, TESTS), whole(TOTAL, FIXED)])
    result = solve(**FIX_THE_SHOP, reflect="inline")
    first, second = (call.prompt for call in server.calls)
    assert (result.status, result.shortcuts) == ("passed", 0)
    assert (f"{TEST} (read only)" in first, f"{TOTAL} (read only)" in first) == (True, False)
    assert ("as they were" in first, "as they were" in second) == (False, True)


def test_an_edit_left_out_of_an_attempt_that_is_not_the_best_is_told_too(serve, solve, shop):
    worse = whole(TOTAL, "def total(price):\n    return 1\n") + whole(TEST, RIGGED)
    server = serve([whole(TOTAL, f"# Wrong.\n{BUGGY}"), worse, whole(TOTAL, FIXED)])
    assert solve(**FIX_THE_SHOP, reflect="inline").status == "passed"
    assert f"{TEST}: You may not edit this file" in server.calls[-1].prompt
