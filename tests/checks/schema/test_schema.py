"""The schema check, Pydantic models as checks, and structured output."""

import gc
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import anthropic
import openai
import pytest
from pydantic import BaseModel, ConfigDict, create_model, field_validator, model_validator

import redraft
from redraft import Permanent, RedraftError
from redraft.checks import patterns
from redraft.models.output_schema import enforceable
from redraft.testing import Error, Reply
from redraft.testing.output_schemas import anthropic_problems
from tests.helpers import stages, write
from tests.verdicts import said, verdict

SLOW = "^(a|aa)+$"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
NUMBER = {"type": "number"}


def schema(given):
    return {"type": "schema", "schema": given}


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


TOTAL = having(total={"type": "number", "minimum": 0, "multipleOf": 0.01})


@pytest.mark.parametrize(
    ("given", "answer", "problem"),
    [
        (TOTAL, '{"total": 19.99}', None),
        (TOTAL, '{"total": 1e900}', None),
        ({"pattern": "^[$]\\$$"}, '"$$\\n"', r""""$$\n" does not match '^[$]\\$$'."""),
        ({"pattern": r"^\d+$"}, '"\u0661\u0662"', "does not match"),
        ({"pattern": r"^[\d-]+$"}, '"1-\uff12"', "does not match"),
        ({"pattern": r"^\d\D\\d$"}, '"1\u0662\\\\d"', None),
        ({"pattern": "(?im)^a$"}, '"A\\nb\\n"', None),
        (having(total=NUMBER | {"nullable": True}), '{"total": null}', None),
        ({"pattern": "^[$]\\$\\s$"}, '"$$\\n"', None),
        (
            {"$schema": DRAFT_7.replace("http", "https"), "dependencies": {"a": ["b"]}},
            '{"a": 1}',
            "'b' is a dependency of 'a'.",
        ),
        (TOTAL, '{"total": 19.991}', "total: 19.991 is not a multiple of 0.01."),
        (TOTAL, '{"total": -1.50}', "total: -1.50 is less than the minimum of 0."),
        (TOTAL, '{"total": null}', "total: null is not of type 'number'."),
        (TOTAL, "{}", "'total' is a required property."),
        ({"maximum": 0.1}, "0.10000000000000001", "greater than the maximum of 0.1"),
        ({"type": "integer"}, "2.0", None),
        ({"uniqueItems": True}, '[{"a": 1}, {"a": true}, {"a": 1.0}]', "items 0 and 2 are the same"),
        ({"format": "duration"}, '"P1e999999999D"', "is not a 'duration'"),
        (
            {"$schema": DRAFT_7, "dependencies": {"c": {"required": ["d"]}, "a": ["b"]}},
            '{"a": 1}',
            "'b' is a dependency",
        ),
        ({"format": "date"}, '"31/02/2020"', "is not a 'date', such as 2020-12-31"),
        ({"format": "date"}, '"2020-02-31"', "is not a 'date'"),
        *(({"format": name}, '"@ ~"', "is not a") for name in ("date-time", "email", "uri", "hostname", "duration")),
        ({"items": {"maxLength": 2}}, '["ab", "abc"]', '1: "abc" is too long: its length is 3, and maxLength is 2.'),
        ({"anyOf": [{"type": "null"}, TOTAL]}, '{"total": "5"}', "total: \"5\" is not of type 'number'."),
        ({"anyOf": [{"type": "null"}, TOTAL]}, "5", '"null", "object"'),
        ({"$schema": DRAFT_7, "items": [NUMBER]}, '["a"]', "0: "),
        (
            {
                "$schema": "https://json-schema.org/draft/2020-12/schema",
                "items": {"$ref": "#"},
                "type": ["array", "integer"],
            },
            "[[1.0]]",
            None,
        ),
    ],
)
def test_validation_is_exact_with_formats_on(given, answer, problem):
    assert [problem in finding for finding in said(schema(given), answer)] == ([True] if problem else [])


@pytest.mark.parametrize(
    "given",
    [
        {"propertyNames": {"pattern": SLOW}},
        {"patternProperties": {SLOW: True}},
        {"additionalProperties": False, "patternProperties": {SLOW: True}},
        {"unevaluatedProperties": False, "allOf": [{"unevaluatedProperties": True}], "patternProperties": {SLOW: True}},
    ],
)
def test_no_pattern_keeps_a_worker_busy(monkeypatch, given):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.02)
    assert "took over" in said(schema(given), {"a" * 200 + "b": 1})[0]


BY_REFERENCE = {"$defs": {"x": {"patternProperties": {r"^\p{Lu}": True}}}, "$ref": "#/$defs/x"}
BY_CONDITION = {"if": having(kind={"const": 1}), "then": having(a=True), "else": {"properties": {"b": True}}}


@pytest.mark.parametrize(
    ("given", "answer", "unexpected"),
    [
        (BY_REFERENCE, {"Ä": 1, "b": 1, "c": 1}, "'b', 'c' were"),
        (BY_CONDITION, {"kind": 1, "a": 1, "b": 1}, "'b' was"),
        (BY_CONDITION, {"kind": 2, "b": 1}, "'kind' was"),
        ({"anyOf": [having(a=NUMBER), having(b=NUMBER)]}, {"a": 1, "b": "one"}, "'b' was"),
        ({"dependentSchemas": {"a": having(a=True, b=True), "z": having(c=True)}}, dict.fromkeys("abc"), "'c' was"),
        ({"allOf": [{"additionalProperties": True}]}, {"a": 1}, None),
    ],
)
def test_a_property_is_evaluated_only_by_the_parts_of_a_schema_that_apply(given, answer, unexpected):
    findings = said(schema(given | {"unevaluatedProperties": False}), answer)
    assert [f"({unexpected} unexpected)" in finding for finding in findings] == ([True] if unexpected else [])


def test_a_validation_that_multiplies_ends_at_the_checks_timeout():
    twice = {"type": "array", "anyOf": [{"items": {"$ref": "#"}}] * 2}
    assert "took over 0.05 s" in said(schema(twice) | {"timeout": 0.05}, "[" * 40 + "1" + "]" * 40)[0]


def test_a_schema_without_end_is_not_the_answers_fault():
    with pytest.raises(Permanent, match="without end"):
        verdict(schema({"$ref": "#"}), 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"type": "money"}, "not a valid JSON Schema: type"),
        ({"pattern": "("}, "not a valid JSON Schema: pattern"),
        ({"items": {"$ref": "#/$defs/gone"}}, "is not in the schema"),
        ({"required": ["a"], "dependencies": {"b": ["c"], "a": {"$ref": "a.json"}}}, "is not in the schema"),
        ({"$ref": "#/components/a", "components": {"a": {"items": {"$ref": "b.json"}}}}, "is not in the schema"),
        (Path("gone.json"), "gone.json: No such file"),
        ("gone.json", "gone.json: No such file"),
        ("bad.json", "bad.json: not valid JSON"),
        ("Bill", "write {type: Bill}"),
        (5, "must be a JSON Schema"),
        ({"total": NUMBER}, "'total' is no keyword"),
        ({"$schema": DRAFT_7, "dependentRequired": {"a": ["b"]}}, "'dependentRequired' is no keyword"),
        ({"total": NUMBER, "dependencies": {}}, "'total' is no keyword"),
        ({"total": "number"}, "'total' is no keyword"),
        ({"type": "array", "items": {"type": "object", "total": NUMBER}}, "'total' is no keyword"),
        ({"definitions": {"total": NUMBER}}, "nothing refers to its definitions"),
        ({"fields": [{"name": "total"}]}, "'fields' is no keyword"),
        ({"name": "bill", "strict": True, "schema": {"required": ["total"]}}, "'schema' is no keyword"),
    ],
)
def test_an_unsound_schema_is_refused_at_submission(given, message):
    write(".", {"bad.json": "{"})
    with pytest.raises(RedraftError, match=message):
        verdict(schema(given), 1)


def _yields(cls, value):
    yield "negative"


async def _is_async(cls, value):
    raise ValueError("negative")


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "validator",
    [
        model_validator(mode="after")(lambda self: "negative"),
        field_validator("total")(_yields),
        field_validator("total")(_is_async),
    ],
    ids=["returns its finding", "yields", "async"],
)
def test_a_validator_whose_finding_pydantic_would_drop_is_a_broken_check(serve, solve, validator):
    serve(['{"total": -1}'])
    result = solve(check=create_model("Sum", total=int, __validators__={"positive": validator}))
    assert (result.status, result.reason, "raises ValueError" in result.detail) == ("failed", "check_error", True)
    gc.collect()


def test_a_reference_is_never_fetched(closed_port):
    with pytest.raises(RedraftError, match="is not in the schema"):
        verdict(schema({"$ref": f"{closed_port}/total.json"}), 1)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_the_provider_enforces_the_shape_and_the_check_the_rest(serve, solve, provider):
    write(".", {"total.json": json.dumps(TOTAL).encode("utf-16")})
    server = serve(['{"total": -1}', '{"total": 1250.00}'])
    result = solve(check=schema("total.json"), model=f"{provider}:scripted")
    assert (result.status, result.attempts, str(result.answer["total"])) == ("passed", 2, "1250.00")
    closed = having(total=NUMBER) | {"additionalProperties": False}
    assert [sent_schema(call) for call in server.calls] == [closed, None, closed]
    assert '"multipleOf": 0.01' in server.calls[0].prompt


def sent_schema(call):
    output = call.body.get("output_config", {}).get("format") or call.body.get("response_format", {}).get("json_schema")
    return output and output["schema"]


@pytest.mark.parametrize(
    "trouble", [Error(400, "Schema is too complex"), Reply("{", stop_reason="schema_enforcement_failed")]
)
def test_a_provider_that_cannot_enforce_a_schema_is_asked_without_and_no_attempt_is_spent(serve, solve, trouble):
    server = serve([trouble, '{"total": 1}'])
    result = solve(check=schema(TOTAL))
    assert (result.status, result.attempts) == ("passed", 1)
    assert [bool(sent_schema(call)) for call in server.calls] == [True, False]


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"check": [schema(TOTAL), {"type": "rule", "expr": "total > 0"}]}, [True, False, True]),
        ({"check": [schema(TOTAL), {"type": "rule", "expr": "total > tax"}]}, [False, False, False]),
        ({"check": schema(TOTAL), "reflect": "inline"}, [True, False]),
    ],
)
def test_structured_output_never_shuts_out_what_the_reply_needs(serve, solve, fields, sent):
    server = serve(["{}", '{"total": 2, "tax": 1}'])
    assert solve(**fields).status == "passed"
    assert [bool(sent_schema(call)) for call in server.calls] == sent


@pytest.mark.parametrize(
    "given",
    [
        having(free={"type": "object"}),
        having(prices={"type": "object", "additionalProperties": NUMBER}),
        having(anything={}),
        having(child={"$ref": "#/$defs/node"}) | {"$defs": {"node": having(child={"$ref": "#/$defs/node"})}},
        TOTAL | {"required": ["total", "tax"]},
        TOTAL | {"additionalProperties": True},
        having(**{f"n{at}": NUMBER for at in range(25)}) | {"required": []},
        having(**{f"n{at}": {"type": ["number", "null"]} for at in range(17)}),
        {"type": "array", "items": NUMBER},
    ],
)
def test_a_schema_that_a_provider_would_distort_is_not_sent(given):
    assert enforceable(given) is None


class Line(BaseModel):
    amount: Decimal
    note: str | None = None


@redraft.check
class Bill(BaseModel):
    total: Decimal
    lines: list[Line]

    @model_validator(mode="after")
    def adds_up(self):
        if (found := sum(line.amount for line in self.lines)) != self.total:
            raise ValueError(f"total is {self.total}, the lines sum to {found}")
        return self


@redraft.check(name="strict_bill")
class StrictBill(BaseModel):
    model_config = ConfigDict(strict=True)
    due: date
    copies: int


def test_a_pydantic_model_is_a_check_whose_validators_see_every_digit(serve, solve):
    bill = '{"total": 12345678901234567890.10, "lines": [{"amount": 12345678901234567890.%s}]}'
    server = serve([bill % "20", bill % "10"])
    result = solve(check={"type": "Bill"})
    assert (result.status, stages(server)) == ("passed", ["act", "reflect", "fix"])
    assert "total is 12345678901234567890.10, the lines sum to 12345678901234567890.20" in server.calls[1].prompt
    assert list(sent_schema(server.calls[0])["properties"]["lines"]["items"]["properties"]) == ["amount", "note"]


def test_a_strict_model_reads_the_answer_as_json():
    assert said({"type": "strict_bill"}, {"due": "2026-03-14", "copies": 1}) == []
    assert said({"type": "strict_bill"}, {"due": "2026-03-14", "copies": "1"})[0].startswith("copies: ")


def test_a_number_keeps_its_spelling_and_one_out_of_range_is_the_replys_fault(serve, solve):
    server = serve(['{"total": 1e999999999}', '{"total": 0.00000010}'])
    assert '"total": 0.00000010' in solve(check=schema(having(total=NUMBER))).to_json()
    assert "out of range" in server.calls[1].prompt


def test_what_is_sent_keeps_to_the_providers_rules():
    kinds = {
        "when": {"type": ["string", "null"], "format": "date"},
        "kind": {"enum": ["a", 1]},
        "n": {"oneOf": [NUMBER]},
    }
    given = having(**kinds, tags={"type": "array", "items": {"type": "string", "format": "iri"}, "minItems": 3})
    assert (len(list(anthropic_problems(given))) > 3, list(anthropic_problems(enforceable(given)))) == (True, [])


def test_the_scripted_server_refuses_an_output_schema_that_the_real_ones_do(serve):
    server = serve([])
    hello = {"model": "scripted", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello"}]}
    with (
        anthropic.Anthropic(base_url=server.url) as sdk,
        pytest.raises(anthropic.BadRequestError, match="must be false"),
    ):
        sdk.messages.create(**hello, output_config={"format": {"type": "json_schema", "schema": TOTAL}})
    output = {"type": "json_schema", "json_schema": {"name": "n", "schema": TOTAL, "strict": True}}
    with openai.OpenAI(base_url=f"{server.url}/v1") as sdk, pytest.raises(openai.BadRequestError, match="be closed"):
        sdk.chat.completions.create(**hello, response_format=output)


def test_the_third_drafts_required_is_not_sent():
    assert enforceable({"type": "object", "required": True, "properties": {"a": NUMBER}}) is None


def test_a_schema_may_be_openapis_in_yaml(serve, solve):
    write(".", {"a.yaml": "{type: object, required: [total], properties: {total: {type: number, nullable: true}}}"})
    server = serve(["{}", '{"total": null}'])
    assert (solve(check=schema("a.yaml"), reflect="resample").answer, len(server.calls)) == ({"total": None}, 2)


@pytest.mark.parametrize(
    ("given", "warned"),
    [
        ({"requried": ["total"]}, "'requried', which is no keyword and checks nothing; did you mean 'required'?"),
        ({"properties": {"total": NUMBER | {"max": 5}}}, "did you mean 'maximum'?"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"max_length": 5}}}, "did you mean 'maxLength'?"),
        ({"properties": {"max": NUMBER, "requried": {"const": {"min": 1}}}}, None),
        ({"enumNames": [], "propertyOrdering": [], "nullable": True, "discriminator": {}, "note": "", "cost": 1}, None),
    ],
)
def test_a_misspelt_keyword_gets_a_warning(given, warned, caplog):
    assert verdict(schema({"type": "object", **given}), {"total": 9}).ok
    assert warned in caplog.text if warned else not caplog.text
