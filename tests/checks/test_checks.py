"""The text check, and checks that users write."""

import sys
import threading
import urllib.request
from decimal import Decimal
from functools import cache, partial
from http.server import BaseHTTPRequestHandler
from typing import Protocol, TypedDict

import pytest

import redraft
from redraft import Client, Finding, Job
from redraft.checks.context import CheckReport
from redraft.checks.fingerprint import fingerprint
from tests.helpers import FIXED, SHORT, stages, trace, whole
from tests.services import url_of


@pytest.mark.parametrize(
    ("options", "answer", "problem"),
    [
        ({"min_chars": 3}, "ab", "add 1"),
        ({"max_chars": 4}, "cafe\u0301", None),
        ({"required": ["a.b?c"]}, "see a.b?c", None),
        ({"required": ["a.b?c"]}, "see aXc", 'must contain "a.b?c"'),
        ({"banned": ["grátis"]}, "É GRATIS!", 'must not use "grátis"'),
        ({"banned": ["best"]}, "Our _best_ fan", "best"),
        ({"banned": ["best"]}, "be\u200bst", "best"),
        ({"banned": ["best"]}, "asbestos, bestow", None),
        ({"banned": ["100%", "C++"]}, "It is 100%!", "100%"),
        ({"banned": ["game changer"]}, "a game\nchanger", "game changer"),
        ({"banned": ["最好"]}, "这是最好的风扇", "最好"),
        ({"banned": ["best"]}, r'{"body": "Hello.\nBest fan ever."}', "best"),
        ({"banned": ["grátis"]}, r'["gr\u00e1tis"]', "grátis"),
        ({"banned": ["game changer"]}, r'["a game", "changer\n"]', None),
        ({"required": ["São Paulo"]}, r'{"S\u00e3o Paulo": 1}', None),
        ({"banned": ["—"]}, "A well-known fan.", None),
        ({"banned": ["—"]}, "A fan—the best.", "—"),
        ({"matches": [r"#\w+"]}, "no tag", "regular expression"),
        ({"matches": [r"^(a|aa)+$"]}, "a" * 200 + "b", "took over 2 s"),
    ],
)
def test_text_rules(serve, solve, options, answer, problem):
    serve([answer])
    result = solve(check={"type": "text", **options}, max_attempts=1)
    assert [problem in finding.message for finding in result.signal.findings] == ([True] if problem else [])


def test_the_text_score_is_the_share_of_rules_that_hold(serve, solve):
    serve(["the best"])
    check = {"type": "text", "max_chars": 9, "required": ["the", "link"], "banned": ["best"]}
    signal = solve(check=check, max_attempts=1).signal
    assert (signal.score, [finding.check for finding in signal.findings]) == (0.5, ["text", "text"])


@redraft.check
def adds_up(answer, fields: list[str], tolerance=0.5):
    if abs((found := sum(answer[field] for field in fields)) - answer["total"]) > tolerance:
        yield Finding(message="The total is off.", where="total", expected=answer["total"], found=found)


def test_a_users_check_gets_the_answer_and_its_options(serve, solve):
    server = serve(['{"a": 0.10, "b": 0.20, "total": 9}', '{"a": 0.10, "b": 0.20, "total": 0.30}'])
    result = solve(check={"type": "adds_up", "fields": ["a", "b"], "tolerance": 0}, answer="json")
    assert result.answer["total"] == Decimal("0.30")
    assert "total: The total is off. (expected 9, found 0.30)" in server.calls[1].prompt


class AtMost:
    def __call__(self, answer, chars: int, unit=""):
        return len(answer) <= chars


@pytest.mark.parametrize("function", [AtMost(), partial(AtMost(), unit="letters")], ids=["object", "partial"])
def test_the_options_of_any_callable_are_held_to_its_hints(serve, solve, function):
    serve(["Hi"])
    assert solve(check={"type": function, "chars": "5"}).status == "passed"
    with pytest.raises(ValueError, match="chars"):
        solve(check={"type": function, "chars": "few"})


def test_a_partial_gets_its_own_keywords_and_no_copies(serve, solve):
    def is_new(answer, seen, locks):
        with locks["seen"]:
            if answer in seen:
                return "That has been used."
            return seen.add(answer)

    serve(["Hi", "Hi"])
    check = partial(is_new, seen=set(), locks={"seen": threading.Lock()})
    assert [solve(check=check, max_attempts=1).status for _ in range(2)] == ["passed", "unresolved"]


def test_a_mutable_default_starts_afresh_for_each_answer(serve, solve):
    def short(answer, problems=[]):  # noqa: B006
        problems += ["Too long."] * (len(answer) > 2)
        return problems

    serve(["Hello", "Hi"])
    assert solve(check=short).status == "passed"


class Measure(Protocol):
    def __call__(self, text): ...


class Bounds(TypedDict):
    most: int


def test_an_option_whose_hint_cannot_be_validated_is_passed_as_it_is(serve, solve):
    def fits(answer, bounds: Bounds, least: int, measure: Measure = len):
        return least <= measure(answer) <= bounds["most"]

    serve(["Hi"])
    assert solve(check={"type": fits, "bounds": {"most": 5}, "least": "2"}).status == "passed"


def test_a_hint_that_cannot_be_resolved_leaves_the_others_in_force(serve, solve):
    def is_not(answer, code: "Decimal") -> "OnlyWhileTypeChecking[str]":  # noqa: F821
        if Decimal(answer) == code:
            yield "Not that one."

    serve(["7"])
    assert solve(check={"type": is_not, "code": "7"}, max_attempts=1).status == "unresolved"


def test_a_hint_in_prose_is_passed_over(serve, solve):
    def fits(answer, most: "so many letters"):  # noqa: F722
        return len(answer) <= most

    serve(["Hi"])
    assert solve(check=partial(fits, most=5)).status == "passed"


def test_a_cached_generator_does_not_pass_what_it_has_refused(serve, solve):
    @cache
    def never(answer):
        yield "No."

    serve(["Hi", "Hi"])
    assert [solve(check=never, max_attempts=1).reason for _ in range(2)] == ["max_attempts", "check_error"]


@redraft.check
async def has_docstring(answer, workspace):
    return None if '"""' in (workspace / "orders/total.py").read_text() else "total.py needs a docstring"


@pytest.mark.parametrize(("answer", "findings"), [("Hi", ["Too short."]), ("Hello", ["No stop."]), ("Hello.", [])])
def test_a_check_that_yields_may_also_return(serve, solve, answer, findings):
    def sentence(text):
        if len(text) < 3:
            return "Too short."
        if not text.endswith("."):
            yield "No stop."
        return len(text)

    serve([answer])
    assert [finding.message for finding in solve(check=sentence, max_attempts=1).signal.findings] == findings


@pytest.mark.parametrize(
    ("returned", "findings"), [(("No.",), ["No."]), ({"message": "No."}, ["No."]), ({"n": 1}, []), ((3, 4), [])]
)
def test_a_generator_returns_findings_in_any_form(serve, solve, returned, findings):
    def sentence(text):
        yield from ()
        return returned

    serve(["Hello."])
    assert [finding.message for finding in solve(check=sentence, max_attempts=1).signal.findings] == findings


def test_a_users_check_can_read_the_edited_workspace(serve, solve, shop):
    serve([whole("orders/total.py", f'"""Totals."""\n{FIXED}')])
    result = solve(workspace=shop, check={"type": "has_docstring"})
    assert (result.status, result.attempts) == ("passed", 1)


seen = []


@redraft.check
def notes(answer, name, says=None):
    seen.append(name)
    return says


def test_checks_run_in_order_until_one_fails_but_advisory_ones_always(serve, solve):
    seen.clear()
    serve(["Good day", "Hi"])
    advice = {"type": "notes", "name": "advice", "says": "Dull.", "advisory": True}
    result = solve(check=[{"type": "notes", "name": "first"}, SHORT, {"type": "notes", "name": "last"}, advice])
    assert seen == ["first", "advice", "first", "last", "advice"]
    assert (result.status, result.signal.findings) == ("passed", [])
    assert trace(result.job_id)[-2].verdicts[-1].findings[0].message == "Dull."


@redraft.check
def asks_a_source(answer, url):
    return urllib.request.urlopen(url).read().decode() or None


def test_a_source_that_is_down_costs_no_attempt_and_no_call(serve, solve, exits):
    statuses = [503, 503, 503, 200]

    class Source(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()

    url = url_of(exits, Source)
    seen.clear()
    server = serve(["Hi"])
    result = solve(check=[{"type": "notes", "name": "before"}, {"type": "asks_a_source", "url": url}])
    assert (result.status, result.attempts, stages(server), statuses) == ("passed", 1, ["act"], [])
    assert seen == ["before"]


TROUBLES = {
    "permanent": redraft.Permanent("The ledger is closed."),
    "bug": KeyError("total"),
    "transient": redraft.Transient(retry_after="0"),
    "connection": ConnectionResetError(),
}


@redraft.check
def breaks(answer, how):
    if how == "hang":
        threading.Event().wait(60)
    if how == "exit":
        sys.exit(0)
    if how == "number":
        return 0
    raise TROUBLES[how]


@pytest.mark.parametrize(
    ("how", "reason", "cause"),
    [
        ("permanent", "check_error", "The ledger is closed."),
        ("bug", "check_error", "KeyError: 'total' (test_checks.py, line"),
        ("hang", "check_error", "did not return in 1 s"),
        ("exit", "check_error", "SystemExit"),
        ("number", "check_error", "returned 0"),
        ("transient", "paused", "the check 'breaks' has been down"),
        ("connection", "paused", "ConnectionResetError"),
    ],
)
def test_a_check_that_breaks_is_never_a_pass_or_the_models_fault(serve, solve, monkeypatch, how, reason, cause):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    server = serve(["Hi"])
    result = solve(check={"type": "breaks", "how": how, "timeout": 1})
    assert (result.reason, stages(server)) == (reason, ["act"])
    assert cause in result.detail


def test_an_advisory_check_that_breaks_decides_nothing(serve, solve):
    serve(["Hi"])
    assert solve(check=[SHORT, {"type": "breaks", "how": "bug", "advisory": True}]).status == "passed"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"type": "txt"}, "did you mean 'text'"),
        ({"type": "text", "max_char": 3}, "did you mean 'max_chars'"),
        ({"type": "text"}, "could not fail"),
        ({"type": "text", "matches": ""}, "could not fail"),
        ({"type": "text", "min_chars": 9, "max_chars": 3}, "could not pass"),
        ({"type": "text", "matches": ["("]}, "not a regular expression"),
        ({"type": "adds_up"}, "fields is required"),
        ({"type": "adds_up", "fields": [], "tolerence": 1}, "did you mean 'tolerance'"),
    ],
)
def test_a_wrong_check_is_refused_at_submission(check, message):
    with Client() as client, pytest.raises(redraft.RedraftError, match=message):
        client.submit(Job(task="t", check=check))


def test_a_name_is_registered_once():
    with pytest.raises(redraft.RedraftError, match="already registered"):
        redraft.check(name="text")(lambda answer: None)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("1 failed in 0.12s", "1 failed in 3.40s", True),
        ("no file '/tmp/tmpab12/x' (2)", "no file '/tmp/tmpzz99/x' (2)", True),
        ("<A object at 0x7f01> != 1", "<A object at 0x7fe2> != 1", True),
        ("assert '1.5s' == '2s'", "assert '1.7s' == '2s'", False),
        ("assert 0xff == 1", "assert 0xfe == 1", False),
        ("assert 81.5 == 90", "assert 80.5 == 90", False),
    ],
)
def test_a_fingerprint_drops_noise_and_keeps_values(one, other, same):
    first, second = (fingerprint("c", CheckReport([Finding(message=text)]), text) for text in (one, other))
    assert (first == second) is same
