"""Models that were written for Pydantic alone, as checks and as tools' arguments."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, Literal

import pytest
from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field, RootModel, field_validator, model_validator

import redraft
from redraft import RedraftError
from redraft.testing import ToolUse
from tests.helpers import SHORT


class Listing(BaseModel):
    price: float | None
    tags: Sequence[str] = ()

    @field_validator("price", mode="before")
    @classmethod
    def numbers_only(cls, price):
        return price if isinstance(price, int | float) else None


def test_a_validator_that_asks_for_floats_gets_them(serve):
    serve(['{"price": 1.5}'])
    assert redraft.run("t", check=Listing).value.price == 1.5


class Price(BaseModel):
    cents: Annotated[int, BeforeValidator(lambda dollars: int(dollars * 100))]
    weight: Annotated[float, BeforeValidator(lambda kg: float(kg[:-2]) if isinstance(kg, str) else kg)] = 0

    @classmethod
    def model_json_schema(cls):
        return {"type": "object", "properties": {"cents": {"type": "number"}}}


def test_others_get_decimals_and_a_model_may_describe_itself(serve):
    serve(['{"cents": 19.99}'])
    assert redraft.run("t", check=Price).value.cents == 1999


class Counts(BaseModel):
    counts: Iterable[int]


def test_a_lazy_field_is_validated(serve):
    server = serve(['{"counts": [1, "x"]}', '{"counts": [1, 2]}'])
    assert list(redraft.run("t", check=Counts, reflect="resample").value.counts) == [1, 2]
    assert len(server.calls) == 2


@redraft.tool
def add_up(counts: Iterable[int], from_: int = Field(alias="from"), most: float = math.inf) -> float:
    """Adds counts to a number."""
    return min(sum(counts, from_), most)


def test_a_tool_takes_lazy_aliased_and_unbounded_arguments(serve, solve):
    server = serve([ToolUse("add_up", {"counts": counts, "from": 700}) for counts in (["x"], [30, 1])] + ["Hi"])
    assert solve(check=SHORT, tools="add_up").status == "passed"
    assert ("are not valid: counts" in server.calls[1].prompt, "731" in server.calls[2].prompt) == (True, True)


class Positive(BaseModel):
    x: int

    @model_validator(mode="after")
    def is_positive(self):
        return self.x > 0


def test_a_validator_that_returns_false_is_no_pass(serve):
    serve(['{"x": -1}'])
    assert redraft.run("t", check=Positive).reason == "check_error"


def test_what_a_validator_returns_for_self_is_no_value(serve):
    serve(['{"x": 1}'])
    result = redraft.run("t", check=Positive)
    with pytest.raises(RedraftError, match="return self"):
        _ = result.value


class Meeting(BaseModel):
    local: datetime
    zoned: AwareDatetime


def test_no_zone_is_demanded_that_the_model_does_not_need(serve):
    server = serve(['{"local": "2026-03-14T10:00", "zoned": "2026-03-14T10:00Z"}'])
    assert redraft.run("t", check=Meeting).status == "passed"
    fields = server.calls[0].body["output_config"]["format"]["schema"]["properties"]
    assert [field.get("format") for field in fields.values()] == [None, "date-time"]


class Odd(BaseModel):
    vendor_name: str
    most: float = math.inf
    on_save: Callable | None = None


def test_what_json_cannot_hold_is_left_out_of_the_prompt_alone(serve):
    server = serve(['{"vendor_name": "a"}'])
    assert (redraft.run("t", check=Odd).status, "vendor_name" in server.calls[0].prompt) == ("passed", True)


def test_a_string_is_a_value_too(serve):
    serve(['"red"'])
    assert redraft.run("t", check=RootModel[Literal["red"]]).value.root == "red"


class Unfinished(BaseModel):
    part: "Missing"  # noqa: F821


@pytest.mark.parametrize(
    ("check", "remedy"),
    [
        (Unfinished, "model_rebuild"),
        (Meeting | None, "a field of"),
        (dict, "RootModel"),
        ({"type": "object"}, "schema: "),
    ],
)
def test_what_cannot_be_a_check_is_refused_with_its_remedy(serve, check, remedy):
    server = serve([])
    with pytest.raises((RedraftError, ValueError), match=remedy):
        redraft.run("t", check=check)
    assert not server.calls
