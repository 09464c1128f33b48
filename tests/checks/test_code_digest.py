"""A change to a check's code has saved answers checked again, and nothing else does."""

import importlib
import sys

import pytest

from redraft import Client, Job
from redraft.checks import registry
from tests.helpers import stages, write

RULES = """\
from functools import cache
from pydantic import BaseModel, field_validator

@cache
def fits(n):
    return n < {limit}

class Part(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def small(cls, n):
        assert fits(n)
        return n
"""
CHECKS = {
    "base": "from shop_rules import Part\n@redraft.check\nclass base(Part): pass",
    "field": "from shop_rules import *\n@redraft.check\nclass field(BaseModel):\n    parts: list[Part]",
    "function": "from shop_rules import fits\n@redraft.check\ndef function(ns): return all(fits(n) for n in ns)",
    "module": "import shop_rules\n@redraft.check\ndef module(answer): return shop_rules.fits(answer)",
}


@pytest.fixture
def define(monkeypatch, tmp_path):
    """Define checks as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # A built-in check that was first loaded into the copy would be lost with it.
    list(map(registry.find, registry.names()))
    monkeypatch.setattr(registry, "_CHECKS", dict(registry._CHECKS))

    def forget():
        for name in ("shop_rules", "shop_checks"):
            sys.modules.pop(name, None)

    def define(name, limit):
        forget()
        write(".", {"shop_rules.py": RULES.format(limit=limit), "shop_checks.py": f"import redraft\n{CHECKS[name]}\n"})
        importlib.invalidate_caches()
        importlib.import_module("shop_checks")
        return registry.find(name)

    yield define
    forget()


@pytest.mark.parametrize("name", CHECKS)
def test_a_helper_in_another_file_is_part_of_a_checks_code(define, name):
    first, same, changed = (define(name, limit).helpers_digest for limit in (5, 5, 6))
    assert first == same != changed


def test_a_check_with_no_file_changes_with_its_constants(define):
    def digest(limit, lines=0):
        source = "\n" * lines + f"import redraft\n@redraft.check\ndef typed(answer): return len(answer) < {limit}"
        exec(source, {"__name__": "notebook"})
        return registry.find("typed").code_digest

    assert digest(5) == digest(5, lines=3) != digest(6)


@pytest.mark.parametrize("known_by", ["id", "key"])
def test_a_job_given_again_is_checked_by_the_validator_as_it_is_now(define, serve, either_database, known_by):
    server, outcomes = serve(['{"n": 7}', '{"n": 1}']), []
    for limit in (9, 9, 8, 5):
        define("base", limit)
        job = Job(id="a", task="Count.", check={"type": "base"}, model="openai:scripted")
        with Client() as client:
            [result] = client.map([job], batch="b") if known_by == "id" else [client.submit(job, key="k").wait(60)]
        outcomes.append((result.status, result.answer["n"], len(server.calls)))
    assert outcomes == [("passed", 7, 1)] * 3 + [("passed", 1, 3)]
    assert stages(server) == ["act", "reflect", "fix"]
