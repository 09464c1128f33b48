"""`run`: a job's fields in, a typed value or a frame out."""

import asyncio
import datetime
import pickle
import re
from decimal import Decimal
from functools import partial

import numpy as np
import pandas
import polars
import pytest
from pydantic import BaseModel, ValidationInfo, field_validator

import redraft
from redraft import Client, Job, NotPassed, RedraftError
from tests import documents
from tests.helpers import SHORT, write


class Invoice(BaseModel):
    company: str
    total: Decimal

    @field_validator("company")
    @classmethod
    def _named_in_the_source(cls, company, info: ValidationInfo):
        assert company in info.context["sources"]["doc"], "copy the name from the document"
        return company


class Word(BaseModel):
    word: str
    length: int


def test_the_value_is_an_instance_that_keeps_its_digits(serve):
    write(".", {"a.pdf": documents.pdf(documents.INVOICE)})
    server = serve(['{"company": "Acne", "total": 1}', '{"company": "Acme & Sons", "total": 1204.100000000000000010}'])
    result = redraft.run("Extract the invoice.", sources={"doc": "a.pdf"}, check=Invoice)
    assert (type(result.value), str(result.value.total)) == (Invoice, "1204.100000000000000010")
    assert "copy the name from the document" in server.calls[1].prompt


def test_the_value_of_a_job_that_did_not_pass_raises_with_its_findings(serve):
    serve(['{"word": "a"}'])
    result = redraft.run("Name a word.", check=Word, max_attempts=1)
    with pytest.raises(NotPassed, match=r"unresolved: max_attempts(?s:.*)- length: Field required") as raised:
        _ = result.value
    assert pickle.loads(pickle.dumps(raised.value)).findings[0].check == "Word"


def test_every_way_to_a_result_gives_the_value(serve):
    serve(lambda _: '{"word": "a", "length": 1}')
    with Client() as client:
        job = Job(task="Name a word.", check=Word)
        results = [client.submit(job).wait(), *client.map([job]), asyncio.run(client.run_async("Again.", check=Word))]
        assert [result.value for result in [*results, *client.finished()]] == [Word(word="a", length=1)] * 6


def test_closures_of_one_function_each_judge_their_own_job(serve):
    def equals(wanted):
        return lambda answer: None if answer == wanted else f"Say {wanted}."

    serve(lambda _: "a")
    with Client() as client:
        jobs = [Job(id=wanted, task="Say it.", check=equals(wanted), max_attempts=1) for wanted in "ab"]
        assert {result.id: result.status for result in client.map(jobs)} == {"a": "passed", "b": "unresolved"}


def test_a_fleet_refuses_a_function_that_its_workers_cannot_have(broker):
    with pytest.raises(RedraftError, match="--import"):
        redraft.run("Say it.", check=lambda answer: None)


def echo(call):
    word = re.search(r"Echo (\w*)", call.prompt)[1]
    return f'{{"word": "{word}", "length": {len(word)}}}' if word else "Nothing."


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_32_bit_float_reaches_the_prompt_as_it_was_written(serve, library):
    server = serve(["Fine."])
    redraft.run("It costs {{ price }}!", rows=library.DataFrame({"price": np.float32([19.99])}), check=SHORT)
    assert "It costs 19.99!" in server.calls[0].prompt


def test_a_32_bit_float_has_no_noise_at_any_depth_of_a_polars_frame(serve):
    server = serve(["Fine."])
    schema = {"items": polars.List(polars.Struct({"price": polars.Float32})), "size": polars.Array(polars.Float32, 1)}
    frame = polars.DataFrame({"items": [[{"price": 19.99}, None]], "size": [[0.1]]}, schema)
    redraft.run("{{ items }} {{ size }}", rows=frame, check=SHORT)
    assert '[{"price": 19.99}, null] [0.1]' in server.calls[0].prompt


def test_a_subclass_of_a_polars_frame_is_a_frame(serve):
    class Prices(polars.DataFrame):
        pass

    server = serve(["Fine."])
    redraft.run("It costs {{ price }}!", rows=Prices({"price": [5]}), check=SHORT)
    assert "It costs 5!" in server.calls[0].prompt


def test_numpy_values_in_a_row_keep_their_meaning(serve):
    server = serve(["Fine."])
    row = {"one": np.float32(19.99), "all": np.float32([0.1]), "at": np.datetime64("2026-01-02T03:04", "ns")}
    redraft.run("{{ one }} {{ all }} {{ at }}", rows=[row], check=SHORT)
    assert "19.99 [0.1] 2026-01-02T03:04:00" in server.calls[0].prompt


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_frame_comes_back_in_order_with_its_answers(serve, capsys, library):
    serve(echo)
    day = datetime.date(2026, 1, 2)
    frame = library.DataFrame({"word": ["ccc", None, "a", "a"], "status": [1.5, float("nan"), 2, 2], "day": [day] * 4})

    async def in_a_notebook():
        return redraft.run("Echo {{ word }}.", rows=frame, check=Word, max_attempts=1)

    answered = asyncio.run(in_a_notebook())
    assert (type(answered), list(answered.columns)[:3]) == (type(frame), ["word", "status", "day"])
    assert list(answered["redraft_status"]) == ["passed", "unresolved", "passed", "passed"]
    assert [None if pandas.isna(n) else n for n in answered["answer.length"]] == [3, None, 1, 1]
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_frames_days_and_whole_numbers_read_as_such(serve, library):
    server = serve(lambda _: "Fine.")
    times = [datetime.datetime(2026, 1, 2), datetime.datetime(2026, 1, 2, 9, 30), None]
    frame = library.DataFrame({"at": times, "day": [times[0], None, None], "count": [3.0, 0.5, None]})
    redraft.run("<{{ at }}|{{ day }}|{{ count }}>", rows=frame, check=SHORT)
    seen = {re.search(r"<(.*\|.*)>", call.prompt)[1] for call in server.calls}
    assert seen == {"2026-01-02|2026-01-02|3", "2026-01-02T09:30:00||0.5", "||"}


def test_pandas_gaps_are_null_in_dicts_too(serve):
    serve(["Fine."])
    [result] = redraft.run("Say it.", rows=[{"at": pandas.NaT, "count": pandas.NA, "sum": Decimal("NaN")}], check=SHORT)
    assert result.row == {"at": None, "count": None, "sum": None}


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize("number", ["1234567890123456789", "0.06666666666666667", "1e-05"])
def test_an_answers_column_with_a_gap_keeps_its_numbers(serve, library, number):
    serve(lambda call: f'{{"n": {number if "Say 1" in call.prompt else "null"}}}')
    check = {"type": "schema", "schema": {"required": ["n"]}}
    found, gap = redraft.run("Say {{ k }}.", rows=library.DataFrame({"k": [1, 2]}), check=check)["answer.n"]
    assert (found == Decimal(number), pandas.isna(gap)) == (True, True)


def test_a_frame_that_has_gained_columns_is_not_paid_for_again(serve):
    server = serve(echo)
    run = partial(redraft.run, "Echo {{ word }}.", check=Word, batch="words", id="{{ word }}")
    answered = run(rows=run(rows=run(rows=pandas.DataFrame({"word": ["a", "bb"], "size": [1, 2]}))))
    assert (list(answered["answer.length"]), len(server.calls)) == ([1, 2], 2)
    assert run(rows=[{"word": "a", "truth": "x"}])[0].row == {"word": "a", "truth": "x"}
    with pytest.raises(RedraftError, match="differs in row"):
        run(rows=[{"word": "a", "truth": "y"}])


def test_a_frame_keeps_its_index_and_dicts_give_results(serve):
    serve(echo)
    frame = pandas.DataFrame({"word": ["bb", "a"]}, index=[7, 7])
    with Client() as client:
        answered = client.run("Echo {{ word }}.", rows=frame, check=Word, progress=False)
        results = client.run("Echo {{ word }}.", rows=[{"word": "bb"}, {"word": "a"}], check=Word, progress=False)
    assert list(answered["answer.word"].items()) == [(7, "bb"), (7, "a")]
    assert [result.value.length for result in results] == [2, 1]


def test_one_bad_row_starts_no_job(serve):
    server = serve([])
    write(".", {"a.txt": "a"})
    with pytest.raises(RedraftError, match="row 2"):
        redraft.run("Echo {{ word }}.", rows=[{"word": "a"}, {}], check=SHORT)
    with pytest.raises(RedraftError, match=r"job 2 of 2: .*cannot read .*b\.txt"):
        redraft.run("Read.", rows=[{"f": "a.txt"}, {"f": "b.txt"}], sources={"doc": "{{ f }}"}, check=SHORT)
    with pytest.raises(RedraftError, match="row 2: row 1 has the id 'a' too"):
        redraft.run("Echo {{ word }}.", rows=[{"word": "a"}, {"word": "b"}], id="a", check=SHORT)
    assert not server.calls


def test_a_predicate_may_return_numpys_bool_and_a_list_type_is_refused(serve):
    serve(["Good day", "Hi"])
    assert redraft.run("Greet.", check=lambda answer: np.int64(len(answer)) < 5).attempts == 2
    with pytest.raises(ValueError, match="a field of a Pydantic model"):
        redraft.run("List them.", check=list[int])
