"""Values beside their labels, and what a refusal tells the model."""

# ruff: noqa: RUF001

import json
import re
from decimal import Decimal

import pytest
import yaml

from redraft import RedraftError
from redraft.checks.grounded.evidence import Evidence
from redraft.schemas.source import Source
from tests.helpers import ROOT
from tests.verdicts import said

TOTAL = ("Total", "Amount due")
LETTERHEAD = "CORNER BOOKS LTD\nUnit 4, Harbour Yard\n12 Mill Lane\nOakham LE15 6AB\nTel: 555 0101\nTotal 42.40"
ADDRESS = "Unit 4, Harbour Yard 12 Mill Lane Oakham LE15 6AB"


def beside(labels, value, text):
    return Evidence([Source(text=text)], "it", labels).holds(value, labels, unsigned=False)


def told(answer, text, *before, **options):
    return said([*before, {"type": "grounded", **options}], answer, sources={"doc": {"text": text}})


@pytest.mark.parametrize(
    "text",
    [
        "Total 42.40\nCash 50.00",
        "Cash 50.00 TOTAL: $42.40",
        "Total 42.40 Cash 50.00",
        "Total 42.40\n50.00",
        "Total ....... 42.40\nCash ....... 50.00",
        "The amount\ndue is 42.40, and we got 50.00.",
        "TOTAL\n:\nRM\n42.40\nCASH\n:\nRM\n50.00",
        "Total (RM):\n\nRM 42.40\n50.00",
        "Subtotal 50.00\nGrand total 42.40",
        "Sub-total 50.00\nSub Total\n50.00\nSUB - TOTAL 50.00\nTotal 42.40",
        "Total tax 50.00\nTotal qty: 50\nTotal includes VAT of 50.00\nTotal VAT included 42.40",
        "Total incl. 50% tax 42.40",
        "Total (50 items) 42.40",
        "Amount due within 50 days 42.40",
        "Total SEK 42.40\nCash SEK 50.00",
        "Total on 14/03/2026 at 10:50 42.40",
        "42.40 Total\n50.00 Cash",
        "Subtotal\nTotal\nCash\n40.00\n42.40\n50.00",
        "Thank you\nCash\nTotal\nChange\n50.00\n42.40\n7.60",
        "| Cash | Total |\n|---|--:|\n| 50.00 | 42.40 |",
        "| Total | 42.40 |\n| Cash | 50.00 |",
        "Item\tTotal\tCash\nTea\t1.00\t50.00\n\t42.40\t",
        "Item      Cash     Total\nGreen tea 1.00      1.00\n         50.00     42.40",
        "item,total,cash\ntea,42.40,50.00",
        "item;cash;total\ntea;50,00;42,40",
        "Item Cash Total\nGreen tea 50.00 42.40",
    ],
)
def test_only_the_amount_beside_the_label_counts(text):
    assert (beside(TOTAL, Decimal("42.4"), text), beside(TOTAL, 50, text)) == (True, False)


@pytest.mark.parametrize("text", ["Total\nCash 50.00", "Totally 50.00", "Cash 50.00", "Total\n50 large teas"])
def test_a_label_without_a_value_takes_no_others(text):
    assert not beside(TOTAL, 50, text)


@pytest.mark.parametrize(
    ("label", "text", "right", "wrong"),
    [
        ("Issued", "Issued 1 March 2026 Due 31/03/2026", "2026-03-01", "2026-03-31"),
        ("Due", "Issued\tDue\n01/03/2026\t31/03/2026", "2026-03-31", "2026-03-01"),
        ("Seller", "Seller: Acme Ltd Buyer: Bolt plc", "Acme Ltd", "Bolt plc"),
        ("Seller", "Seller name: Acme Ltd\nBolt plc", "Acme Ltd", "Bolt plc"),
        ("Ship to", "Bill to:    Ship to:\nAcme Ltd    Bolt plc", "Bolt plc", "Acme Ltd"),
        ("Ship to", "1 High St\nShip to:\n12 Mill Lane\nOakham", "12 Mill Lane, Oakham", "1 High St"),
        ("Invoice no", "Invoice no. 0042\nOrder no. 0043", "0042", "0043"),
        ("VAT", "VAT 6% 2.40\nTip 10%", 6, 10),
        ("VAT", "VAT rate: 6%\nTip 10%", 6, 10),
        ("合計", "小計1万円、合計は1万1000円、お預り2万円", 11000, 20000),
        ("합계", "합계는 4만 원, 현금 5만 원", 40000, 50000),
        ("المجموع", "والمجموع ١٢٥٫٥٠\nنقدا ٢٠٠", Decimal("125.5"), 200),
    ],
)
def test_dates_texts_and_rates_have_labels_too(label, text, right, wrong):
    assert (beside((label,), right, text), beside((label,), wrong, text)) == (True, False)


def test_the_example_in_the_docs():
    page = (ROOT / "docs/reference/checks.md").read_text()
    job = yaml.safe_load(re.search(r"## grounded.*?```yaml(.*?)```", page, re.S)[1])
    answers = [{"discount": 2.6, "total": total} for total in (42.4, 45, 50)]
    assert [len(said(job["check"], answer, sources=job["sources"])) for answer in answers] == [0, 1, 1]


def test_a_longer_label_belongs_to_its_own_field():
    near = {"issued": "Date", "due": "Due date"}
    findings = told({"issued": "2026-03-31", "due": "2026-03-31"}, "Date 01/03/2026\nDue date 31/03/2026", near=near)
    assert [finding.split(":")[0] for finding in findings] == ["issued"]


def test_a_label_takes_no_value_from_the_next_source():
    assert not Evidence([Source(text="Total"), Source(text="50.00")], "it", TOTAL).holds(50, TOTAL, unsigned=False)


def test_labels_apply_to_each_item_and_to_no_other_field():
    answer = {"items": [{"price": 3, "amount": 6}, {"price": 4, "amount": 4}]}
    findings = told(answer, "Item|Price|Amount\nTea|3|6\nBun|4|8", near={"items.*.amount": "Amount"})
    assert [finding.split(":")[0] for finding in findings] == ["items.1.amount"]


@pytest.mark.parametrize(
    ("before", "options", "message"),
    [
        ([], {"fields": ["total"], "near": {"totl": "Total"}}, "did you mean 'total'"),
        ([], {"fields": ["total"], "unsigned": ["discount"]}, "unknown field 'discount'"),
        ([{"type": "schema", "schema": {"properties": {"total": {}}}}], {"near": {"totl": "Total"}}, "mean 'total'"),
        ([], {"near": {"total": []}}, "at least 1"),
        ([], {"near": {"total": " "}}, "near.total"),
        ([], {"near": {"a..b": "Total"}}, "is not a path"),
    ],
)
def test_an_option_that_could_check_nothing_is_refused(before, options, message):
    with pytest.raises(RedraftError, match=message):
        told({"total": 5}, "Total 5", *before, **options)


def test_labels_for_a_field_that_the_answer_lacks_are_a_finding():
    assert "sum: This field is missing" in told({"total": 5}, "Cash 5", near={"sum": "Total"})[0]
    schema = {"type": "schema", "schema": {"properties": {"bill": {"properties": {"total": {}, "tip": {}}}}}}
    assert "total: This field is missing" in told({"bill": {"total": 5}}, "Cash 5", schema, near={"total": "Total"})[0]
    assert told({"bill": {"total": 5}}, "Cash 5", schema, near={"bill.tip": "Tip"}) == []


def test_a_sign_may_be_dropped_only_where_the_check_says_so():
    findings = told({"discount": 5, "balance": 70}, "Discount -5.00\nBalance -70.00", unsigned="discount")
    assert findings == [
        'balance: 70 does not appear in the sources. There it is negative: "Balance -70.00". Keep the minus sign.'
    ]


@pytest.mark.parametrize(
    ("text", "value", "quotation"),
    [
        (LETTERHEAD, "Unit 4, Harbor Yard, 12 Mill Lane, Oakham LE15 6AB", ADDRESS),
        (LETTERHEAD, "Unit 4, Harbour Yard, Oakham LE15 6AB", ADDRESS),
        (LETTERHEAD, "12 Mill Lane, Unit 4, Harbour Yard, Oakham", ADDRESS),
        (LETTERHEAD, "Unit 4, Harbour Yard, 12 Mill Lane, Oakham LE15 6AB, England", ADDRESS),
        (LETTERHEAD, "Unit 4, Harbour Yard, 12 Mill Lane, Stamford PE9 2XY", ADDRESS),
        (LETTERHEAD, "Corner Book Ltd", "CORNER BOOKS LTD"),
        ("Shop\n12 Mill Lane,\nOld Town,\nOakham\nThanks", "12 Mil Lane, Old Town", "12 Mill Lane, Old Town, Oakham"),
        ("Supplier: Große Mühle São João", "Grosse Muhle San Joao", "Große Mühle São João"),
        ("It was agreed in May that Northwind Traders would supply it all.", "Northwind Tradars", "Northwind Traders"),
        ("請求先は山田商事株式会社です。よろしくお願いします。", "山本商事株式会社", "山田商事株式会社"),
        ("Issued 14 March 2026, due 30 June 2026", "2026-03-15", "14 March 2026"),
    ],
)
def test_a_refusal_ends_on_the_whole_nearest_text_and_copying_it_passes(text, value, quotation):
    (finding,) = told({"v": value}, text)
    assert finding.endswith(json.dumps(quotation, ensure_ascii=False))
    assert told({"v": quotation}, text) == []


@pytest.mark.parametrize(
    ("answer", "options", "ending"),
    [
        ({"total": 50}, {"near": {"total": list(TOTAL)}}, 'written there: "TOTAL RM 42.40"'),
        ({"total": 50}, {"near": {"total": "Balance"}}, "No number appears beside such a label."),
        ({"total": 99}, {}, 'written there: "TOTAL RM 42.40"'),
        ({"paid": 5000}, {}, 'The nearest is in "Cash 50.00".'),
        ({"low": "5 °C"}, {}, '"Low -5 °C". Keep the minus sign.'),
        ({"name": "Zebra Quartz"}, {}, "exactly as it is written there."),
    ],
)
def test_a_refusal_quotes_what_stands_beside_the_label_or_nothing_unrelated(answer, options, ending):
    assert told(answer, "Subtotal 40.00\nTOTAL\n:\nRM 42.40\nCash 50.00\nLow -5 °C", **options)[0].endswith(ending)


@pytest.mark.parametrize(
    ("quote", "problem"),
    [
        ("Members may borrow twelve books", None),
        ("twelve books, at a time", None),
        ("회원은 도서관", None),
        ("No refunds are given", '"No, refunds are given."'),
        ("Members can borrow twelve books at a time", '"Members may bor- row twelve books at a time."'),
        ("5 points a day", '"-5 points a day"'),
    ],
)
def test_citations_are_matched_alike_but_keep_their_punctuation(quote, problem):
    text = "Members may bor-\nrow twelve books\nat a time.\nNo, refunds are given.\n회원은 도서관에서\n-5 points a day"
    answer = {"citations": [{"source": "doc", "quote": quote}]}
    findings = said({"type": "citations"}, answer, sources={"doc": {"text": text}})
    assert [finding.endswith(problem) for finding in findings] == ([True] if problem else [])


@pytest.mark.parametrize(("value", "holds"), [(45, True), (1, False)])
def test_the_number_of_a_lists_item_is_beside_no_label(value, holds):
    check, text = {"type": "grounded", "near": {"due": "Amount due"}}, "Amount due:\n1. 45.00 EUR\n2. 12.00 EUR"
    assert (not said(check, {"due": value}, sources={"bill": {"text": text}})) == holds


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("Fee:\n1) 45.00\n2) 12.00", 45, 1),
        ("Fee:\n(1)\t45.00\n(2)\t12.00", 45, -1),
        ("Fee:\n(a) 45.00\n(b) 12.00", 45, 12),
        ("Fee:\niv. 45.00", 45, 4),
        ("4. Fee\n4.1 EUR 45.00 a month", 45, 4.1),
        ("4 Terms\n4.1 Notice\n4.2 Fee\n4.2.1. 45.00", 45, 4.2),
        ("Fee\n4.1 EUR\n4.2 EUR", 4.1, 4.2),
        ("Fee\n(1) last year", -1, 2),
        ("Fee\n(1) (3)\n(2) (4)", -1, -2),
        ("ARTICLE II Payment\n2.1 Fee\nEUR 45.00\n2.2 Notice", 45, 2.1),
        ("2. Payment\n2.01 Fee\nEUR 45.00", 45, 2.01),
        ("2.0 Fee\n2.1 EUR 45.00\n2.2 Notice", 45, 2),
        ("Article 2 Fee\nSection 2.1 EUR 45.00 a month", 45, 2.1),
        ("2. Monthly Fee\n2.1 EUR 45.00 until 2027", 45, 2027),
        ("B. Fee\nB.1 EUR 45.00", 45, 1),
        ("Fee\n[1] EUR 45.00\n[2] Notice", 45, 1),
        ("Fee for services\n1.\t45.00 EUR", 45, 1),
        ("Fee\n1.\t221B Baker Street\n2. Notice", "221B Baker Street", "Notice"),
        ("Fee\nSection 2.1 applies\nNotice", "Section 2.1 applies", "Notice"),
        ("1 parcel\nFee\n1.1 EUR", 1.1, 1),
        ("Fee\tSales\n1\t10\n1.1\t12\n1.2\t15", 1.1, 12),
        ("Fee   Note\n(3)   7\n(4)   8", -4, 8),
        ("Article II\n2.1 Rent\n2.2 Fee\n7.1 EUR", 7.1, 2.2),
        ("Fee: none\n1. Fee\n2. Seller: Acme", "none", "Acme"),
    ],
)
def test_markers_of_lists_and_clauses_are_told_from_values(text, right, wrong):
    check = {"type": "grounded", "near": {"fee": "Fee"}}
    refused = [bool(said(check, {"fee": value}, sources={"terms": {"text": text}})) for value in (right, wrong)]
    assert refused == [False, True]


@pytest.mark.parametrize("sentence", ["Most commute.", "80 of them commute.", "2023 was better.", "**Most** commute."])
def test_a_number_that_ends_a_sentence_on_the_next_line_numbers_no_list(sentence):
    check, text = {"type": "grounded", "near": {"staff": "employees"}}, f"The number of employees:\n120. {sentence}"
    assert not said(check, {"staff": 120}, sources={"report": {"text": text}})


@pytest.mark.parametrize(
    ("items", "value", "holds"),
    [
        ("10. Advice 45.00\n20. Travel 12.00", 10, False),
        ("3. 45.00", 3, False),
        ("3. EUR 45.00", 3, False),
        ("3. EUR 45.00", 45, True),
        ("5. March 1, 2024", "2024-03-01", True),
    ],
)
def test_a_list_may_go_in_tens_or_have_one_item(items, value, holds):
    check = {"type": "grounded", "near": {"due": "Due"}}
    assert (not said(check, {"due": value}, sources={"bill": {"text": f"Due:\n{items}"}})) == holds
