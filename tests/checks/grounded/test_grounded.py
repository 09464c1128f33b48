"""The grounded check."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redraft import RedraftError
from redraft.checks.grounded.source_text import SourceText
from redraft.schemas.source import Source
from tests.verdicts import said, verdict


def sources(text):
    return {"invoice": {"text": text}}


@pytest.mark.parametrize(
    ("text", "value", "holds"),
    [
        ("Total: R$ 1.250,00", "1250.00", True),
        ("Total $1,250.00.", "1250", True),
        ("Total 1\u202f250,00 €", "1250.0", True),
        ("CHF 1\u2019250.00", "1250", True),
        ("Rs 1,25,000.50", "125000.5", True),
        ("TOTAL RM14.10", '"RM 14.1"', True),
        ("Total: 1.250,00", '"1250.00"', True),
        ("bolt,2,35.00,70.00", "70", True),
        ("Spanners 2 SET 2000.00", "2000", True),
        ("70.00,14/03/2026,5", '"2026-03-14"', True),
        ("Rounding .02", "0.02", True),
        ("Total: 1.250,00", "250", False),
        ("Total: 1,250.00", '"250.00"', False),
        ("Total: 1,250.00", "125000", False),
        ("Total: 170.00", "70", False),
        ("Total: 70.50", "70", False),
        ("Issued 12/03/2026", "12", False),
        ("Issued 12 March 2026 at 10:45", "45", False),
        ("CNPJ 11.222.333/0001-81", "81", False),
        ("Discount -R$ 70,00", "-70", True),
        ("Discount (70.00)", "-70", True),
        ("Discount 70.00-\n", "-70", True),
        ("Freight 70.00", "-70", False),
        ("Freight - 70.00", "70", True),
        ("Issued 14/03/2026", '"2026-03-14"', True),
        ("Issued 03/14/26 10:45", '"2026-03-14"', True),
        ("Emitida em 1º de março de 2026", '"2026-03-01"', True),
        ("Sept. 3rd, 2026", '"2026-09-03"', True),
        ("Lot 12 due 14 MAR 26", '"14/03/2026"', True),
        ("2026-03-14T10:45:00-03:00", '"2026-03-14"', True),
        ("Issued 14/03/2026 09:45", '"2026-03-14T09:45:00"', True),
        ("Issued 14/03/2026 09:45", '"2026-03-14T09:46:00"', False),
        ("Departs 14 March 2026, 3:30 PM", '"2026-03-14T15:30:00.000Z"', True),
        ("Departs 14 March 2026, 3:30 PM", '"2026-03-14T03:30:00"', False),
        ("14/03/2026 12:05 a.m.", '"2026-03-14T00:05"', True),
        ("Date 14/03/2026\nTime 09:45:12", '"2026-03-14T09:45"', True),
        ("Date 14/03/2026\nTime 09:45:12", '"2026-03-14T09:45:13"', False),
        ("Out 14/03/2026 09:15\nBack 15/03/2026 18:40", '"2026-03-14T18:40"', False),
        *(
            ('item,qty,price\nWidget,3,120.50\n"Bolt, long",12,"1,040"\n', value, holds)
            for value, holds in {"3": True, "120.5": True, "1040": True, "3120.5": False, "40": False}.items()
        ),
        ("item,qty,price\nWidget,3,120.50\nTotal,361.50", "3120.5", False),
        ("item,price\nWidget 3,120.50", "120.5", True),
        ("ACME CO.,LTD\nTOTAL 1,250.00", "1250", True),
        ("客户\uff0c您好\n合计12,800元", "12800", True),
        ("Artikel;Preis (netto,EUR)\nSchraube;12,50", "12.5", True),
        ("14 March 2026 (UTC+01:00)\nTime: 09:45", '"2026-03-14T09:45"', True),
        ("2026-03-14T09:45:12-03:00", '"2026-03-14T03:00"', False),
        ("14.03.2026 um 12:30 am Bahnhof", '"2026-03-14T12:30"', True),
        ('"a,b,c\n5"', "5", True),
        ("Dear Ana,\nTotal 1,250", "1250", True),
        ("Acme, Porto\nTotal 1,250", "1250", True),
        ("Net 1,000\nTotal 1,250", "1250", True),
        ("Rated AA+", '"AA-"', False),
        ("Rated AA-", '"AA-"', True),
        ("A non-refundable fare", '"refundable"', False),
        ("Tenants can\u2019t sublet", '"Tenants can"', False),
        ("Issued 14/03/2026", '"2026-03-15"', False),
        ("Issued 14/03/2026", '"2026-03-04"', False),
        ("Issued 2026-03-04", '"2026-04-03"', False),
        ("PADARIA  SÃO\nJOÃO LTDA", '"Padaria Sao João"', True),
        ("No. 5,Jalan Besar, 40400", '"No.5, Jalan Besar,"', True),
        ("Lot 5, 40400 Shah Alam", '"Lot 5"', True),
        ("Lot 53 Shah Alam", '"Lot 5"', False),
        ("Costs 5.30 each", '"costs 5"', False),
        ("Macmezzo Ltd", '"acme"', False),
        ("这是最好的风扇", '"最好"', True),
        ("CNPJ 11.222.333/0001-81", '"11222333000181"', True),
        ("CNPJ 12ABC34501DE35", '"12.abc.345/01de-35"', True),
        ("Total 125000.00", '"12500000"', False),
        ("Order 007", '"007"', True),
        ("Order 7", '"007"', False),
    ],
)
def test_a_value_is_found_in_any_spelling_and_only_whole(text, value, holds):
    assert verdict({"type": "grounded", "fields": "v"}, f'{{"v": {value}}}', sources=sources(text)).ok is holds


@given(st.integers(0, 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_is_read_in_each_convention_and_its_neighbour_is_not(cents, marks):
    amount = Decimal(cents).scaleb(-2)
    found = SourceText(f"Total: {amount:,.2f}".translate(str.maketrans(",.", marks))).numbers
    assert amount in found
    assert amount + Decimal("0.01") not in found


@given(st.dates(date(1970, 1, 1), date(2068, 1, 1)), st.sampled_from(["%d.%m.%Y", "%m/%d/%y", "%B %d, %Y", "%d-%b-%y"]))
def test_a_date_is_read_in_each_form(day, form):
    assert day in SourceText(f"Issued on {day:{form}}, in 2 copies.").dates


def test_each_invented_value_is_named_and_the_score_counts_the_rest():
    check = {"type": "grounded", "source": "invoice", "fields": ["total", "items.*.amount"]}
    answer = '{"total": 1250.00, "items": [{"amount": 1180.00}, {"amount": 70.00}, {"amount": null}]}'
    found = verdict(check, answer, sources=sources("1.180,00 and 1.250,00") | {"other": {"text": "70.00"}})
    assert [(f.where, f.found) for f in found.findings] == [("items.1.amount", "70.00")]
    assert found.score == 2 / 3


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ({"total": 5}, "freight: This field is missing"),
        ({"total": None, "freight": ""}, "has no value"),
        ({"total": {"amount": 6}, "freight": None}, "total.amount: 6 does not appear"),
        ([5], "total: This field is missing"),
    ],
)
def test_leaving_values_out_is_no_way_round(answer, problem):
    assert problem in said({"type": "grounded", "fields": ["total", "freight"]}, answer, sources=sources("5"))[0]


def test_a_field_that_a_schema_lists_may_be_left_out():
    checks = [
        {"type": "schema", "schema": {"properties": {"freight": {}}}},
        {"type": "grounded", "fields": ["total", "freight"]},
    ]
    assert said(checks, {"total": 5}, sources=sources("5")) == []


@pytest.mark.parametrize(("given", "message"), [({}, "needs the document"), (sources("5"), "did you mean 'invoice'")])
def test_the_source_must_be_the_jobs(given, message):
    with pytest.raises(RedraftError, match=message):
        verdict({"type": "grounded", "source": "invoce"}, {}, sources=given)


def test_a_unit_that_looks_like_a_month_hides_no_number():
    assert SourceText("Sofa 2 SET 1800").numbers.keys() >= {2, 1800}


def test_a_source_is_indexed_once_unless_it_is_too_long_to_keep():
    def is_kept(lines):
        return SourceText.of(Source(text="Total 5\n" * lines)) is SourceText.of(Source(text="Total 5\n" * lines))

    assert (is_kept(1_000), is_kept(140_000)) == (True, False)
