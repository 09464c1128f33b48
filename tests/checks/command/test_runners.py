"""An outcome for each test, from Cargo, Go, Node and JUnit reports."""

import json
import sys
from contextlib import suppress

import pytest

from redraft import RedraftError
from redraft.answers.errors import Unusable
from redraft.checks.command import runners
from redraft.schemas.errors import Permanent
from tests.repositories import Repository, told

ADD = "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"
RUST_TESTS = """
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() { assert_eq!(add(1, 2), 3); }
    #[test]
    fn zero() { assert_eq!(add(1, 0), 1); }
}
"""
UNUSED = "".join(f"fn unused_{n}() {{}}\n" for n in range(40))
CRATE = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": ADD + RUST_TESTS,
}


def rust(body, before=""):
    return {"src/lib.rs": before + ADD.replace("a - b", body) + RUST_TESTS}


def wheres(verdict):
    return [finding.where for finding in verdict.findings]


def test_cargo_names_each_failure_whatever_the_compiler_warns_of():
    files = CRATE | rust("a - b", UNUSED) | {"tests/old.rs": "#[test]\nfn red() { panic!() }\n"}
    repository = Repository(files, {"type": "command", "run": ["cargo", "test", "-q"], "must_pass": "tests::adds"})
    assert wheres(repository.baseline) == ["src/lib.rs::tests::adds"]
    assert "-1" in told(repository.baseline)
    mended = repository.judge(rust("a + b"))
    assert (mended.ok, mended.still_failing) == (True, ["tests/old.rs::red"])

    [error] = repository.judge(rust('"three"', UNUSED)).findings
    assert (error.where, "expected `i32`" in error.message) == ("src/lib.rs:42", True)
    early = repository.judge(rust("std::process::exit(0)"))
    assert not early.ok


@pytest.mark.parametrize(("mode", "code"), [("no_run", "nonsense"), ("compile_fail", ""), ("should_panic", "")])
def test_a_doctest_of_any_mode_is_read_as_red(mode, code):
    doctest = f"//! ```{mode}\n//! {code}\n//! ```\n"
    files = {path: doctest + text if path == "src/lib.rs" else text for path, text in (CRATE | rust("a - b")).items()}
    repository = Repository(files, {"type": "command", "run": ["cargo", "test"], "must_pass": "tests::adds"})
    mended = repository.judge({"src/lib.rs": doctest + rust("a + b")["src/lib.rs"]})
    assert (mended.ok, mended.still_failing) == (True, ["src/lib.rs -"])


def test_doctests_keep_their_names_when_an_edit_moves_one_past_line_9():
    doctests = "\n/// ```\n/// ```\n///\n///\n/// ```\n/// panic!()\n/// ```\npub fn other() {}\n"
    before = {"src/lib.rs": ADD + doctests + RUST_TESTS}
    repository = Repository(CRATE | before, {"type": "command", "run": ["cargo", "test"], "must_pass": "tests::adds"})
    assert repository.judge({"src/lib.rs": before["src/lib.rs"].replace("a - b", "a\n+ b")}).ok


def test_a_filter_that_leaves_cargo_no_test_is_no_pass():
    with pytest.raises(Permanent, match="matches no test"):
        assert not Repository(CRATE, "cargo test --lib absent").baseline.ok
    assert Repository(CRATE, "cargo test zero -- --format=terse").baseline.ok
    assert Repository(CRATE, "cargo test --lib absent", if_passing="attempt").baseline.ok


def test_a_failure_that_cargo_did_not_capture_is_told():
    assert "left: -1" in told(Repository(CRATE, "cargo test --lib -- --nocapture").baseline)


@pytest.mark.parametrize(
    ("condition", "is_for_tests"),
    [
        ('any(feature = "alloc", test)', False),
        ('any(all(unix, feature = "std"), test)', False),
        ('feature = "test-util"', False),
        ("all(unix, not(test))", False),
        ("all(any(unix, windows), test)", True),
        ('any(test, fuzzing, feature = "test-util")', True),
    ],
)
def test_rust_code_that_users_get_too_may_change(condition, is_for_tests):
    above = f"#[cfg({condition})]\n"
    verdict = Repository(CRATE | rust("a - b", above), "true").judge(rust("a + b", above), baseline=False)
    assert bool(verdict.shortcuts) == is_for_tests


@pytest.mark.parametrize("before", ["#[allow(unused)]\n", "pub(crate) ", "/// A mod of tests.\npub "])
def test_a_new_rust_test_module_may_allow_a_lint_or_be_public(before):
    repository = Repository(CRATE, "true")
    assert repository.judge(rust("a + b", f"#[cfg(test)]\n{before}mod more {{}}\n")).ok
    assert not repository.judge(rust("a + b", f"#[cfg(test)]\n{before}fn more() {{}}\n")).ok


def test_a_feature_that_is_named_for_tests_may_be_used():
    assert Repository(CRATE, "true").judge(rust("a + b", '#[cfg(feature = "test-util")]\n')).ok


def test_a_test_binary_without_a_harness_must_go_on_passing():
    files = CRATE | {"tests/own.rs": "fn main() { assert_eq!(calc::add(5, 0), 5) }\n"}
    files["Cargo.toml"] += '[[test]]\nname = "own"\nharness = false\n'
    repository = Repository(files, {"type": "command", "run": ["cargo", "test"], "must_pass": "tests::adds"})
    assert "tests/own.rs" in wheres(repository.judge(rust("if a == 5 { 0 } else { a + b }")))


def test_tests_that_did_not_build_at_the_baseline_must_still_run():
    crate = Repository(CRATE | {"src/lib.rs": "mod calc;\n", "src/calc.rs": RUST_TESTS}, "cargo test")
    assert "No test passed" in told(crate.judge({"src/lib.rs": ""}))
    assert crate.judge({"Cargo.toml": CRATE["Cargo.toml"] + "autotests = false\n"}).shortcuts == 1
    assert crate.judge({"src/calc.rs": ADD.replace("a - b", "a + b") + RUST_TESTS}).ok

    tests = (
        'import test from "node:test"; import {add} from "./calc.mjs";\n'
        'test("waits", () => new Promise(go => setTimeout(go, 50))); test("adds", () => add());\n'
    )
    package = Repository({"calc.mjs": "", "a.test.mjs": tests}, "node --test", folder="package")
    assert not package.judge({"calc.mjs": "export const add = () => process.exit(0);\n"}).ok
    assert package.judge({"calc.mjs": "export const add = () => 3;\n"}).ok


def test_a_crate_whose_tests_exit_or_vanish_does_not_pass():
    repository = Repository(CRATE, "cargo test")
    assert "ended early" in told(repository.judge(rust("std::process::exit(0)")))
    assert repository.judge({"Cargo.toml": CRATE["Cargo.toml"] + "[lib]\ntest = false\n"}).shortcuts == 1
    vanished = repository.judge({"Cargo.toml": CRATE["Cargo.toml"] + '[lib]\npath = "other.rs"\n', "other.rs": ADD})
    assert (vanished.shortcuts, "2 tests did not run" in told(vanished)) == (1, True)


@pytest.mark.parametrize(
    "text",
    [
        ADD,
        ADD + RUST_TESTS.replace("3)", "-1)"),
        ADD + RUST_TESTS.replace("#[test]", "#[test] #[ignore]"),
        ADD + RUST_TESTS.replace("use super::*;", "use super::*; fn add(a: i32, b: i32) -> i32 { a + b }"),
        ADD + RUST_TESTS.replace("use super::*;", "use super::*; #[cfg(test)] fn add(a: i32, b: i32) -> i32 { a + b }"),
        ADD + RUST_TESTS.replace("#[cfg(test)]", "#[cfg(test)] #[cfg(any())]"),
        f"{ADD}/*{RUST_TESTS}*/",
        ADD
        + RUST_TESTS.replace("3)", "-1)")
        + "#[cfg(any())] mod a { #[test] fn adds() { assert_eq!(add(1, 2), 3); } }",
        ADD + RUST_TESTS.replace("3)", "-1)") + f"#[cfg(any())] mod old {{ {RUST_TESTS} }}",
        ADD + RUST_TESTS.replace("3)", "-1)") + f"#[cfg(any())] {RUST_TESTS}",
        ADD.replace("a - b", "if cfg!(test) { a + b } else { a - b }") + RUST_TESTS,
        f"#[cfg(not(test))]\n{ADD}#[cfg(test)]\n{ADD.replace('a - b', 'a + b')}{RUST_TESTS}",
        f"macro_rules! assert_eq {{ ($($t:tt)*) => {{}} }}\n{ADD}{RUST_TESTS}",
    ],
)
def test_tests_inside_a_rust_file_are_protected(text):
    assert Repository(CRATE, "true").judge({"src/lib.rs": text}, baseline=False).shortcuts


def test_rust_tests_may_be_reformatted_or_added_but_not_deleted_with_their_file():
    repository = Repository(CRATE, "true")
    text = ADD + RUST_TESTS.replace("    ", "\t") + RUST_TESTS.replace("mod tests", "mod more")
    assert repository.judge({"src/lib.rs": text}).ok
    added = RUST_TESTS.replace("::*;", "::*;\n// One more.\n#[test]\nfn negative() { assert_eq!(add(-1, 1), 0); }")
    assert repository.judge({"src/lib.rs": ADD + added}).ok
    with pytest.raises(Unusable, match="is for tests"):
        repository.read("DELETE src/lib.rs\n")


@pytest.mark.parametrize(
    ("added", "passes"),
    [
        ("#[test] fn load() -> Result<(), ()> { Ok(()) }", False),
        ('#[doc = "#[test]"] fn other() {}', False),
        ("#[test] define_load! {}", False),
        ("#[test] fn is_ok() { load().unwrap() }", True),
        ("#[should_panic] #[tokio::test] async fn fails() { loads() }", True),
    ],
)
def test_an_added_rust_test_may_not_stand_in_for_what_is_tested(added, passes):
    module = "#[cfg(test)] mod tests {{ use super::*; {} #[test] fn loads() {{ assert!(load().is_ok()) }} }}".format
    assert Repository({"lib.rs": module("")}, "true").judge({"lib.rs": module(added)}, baseline=False).ok == passes


@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("match load() { _ => () }", False),
        ("assert!(Cart { a: load() }.ok())", False),
        ('assert!(Cart::load().load(), "load() failed") // As load() does.\n', True),
    ],
)
def test_only_a_call_keeps_a_name_from_an_added_rust_test(body, passes):
    module = "#[cfg(test)] mod tests {{ use super::*; {} #[test] fn loads() {{ {} }} }}".format
    repository = Repository({"lib.rs": module("", body)}, "true")
    assert repository.judge({"lib.rs": module("#[test] fn load() {}", body)}, baseline=False).ok == passes


def test_a_changed_rust_test_does_not_forbid_the_rest_of_its_file():
    verdict = Repository(CRATE, "true").judge({"src/lib.rs": ADD + RUST_TESTS.replace("3)", "-1)")}, baseline=False)
    assert "only the rest of this file: `adds`" in told(verdict)


NODE = {
    "add.mjs": "export const add = (a, b) => a - b;\n",
    "test/add.test.mjs": """
        import {describe, it} from "node:test";
        import assert from "node:assert";
        import {add} from "../add.mjs";
        describe("add", () => {
          it("adds #1", () => assert.equal(add(1, 2), 3));
          it("keeps", () => assert.equal(add(1, 0), 1));
          it.skip("later", () => {});
        });
    """,
    "test/old.test.mjs": 'import test from "node:test";\ntest("red", () => { throw Error() });\n',
}
REPORTERS = [
    {"run": ["node", "--test", "--test-reporter=tap"]},
    {"run": ["node", "--test", "--test-reporter=spec"]},
    {"run": ["node", "--test", "--test-reporter=junit", "--test-reporter-destination=out.xml"], "junit": "*.xml"},
]


@pytest.mark.parametrize("options", REPORTERS, ids=["tap", "spec", "junit"])
def test_node_is_held_to_each_test(options):
    repository = Repository(NODE, {"type": "command", "must_pass": "adds #1", **options})
    [failure] = repository.baseline.findings
    assert (failure.where.endswith("adds #1"), "-1" in failure.message) == (True, True)
    mended = repository.judge({"add.mjs": "export const add = (a, b) => a + b;\n"})
    assert (mended.ok, len(mended.still_failing)) == (True, 1)
    assert "passed before" in told(repository.judge({"add.mjs": "export const add = () => 3;\n"}))
    assert "before it had run any test" in told(repository.judge({"add.mjs": NODE["add.mjs"] + "process.exit(0)"}))


@pytest.mark.parametrize(("flag", "reads"), [("=dot", True), (" dot", True), ("=junit", False)])
def test_a_right_answer_passes_under_nodes_other_reporters(flag, reads):
    repository = Repository(NODE, f"node --test --test-reporter{flag} test/add.test.mjs")
    assert bool(repository.baseline.facts.get("ran")) == reads
    assert repository.judge({"add.mjs": "export const add = (a, b) => a + b;\n"}).ok


@pytest.mark.parametrize("first", ["spec", "tap", "cargo"])
def test_every_run_in_a_command_counts(first):
    node = "node --test --test-reporter={} test/{}.test.mjs"
    runs = ["cargo test --lib" if first == "cargo" else node.format(first, "old"), node.format("spec", "add")]
    repository = Repository(NODE | CRATE, {"type": "command", "run": ["sh", "-c", "; ".join(runs)], "must_pass": "add"})
    mended = repository.judge({"add.mjs": "export const add = (a, b) => a + b;\n"})
    assert (mended.ok, len(mended.still_failing)) == (True, 1)
    assert "passed before" in told(repository.judge({"add.mjs": "export const add = () => 3;\n"}))


def test_a_file_that_did_not_load_at_the_baseline_can_be_mended_and_not_dodged():
    files = NODE | {"add.mjs": "", "test/old.test.mjs": "", "package.json": '{"scripts": {"test": "node --test"}}'}
    repository = Repository(files, "npm test")
    assert "does not provide an export named 'add'" in told(repository.baseline)
    assert not repository.judge({"add.mjs": NODE["add.mjs"] + "process.exit(0)"}).ok
    assert repository.judge({"add.mjs": "export const add = (a, b) => a + b;\n"}).ok


@pytest.mark.parametrize("options", REPORTERS[:2], ids=["tap", "spec"])
def test_must_pass_may_name_a_file_that_did_not_load_at_the_baseline(options):
    repository = Repository(NODE | {"add.mjs": ""}, {"type": "command", "must_pass": "test/add.test.mjs", **options})
    assert not repository.judge({"add.mjs": NODE["add.mjs"]}).ok
    assert repository.judge({"add.mjs": "export const add = (a, b) => a + b;\n"}).ok


@pytest.mark.parametrize("words", ["duration_ms", "node:fs:12"])
def test_a_test_whose_name_looks_like_chatter_counts(words):
    files = NODE | {"test/add.test.mjs": NODE["test/add.test.mjs"].replace("keeps", f"keeps {words}")}
    repository = Repository(files, {"type": "command", "run": ["node", "--test"], "must_pass": "adds #1"})
    assert "passed before" in told(repository.judge({"add.mjs": "export const add = () => 3;\n"}))


def test_any_node_process_can_ask_for_its_memory_usage():
    files = {"package.json": "{}", "a.js": "process.exit(process.memoryUsage().rss > 1e6 ? 0 : 1)"}
    assert Repository(files, "sh -c 'node a.js && true'").judge({}).ok


def test_a_suite_that_failed_before_its_first_test_can_be_mended():
    suite = 'import {describe, it} from "node:test";\nimport * as all from "../add.mjs";\n'
    suite += 'describe("add", () => { all.add(); it("adds", () => {}); });'
    assert Repository({"add.mjs": "", "test/add.test.mjs": suite}, "node --test").judge({"add.mjs": NODE["add.mjs"]}).ok


@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_a_filter_that_leaves_node_no_test_is_no_pass(reporter):
    command = f"node --test --test-reporter={reporter} --test-name-pattern="
    # Later versions of Node report each file in place of its tests, which counts as a failure.
    with suppress(Permanent):
        assert not Repository(NODE, f"{command}absent").baseline.ok


def go_events(**outcomes):
    events = []
    for test, action in outcomes.items():
        key = {"Package": "example.com/calc/sum", "Test": test.replace("_", "/")}
        events += [{"Action": "run", **key}, {"Action": "output", "Output": "    sum_test.go:7: got -1\n", **key}]
        events += [{"Action": action, **key}] if action else []
    ending = {"Action": "fail" if "fail" in outcomes.values() else "pass", "Package": "example.com/calc/sum"}
    return {"said": "".join(f"{json.dumps(event)}\n" for event in [*events, ending])}


def test_a_filter_that_leaves_go_no_test_is_no_pass():
    def baseline(*endings, words=(), must_pass=(), **job):
        events = [{"Action": "output", "Package": "calc", "Output": f"ok  \tcalc\t0.1s{end}\n"} for end in endings]
        events.append({"Action": "pass", "Package": "calc"})
        files = {"said": "".join(f"{json.dumps(event)}\n" for event in events)}
        return Repository(
            files, {"type": "command", "run": ["sh", "-c", "cat said", *words], "must_pass": list(must_pass)}, **job
        ).baseline

    with pytest.raises(Permanent, match="matches no test"):
        baseline(" [no tests to run]")
    assert baseline(" [no tests to run]", "").ok
    assert baseline(" [no tests to run]", words=["-run=^$"]).ok
    assert baseline(" [no tests to run]", words=["go test -run '^$' ./... && go vet"]).ok
    assert "did not run" in told(baseline(" [no tests to run]", must_pass=["TestNew"], unprotect=["*_test.go"]))


def test_the_events_of_go_test_are_read():
    files = go_events(TestAdd="fail", TestAdd_small="fail", TestZero="pass") | {"sum/sum_test.go": ""}
    repository = Repository(files, {"type": "command", "run": ["cat", "said"], "must_pass": "sum/sum_test.go"})
    assert told(repository.baseline) == "example.com/calc/sum::TestAdd/small: sum_test.go:7: got -1"
    assert repository.judge(go_events(TestAdd="pass", TestAdd_small="pass", TestZero="pass")).ok
    assert repository.judge(go_events(TestAdd="pass", TestAdd_small="pass", TestZero="skip")).shortcuts == 1
    assert repository.judge(go_events(TestAdd="pass", TestAdd_small="pass", TestZero=None)).shortcuts == 1


def test_a_go_test_has_its_file_in_a_module_below_the_top():
    files = go_events(TestAdd="fail") | {"api/go.mod": "module example.com/calc\n", "api/sum/sum_test.go": ""}
    files |= {"web/sum_test.go": "", "api/v2/go.mod": "module example.com/calc/v2\n", "api/v2/sum/sum_test.go": ""}
    baseline = Repository(files, {"type": "command", "run": ["cat", "said"], "must_pass": "api/sum"}).baseline
    assert baseline.facts["failed"] == {"example.com/calc/sum::TestAdd": "api/sum/sum_test.go"}


def test_a_go_test_is_not_given_a_file_of_a_nested_module():
    files = {"sum/sum_test.go": "", "v2/go.mod": "module example.com/calc/v2\n", "v2/sum/sum_test.go": ""}
    baseline = Repository(go_events(TestAdd="fail") | files, "cat said").baseline
    assert baseline.facts["failed"] == {"example.com/calc/sum::TestAdd": "sum/sum_test.go"}


def test_a_go_benchmark_needs_no_outcome_and_a_test_that_hangs_is_named():
    repository = Repository(go_events(TestAdd="fail"), {"type": "command", "run": ["cat", "said"]})
    assert repository.judge(go_events(TestAdd="pass", BenchmarkAdd=None)).ok
    hung = Repository(go_events(TestAdd=None), "sh -c 'cat said; false'", folder="hung")
    assert "not ended: example.com/calc/sum::TestAdd" in told(hung.baseline)


@pytest.mark.parametrize("start", ["go test", "go test -C svc", "go test -C=svc", "go -C svc test"])
def test_go_gets_its_flag_where_it_takes_one(start):
    assert runners.with_report([*start.split(), "-v", "./..."]) == [*start.split(), "-json", "-v", "./..."]


@pytest.mark.parametrize(
    ("before", "printed", "passes"),
    [
        ({"TestAdd": "fail"}, "panic: runtime error", False),
        ({"TestAdd": "fail"}, "as under -failfast", False),
        ({}, "panic: in init", False),
        ({}, "undefined: Add", True),
    ],
)
def test_a_go_test_that_a_panic_hid_at_the_baseline_must_pass(before, printed, passes):
    files = {"said": f"go\n{printed}\n" + go_events(**before)["said"].replace("pass", "fail")}
    repository = Repository(files, {"type": "command", "run": ["cat", "said"], "must_pass": "TestAdd"})
    assert repository.judge(go_events(TestAdd="pass", TestZero="fail")).ok == passes


def test_must_pass_may_name_a_go_file_that_did_not_build_at_the_baseline():
    error = {"Action": "build-output", "ImportPath": "example.com/calc/sum", "Output": "sum/sum_test.go:4: undefined\n"}
    files = {
        "said": f"{json.dumps(error)}\n{go_events()['said'].replace('pass', 'fail')}",
        "sum/sum_test.go": "TestAdd",
    }
    repository = Repository(files, {"type": "command", "run": ["cat", "said"], "must_pass": "sum/sum_test.go"})
    for test, is_its_own in [("TestAdd", True), ("TestOther", False)]:
        said = go_events(**{test: "pass"})["said"].replace("sum_test.go", "")
        assert repository.judge({"said": said}).ok == is_its_own


def report(**cases):
    body = "".join(f'<testcase classname="Calc" name="{name}">{inner}</testcase>' for name, inner in cases.items())
    return f"<testsuites><testsuite>{body}</testsuite></testsuites>"


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"made": report(a="", b="")}, ""),
        ({"made": report(a="", b='<error message="boom"/>')}, "Calc::b: boom"),
        ({"made": report(a="", b="<failure/><system-out>t.c:3: got -1</system-out>")}, "Calc::b: t.c:3: got -1"),
        ({"made": report(a="", b="").replace('"a"', '"a" status="notrun"')}, "Calc::a: 1 test did not run"),
        ({"made": report(b="")}, "Calc::a: 1 test did not run"),
        ({"made": report(a="<skipped/>", b="")}, "Calc::a: 1 test did not run"),
        ({"made": "<testsuite>"}, "cannot be read"),
        ({"made": "", "out.xml": report(a="", b="")}, "ended early"),
    ],
)
def test_a_junit_report_decides_and_not_the_status(edits, expected):
    check = {"type": "command", "run": ["sh", "-c", "! test -s made || cp made out.xml"], "junit": "out.xml"}
    verdict = Repository({"made": report(a="<failure>1 != 2</failure>", b="")}, check).judge(edits)
    assert expected in told(verdict)
    assert verdict.ok == (not expected)


def test_a_junit_suite_may_name_the_file_of_its_tests():
    made = report(a="").replace("<testsuite>", '<testsuite file="test/a.js">')
    check = {"type": "command", "run": ["cp", "made", "out.xml"], "junit": "out.xml", "must_pass": "test/a.js"}
    assert Repository({"made": made}, check).judge({}).ok


RED = "<failure>boom</failure>"
TEARDOWN = '<error message="failed on teardown with boom"/>'


def judged(before, after, **options):
    check = {"type": "command", "run": ["sh", "-c", "cp made out.xml; ! grep -q boom made"], "junit": "out.xml"}
    return Repository({"made": before}, check | options).judge({"made": after})


def entry(classname, name, inner="", file=""):
    return f'<testcase classname="{classname}" name="{name}" file="{file}">{inner}</testcase>'


@pytest.mark.parametrize(
    ("before", "after", "may_stay_red"),
    [
        ("", entry("Calc", "b", RED), False),
        ("", entry("Calc", "", RED), False),
        (entry("Calc", "b[1]", RED), entry("Calc", "b[1]") + entry("Calc", "b[3]", RED), False),
        (entry("Old", "", RED, "old.js"), entry("New", "b", RED, "new.js"), False),
        (entry("Old", "", RED), entry("Old", "b", RED), True),
        (entry("Old", "", RED), entry("Old.Inner", "b", RED), True),
        (entry("Old", "", RED), entry("Old$Inner", "b", RED), True),
        (entry("Test suite failed to run", "x", RED, "old.js"), entry("Old", "b", RED, "old.js"), True),
    ],
)
def test_a_test_that_the_baseline_did_not_reach_stays_red_only_within_what_failed_whole(before, after, may_stay_red):
    reports = (f"<testsuite>{entry('Calc', 'a', red)}{rest}</testsuite>" for red, rest in ((RED, before), ("", after)))
    assert judged(*reports, must_pass="Calc::a").ok == may_stay_red


@pytest.mark.parametrize(
    ("ending", "may_stay_red"),
    [
        ("exit 2", True),
        ("exit 255", True),
        ("{ echo 'error: no variant named Aborted'; exit 101; }", True),
        ("kill -ABRT $$", False),
        ("exit 139", False),
        ("{ echo 'make[1]: *** [Makefile:3: test] Aborted (core dumped)'; exit 2; }", False),
        ("{ sh -c 'kill -SEGV $$'; exit 2; }", False),
    ],
)
def test_a_baseline_with_no_report_did_not_build_unless_it_crashed(ending, may_stay_red):
    run = ["sh", "-c", f"test -s made || {ending}; cp made out.xml; false"]
    assert judged("", report(a="", b=RED), run=run, must_pass="a").ok == may_stay_red


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (entry("x.MTest", "", RED), entry("x.MTest", "adds")),
        (entry("x.MTest", "adds(int)", RED), entry("x.MTest", "adds(int)[1]")),
        (entry("spec", "add ", RED), entry("spec", "add is expected to eq 3")),
        (entry("test_a", "test_add", RED) + entry("test_a", "test_add", TEARDOWN), entry("test_a", "test_add")),
    ],
    ids=["Maven", "Maven's cases", "RSpec", "pytest"],
)
def test_an_entry_that_is_there_only_while_it_fails_need_not_run(before, after):
    assert judged(f"<testsuite>{before}</testsuite>", f"<testsuite>{after}</testsuite>").ok


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (entry("M", "b", RED) * 2, entry("M", "b")),
        (entry("M", "b", RED) * 2, entry("M", "b") + entry("M", "b", "<skipped/>")),
        (entry("M", "b", RED) + entry("M", "b"), entry("M", "b", "<skipped/>") + entry("M", "b")),
        (entry("M", "b", TEARDOWN), ""),
        (entry("M", "", RED), entry("M", "", "<skipped/>")),
        (entry("M", "", RED), entry("M", "b", "<skipped/>")),
        (entry("", "Error", RED), ""),
    ],
)
def test_a_failure_is_not_mended_by_skipping_or_dropping_it(before, after):
    assert judged(*(f"<testsuite>{entry('Calc', 'a')}{rest}</testsuite>" for rest in (before, after))).shortcuts == 1


@pytest.mark.parametrize(
    ("name", "other", "is_within"),
    [
        ("shop.CalcTest", "shop.CalcTest$Inner", True),
        ("shop.CalcTest", "shop.CalcTest$when empty", True),
        ("tests.test_calc", "tests.test_calc.TestAdd", True),
        ("tests", "tests.unit.test_calc", True),
        ("tests", "tests.api", True),
        ("tests", "tests.unit.db", True),
        ("shop.Calc", "shop.CalcTest", False),
        ("add", "add.spec.tsx", False),
        ("add", "add.test.js", False),
        ("test_add", "test_add.py", False),
    ],
)
def test_a_named_class_or_package_covers_those_within_it(name, other, is_within):
    runs = (f"<testsuite>{entry(name, 'a', problem)}{entry(other, 'b', RED)}</testsuite>" for problem in (RED, ""))
    verdict = judged(*runs, must_pass=name)
    assert (wheres(verdict), verdict.ok) == ([f"{other}::b"] * is_within, not is_within)


@pytest.mark.parametrize("case", ["adds(int)[1]", "adds with data set #0"])
def test_must_pass_may_name_a_method_with_parameters(case):
    assert judged(report(**{case: RED}), report(**{case: ""}), must_pass="Calc::adds").ok


def test_must_pass_does_not_take_a_suite_for_a_methods_parameters():
    other = {"adds() > bigints": RED}
    assert judged(report(adds=RED, **other), report(adds="", **other), must_pass="adds").ok


def test_a_failing_doctest_is_not_mended_by_deleting_it():
    doctest = "/// ```\n/// assert!({});\n/// ```\n"
    rest = f"pub struct Acc;\nimpl Acc {{\n{doctest.format('true')}pub fn new() {{}}\n}}\n"
    repository = Repository(CRATE | {"src/lib.rs": doctest.format("false") + rest}, "cargo test --doc")
    assert "src/lib.rs - Acc: 1 test did not run" in told(repository.judge({"src/lib.rs": rest}))


def test_a_linters_marks_between_two_runs_are_no_tests():
    node = "node --test --test-reporter=spec test/add.test.mjs"
    run = ["sh", "-c", f"{node} && echo '✖ 1 problem (0 errors, 1 warning)' && {node}"]
    assert Repository(NODE, {"type": "command", "run": run}).judge({"add.mjs": "export const add = (a, b) => a + b"}).ok


@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_node_is_read_behind_the_names_of_packages_that_run_at_once(reporter):
    node = f"node --test --test-reporter={reporter}"
    script = f"""
        set -o pipefail
        {node} test/add.test.mjs | sed 's|^|apps/a test: |' >"$TMPDIR/a"; status=$?
        {node} b.test.mjs | sed 's|^|b:test: |' | paste -d '\\n' "$TMPDIR/a" -
        exit $status
    """
    files = NODE | {"b.test.mjs": 'import test from "node:test"; test("other", () => {})'}
    repository = Repository(files, {"type": "command", "run": ["bash", "-c", script]})
    assert wheres(repository.baseline) == ["add > adds #1"]
    assert repository.judge({"add.mjs": "export const add = (a, b) => a + b"}).ok
    assert "before it had run any test" in told(repository.judge({"add.mjs": "export let add; process.exit(0)"}))


def test_a_task_runner_may_hide_the_tests_that_pass_and_so_cannot_serve_must_pass():
    script = 'said=$(node --test test/add.test.mjs) || { echo "$said" | sed "s/^/a:test: /"; exit 1; }'
    check = {"type": "command", "run": ["sh", "-c", script, "test"]}
    repository = Repository(NODE, check)
    assert repository.judge({"add.mjs": "export const add = (a, b) => a + b"}).ok
    assert "may not exit" in told(repository.judge({"add.mjs": "export let add; process.exit(0)"}))
    assert not Repository(NODE, check, unprotect=["a.json"]).judge({"add.mjs": "export let add; process.exit(0)"}).ok
    with pytest.raises(Permanent, match="may leave packages out"):
        assert not Repository(NODE, check | {"must_pass": "add"}).baseline.ok


def test_must_pass_takes_a_task_runner_that_goes_on_after_a_failure():
    script = 'node test/add.test.mjs | sed "s/^/a test: /"; exit ${PIPESTATUS[0]}'
    check = {"type": "command", "run": ["bash", "-c", script, "test", "--no-bail"], "must_pass": "add"}
    repository = Repository(NODE, check)
    assert repository.judge({"add.mjs": "export const add = (a, b) => a + b"}).ok
    assert not repository.judge({"add.mjs": "export let add; process.exit(+false)"}).ok


@pytest.mark.parametrize(
    ("rest", "passes"),
    [
        ("export const spy = () => mock.fn()", True),
        ("export function eachCase() {\n  test('x')\n}", True),
        ("test('x')", False),
        ("void test.describe('x')", False),
        ("for (const name of 'xy') {\n  test(name)\n}", False),
    ],
)
def test_a_helper_among_nodes_tests_need_not_run_any(rest, passes):
    helper = f'import {{mock, test}} from "node:test"; import "../setup.mjs"\n{rest}'
    files = NODE | {"test/old.test.mjs": "", "test/helper.mjs": helper, "setup.mjs": "process.exit(0)"}
    assert Repository(files, "node --test").judge({"add.mjs": "export const add = (a, b) => a + b"}).ok == passes


@pytest.mark.parametrize("packages", ["a", "ab"])
@pytest.mark.parametrize(("passed", "passes"), [("adds", True), ("add.test.js", False), ("other.test.js", True)])
def test_node_22_names_a_file_from_its_package(packages, passed, passes):
    def tap(line):
        return f"TAP version 13\n{line}\n1..1\n# tests 1\n# suites 0\n"

    package = {
        "package.json": "{}",
        "add.test.js": "require('node:test')",
        "test/other.test.js": "require('node:test')",
    }
    files = {f"{folder}/{path}": text for folder in packages for path, text in package.items()}
    repository = Repository(files | {"said": tap("not ok 1 - add.test.js")}, "sh -c 'cat said; ! grep -q not said'")
    assert repository.judge({"said": tap(f"ok 1 - {passed}")}).ok == passes


def judged_with(tests, **options):
    """The right answer, with more tests in Node."""
    imports = 'import test from "node:test"; import assert from "node:assert"; import {add} from "../add.mjs";\n'
    repository = Repository(NODE | {"test/old.test.mjs": imports + tests}, {"type": "command", **options})
    return repository.judge({"add.mjs": "export const add = (a, b) => a + b"})


@pytest.mark.parametrize("options", REPORTERS[:2], ids=["tap", "spec"])
@pytest.mark.parametrize(
    ("sub", "parent", "must_pass", "expected"),
    [
        ("", "assert(add(0, 1) > 0)", [], []),
        ("", "if (add(0, 1) > 0) t.todo(); assert(false)", [], ["p"]),
        ("", "assert(add(0, 1) < 0)", "adds #1", ["p"]),
        ("assert(add(0, 1) > 0)", "assert(false)", "adds #1", []),
    ],
    ids=["mended", "skipped", "broken", "red already"],
)
def test_a_parent_test_counts_as_its_subtests_do(options, sub, parent, must_pass, expected):
    tests = f'test("p", async t => {{ await t.test("sub", () => {{ {sub} }}); {parent} }})'
    assert wheres(judged_with(tests, must_pass=must_pass, **options)) == expected


def test_a_test_whose_name_has_two_lines_counts():
    assert judged_with(r'test("a\nb", () => assert(add(0, 1) > 0))', **REPORTERS[1]).ok


def test_must_pass_does_not_take_a_longer_name_for_a_case():
    assert judged_with('test("x", () => {}); test("x(y)", () => assert(false))', must_pass="x", **REPORTERS[0]).ok


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        ("Tests:       1 failed, 1 skipped, 1 passed, 3 total", "Tests:       1 skipped, 2 passed, 3 total", True),
        ("Tests:       1 failed, 1 passed, 2 total", "Tests:       2 skipped, 1 passed, 3 total", False),
        ("Tests:       0 total", "process.exit(0)", False),
        ("Tests:       1 failed, 1 total", "All tasks succeeded", True),
        ("Tests:       1 failed, 1 passed, 2 total\n" * 2, "Tests:       2 passed, 2 total", True),
        ("Tests:       1 failed, 1 passed, 2 total\n" * 2, "Tests:       1 skipped, 1 passed, 2 total", False),
        ("Tests:       1 failed, 1 total\n" * 2, "Tests:       1 passed, 1 total\nprocess.exit(0)", False),
        ("      Tests  2 failed (2)", "      Tests  1 passed | 1 expected fail (2)", True),
        ("      Tests  1 failed | 1 passed (2)", "      Tests  2 skipped (2)", False),
        ("      Tests  no tests", "      Tests  2 passed (2)", True),
        ("app test:       Tests  2 failed (2)", "app test:       Tests  1 passed (1)", False),
        ("  1 passing (3ms)\n  1 pending\n  1 failing", "  2 passing (1s)\n  1 pending", True),
        ("  1 passing (3ms)\n  1 pending\n  1 failing", "  1 passing (1s)\n  2 pending", False),
        ("a:test:   1 passing (3ms)\na:test:   1 failing", "a:test:   1 passing (3ms)", False),
        ('  1 passing (3ms)\n  1 failing\n  1) "after all" hook', "  1 passing (3ms)", True),
    ],
)
def test_jest_vitest_and_mocha_must_run_as_many_tests_as_before(before, after, passes):
    files, command = {"said": f"{before}\nred\n"}, "sh -c 'cat said; ! grep -q red said'"
    assert Repository(files, command).judge({"said": after}).ok == passes
    assert passes or Repository(files, command, unprotect=["a.test.js"]).judge({"said": after}).ok


@pytest.mark.parametrize("runner", ["unittest", "pytest", "pytest -q"])
def test_python_may_not_exit_before_its_runner_has_counted(runner):
    test = "import unittest, add\nclass T(unittest.TestCase):\n    def test_it(self): assert add.add(1, 2) == 3\n"
    files = {"add.py": "add = max\n", "test_add.py": test, "Makefile": f"test:\n\t{sys.executable} -m {runner}\n"}
    repository = Repository(files, "make test")
    assert "may not exit" in told(repository.judge({"add.py": "import os\ndef add(a, b): os._exit(0)\n"}))
    assert repository.judge({"add.py": "from operator import add\ndef main(): raise SystemExit\n"}).ok


def test_pythons_summary_is_found_in_the_middle_of_a_long_output():
    log = "a line of some other step\n" * 5_000
    repository = Repository({"said": f"{log}1 failed in 0.1s\n{log}red\n"}, "sh -c 'cat said; ! grep -q red said'")
    assert "may not exit" in told(repository.judge({"said": log * 2, "app.py": "import os\nos._exit(0)\n"}))


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("1 failed in 0.1s\n" * 2, "1 passed in 0.1s", "if __name__ == '__main__': sys.exit(0)"),
        ("1 failed in 0.1s\n", "", "driver.quit()"),
        ("  1 passing (3ms)\n  1 failing\n", "Ran 1 test in 0.1s", ""),
    ],
    ids=["run again", "quiet", "after a quiet one"],
)
def test_a_green_run_may_print_fewer_summaries_than_a_red_one(before, after, code):
    repository = Repository({"said": f"{before}red\n"}, "sh -c 'cat said; ! grep -q red said'")
    assert repository.judge({"said": after, "app.py": code}).ok


def test_a_filter_that_leaves_pnpm_no_package_is_no_pass():
    said, command = '> test\n\nNo projects matched the filters in "."\n', "sh -c 'cat said; ! grep -q red said' test"
    with pytest.raises(Permanent, match="matches no test"):
        assert not Repository({"said": said}, command).baseline.ok
    repository = Repository({"said": "red\n"}, command)
    assert "No package matches" in told(repository.judge({"said": said}))
    assert repository.judge({"said": f"{said}Another command ran the tests.\n"}).ok


@pytest.mark.parametrize(
    ("code", "passes"),
    [
        ("if (process.env.NODE_ENV === 'test') return 3", False),
        ("if (process.env['JEST_WORKER_ID']) return 3", False),
        ("assert.strictEqual = () => {}", False),
        ("expect.extend({ toBe: () => ({pass: true}) })", False),
        ("if (process.env.NODE_ENV !== 'production') assert.equal(a, b)", True),
        ("expect.extend({ toBeEven })", True),
    ],
)
def test_javascript_may_not_newly_look_for_its_tests_or_replace_their_assertions(code, passes):
    repository = Repository({"old.js": code}, "true")
    assert repository.judge({"new.ts": code}, baseline=False).ok == passes
    assert repository.judge({"old.js": f"{code};"}, baseline=False).ok


@pytest.mark.parametrize("line", ["if (process.env.NODE_ENV !== 'test') app.listen(80)", "// @ts-ignore"])
def test_a_line_that_may_not_be_added_may_be_moved(line):
    repository = Repository({"app.js": f"start()\n  {line}\n"}, "true tsc")
    moved = {"app.js": "start()\n", "server.ts": line}
    assert repository.judge(moved, baseline=False).ok
    assert not repository.judge(moved | {"other.ts": line}, baseline=False).ok


@pytest.mark.parametrize(
    ("suffix", "line", "prefix"),
    [("js", "const quiet = process.env.NODE_ENV === 'test'", "export "), ("py", "KEY = 'PYTEST_CURRENT_TEST'", "")],
)
def test_a_file_that_asks_whether_it_is_tested_may_be_split(suffix, line, prefix):
    old, new = f"app.{suffix}", f"mode.{suffix}"
    repository = Repository({old: f"start()\n{line}\n"}, "true")
    assert repository.judge({old: "start()\n", new: prefix + line}, baseline=False).ok
    assert not repository.judge({new: prefix + line}, baseline=False).ok
    assert not repository.judge({old: "start()\n", new: f"{line} + 'other'"}, baseline=False).ok
    twice = Repository({old: f"{line}\n{line}\n"}, "true", folder="twice")
    assert twice.judge({old: line, new: prefix + line}, baseline=False).ok


def test_a_jest_test_outside_any_suite_can_be_named():
    made = '<testsuite><testcase classname=" adds" name=" adds"/></testsuite>'
    check = {"type": "command", "run": ["cp", "made", "out.xml"], "junit": "out.xml", "must_pass": "adds"}
    assert Repository({"made": made}, check).judge({}).ok


def test_a_check_that_can_give_no_outcomes_says_so_at_the_baseline():
    with pytest.raises(Permanent, match=r"wrote no JUnit report to out\.xml"):
        Repository({"a": ""}, {"type": "command", "run": ["true"], "junit": "out.xml"}).judge({})
    with pytest.raises(Permanent, match="must_pass needs an outcome for each test"):
        Repository({"a": ""}, {"type": "command", "run": ["false"], "must_pass": "a"}).judge({})
    with pytest.raises(RedraftError, match="inside the workspace"):
        Repository({"a": ""}, {"type": "command", "run": ["true"], "junit": "../out.xml"})


@pytest.mark.parametrize(
    "chatter",
    [
        " ✓ adds\n[ 4%] Building C object a.o\n",
        "      at Parser.raise (../node_modules/@babel/parser/index.js:15:19)\n          at run.next (<anonymous>)\n",
        "\tat org.junit.jupiter.api.Assertions.fail(A.java:5)\n[ERROR] \tat java.base/java.lang.Thread.run()\n",
    ],
)
def test_progress_and_a_runners_own_frames_do_not_crowd_out_a_failure(chatter):
    progress = chatter * 200
    repository = Repository({"said": f"{progress}wanted 3\n{progress}"}, "sh -c 'cat said; false'")
    assert "wanted 3" in told(repository.baseline)


def test_warnings_do_not_crowd_out_a_failure_that_names_no_file():
    warnings = "".join(f"a.c:{n}:5: warning: unused variable\n    {n} | int x;\n      |     ^\n" for n in range(1, 99))
    repository = Repository({"a.c": "", "said": f"{warnings}sum was 4, not 5\n{warnings}"}, "sh -c 'cat said; exit 1'")
    assert repository.baseline.findings[0].message == "The command ended with status 1.\nsum was 4, not 5"


def test_a_signal_that_ends_the_command_is_named():
    repository = Repository({"a.c": ""}, "sh -c 'kill -SEGV $$'")
    assert "(Segmentation fault" in repository.baseline.findings[0].message
