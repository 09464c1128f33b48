"""A job is judged by its own callable, in this process and in the next."""

import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial, wraps

import numpy as np
import pytest
from pydantic import BaseModel, Field, create_model, field_validator

from redraft import Client, Job
from redraft.checks import registry
from redraft.checks.custom.identity import identity_digest
from tests.helpers import ROOT, SHORT
from tests.toolbox import add


@dataclass
class MustBe:
    wanted: object

    def __call__(self, answer):
        return answer == json.dumps(self.wanted)


class Limit:
    def __init__(self, n):
        self.n, self.lock, self.itself = n, threading.Lock(), self

    def check(self, answer):
        return len(answer) <= self.n

    __call__ = check


def short(answer, n=0):
    return len(answer) <= n


def around(inner):
    return lambda answer: inner(answer)


def model(n):
    class Local(BaseModel):
        text: str

        @field_validator("text")
        @classmethod
        def fits(cls, text):
            return text[:n]

    return Local


KINDS = {
    "method": lambda n: Limit(n).check,
    "object": Limit,
    "closure of an object": lambda n: around(Limit(n)),
    "closure of a closure": lambda n: around(lambda answer: len(answer) <= n),
    "partial": lambda n: partial(short, n=Limit(n)),
    "wrapper": lambda n: wraps(short)(lambda answer: short(answer, n)),
    "keyword default": lambda n: lambda answer, *, n=n: short(answer, n),
    "pattern": lambda n: re.compile("a" * 300 + str(n)).match,
    "set": lambda n: Limit({*"abcdefgh", n}).check,
    "array": lambda n: MustBe(np.array([0] * 999 + [n] + [0] * 999)),
    "local model": model,
    "made model": lambda n: create_model("Made", n=(int, Field(le=n))),
}


def name_of(function):
    return registry.by_name(Job(task="t", check=function).check[0], on_fleet=False).type


def identities(n):
    return {kind: identity_digest(make(n)) for kind, make in KINDS.items()}


def test_a_callable_has_the_name_of_its_state_in_every_process():
    code = f"import json, {__name__} as here; print(json.dumps(here.identities(3)))"
    env = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": str(ROOT)}
    there = json.loads(subprocess.check_output([sys.executable, "-c", code], env=env))
    assert there == identities(3)
    assert [kind for kind, other in identities(100).items() if other == there[kind]] == []


def test_a_client_that_a_callable_holds_is_no_part_of_its_state(serve):
    serve(["1"])
    with Client() as client:
        before = identity_digest(Limit(client).check)
        client.run("t", check=short, max_attempts=1)
        assert identity_digest(Limit(client).check) == before


def test_objects_that_python_takes_for_equal_each_judge_their_own_job(serve):
    serve(lambda _: "1")
    with Client() as client:
        statuses = [client.run("t", check=MustBe(wanted), max_attempts=1).status for wanted in (1, True, 1.0)]
    assert statuses == ["passed", "unresolved", "unresolved"]


def test_an_object_that_was_changed_does_not_stand_in_for_what_it_was():
    name_of(first := MustBe([7]))
    first.wanted = [7.0]
    assert registry.find(name_of(MustBe([7]))).function("[7]")


def test_objects_that_cannot_be_compared_get_names():
    assert all(name_of(MustBe(np.arange(3))) for _ in range(2))


@pytest.mark.parametrize("kind", ["method", "equal object"])
def test_a_callable_given_for_many_rows_is_looked_into_once(monkeypatch, kind):
    limit, twin = Limit(41), MustBe(41)
    give = (lambda: limit.check) if kind == "method" else (lambda: twin)
    first = name_of(give() if kind == "method" else MustBe(41))
    assert name_of(give()) == first
    helpers = registry.find(first).helpers_digest
    for costly in ("identity_digest", "code_digest", "helpers_digest"):
        monkeypatch.delattr(registry, costly)
    assert (name_of(give()), registry.find(first).helpers_digest) == (first, helpers)


def test_a_key_takes_a_callable_whose_state_has_changed_and_checks_the_answer_again(serve):
    server = serve(lambda _: "1")
    with Client() as client:
        handles = [client.submit(Job(task="t", check=MustBe(1), max_attempts=1), key="k")]
        assert handles[0].wait(60).status == "passed"
        handles.append(client.submit(Job(task="t", check=MustBe(2), max_attempts=1), key="k"))
        assert (handles[1].wait(60).status, handles[1].job_id) == ("unresolved", handles[0].job_id)
    assert server.calls[1].stage == "reflect"


@pytest.mark.parametrize("place", ["agent", "step"])
def test_a_key_takes_a_closure_that_is_made_anew_for_an_agent_or_a_step(serve, place):
    def job(wanted):
        def check(answer):
            return answer != wanted

        agents = {"aide": {"instructions": "Help.", "check": check}}
        step = {"tool": add.__name__, "args": {"a": 1}, "check": check}
        part = {"agents": agents} if place == "agent" else {"plan": [step]}
        return Job(task="t", check=SHORT, **part)

    serve(lambda _: "1")
    with Client() as client:
        (first := client.submit(job("x"), key="k")).wait(60)
        assert client.submit(job("x"), key="k").job_id == first.job_id
