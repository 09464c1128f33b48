"""Intervals, expected values and advice."""

import re
from decimal import Decimal
from typing import get_args

import pytest

from redraft.report import builder
from redraft.report.counts import count
from redraft.report.figures import Accuracy, Advice, Rate, ReportFigures, percent
from redraft.report.grades import grade
from redraft.report.tally import Tally
from redraft.schemas.conversation import Conversation, Turn
from redraft.schemas.history import Answer, Attempt, History, Reflection
from redraft.schemas.signal import Finding, Verdict
from redraft.store.finished import FinishedJob, FinishedPage, JobUsage, ModelCall
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("count", "of", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_intervals(count, of, interval):
    rate = Rate(count=count, of=of)
    assert (round(rate.low, 4), round(rate.high, 4)) == interval


def test_nearly_all_is_not_shown_as_all():
    assert list(map(percent, (0, 0.00001, 0.5, 0.99999, 1))) == ["0%", "0.1%", "50.0%", "99.9%", "100%"]


@pytest.mark.parametrize(
    ("expected", "answer", "right"),
    [
        ("Paris", " paris.\n", True),
        ("Paris", '**"Paris"**', True),
        ("Paris", "Not Paris", False),
        ("São Paulo", "Sa\u0303o  Paulo", True),
        ("C", "C++", False),
        ("42", "42.00", True),
        (42, "42", True),
        (0.1, "0.10", True),
        (0, "0", True),
        ("42", "-42", False),
        ("42", "420", False),
        ("1", "1,000", False),
        ("1000", "1,000", True),
        ("42", "Six sevens.\n**Answer**: 42", True),
        (".5", "5", False),
        ("0.5", ".5", True),
        ("42", "Six sevens.\nThe answer is **42**.", True),
        ("42", "6 * 7\n#### 42", True),
        ("42", "Answer: 42\nNo, answer: 41", False),
        ("42", "42 or 43", False),
        ("1250", "$1,250.00", True),
        ("$100", "100 USD", True),
        ("$100", "€100", False),
        ("USD 5", "CAD 5", False),
        ("USD 5", "CHF 5", False),
        ("₹5", "$5", False),
        ("US$5", "5 USD", True),
        ("US$5", "$5", True),
        ("US$5", "R$5", False),
        ("US$5", "CAD 5", False),
        ("NT$100", "100元", True),
        ("E£5", "£5", True),
        ("Rs. 5", "₹5", True),
        ("RM5", "MYR 5", True),
        ("5%", "$5", False),
        ("R$ 1.250,00", "1250", True),
        ("1.250", "1250", False),
        ("007", "7", False),
        ("007", "007", True),
        ("14/03/2026", "2026-03-14", True),
        ("01/02/2026", "02/01/2026", False),
        ("TRUE", "yes", True),
        (True, "1", False),
        (False, "No.", True),
        ('{"a": 1}', '```json\n{"a": 1.0}\n```', True),
        ("42", None, False),
        (14.10, "RM 14.10", True),
        ("RM5.00", "5", True),
        ("RM 14.10", "14.01", False),
        ("102", "10²", False),
        ("NO.7,JLN API 2/6 TMN BARU, 40400 KLANG.", "No. 7, Jln Api 2/6,\nTmn Baru\n40400 Klang", True),
        ("LOT 9, 41150 KLANG", "Lot 9\n41150 Klang", True),
        ("LOT 9, 41150 KLANG, SELANGOR", "Lot 9, 41150 Klang", False),
        ("LOT 9, 41150 KLANG", "Lot 94, 1150 Klang", False),
        ("BATU 8.5 KLANG", "Batu 8 5 Klang", False),
        ("BATU 8.5 KLANG", "Batu 85 Klang", False),
        ("ACME SDN. BHD.", "Acme Sdn Bhd", True),
        ("International Ltd", "Inter-\nnational Ltd", True),
        ("Jean-Pierre", "Jean-\nPierre", True),
        ("東京都港区", "東京都、\n港区", True),
        (",", ";", False),
    ],
)
def test_text_answers(expected, answer, right):
    [fields] = grade({"expected": expected}, "text", [answer])
    assert all(fields.values()) is right


@pytest.mark.parametrize(
    ("row", "answer", "fields"),
    [
        ({"expected": '{"total": "9.50"}'}, '{"total": 9.5, "note": "x"}', {"total": True}),
        ({"expected": {"a": Decimal("1.10"), "b": None}}, '{"a": 1.1}', {"a": True, "b": False}),
        ({"expected": {"a": {"b": [1, 2]}}}, '{"a": {"b": [1, 2], "c": 3}}', {"a": True}),
        ({"expected": "[1, 2]"}, "[2, 1]", {"": False}),
        ({"expected": "[1, 2]"}, "[1, 2, 3]", {"": False}),
        ({"expected": {}}, '{"a": 1}', {"": False}),
        ({"expected": "spam"}, '{"category": "Spam"}', {"": True}),
        ({"expected": "42"}, '{"reasoning": "41 + 1", "answer": 42}', {"": True}),
        ({"expected_output": "42"}, "42", {"": True}),
        ({"expected.total": "9,50", "expected.tax": ""}, '{"total": 9.5}', {"total": True}),
        ({"expected.total": "9.50"}, '{"sum": 9.5}', {"total": False}),
        ({"expected.items.1.sku": "b"}, '{"items": [{"sku": "a"}, {"sku": "b"}]}', {"items.1.sku": True}),
        ({"Expected Due Date": "1 May 2026"}, '{"due_date": "2026-05-01"}', {"Due Date": True}),
        ({"expected_paid": "FALSE"}, '{"paid": false}', {"paid": True}),
        ({"expected_total": "9.50"}, None, {"total": False}),
        ({"expected": {"shop": "A", "total": ""}}, '{"shop": "a", "total": 3}', {"shop": True}),
    ],
)
def test_json_answers(row, answer, fields):
    assert grade(row, "json", [answer]) == [fields]


@pytest.mark.parametrize(
    "row",
    [{"expected": " "}, {"expected": None}, {"expected": "#N/A"}, {"unexpected": "1"}, {"expected_delivery": "1"}],
)
def test_rows_that_expect_nothing(row):
    assert grade(row, "json", ['{"total": 1}']) == []


@pytest.mark.parametrize(
    ("column", "row", "fields"),
    [
        ("gold", {"gold": '{"total": "RM 9.50", "tax": 2}', "expected": "0"}, {"total": True, "tax": False}),
        ("right_answer", {"Right Answer": {"tax": 1}}, {"tax": True}),
        ("labels.gold", {"labels": {"gold": {"tax": 1}}}, {"tax": True}),
        ("gold", {"gold.total": "9.5", "gold.tax": "", "gold_tax": "7"}, {"total": True}),
        ("total", {"total": "9.50", "total_tax": "7"}, {"total": True}),
        ("True Total", {"True Total": 9}, {"Total": False}),
        ("total", {"total": {"total": 9.5, "tax": 1}}, {"total": True, "tax": True}),
        ("gold", {"gold": "9.5"}, {"": False}),
    ],
)
def test_a_column_that_is_named_is_the_only_one_that_counts(column, row, fields):
    assert grade(row, "json", ['{"total": 9.5, "tax": 1}'], column) == [fields]


def test_the_manual_names_every_figure_and_its_examples_hold():
    manual = (ROOT / "docs/reference/report.md").read_text()
    names = [*ReportFigures.model_fields, *Accuracy.model_fields, *get_args(Advice.model_fields["kind"].annotation)]
    assert [name for name in names if f"`{name}`" not in manual] == []
    examples = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \| `([^`]+)` \|", manual, re.MULTILINE)
    assert len(examples) == 11
    for expected, *answers in examples:
        assert [all(fields.values()) for fields in grade({"expected": expected}, "text", answers)] == [True, False]


def ended(passes_at, *, of=3, models="aaa", fresh=False, status=None, expected=None):
    """A job that made its attempts, at a dollar each, until one passed."""
    wrong = [Verdict(check="text", score=0, findings=[Finding(message="wrong")])]
    attempts = [
        Attempt(number=n, model=model, fresh=fresh or n == 1, answer=Answer(text="1"), checked=True, verdicts=wrong)
        for n, model in enumerate(models[: passes_at or of], 1)
    ]
    if passes_at:
        attempts[-1].verdicts = []
    dollar = JobUsage(1, 0, 0, 0, 10**9)
    spec = {"row": {"expected": expected}, "answer": "text", "sources": {}, "reflect": "separate"}
    calls = [ModelCall(attempt.model, attempt.number, dollar) for attempt in attempts if attempt.model]
    status = status or ("passed" if passes_at else "unresolved")
    return [FinishedJob(status, None, spec, History(attempts=attempts), dollar, pruned=False, calls=calls)]


def report_of(jobs):
    return builder.from_tally(count(FinishedPage(jobs, []), Tally()), None, len(jobs))


def advice(jobs):
    return {each.kind: each.text for each in report_of(jobs).advice}


THOUGHT = {"reflection": Reflection(diagnosis="Too long.")}
TURNS = {"under_way": "fix", "conversation": Conversation(live=[Turn(calls=[])])}


@pytest.mark.parametrize(
    ("answers", "status", "reason", "left", "made"),
    [
        (1, "unresolved", "gave_up", THOUGHT, 2),
        (1, "unresolved", "budget", THOUGHT, 2),
        (1, "unresolved", "timeout", TURNS, 2),
        (1, "unresolved", "max_steps", TURNS, 2),
        (1, "unresolved", "budget", {"paid": 2}, 2),
        (1, "unresolved", "budget", {"under_way": "fix", "conversation": Conversation()}, 1),
        (1, "unresolved", "max_steps", {}, 1),
        (1, "failed", "invalid_request", {}, 2),
        (1, "failed", "refused", {}, 2),
        (1, "failed", "unavailable", THOUGHT, 1),
        (0, "unresolved", "repeated_error", {}, 1),
        (0, "unresolved", "gave_up", {}, 1),
        (0, "unresolved", "budget", TURNS, 1),
        (0, "unresolved", "budget", {}, 0),
        (0, "failed", "refused", {}, 1),
        (0, "failed", "unavailable", TURNS, 0),
    ],
)
def test_an_attempt_that_gave_no_answer_is_made_and_failed_unless_an_error_ended_it(
    answers, status, reason, left, made
):
    [job] = ended(None, of=answers, status=status)
    job.reason, job.history, job.spec["model"] = reason, History(attempts=job.history.attempts, **left), ["a"]
    job.calls += [ModelCall("a", left["paid"], job.spent)] if "paid" in left else []
    report = report_of([job])
    assert [(attempt.passed.count, attempt.passed.of) for attempt in report.attempts] == [(0, 1)] * made
    assert report.repaired == report.repaired_by_reflection == Rate(count=0, of=made > 1)


@pytest.mark.parametrize(
    ("jobs", "kinds"),
    [
        (34 * ended(1), ["too_few"]),
        (35 * ended(1), ["idle"]),
        (9 * ended(2), ["too_few"]),
        (10 * ended(2), ["pays"]),
        (10 * ended(2) + 200 * ended(None, of=1, status="failed"), ["pays", "provisional"]),
        (10 * ended(2) + 200 * ended(None, of=2, status="failed"), ["poor_signal", "provisional"]),
        (35 * ended(1) + 20 * ended(None, of=1, status="failed"), ["too_few", "provisional"]),
        (35 * ended(1) + 20 * ended(None, of=1, status="cancelled"), ["too_few", "provisional"]),
        (35 * ended(1) + 20 * ended(None, of=0, status="failed"), ["idle", "provisional"]),
        (10 * ended(2) + ended(None, status="cancelled"), ["pays", "provisional"]),
        (20 * ended(2, models="abb"), ["other_cause"]),
        (20 * ended(2, models=[None, "a"]), ["pays"]),
        (20 * ended(2, fresh=True), ["other_cause"]),
        (15 * ended(None), ["too_few"]),
        (16 * ended(None), ["poor_signal"]),
        (16 * ended(None, fresh=True), ["spare_attempts"]),
        (10 * ended(2) + 40 * ended(None, of=2), ["too_few"]),
        (50 * ended(2) + 34 * ended(None), ["pays"]),
        (50 * ended(2) + 35 * ended(None), ["pays", "spare_attempts"]),
        (50 * ended(4, models="aaab"), ["other_cause"]),
        (200 * ended(None) + 10 * ended(4, models="aaab"), ["poor_signal"]),
        (97 * ended(1, expected="1") + 3 * ended(1, expected="2"), ["idle", "some_wrong_passes"]),
        (100 * ended(1, expected="1"), ["idle"]),
        (80 * ended(1, expected="1") + 20 * ended(1, expected="2"), ["idle", "wrong_passes"]),
    ],
    ids=lambda value: "+".join(value) if isinstance(value[0], str) else len(value),
)
def test_advice_is_given_only_where_the_interval_supports_it(jobs, kinds):
    assert list(advice(jobs)) == kinds


def test_advice_gives_its_figures():
    said = advice(50 * ended(2) + 35 * ended(None))
    assert "50 of 85 (48.2% to 68.7%) then passed. Further attempts cost $2.40 for each job" in said["pays"]
    assert said["spare_attempts"].startswith("Attempt 3 never pays: 0 of 35 jobs (0% to 9.9%)")
    assert said["spare_attempts"].endswith("`max_attempts: 2` would have lost 0 jobs and saved $35.00.")
