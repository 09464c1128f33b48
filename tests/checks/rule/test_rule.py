"""The rule check."""

import math
from decimal import Decimal
from itertools import count

import pytest

from redraft import Permanent, RedraftError
from redraft.checks import patterns
from redraft.checks.rule import evaluator, operations, sets
from tests.verdicts import said, verdict

ORDER = """{
  "total": 1250.00, "code": "007", "name": "Ana", "due": "2026-03-14", "note": null, "row": {"paid": 1},
  "items": [{"amount": 1000.10, "qty": 1}, {"amount": 179.90, "qty": 0}], "order": {"items": [0.1, 0.2], "_id": 4}
}"""
ROW = {"paid": "1250.00", "local": "R$ 1.250,00", "id": "007", "seven": "7", "ten": "10", "rate": 0.1, "blank": ""}
ROW["done"] = "WAHR"


def rule(expr, **options):
    return {"type": "rule", "expr": expr, **options}


@pytest.mark.parametrize(
    ("expr", "holds"),
    [
        ("sum(order.items) == 0.3 and order._id == 4", True),
        ("sum(order.items) == 0.30000000000000004", False),
        ("total * row.rate == 125", True),
        ("row.paid == total == row['local']", True),
        ("total == row.blank", False),
        ("code == row.id and code == 7", True),
        ("code == row.seven", False),
        ("row.seven < row.ten < total", True),
        ("total + row.seven == row.paid + row.seven", True),
        ("'00' + row.seven == code", True),
        ("round(total / 10000, 2) == 0.13", True),
        ("max(i.amount for i in items) == items[0].amount > items[-1]['amount']", True),
        ("sum(i.qty > 0 for i in items) == 1\n  and len(answer.items[1:]) == 1", True),
        ("any(i.qty > 1 for i in items)", False),
        ("note is None and note == null and answer.get('freight', 0) == 0", True),
        ("name.upper() in ('ANA', 'BEA') and matches(code, '^0+7$')", True),
        ("date(due) < date('15/03/2026')", True),
        ("date(due) - date('2026-02-28') == 14", True),
        ("len(set(i.qty for i in items)) == len(items)", True),
        ("row.done == (total > 0)", True),
        ("(6 - total) % 24 == 4 and -(-total // 12) == 105 and total % -24 == -22", True),
        ("date('2026-03-20') - due == 6", True),
        ("total / 25000000 == '5e-05'", True),
        ("due < '2026-03-14T00:00:00'", False),
        ("due + 'T09:00' >= '2026-03-14 10:00'", False),
        ("due + 'T09:00Z' <= '2026-03-14T10:00+09:00'", False),
        ("due + 'T09:00Z' < '2026-03-14 10:00'", True),
        ("max(due + 'T09:00', '2026-03-14 10:00') == '2026-03-14 10:00'", True),
        ("sorted(['2026-03-14 10:00', due + 'T09:00'])[1] == '2026-03-14 10:00'", True),
    ],
)
def test_what_a_rule_can_say(expr, holds):
    assert verdict(rule(expr), ORDER, row=ROW).ok is holds


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (
            "total == sum(i.amount for i in items)",
            "is 1250.00, sum(i.amount for i in items) is 1180.00, difference 70.00",
        ),
        ("0 < total <= 1000.50", "`0 < total <= 1000.50` does not hold: total is 1250.00, difference 249.50."),
        ("all(i.qty > 0 for i in items if i.amount > 5)", "items.1: `i.qty > 0` does not hold: i.qty is 0."),
        (
            "total < 5 or name == 'Bea'",
            "total is 1250.00, difference 1245.00. `name == 'Bea'` does not hold: name is \"Ana\"",
        ),
        ("name.startswith('B')", 'does not hold: name is "Ana"'),
        ("date(due) > date('2027-01-01')", "date(due) is 2026-03-14"),
        ("freight > 0", "the answer has no field 'freight'"),
        ("list != 0", "the answer has no field 'list'"),
        ("items[2].amount > 0", "items has no 2 (its length is 2)"),
        ("date(name + '-01') != null", '"Ana-01" is not a date'),
        ("note + 1 > 0", "null is not a number"),
        ("name * 9999999999 == 1", '"Ana" is not a number'),
        ("total / items[1].qty > 0", "divides by zero"),
        ("total ** 9 ** 9 ** 9 > 0", "out of range"),
        ("total.startswith('1')", "cannot be worked out"),
    ],
)
def test_a_failure_says_why(expr, message):
    [finding] = said(rule(expr), ORDER)
    assert message in finding


@pytest.mark.parametrize(("tolerance", "holds"), [(0, False), (0.01, False), (0.02, True), ("0.02", True)])
@pytest.mark.parametrize("expr", ["total == 1250.02", "total >= 1250.02", "total in [1249.98]"])
def test_a_tolerance_is_exact(expr, tolerance, holds):
    assert verdict(rule(expr, tolerance=tolerance), ORDER).ok is holds


@pytest.mark.parametrize(
    "expr",
    [
        *("v == row.w", "[v] == [row.w]", "answer == row.whole", "v is row.w", "not (v is not row.w)"),
        *("v in [row.w]", "v in set([row.w, -50, 900, 'other'])", "not (v not in set([row.w]))"),
        *("set([v]) == set([row.w])", "set([v]) <= set([row.w, 900])", "set([v, 900]) >= set([row.w])"),
    ],
)
@pytest.mark.parametrize(
    ("v", "w", "holds"),
    [
        *((True, 1, False), (0, False, False), (0, None, False), ("true", True, False), (True, True, True)),
        *((7, "7", True), ("R$ 7,00", 7, True), ("007", "7", False), ("N/A", "N/A", True), (None, None, True)),
        *((500, 500, True), (1.01, 1, True), (0.99, "1", True), (1.02, 1, False)),
    ],
)
def test_values_are_equal_in_the_same_way_wherever_they_stand(expr, v, w, holds):
    assert verdict(rule(expr, tolerance=0.01), {"v": v}, row={"w": w, "whole": {"v": w}}).ok is holds


@pytest.mark.parametrize(
    ("expr", "v", "holds"),
    [
        ("v is not 0", 0, False),
        ("v is not 'N/A'", "N/A", False),
        ("v is true or v is false or v is null", 0, False),
        ("v == row.names", {"8": "Bea", "7": "Ana"}, True),
        ("v == row.names", {"7": "Ana"}, False),
        ("v in row.names", 7, True),
        ("v in row.names", "07", False),
        ("v not in set(['KP', 'IR'])", ["KP"], False),
        ("len(set(v)) == 4 and sum(set(v)) == 2", [1, True, 1.0, 0, False], True),
        ("set(v) < set([1, 2])", [True], False),
        ("set([1, 2]) > set(v)", ["1"], True),
        ("set(v) < set([1, 2])", ["1", "2"], False),
        ("set(v) == set([1, 2])", [1], False),
        ("set(v) == set([1.0]) and [str(n) for n in set(v)] == ['1.00']", [Decimal("1.00")], True),
    ],
)
def test_what_a_rule_can_say_of_sets_and_objects(expr, v, holds):
    assert verdict(rule(expr), {"v": v}, row={"names": {"7": "Ana", "8": "Bea"}}).ok is holds


def test_a_finding_shows_a_set_as_a_list():
    assert "set(answer) is [1, true]" in said(rule("set(answer) == set([1])"), [True, 1, 1])[0]


@pytest.mark.parametrize(
    ("expr", "size"),
    [
        ("set(answer) == set(row.texts)", 20_000),
        ("all(n in row.names for n in answer)", 10_000),
        ("all(n in set(row.texts) for n in answer)", 1_500),
    ],
)
def test_a_large_set_is_not_searched_item_by_item(monkeypatch, expr, size):
    looks = count()

    def counted(function):
        def look(*args, **options):
            assert next(looks) < 20 * size
            return function(*args, **options)

        return look

    # By the looks at members, since seconds depend on the machine.
    monkeypatch.setattr(evaluator, "SECONDS", math.inf)
    for module, name in ((sets, "same"), (sets, "readings"), (sets, "hashable"), (operations, "same")):
        monkeypatch.setattr(module, name, counted(getattr(module, name)))
    texts = [f"{n}.001" for n in reversed(range(size))]
    row = {"texts": texts, "names": dict.fromkeys(texts)}
    assert said(rule(f"{expr} and len(answer) > 0", tolerance=0.01), list(range(size)), row=row) == []
    assert next(looks) > size


def test_the_score_is_the_share_of_conditions_that_hold():
    found = verdict(rule(["total > 0 and total < 5 and name == 'Ana'", "code == '007'"]), ORDER)
    assert (found.score, len(found.findings)) == (0.75, 1)


@pytest.mark.parametrize("expr", ["name.startswith(row.get('id'))", "row[name] == 1"])
def test_a_finding_shows_no_column_that_the_rule_does_not_use(expr):
    assert "1250.00" not in said(rule(expr), ORDER, row=ROW)[0]


def test_a_row_that_is_unfit_is_not_the_answers_fault():
    with pytest.raises(Permanent, match='the row\'s "" is not a number'):
        verdict(rule("total > row.blank"), ORDER, row=ROW)


@pytest.mark.parametrize(
    ("expr", "answer", "message"),
    [
        ("all(a == b for a in answer for b in answer for c in answer)", [1] * 2_000, "takes over"),
        ("all([len(answer) > 0 for a in answer if a in answer])", list(range(9_000)), "takes over"),
        ("matches(answer[0], '^(a|aa)+$')", ["a" * 200 + "b"], "took over"),
    ],
    ids=["nested", "quadratic", "pattern"],
)
def test_no_answer_keeps_a_rule_running(monkeypatch, expr, answer, message):
    monkeypatch.setattr(evaluator, "SECONDS", 0.02)
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.02)
    assert message in said(rule(expr), answer)[0]


def test_a_long_list_is_no_trouble():
    assert verdict(rule("sum(i.n for i in answer) == 12000"), [{"n": 1}] * 12_000).ok


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        ("total = 5", "not an expression"),
        ("", "not an expression|not a condition"),
        ("total - 5", "not a condition"),
        ("1 == 1", "nothing of the answer"),
        ("open(name) == 1", "unknown function 'open'"),
        ("name.format(1) == 1", "unknown method 'format'"),
        ("name.__class__ == 1", "cannot use .__class__"),
        ("(lambda: total)() == 1", "unknown function"),
        ("f'{total:999999999}' == 1", "cannot use"),
        ("total << 99 == 1", "cannot use"),
        ("total == 1e99999", "cannot use the number"),
        ("round(total, digits=2) == 1", "cannot use digits=2"),
        ("abs(total, 2) == 1", "too many"),
        ("matches(name, code)", "must be written in the rule"),
        ("matches(name, '(')", "not a regular expression"),
        ("total == row.payd", "did you mean 'paid'"),
        ("-" * 100 + "total > 0", "nested more than"),
        ("total > 0" + " " * 3000, "longer than"),
    ],
)
def test_an_unsound_rule_is_refused_at_submission(expr, message):
    with pytest.raises(RedraftError, match=message):
        verdict(rule(expr), ORDER, row=ROW)


@pytest.mark.parametrize(
    ("expr", "v", "w", "holds"),
    [
        ("v >= row.w", "unknown", "50000", False),
        ("v <= row.w", "$1,250", "200", False),
        ("v < row.w", "", "200", False),
        *(("v <= row.w", weight, "5", False) for weight in ("12 kg", "12kg")),
        ("v >= row.w", "10001-1234", "10001", True),
        ("not [n.name for n in v]", [], "", True),
        ("max(v, row.w) == v", "unknown", "200", False),
        ("v[0] < v[1]", ["$1,250", "200"], "", False),
        ("v >= row.w", "2026-03-14", "2026-01-01", True),
        *(("v >= row.w", day, "2026", True) for day in ("2026-03-14", "2026/03/14", "2026-Q2")),
        ("v < row.w", "9,250", "11,300", True),
        ("not [(n, n > 5) for n in v if n < 0]", [1], "", True),
        ("v < row.w", "1984", "Emma", True),
        ("v > row.w", "Ana", "", True),
        ("v > str(row.w) and row.w < 'A'", "B2", "100", True),
        ("max(v) == v[-1] and min(v[0], v[1]) == v[0]", ["9,250", "11,300"], "", True),
        ("max(v) == 1300", ["1,250", "1,300"], "", False),
        ("v == max(row.w)", "Emma", ["1984", "Emma"], True),
        ("v == sorted(v)", ["100.00", "25.00", "9.00"], "", False),
        ("v == sorted(v)", ["9.00", "25.00", "100.00"], "", True),
        ("v == sorted(v)", ["$900", "$1,250"], "", True),
        ("sorted(v) == sorted(row.w)", ["A1", "100"], ["100", "A1"], True),
        ("sorted(v) == sorted(row.w)", ["7", "1,250", "007"], ["007", "7", "1,250"], True),
    ],
)
def test_only_real_text_is_ordered_alphabetically(expr, v, w, holds):
    assert verdict(rule(expr), {"v": v}, row={"w": w}).ok is holds


@pytest.mark.parametrize(
    ("expr", "v", "w", "holds"),
    [
        ("row.w == true or v > 0", 0, "false", False),
        ("row.w == false and v == 0", 0, " FALSE", True),
        ("not row.w or v == row.w", "true", "false", False),
        ("row.w or v > 0", 0, "NO", True),
        ("v != null if row.w == true else true", None, "TRUE", False),
        ("v == row.w", True, "true", True),
        ("v != row.w", False, "False", False),
        ("v in set([row.w]) and row.w in set([v])", True, "TRUE", True),
        ("v == row.w", 1, "true", False),
        ("v == row.w", "true", "TRUE", False),
        ("v == true or v in set([true])", "true", "", False),
        ("v and v == row.w == row.w + v[:0]", "false", "false", True),
    ],
)
def test_a_cell_can_be_true_or_false(expr, v, w, holds):
    assert verdict(rule(expr), {"v": v}, row={"w": w}).ok is holds


@pytest.mark.parametrize(
    "expr",
    [
        *("date(v) == row.w", "not (date(v) != row.w)", "date(v) in [row.w]", "not (date(v) not in [row.w])"),
        *("date(v) in set([row.w])", "row.w in set([date(v)])", "date(v) in row.named", "date(row.w) == v"),
        *("row.w <= date(v) <= row.w", "date(v) == date(row.w)"),
    ],
)
@pytest.mark.parametrize("w", ["2026-12-25", "25/12/2026", "2026-12-25T00:00:00", "2026-12-25 00:00:00.000+01:00"])
def test_text_is_a_date_beside_a_date(expr, w):
    row = {"w": w, "named": {w: "Christmas"}}
    assert [verdict(rule(expr), {"v": v}, row=row).ok for v in ("2026-12-25", "2026-12-24")] == [True, False]


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("20/01/2026", "15/02/2026"),
        ("20/01/26", "15/02/26"),
        ("15/01/2026", "2026-01-20"),
        ("2026-01-20", "15/02/2026"),
        ("March 15, 2026", "April 20, 2026"),
        ("01/03/2026", "05/03/2026"),
        ("05/03/2025", "01/03/2026"),
        ("05/03/2026", "20/03/2026"),
        ("04/05/2026", "04/20/2026"),
        ("01/20/2026", "02/01/2026"),
        ("20/01/2026 10:00", "15/02/2026 09:00"),
        ("20/01/2026 9:30", "20/01/2026 10:00:05"),
        ("1/20/2026 12:30 AM", "1/20/2026 1:15 AM"),
        ("1/20/2026 11:00 AM", "1/20/2026 1:00 PM"),
        ("2026-01-20", "20.01.2026 00:01"),
        ("26-01-20 10:00", "26-02-03 10:00"),
    ],
)
@pytest.mark.parametrize("expr", ["a < b", "b >= a", "max(a, b) == b", "sorted([b, a]) == [a, b]"])
def test_two_texts_that_are_dates_are_ordered_as_dates(expr, early, late):
    assert [verdict(rule(expr), {"a": a, "b": b}).ok for a, b in [(early, late), (late, early)]] == [True, False]


@pytest.mark.parametrize("other", ["04/03/2026", "3 April 2026"])
def test_dates_whose_order_depends_on_which_number_is_the_month_are_refused(other):
    assert "one reading" in said(rule("a <= b"), {"a": "03/04/2026", "b": other})[0]


@pytest.mark.parametrize(
    ("expr", "v", "w"),
    [
        ("v >= row.w", "5.00", ""),
        ("v >= row.w", "200", "1,250"),
        ("v != row.w", 1250, "1,250"),
        ("v == row.w", 1250, "1,250"),
        ("v not in set([row.w])", 1250, "1,250"),
        ("date(v) not in [row.w]", "2026-04-03", "03/04/2026"),
        ("v >= row.w", "04/20/2026", "04/05/2026"),
        ("str(v) >= row.w", "04/20/2026", "04/05/2026"),
        ("date(v) > row.w", "2026-04-03", ""),
        ("date(v) > date(row.w)", "2026-04-03", "2026-03-14T00:00:01"),
    ],
)
def test_a_cell_without_one_reading_fails_the_job(expr, v, w):
    with pytest.raises(Permanent, match="the row's"):
        verdict(rule(expr), {"v": v}, row={"w": w})


@pytest.mark.parametrize("part", ["row.w[:10]", "row.w.split()[0]", "row.w[:11].strip()", "row.w[:10] + ' 10:00'"])
def test_an_answer_does_not_say_how_a_part_of_a_cell_is_read(part):
    assert "one reading" in said(rule(f"v >= {part}"), {"v": "04/20/2026"}, row={"w": "04/05/2026 at noon"})[0]
    assert verdict(rule(f"v >= {part}"), {"v": "05/04/2026"}, row={"w": "04/20/2026 at noon"}).ok


def test_a_cell_that_is_joined_to_a_time_shows_how_another_is_read():
    assert verdict(rule("v == (row.a <= row.b + ' 10:00')"), {"v": True}, row={"a": "04/05/2026", "b": "04/20/2026"}).ok


def test_an_answer_does_not_say_how_a_rules_own_date_is_read():
    with pytest.raises(Permanent, match="the rule's"):
        verdict(rule("v >= '04/05/2026'"), {"v": "04/20/2026"})


@pytest.mark.parametrize(
    ("expr", "holds"),
    [
        *(("v == 1250", False), ("v != 1250", False), ("v not in [1250]", False), ("v not in set([1250])", False)),
        *(("v != 7", True), ("v != '1250'", True), ("v in [1250, '1,250']", True), ("len(v) != row.w", True)),
    ],
)
def test_text_with_two_readings_differs_only_from_what_it_cannot_mean(expr, holds):
    assert verdict(rule(expr), {"v": "1,250"}, row={"w": "1,250"}).ok is holds


@pytest.mark.parametrize(
    "expr",
    [
        *("name == 'Bea' or 'Ana'", "total == 1 or -1", "total == 1 or true", "'A' and 'n' in name"),
        *("total > 0 and (name == 'Bea' or ['Ana'])", "all(i.qty == 1 or 2 for i in items)"),
        *("len([i for i in items if i.qty == 1 or 2]) > 0", "total > 0 if name == 'Bea' or 'Ana' else true"),
        *("len(items) > 0 and (i.qty > 0 for i in items)", "total > 0 and [i.qty for i in items]"),
        *("(i.qty > 0 for i in items if i.amount) if total else true", "not (i.qty < 0 for i in items)"),
    ],
)
def test_a_part_that_tests_nothing_is_refused_at_submission(expr):
    with pytest.raises(RedraftError, match=r"is always true|all\(\) or any\(\)"):
        verdict(rule(expr), ORDER)


@pytest.mark.parametrize(
    "expr",
    [
        *("(note or 'none') != 'x'", "total > 0 or false", "total > 0 and true", "total > 0 if name else 1"),
        *("not [i.qty for i in items if i.qty < 0]", "total > 0 and [i for i in items]", "name and total % 3"),
        "sum(i.qty or 1 for i in items) == 2",
    ],
)
def test_a_default_or_a_filter_is_not_refused(expr):
    assert verdict(rule(expr), ORDER).ok


@pytest.mark.parametrize(
    ("expr", "v", "holds"),
    [
        ("all(i.qty > 0 for i in v)", "", False),
        ("all(i['qty'] > 0 for i in v)", {}, False),
        ("sum(i.get('qty', 0) for i in v) == 0", "", False),
        ("all(n > 0 for n in v)", "", False),
        ("all(t.n > 0 for i in v for t in i.tags)", [{"tags": ""}], False),
        ("all(i.qty > 0 for i in v)", [], True),
        ("not any(c.lower() in 'xy' for c in v)", "", True),
        ("sum(int(d) for d in v) == 6", "123", True),
        ("all(v[k] > 0 and k[0] == 'a' for k in v)", {}, True),
    ],
)
def test_an_empty_text_or_object_is_no_empty_list(expr, v, holds):
    assert verdict(rule(expr), {"v": v}).ok is holds


@pytest.mark.parametrize(
    ("expr", "holds"),
    [
        ("v.startswith(('DE', 'FR')) and v.endswith(['x', 'C'])", True),
        ("v.startswith(('ES', 'FR'))", False),
        ("v.startswith('B', 3) and v.endswith('B', 0, -2)", True),
        ("v.split(' ', 1) == v.split(null, 1) == ['DE', 'B C'] and len(v.split()) == 3", True),
    ],
)
def test_methods_take_the_arguments_that_pythons_do(expr, holds):
    assert verdict(rule(expr), {"v": "DE B C"}).ok is holds
