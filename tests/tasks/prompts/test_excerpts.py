"""What a prompt shows of a workspace that is too large to show whole."""

import subprocess
from types import SimpleNamespace

import pytest

from redraft.schemas.history import Answer, Attempt, History
from redraft.schemas.signal import Finding, Verdict
from redraft.tasks import file_requests
from redraft.tasks.prompts.excerpts import describe_workspace
from redraft.tasks.prompts.passages import outline
from tests.helpers import replace, stages, write
from tests.repositories import Repository

TOKENS = 1_500

PYTHON = "def other{n}(x):\n    return x + {n}\n\n\n"
SCRIPT = "export function other{n}(x) {{\n  return x + {n};\n}}\n\n"
RUST = "pub fn other{n}(x: u32) -> u32 {{\n    x + {n}\n}}\n\n"


def among(padding, code):
    """Far from both ends of a file that is many times the budget."""
    before, after = ("".join(padding.format(n=n) for n in numbers) for numbers in (range(300), range(300, 600)))
    return before + code + after


def shown(files, failure="", where=None, *, executed=None, requested=(), edits=None, **fields):
    repository = Repository(files, **fields)
    history = History(requested=list(requested))
    history.baseline = Attempt(
        number=0, verdicts=[Verdict(check="pytest", score=0, findings=[], facts={"executed": executed or {}})]
    )
    settings = SimpleNamespace(context_tokens=TOKENS)
    work = SimpleNamespace(
        job=repository.job, history=history, settings=settings, test_files=set(), model=0, models=[0]
    )
    findings = [Finding(where=where, message=failure)] if failure else []
    text, *_ = describe_workspace(work, repository.workspace, edits and Answer(text="", files=edits), findings)
    assert len(text) < TOKENS * 3 * 1.05
    return text


def test_a_fault_that_only_the_failing_tests_execution_points_to_is_in_the_first_prompt(serve, solve):
    fault = "def q(v):\n    return v * 81 // 100\n"
    rules = among(PYTHON * 3, fault) + "\n\nTABLE = [globals()[chr(113)]]\n"
    tests = among(
        PYTHON.replace("other", "helper"), "import rules\ndef test_it():\n    assert rules.TABLE[0](100) == 90\n"
    )
    write("repo", {"rules.py": rules, "test_rules.py": tests})
    server = serve(["GREP // 100\nOUTLINE rules.py", replace("rules.py", fault, fault.replace("81", "90"))])
    result = solve("Fix it.", workspace="repo", check="pytest")
    assert (result.status, result.attempts, stages(server)) == ("passed", 1, ["act", "act"])
    first, second = (call.prompt for call in server.calls)
    assert (fault in first, "def test_it" in first, "helper7(" in first, "`GREP text`" in first) == (1, 1, 0, 1)
    assert ("rules.py:3602: return v * 81 // 100" in second, "1-2 def other0(x)" in second) == (True, True)


@pytest.mark.parametrize(
    ("files", "where", "failure"),
    [
        (
            {
                "src/app/api.py": "from app import deep\n\ndef total(cart):\n    return deep.rebate(cart)\n",
                "src/app/deep.py": among(PYTHON, "def rebate(c):\n    return WRONG\n"),
                "tests/test_api.py": "from app.api import total\n\ndef test_sum():\n    assert total([]) == 0\n",
            },
            "tests/test_api.py::test_sum[empty]",
            "assert 1 == 0",
        ),
        (
            {
                "index.js": "const Cart = require('./lib/cart')\nmodule.exports = Cart\n",
                "lib/cart.js": among(SCRIPT, "Cart.prototype.total = function () {\n  return WRONG\n}\n"),
                "test/cart.test.js": "const C = require('..')\ntest('adds up', () => {\n  ok(new C().total())\n})\n",
            },
            "adds up",
            "at file:///tmp/copy/test/cart.test.js:3:3",
        ),
        (
            {
                "src/lib.rs": among(RUST, "fn rebate() -> u32 {\n    WRONG\n}\n")
                + "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds_up() {\n        assert!(rebate());\n    }\n}\n"
            },
            "tests::adds_up",
            "panicked at src/lib.rs:2408:9",
        ),
        ({"a.java": "int x;\n" * 3000 + "int WRONG\n" + "int y;\n" * 3000}, "a.java:3001", "';' expected"),
    ],
    ids=["python", "javascript", "rust", "no grammar"],
)
def test_what_a_failure_leads_to_is_shown(files, where, failure):
    assert "WRONG" in shown(files, failure, where)


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("import { a } from '../src/a.js'", "src/a.ts"),
        ("export * from '../src/a'", "src/a/index.tsx"),
        ("const a = await import('../a.mjs')", "a.mjs"),
        ("import {\n  a,\n} from '@/lib/a'", "src/lib/a.ts"),
        ("require('../')", "index.js"),
    ],
)
def test_imports_of_scripts_are_followed(statement, file):
    files = {"test/x.test.ts": f"{statement}\n", file: "WANTED\n", "b.js": "UNWANTED\n", "big.txt": "x\n" * 9000}
    text = shown(files, check="node --test test/x.test.ts")
    assert ("\nWANTED" in text, "UNWANTED" in text) == (True, False)


def test_a_definition_that_the_task_names_is_shown_with_its_comment_and_its_files_imports():
    code = "// Once only.\nexport const rebate = (c: Cart) => {\n  return 1;\n};\n"
    text = shown({"a.ts": "import { Cart } from 'shop';\n\n" + among(SCRIPT, code)}, task="`rebate` is off.")
    assert (code in text, "import { Cart }" in text, "so change it with SEARCH blocks" in text) == (True, True, True)


def test_executed_lines_follow_an_edit_that_moved_them():
    before = among(PYTHON, "def q():\n    return WRONG\n")
    after = before.replace("def other9(x)", "# ADDED\n" * 100 + "def other9(x)")
    text = shown({"a.py": before}, executed={"a.py": [1202]}, edits={"a.py": after})
    assert ("WRONG" in text, "# ADDED" in text) == (True, True)


def test_what_has_no_room_is_outlined():
    text = shown({"a.py": among(PYTHON, "")}, executed={"a.py": range(2, 2400, 12)})
    assert "def other" in text.partition("a.py (outline of some other lines)")[2]


def test_grep_sees_edits_and_neither_hidden_nor_secret_files():
    write("repo", {"x.pem": ""})
    subprocess.run("git init -q && git add x.pem", shell=True, cwd="repo", check=True)
    files = {
        "a.py": "old_rate = 1\n",
        "b.py": "Rate = 2\n",
        "key.py": "rate = 3\n",
        "x.pem": "rate 4",
        "b.bin": b"rate\0",
    }
    requested = ["GREP rate", "GREP Nothing", "x.pem", "OUTLINE key.py", "b.bin", "b.py:7-9"]
    text = shown(files, requested=requested, edits={"a.py": "\nnew_rate = 1\n"}, hidden=["key.py"])
    assert "```\na.py:2: new_rate = 1\nb.py:1: Rate = 2\n```" in text
    assert ("rate = 3" in text, "rate 4" in text, text.count("no such file")) == (False, False, 2)
    assert all(told in text for told in ("no lines that hold 'Nothing'", "is not text", "it has 1 line."))


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        (
            "I need more.\nGREP a * b\n`OUTLINE src/a.py`\n**READ b.py:1-5**",
            ["GREP a * b", "OUTLINE src/a.py", "b.py:1-5"],
        ),
        ('GREP "def total("\r\n`GREP *args`\nGREP: `x`', ["GREP def total(", "GREP *args", "GREP x"]),
        ("```\nGREP total\nREAD a.py\n```", ["GREP total", "a.py"]),
        ("OUTLINE of the plan\nGREP\nDELETE a.py", []),
        ("GREP total\na.py\n```\ntotal = 1\n```", []),
    ],
)
def test_requests_are_read_as_models_write_them(reply, requests):
    assert file_requests.requested(SimpleNamespace(workspace=True), reply) == requests


@pytest.mark.parametrize(
    ("path", "text", "entries"),
    [
        (
            "a.py",
            "import os\nN = 1\nclass A(B):\n    @x\n    def f(self):\n        y = 1\ndef broken(:\n    pass\n",
            ["2-2 N = 1", "3-6 class A(B)", "  5-6 def f(self)", "7-8 def broken("],
        ),
        (
            "a.tsx",
            "interface P { a: 1 }\nexport default class A {\n  f = () => <b/>\n  g(): void {}\n}\n",
            ["1-1 interface P { a: 1 }", "2-5 export default class A", "  3-3 f = () => <b/>", "  4-4 g(): void {}"],
        ),
        ("a.rs", "impl<T> Tr for S<T> {\n    fn f() {\n    }\n}\n", ["1-4 impl<T> Tr for S<T>", "  2-3 fn f()"]),
        ("a.go", "package a\ntype S struct{}\nfunc (s S) F() {\n}", ["2-2 type S struct{}", "3-4 func (s S) F()"]),
        ("a.js", "x = " + "[\n" * 20_000, []),
    ],
    ids=["python", "typescript", "rust", "go", "deep"],
)
def test_outlines(path, text, entries):
    assert list(outline(path, text).values()) == entries


def test_the_class_that_a_failing_java_test_uses_is_shown():
    files = {f"src/main/Other{n}.java": f"class Other{n} {{}}\n" * 20 for n in range(50)}
    files |= {"src/main/Calc.java": "class Calc { int add = a - b; }", "src/test/CalcTest.java": "check(Calc.add);"}
    assert "a - b" in shown(files, "at shop.CalcTest.adds(CalcTest.java:1)", check="mvn test")
