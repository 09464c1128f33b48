"""A model's own Python, in the real sandbox."""

import socket
import sys

import pytest

from redraft.agents import run_python
from redraft.agents.run_python import defined
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Blocked
from redraft.settings import Settings
from tests.helpers import write


def run(*snippets):
    """Each with the definitions of those before it. Returns the last run."""
    definitions = ""
    for code in snippets:
        ran = run_python.run(code, definitions, Settings.load(), Deadline())
        definitions = ran.definitions
    return ran


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("print('ação')\n'6' * 2", "ação\n'66'"),
        ("print(1)", "1"),
        ("", ""),
        ("print('bad byte at 0x1f, then at 0x2a; see')", "bad byte at 0x1f, then at 0x2a; see"),
        ("import sys\nprint(1, file=sys.stderr)\nsys.exit()\nprint(2)", "1"),
        ("print('\\0\\ud800')", "\ufffd\\ud800"),
        ("import os\nos.getcwd(), os.listdir(), object()", "('.', [], <object object>)"),
        ("import multiprocessing as m\ndef f(x): return -x\nm.Pool(1).map(f, [1, 2])", "[-1, -2]"),
    ],
)
def test_the_output_is_what_was_printed_and_the_last_value(code, output):
    ran = run(code)
    assert (ran.output, ran.failed) == (output, False)


FIRST = """
from __future__ import annotations
import functools, os.path
from dataclasses import dataclass
from math import *
LIMIT, UNIT = 10**2, "m"
double = lambda x: 2 * x

@functools.cache
def area(side: Later) -> float:
    return sqrt(min(side, LIMIT)) ** 4

@dataclass
class Box:
    print("defining")
    side: int
    def label(self): return f"{area(self.side):g} {UNIT}"

print("working")
open("left", "w").close()
"""


def test_definitions_last_and_work_does_not():
    ran = run(FIRST, "Box(double(2)).label(), os.path.exists('left')")
    assert ran.output == "('16 m', False)"
    assert defined(ran.definitions)[-5:] == [
        "LIMIT = 10 ** 2",
        "UNIT = 'm'",
        "double = lambda x: 2 * x",
        "def area(side: Later) -> float",
        "class Box: label",
    ]


def test_a_later_definition_replaces_an_earlier_one_also_for_its_users():
    ran = run("class A: n = 1\nclass B(A): pass", "class A: n = 2", "B.n")
    assert (ran.output, defined(ran.definitions)) == ("2", ["class B(A)", "class A"])


def test_a_constant_does_not_come_back_in_place_of_a_computed_value():
    ran = run("total = 0\ngone = 1", "for n in range(4): total += n\ndel gone", "total")
    assert (ran.failed, ran.definitions) == (True, "")
    assert "literal constants are kept" in ran.output


def test_only_what_came_before_a_failure_is_kept():
    assert defined(run("A = 1\n1 / 0\nB = 2").definitions) == ["A = 1"]
    assert defined(run("A = 1", "B = 2\nreturn").definitions) == ["A = 1"]


def test_a_definition_that_cannot_be_made_again_is_dropped_with_a_word():
    ran = run("n = len('ab')\ndef f(x=n): pass", "1")
    assert (ran.failed, ran.definitions) == (False, "")
    assert "f is gone" in ran.output
    fatal = "import os\nopen('here', 'w')\nclass Fatal: os.listdir() or os.abort()"
    assert "Fatal is gone" in run(fatal, "1").output
    assert run(fatal, "1", "2").output == "2"


@pytest.mark.parametrize("filling", ["\n".join(f"A{n} = 0" for n in range(100)), f"A0 = '{'x' * 49_985}'"], ids=len)
def test_the_model_is_told_when_there_is_no_more_room(filling):
    ran = run(filling, "def late(): return 1\nlate()")
    assert ran.output.startswith("1\nNot kept for later: late. The limit is 100 definitions")
    assert "def late()" not in defined(ran.definitions)
    assert "def late()" in defined(run(filling, "del A0\ndef late(): return 1").definitions)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import json\ndef f(): json.loads('{')\nf()", "line 2, in f: def f(): json.loads('{')\njson.decoder.JSON"),
        ("from json import nothing", "cannot import name 'nothing'"),
        ("import os\nopen(os.environ['TMPDIR'] + '/x')", "FileNotFoundError"),
        ("{}[object()]", "KeyError: <object object>"),
        ("def f(): f()\nf()", "RecursionError"),
        ("def f(:", "SyntaxError"),
        ("\0", "null bytes"),
        ("-" * 100_000 + "1", "Error"),
        ("input()", "EOFError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("import os\nos._exit(3)", "status 3"),
        ("import os\nprint('so far')\nos.abort()", "so far\nPython crashed"),
        ("bytearray(2**34)", "MemoryError"),
        ("#" * 200_001, "may have 200,000"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_failure_is_short_and_reads_the_same_twice(code, said):
    ran = run(code)
    assert ran.failed
    assert said in ran.output
    assert len(ran.output) < 400
    assert not any(path in ran.output for path in (sys.prefix, f"{sys.base_prefix}/lib", "redraft"))
    assert run(code) == ran


def test_time_and_output_are_bounded(monkeypatch):
    ran = run("print('x' * 10**6)\n1 / 0")
    assert len(ran.output) < 8_300
    assert ran.output.endswith("ZeroDivisionError: division by zero")
    monkeypatch.setattr(run_python, "SECONDS", 1)
    ran = run("while True: pass")
    assert (ran.failed, ran.output) == (True, "The code did not finish in 1 s. Look for an endless loop.")


def test_the_code_gets_no_key_no_file_and_no_network(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "s3cret")
    assert "s3cret" not in run("import os\nos.environ").output
    assert "PermissionError" in run(f"open('{write('outside', {'key': 's3cret'})}/key').read()").output
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert "PermissionError" in run(f"import socket\nsocket.create_connection({ours.getsockname()})").output


def test_without_a_sandbox_nothing_runs(monkeypatch, tmp_path):
    code = f"open('{tmp_path}/ran', 'w')"
    monkeypatch.setattr("redraft.sandbox.landlock.version", lambda: 0)
    with pytest.raises(Blocked, match=r"only in the sandbox.*offers no Landlock$"):
        run(code)
    monkeypatch.setenv("REDRAFT_SANDBOX", "none")
    with pytest.raises(Blocked, match="REDRAFT_SANDBOX is none"):
        run(code)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("snippets", "output"),
    [
        (["x = {}\nfor n in 'ab':\n    x[n] = 1", "x"], "{'a': 1, 'b': 1}"),
        (["x = [1]", "x += [5]", "x"], "[1, 5]"),
        (["x = 0\ndef count():\n    global x\n    x += 1", "count()", "x"], "1"),
        (["x = []\nx.append(object())", "x"], "NameError"),
        (["x = []\ndef f():\n    return x\nx.extend(range(2000))"], "What x holds now is not kept"),
        (["x = {}\ndef f(n):\n    return x.setdefault(n, range(n))", "f(1)", "f(2)"], "range(0, 2)"),
    ],
)
def test_a_value_that_has_changed_does_not_come_back_as_it_began(snippets, output):
    assert output in run(*snippets).output
