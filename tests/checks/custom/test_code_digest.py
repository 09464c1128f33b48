"""A change to a check's code has saved answers checked again, and nothing else does."""

import importlib
import runpy
import subprocess
import sys

import pytest

from redraft import Client, Job
from redraft.checks import registry
from redraft.checks.custom import imports
from redraft.schemas import text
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
# These reach `fits` through a file that stays the same.
MIDDLE = """\
from dataclasses import dataclass
from functools import partial, wraps
from shop_rules import fits

def ok(n): return fits(n)
def around(inner): return lambda n: inner(n)
def guarded(inner): return wraps(inner)(lambda n: fits(n) and inner(n))

class Rules:
    def __call__(self, n): return self.method(n)
    def method(self, n): return fits(n)
    @staticmethod
    def static(n): return fits(n)
    @property
    def of_one(self): return fits(1)

@dataclass(slots=True)
class Every:
    each: list
    def __call__(self, n): return all(rule(n) for rule in self.each)

rules, ready = Rules(), partial(ok)
"""
ROUTES = {
    "partial": "mid.partial(mid.ok)",
    "partial's argument": "mid.partial(lambda n, rule: rule(n), rule=mid.ok)",
    "object": "mid.Rules()",
    "object's state": "mid.Every([mid.ok])",
    "method": "mid.Rules().__call__",
    "closure": "mid.around(mid.ok)",
    "decorator": "mid.guarded(lambda n: True)",
    "default": "lambda n, rule=mid.ok: rule(n)",
    "middle module": "lambda n: mid.ok(n)",
    "static method": "lambda n: mid.Rules.static(n)",
    "property": "lambda n: mid.rules.of_one",
    "global partial": "lambda n: mid.ready(n)",
    "defined later": "lambda n: later(n)",
}
CHECKS |= {
    name: f"import shop_middle as mid\nredraft.check(name={name!r})({route})\ndef later(n): return mid.ok(n)"
    for name, route in ROUTES.items()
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
        for name in ("shop_rules", "shop_middle", "shop_checks"):
            sys.modules.pop(name, None)

    def define(name, limit):
        forget()
        if name in ROUTES:
            registry._CHECKS.pop(name, None)
        write(".", {"shop_middle.py": MIDDLE})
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


def test_a_script_that_is_run_again_counts_as_it_is_now(define):
    def digest(limit):
        source = f"import redraft\nN = {limit}\n@redraft.check\ndef scripted(answer): return len(answer) < N"
        runpy.run_path(str(write(".", {"script.py": source}) / "script.py"), run_name="__main__")
        return registry.find("scripted").code_digest

    assert digest(5) == digest(5) != digest(6)


def test_code_that_a_check_does_not_reach_is_no_part_of_it(define):
    define("function", 5)
    middle = MIDDLE + "def alone(n): return Every([])(n)\n"
    own = "import redraft, shop_middle\n@redraft.check\ndef apart(n): return shop_middle.alone(n)\n"
    write(".", {"shop_middle.py": middle, "apart.py": own})
    imports.load("apart.py")
    found = registry.find("apart")
    assert (found.code_digest, found.helpers_digest) == (text.digest(own), text.digest(middle))


@pytest.mark.parametrize("name", ["function", "base", "middle module"])
def test_a_helper_that_was_edited_counts_as_it_runs(define, name):
    expected = define(name, 5).helpers_digest
    write(".", {"shop_rules.py": RULES.format(limit=6)})
    registry._CHECKS.pop(name)
    importlib.reload(sys.modules["shop_checks"])
    assert registry.find(name).helpers_digest == expected


@pytest.mark.parametrize(("name", "runs_new_code"), [("module", True), ("function", False), ("base", False)])
def test_a_helper_that_the_user_reloads_counts_as_it_runs(define, name, runs_new_code):
    new, check = define(name, 6).helpers_digest, define(name, 5)
    assert check.helpers_digest != new
    write(".", {"shop_rules.py": RULES.format(limit=6)})
    importlib.reload(sys.modules["shop_rules"])
    assert (check.helpers_digest == new) == runs_new_code


def test_a_pass_by_code_that_was_edited_before_redraft_was_used_is_checked_again(serve):
    serve(lambda _: "a long answer")
    program = """\
import pathlib, lib, redraft
pathlib.Path("lib.py").write_text("def short(answer): return len(answer) < 3")
print(redraft.run("t", check=lib.short, key="k", max_attempts=1, model="openai:scripted").status)
"""
    write(".", {"lib.py": "def short(answer): return len(answer) < 100", "main.py": program})
    statuses = [subprocess.check_output([sys.executable, "main.py"], text=True).strip() for _ in range(2)]
    assert statuses == ["passed", "unresolved"]


def test_a_pass_by_the_old_code_of_an_imported_files_helper_is_checked_again(serve):
    serve(lambda _: "a long answer")
    program = """\
import pathlib, redraft
def run():
    fields = {"imports": ["mine.py"], "check": {"type": "mine"}, "max_attempts": 1, "model": "openai:scripted"}
    print(redraft.run("t", key="k", **fields).status)
run()
pathlib.Path("lib.py").write_text(pathlib.Path("lib.py").read_text().replace("100", "3"))
pathlib.Path("mine.py").write_text(pathlib.Path("mine.py").read_text() + "#")
run()
"""
    mine = "import lib, redraft\n@redraft.check\ndef mine(answer): return lib.short(answer)\n"
    write(".", {"lib.py": "N = 100\ndef short(answer): return len(answer) < N", "mine.py": mine, "main.py": program})
    statuses = [subprocess.check_output([sys.executable, "main.py"], text=True).split() for _ in range(2)]
    assert statuses == [["passed", "passed"], ["unresolved", "unresolved"]]


def test_a_files_globals_count_only_as_they_are_written(define):
    def digests():
        source = "import redraft, uuid\nRUN = uuid.uuid4().hex\n@redraft.check\ndef logged(answer): print(RUN)"
        runpy.run_path(str(write(".", {"script.py": source}) / "script.py"), run_name="__main__")
        return (found := registry.find("logged")).code_digest, found.helpers_digest

    assert digests() == digests()


def test_an_answer_is_checked_again_when_a_notebooks_limit_changes_but_not_a_counter(serve):
    server, notebook = serve(["Good day", "Hi"], reflection="Too long."), {"limit": 10, "calls": 0}
    exec("def fits(answer):\n    global calls\n    calls += 1\n    return len(answer) <= limit", notebook)
    job = {"check": notebook["fits"], "batch": "posts", "id": "a"}
    with Client() as client:
        assert [client.run("Greet.", **job).answer for _ in range(2)] == ["Good day"] * 2
        assert notebook["calls"] == 1
        notebook["limit"] = 5
        assert (client.run("Greet.", **job).answer, stages(server)) == ("Hi", ["act", "reflect", "fix"])
