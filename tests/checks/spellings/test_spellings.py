"""The ways in which real documents write a value, and what only looks like it."""

# ruff: noqa: RUF001

import unicodedata
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redraft.checks.grounded.nearest_text import nearest
from redraft.checks.grounded.source_text import SourceText
from redraft.checks.spellings import as_numbers
from tests.verdicts import said


def stands(value, text, **how):
    return any(SourceText(text).find(value, **how))


def test_numbers_on_lines_of_their_own_are_no_date():
    assert said({"type": "grounded"}, [12, 14], sources={"d": {"text": "January 12\nFebruary 14"}}) == []
    guests = {"d": {"text": "Guests: 12\nMarch 14, 2026"}}
    assert [found[:2] for found in said({"type": "grounded"}, [12, "2026-03-14", "2014-03-12"], sources=guests)] == [
        "2:"
    ]


def test_a_number_may_follow_a_date():
    assert said({"type": "grounded"}, ["2026-03-14"], sources={"d": {"text": "14-Mar-26, 1200, paid"}}) == []


@pytest.mark.parametrize(
    "text",
    [
        *("March 14-16, 2026", "Mar 14 - 16 2026", "14-16 March 2026"),
        *("March\n14-16, 2026", "Mar.14-16, 2026", "March 14th-16, 2026", "Dates:14-16 March 2026"),
    ],
)
def test_a_range_of_days_holds_its_two_ends(text):
    days = ["2026-03-14", "2026-03-16", "2026-03-15", "2016-03-14"]
    assert [not said({"type": "grounded"}, [day], sources={"d": {"text": text}}) for day in days] == [1, 1, 0, 0]


@pytest.mark.parametrize("text", ["Mar-14-26 2000 units", "Mar-14-26, 2000.00, paid", "Mar 14 2026,45.00,2000"])
def test_a_date_and_the_number_after_it_both_stand(text):
    assert [stands(value, text) for value in ("2026-03-14", 2000, "2000-03-26")] == [True, True, False]


@pytest.mark.parametrize("text", ["28-2 March 2026", "March 30-28, 2026", "9:28-30 March 2026", "B28-30 March 2026"])
def test_what_only_looks_like_a_range_of_days_is_none(text):
    assert not stands("2026-03-28", text)


def test_an_amount_after_a_month_and_a_day_is_no_year():
    assert stands(1500, "Mar 14  1500.00 Rent")


@pytest.mark.parametrize("cell", ["14/03/26", "14-Mar-26", "14 Mar 2026", "Mar 14 2026"])
def test_a_date_ends_with_its_cell(cell):
    table = {"d": {"text": f"date,amount,item\n{cell},45.00,Tea\n"}}
    assert said({"type": "grounded"}, ["2026-03-14", 45], sources=table) == []


def test_an_answer_may_be_one_bare_value():
    total = {"d": {"text": "Total 42.40"}}
    assert [bool(said({"type": "grounded"}, value, sources=total)) for value in ("42.40", "42.41")] == [False, True]


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("12 Mill Lane\nOakham\nLE15 6AB", "12 Mill Lane, Oakham, LE15 6AB", "12 Mill Lane, LE15 6AB"),
        ("12 Mill Lane,\r\nOakham.\r\nLE15 6AB", "12 Mill Lane Oakham; LE15 6AB", "Oakham, 12 Mill Lane"),
        ("Block 5\n40400 Klang", "Block 5, 40400 Klang", "Block 5,40400 Klang"),
        ("Lot 53 Klang", "Lot 53, Klang", "Lot 5, 3 Klang"),
        ("Pipe 1,5 m", "pipe 1,5 m", "pipe 15 m"),
        ("Pipe 1.5 m", "pipe 1.5 m.", "pipe 1 5 m"),
        ("Shim 5 mm", "5 mm", ".5 mm"),
        ("Fee: -", "-", "--"),
        ("Acme Manu-\n  facturing Ltd", "Acme Manufacturing Ltd", "Acme Manu"),
        ("Acme Manu\xad\nfacturing Ltd", "Acme Manufacturing Ltd", "Acme Ltd"),
        ("Ann Lloyd-\nJones", "Ann Lloyd-Jones", "Ann Lloyd Jones"),
        ("They re-sign today", "re-sign", "resign"),
        ("Rooms 10-\n12", "Rooms 10-12", "Rooms 1012"),
        ("공급자는 새봄식품입니다.", "새봄식품", "새봄"),
        (unicodedata.normalize("NFD", "김하늘님에게서"), "김하늘", "김하느"),
        ("부산에서는 Acme가 판다", "Acme", "Acm"),
        ("請求先は山田商事です", "山田商事", "山本商事"),
        ("東京都港区\n芝公園4丁目", "東京都港区、芝公園4丁目", "東京都芝公園"),
        ("ｶﾞｽ料金", "ガス", "カス"),
        ("バスで", "バス", "バスて"),
        ("शहर: दिल्ली", "दिल्ली", "दल्ल"),
        ("पानी की कमी", "कमी", "कम"),
        ("ร้านข้าวแกง", "ข้าว", "ขาว"),
        ("دفعنا لشركة النور", "شركة النور", "ركة النور"),
        ("الفرع وبالقاهرة", "القاهرة", "اهرة"),
        ("للشركة المتحدة", "الشركة المتحدة", "الشركة المتحد"),
        ("السيد أَحْمَـد", "احمد", "حمد"),
        ("المبلغ ١٬٢٥٠٫٧٥٠ د.ك", Decimal("1250.75"), 1250750),
        ("مبلغ ۴۵۰ ریال", 450, 45),
        ("कुल ₹१,२५,०००", 125000, 25000),
        ("合計　￥１２，８００", 12800, 800),
        ("التاريخ ١٤/٠٣/٢٠٢٦", "2026-03-14", 14),
        ("2026년 3월 14일에", "2026-03-14", 2026),
        ("税込3万5000円", 35000, 5000),
        ("税込3万円", "30000円", 3),
        ("売上は2億3,400万円", 234_000_000, 34_000_000),
        ("约1.5亿元", 150_000_000, Decimal("1.5")),
        ("资产3万亿", 3 * 10**12, 30000),
        ("5百万円", 5_000_000, 500),
        ("金十二万三千円", 123_000, 23_000),
        ("人民币壹万零伍佰元整", 10_500, 500),
        ("대금은 1억 2천만 원이다", 120_000_000, 100_000_000),
        ("4만 5000원", 45000, 5000),
        ("5만 3만", 30000, 80000),
        ("월 100만 3개월", 1_000_000, 1_000_003),
        ("共 3 万元", 30000, 3),
        ("제3조 대금", 3, 3 * 10**12),
        ("重5千克", 5, 5000),
        ("10³ cells", 1000, 103),
        ("10³ cells", "10³ cells", "103 cells"),
        ("10³ cells", "10³", 10),
        ("2.5 × 10⁻³ g", Decimal("0.0025"), Decimal("2.5")),
        ("Revenue 1,250¹", 1250, 12501),
        ("80 m²", "80 m2", 2),
        ("2½ hours", Decimal("2.5"), 21),
        ("2½ hours", "2 1/2 hours", 2),
        ("¾ cup", Decimal("0.75"), 3),
        ("1 1/4 in", Decimal("1.25"), 11),
        ("Low of -5 °C", "-5 °C", "5 °C"),
        ("Low of 5 °C", "5 °C", "-5 °C"),
        ("Loss -12345678", -12345678, 12345678),
        ("Refund -$70.00", "-$70.00", "$70.00"),
        ("Order AB-123456X", "AB123456X", "B123456X"),
        ("दिनांक 14 मार्च 2026", "2026-03-14", "2026-04-14"),
        ("التاريخ 14 أبريل 2026", "2026-04-14", "2026-03-14"),
        ("발행일 2026. 3. 14.", "2026-03-14", "2026-03-15"),
    ],
)
def test_the_value_stands_and_its_lookalike_does_not(text, right, wrong):
    assert (stands(right, text), stands(wrong, text)) == (True, False)


NEGATIVE = [
    *("Due -70.00", "Due −70", "Due − 70.00", "Due –70.00", "Due: - 70.00", "-70.00", "3 -70.00", "Due －７０"),
    *("Due -$70.00", "Due $-70.00", "Due -RM 70.00", "Due RM-70.00", "Due EUR -70", "Due -70,00 €", "5 USD -70"),
    *("Due 70.00-", "Due 70,00- EUR", "Due 70-\nPaid", "残高-70円", "残高 ▲70", "잔액 -70원", "الرصيد \u200e-٧٠"),
    *("Due (70.00)", "Due ($70.00)", "Due $(70.00)", "Due (70.00) USD", "Due: (70)", "Loss (70.00) (65.00)"),
    *("Margin: (70.0%)", "Growth | (70.0%) | 3.1%", "Growth   (70.0%)", "Growth\t(70.0%)", "Growth 3.1% (70.0%)"),
    *("| 12/31/2025 | (70.0%) |", "Fund,12/31/2025,(70.0%)", "Q1/2026   (70.0%)"),
]
POSITIVE = [
    *("Pages 60-70", "Pages 70-80", "60 – 70", "$60-$70", "60%-70%", "60円-70円", "Model XR-70", "Tel 555-70"),
    *("- 70 bolts", "Due ------70.00", "Due 70,-", "Rs. 70/-", "a 70-day term", "+/-70", "the fee—70 in all—is"),
    *("Due\n70.00\n- bolts", "60.00-70.00", "70.00 - 80.00"),
]
EITHER = [
    *("Freight - 70.00", "Freight-70.00", "seventy (70) days", "a fee ($70.00) applies", "Sales ▲70"),
    *("Total:- 70.00", "合計 ¥70-", "Sales tax (70.0%): $4.00", "Tax (70.0%) 4.00", "Women 14 (70.0%)"),
    *("Women   14   (70.0%)", "Women | 14 | (70.0%) |", "Sales tax  (70.0%)   4.00", "Tax: (70.0%) $4.00"),
    *("Women,14/20,(70.0%)", "Women | 14/20 | (70.0%) |"),
]


@pytest.mark.parametrize("text", NEGATIVE + POSITIVE + EITHER)
def test_a_minus_is_told_from_a_hyphen(text):
    assert (stands(70, text), stands(-70, text)) == (text not in NEGATIVE, text not in POSITIVE)
    assert stands(70, text, unsigned=True)
    assert stands(-70, text, unsigned=True) == (text not in POSITIVE)


def test_zero_has_no_sign():
    assert stands(0, "Rounding -0.00")


def test_a_rule_reads_amounts_alike():
    assert [as_numbers(text) for text in ("1万2000円", "−٧٠٫٥", "12²")] == [{12000}, {Decimal("-70.5")}, set()]


def test_a_banned_word_keeps_its_vowel_signs():
    check = {"type": "text", "banned": ["कम"]}
    assert [len(said(check, text)) for text in ("यह काम है", "पानी की कमी", "यह कम है")] == [0, 0, 1]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data(), st.text("ab1 0.,-\n:%()万千만½²ßé\u0301ال", max_size=40))
def test_whatever_is_quoted_as_nearest_can_be_quoted(data, text):
    document = SourceText(text)
    value = data.draw(st.just(f"{text[2:]}x") | st.text("ab10 ,万", min_size=1))
    if span := nearest(document, value):
        assert any(document.passages.find(document.quote(span)))
