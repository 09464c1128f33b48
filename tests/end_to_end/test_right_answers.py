"""A right answer or call is not refused for the way it is written, and a wrong one is told so."""

import json
import os
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

import redraft
from redraft import Finding
from redraft.agents import tools
from redraft.agents.tools import BadCall
from redraft.checks.context import CheckReport
from redraft.checks.fingerprint import fingerprint
from redraft.models import json_tools
from redraft.schemas.step import Prompt
from redraft.testing import ToolUse
from tests.helpers import SHORT
from tests.toolbox import made
from tests.verdicts import said

LONG = "12345678901234567890.10"


class Rate(float, Enum):
    LOW = 0.07
    HIGH = 0.19


@redraft.check
class Taxed(BaseModel):
    rate: Rate
    step: Literal[0.1, 0.2]
    net: Decimal

    @model_validator(mode="after")
    def has_every_digit(self):
        assert str(self.net) == LONG, f"net is {self.net}"
        return self


@redraft.check
class StrictlyTaxed(Taxed):
    model_config = ConfigDict(strict=True)
    due: date
    size: tuple[int, float]


def taxed(net=LONG, **changes):
    fields = {"rate": 0.07, "step": 0.1, "due": "2026-03-14", "size": [1, 2.5]} | changes
    return f'{json.dumps(fields)[:-1]}, "net": {net}}}'


@pytest.mark.parametrize("model", ["Taxed", "StrictlyTaxed"])
def test_float_enums_and_literals_pass_beside_a_decimal_with_all_its_digits(model):
    assert said({"type": model}, taxed()) == []
    assert said({"type": model}, taxed(LONG + "1"))[0].startswith(f"net is {LONG}1")
    assert [text.split(":")[0] for text in said({"type": model}, taxed(rate=0.08, step=0.3))] == ["rate", "step"]


@pytest.mark.parametrize("wrong", [{"size": ["1", 2.5]}, {"due": 86_400}, {"due": "2026-03-14T00:00:00"}])
def test_a_strict_model_stays_strict(wrong):
    [finding] = said({"type": "StrictlyTaxed"}, taxed(**wrong))
    assert finding.startswith(*wrong)


@redraft.check
class Noted(BaseModel):
    note: JsonValue


def test_a_field_for_any_json_takes_a_fraction():
    assert said({"type": "Noted"}, '{"note": {"rate": 0.5}}') == []


@redraft.check
class Weighed(BaseModel):
    pounds: float = Field(gt=2)

    @field_validator("pounds", mode="before")
    @classmethod
    def from_kilos(cls, kilos):
        return kilos * 2.2


def test_a_validator_may_reckon_in_floats():
    assert said({"type": "Weighed"}, '{"pounds": 1.5}') == []
    assert "TypeError" in said({"type": "Weighed"}, '{"pounds": null}')[0]


OUTAGES = {"busy": redraft.Transient(), "shut": redraft.Permanent(), "reset": ConnectionResetError()}


@redraft.check
class Priced(BaseModel):
    currency: str

    @field_validator("currency")
    @classmethod
    def is_known(cls, currency):
        if currency in OUTAGES:
            raise OUTAGES[currency]
        return {"EUR": "euro"}[currency]


def test_a_validator_that_trips_over_a_wrong_answer_gives_a_finding(serve, solve):
    server = serve(['{"currency": "€"}', '{"currency": "Euro"}', '{"currency": "EUR"}'])
    result = solve(check={"type": "Priced"})
    assert (result.status, result.attempts) == ("passed", 3)
    assert "is_known raised KeyError: '€'" in server.calls[1].prompt


@pytest.mark.parametrize("how", OUTAGES)
def test_a_validators_outage_is_no_finding(how):
    with pytest.raises(type(OUTAGES[how])):
        said({"type": "Priced"}, {"currency": how})


@redraft.check
def needs_a_setting(answer):
    return answer["net"] > int(os.environ["NO_SUCH_SETTING"])


def test_a_field_that_a_function_misses_is_a_finding_but_a_setting_is_not():
    assert "KeyError: 'net'" in said({"type": "needs_a_setting"}, {})[0]
    with pytest.raises(KeyError, match="NO_SUCH_SETTING"):
        said({"type": "needs_a_setting"}, {"net": 1})


@redraft.tool
def book(bill: StrictlyTaxed | None = None, price: Priced | None = None, tags: list[str] | None = None, note: str = ""):
    """Book a bill."""


def test_an_argument_that_is_a_string_of_json_is_decoded_where_no_string_will_do():
    given = tools.find("book").read(json.dumps({"bill": taxed(), "tags": '["a"]', "note": '["a"]'}))
    assert (given["bill"].net, given["tags"], given["note"]) == (Decimal(LONG), ["a"], '["a"]')


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ('{"tags": "a"}', "tags: input should be a valid"),
        ('{"tags": "[1]"}', "should be a valid string"),
        ('{"note": "a", "note": "b"}', "given twice"),
        ('{"note": "\\ud83d"}', "surrogate"),
        ('{"price": {"currency": "€"}}', "KeyError: '€'"),
    ],
)
def test_arguments_are_not_guessed(arguments, told):
    with pytest.raises(BadCall, match=told):
        tools.find("book").read(arguments)


@pytest.mark.parametrize("model", ["anthropic:scripted", "openai:scripted"])
def test_arguments_that_are_encoded_twice_make_the_call(serve, solve, model):
    server = serve([ToolUse("add", json.dumps('{"a": 2, "b": 3}')), "5"])
    assert (solve(tools="add", check=SHORT, model=model).status, made()) == ("passed", ["add 2 3"])
    assert '"b": 3' in json.dumps(server.calls[1].body["messages"]).replace("\\", "")


def test_a_call_that_a_local_model_only_thought_of_is_not_made():
    prompt = Prompt(system="s", user="u", tools=[tools.find("add").spec])
    reply = '<think>{"tool": "add", "a": 1}? No.</think>{"tool": "add", "a": 2}'
    assert [call.arguments for call in json_tools.calls_in(reply, prompt)] == ['{"a": 2}']


def is_repeat(failure, answer=""):
    reports = (CheckReport([Finding(message=failure.replace("#", digit))]) for digit in "12")
    return (
        len({fingerprint("c", report, answer.replace("#", digit)) for report, digit in zip(reports, "12", strict=True)})
        == 1
    )


@pytest.mark.parametrize(
    "failure",
    [
        "2024-05-01 10:00:0#,12# ERROR expected 90, got 81",
        "1 failed\n[2024-05-01T10:00:0#.5Z] no total",
        "RuntimeError: 2024/05/01 10:00:0# no total",
        "Failed at 10:00:0#: no total",
        "May  1 10:00:0# box billing[400#]: no total",
        '{"time": "2024-05-01T10:00:0#+02:00", "pid": 400#, "msg": "no total"}',
        "ts=171455760#.25 no total",
        "Process 400# (pid=400#) found no total",
        "thread 'main' (400#) panicked",
        "[171455760#] no total",
        "run.sh: line 3: 400# Segmentation fault",
    ],
)
def test_a_timestamp_or_a_process_id_does_not_hide_a_repeat(failure):
    assert is_repeat(failure)


@pytest.mark.parametrize(("hours", "is_now"), [(-12, True), (0, True), (14, True), (-72, False), (72, False)])
def test_a_time_of_today_in_any_time_zone_does_not_hide_a_repeat(hours, is_now):
    day = (datetime.now(UTC) + timedelta(hours=hours)).date()
    assert is_repeat(f"No total, as of {day} 10:00:0#") == is_now


@pytest.mark.parametrize(
    ("failure", "answer"),
    [
        ("assert '2024-05-0#' == '2024-06-01'", ""),
        ("assert '2024-05-01T10:00:0#' == '2024-06-01T10:00:00'", ""),
        ("2024-05-01 10:00:05 ERROR expected 11:00:00, got 10:00:0#", ""),
        ("2024-05-01 10:00:0# is too early", ""),
        ("wrong due date: 2024-05-0# 10:00:00", ""),
        ("differs:\n- 2024-05-01 10:00:0#\n+ noon", ""),
        ("The meeting at 2024-05-0# 10:00:00 clashes", '{"start": "2024-05-0#T10:00"}'),
        ("expected pid 7, got pid 400#", ""),
        ("failed to process 400# rows", ""),
        ("expected 2s, got 1.#s", ""),
    ],
)
def test_a_time_or_an_id_that_is_the_wrong_value_tells_failures_apart(failure, answer):
    assert not is_repeat(failure, answer)
