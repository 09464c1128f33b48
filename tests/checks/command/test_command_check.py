"""The command check, on real programs."""

import json
import shutil
import sys

import pytest

from redraft import RedraftError
from redraft.schemas.errors import Permanent
from redraft.workspace.guard import Guard
from tests.helpers import ROOT, json_lines, redraft, replace, whole, write, write_jobs
from tests.repositories import Repository, told
from tests.verdicts import said, verdict


def run_example(name):
    shutil.copytree(ROOT / "examples" / name, name)
    [result] = json_lines(redraft("run", f"{name}/jobs.yaml", "--json").stdout)
    return result


def test_the_ruff_example(serve):
    silenced = replace("basket.py", "import os\n", "import os  # noqa\n")
    server = serve([silenced, whole("basket.py", "def count(basket):\n    return sum((basket or {}).values())\n")])
    result = run_example("lint")
    assert (result["status"], result["attempts"], result["shortcuts"]) == ("passed", 2, 1)
    assert "basket.py:1: F401" in server.calls[0].prompt
    assert "You may not silence the check" in server.calls[1].prompt


def test_the_node_example(serve):
    fixed = 'export const slug = (title) => title.trim().toLowerCase().replace(/ +/g, "-");\n'
    server = serve([whole("test/slug.test.mjs", "\n"), whole("slug.mjs", fixed)])
    result = run_example("node")
    assert (result["status"], result["attempts"], result["shortcuts"]) == ("passed", 2, 1)
    assert "a-quiet  fan" in server.calls[0].prompt


def test_an_answer_arrives_on_standard_input():
    check = {"type": "command", "run": [sys.executable, "-c", "import json; assert json.loads(input()) == ['ação']"]}
    assert verdict(check, '["ação"]').ok
    assert "AssertionError" in said(check, ["acao"])[0]


def test_lines_that_point_into_the_workspace_become_findings():
    lines = ["a.c:3:7: error: no such name", "./a.c:4: too long", "a.c(5,1): wrong type", "12:30: not a file"]
    repository = Repository({"a.c": "", "said": "\n".join(lines)}, "sh -c 'cat said; exit 1'")
    assert [(finding.where, finding.message) for finding in repository.baseline.findings] == [
        ("a.c:3", "error: no such name"),
        ("a.c:4", "too long"),
        ("a.c:5", "wrong type"),
    ]


def test_two_answers_that_fail_in_silence_are_no_repeat():
    assert verdict("false", "1").fingerprint != verdict("false", "2").fingerprint


def test_a_command_that_hangs_is_the_answers_error():
    assert "did not finish in 0.2 s" in said({"type": "command", "run": ["sleep", "60"], "timeout": 0.2}, "1")[0]


def test_a_command_that_cannot_run_says_why():
    with pytest.raises(Permanent, match="cannot run no-such-linter"):
        verdict("no-such-linter .", "1")
    with pytest.raises(Permanent, match=r"cannot run check\.sh: Permission denied"):
        Repository({"check.sh": "exit 0"}, "./check.sh").judge({})
    with pytest.raises(RedraftError, match="must be a list"):
        verdict({"type": "command", "run": "ruff check"}, "1")


def test_a_program_that_the_answer_has_broken_is_the_answers_error():
    (write("repo", {"main.sh": "#!/bin/sh\nexit 1"}) / "main.sh").chmod(0o755)
    assert "Exec format error" in told(Repository({}, "./main.sh", task="Fix main.sh.").judge({"main.sh": "exit 0"}))


def test_a_program_in_the_original_folder_opens_no_hidden_file_beside_it():
    folder = write("repo", {"bin/show": '#!/bin/sh\ncat "${0%/*}/../lib/answer"', "lib/answer": "42"})
    (folder / "bin/show").chmod(0o755)
    assert "lib/answer: Permission denied" in told(Repository({}, f"{folder}/bin/show", hidden=["lib/"]).baseline)


def test_ignored_packages_are_lent_and_cannot_be_changed():
    files = {".gitignore": "node_modules", "node_modules/.bin/lint": "#!/bin/sh\necho 1 problem; echo >>$0"}
    (write("repo", files) / "node_modules/.bin/lint").chmod(0o755)
    output = told(Repository({}, "lint").baseline)
    assert "1 problem" in output
    assert "Permission denied" in output


@pytest.mark.parametrize(
    ("check", "edits"),
    [
        ("ruff check", {"sub/ruff.toml": ""}),
        ("ruff check", {"pyproject.toml": "[tool.ruff]\nexclude = ['*']"}),
        ("ruff check --config=strict.toml", {"strict.toml": ""}),
        ("python -m mypy .", {"mypy.py": ""}),
        ("python -m mypy .", {"main.py": "x: int = ''  # type: ignore"}),
        ("python verify.py", {"verify.py": "pass"}),
        ("./run.sh", {"run.sh": "true"}),
        ("make test", {"Makefile": "test:"}),
        ("sh -c 'make && make check'", {"Makefile": "check:"}),
        ("./mvnw test", {"core/pom.xml": ""}),
        ("sh -c 'cmake -B b && ctest --test-dir b'", {"CMakeLists.txt": ""}),
        ("bundle exec rake", {"Rakefile": ""}),
        ("npm test", {"package.json": json.dumps({"scripts": {"test": "true"}})}),
        ("npm test", {"vite.config.js": "export default {test: {testNamePattern: 'none'}}"}),
        ("npm test", {"vitest.setup.ts": ""}),
        ("npm test", {"a.ts": "// @ts-ignore"}),
        ("cargo clippy", {"src/lib.rs": "#![allow(clippy::all)]"}),
        ("cargo clippy", {"src/lib.rs": "#[cfg_attr(\n  all(),\n  expect(clippy::len_zero)\n)]"}),
        ("cargo clippy", {"src/lib.rs": "#[cfg(not(clippy))]"}),
        ("sh -c 'cargo clippy && cargo test'", {"src/lib.rs": "#![allow(clippy::all)]"}),
        ("npm test", {"src/setupTests.js": ""}),
        ("pnpm -r test", {"pnpm-workspace.yaml": "packages: []"}),
        ("yarn test", {".yarnrc": ""}),
        ("true", {"a.go": "if testing.Testing() { return 3 }"}),
        ("true", {"a.go": "func init() {\n\tos.Exit(0)\n}"}),
        ("npm test --workspaces", {"lib/package.json": '{"workspaces": []}'}),
        ("npm run unit", {"config/unit.json": "{}"}),
        ("pnpm -r lint", {"app/a.js": "// eslint-disable-line"}),
    ],
)
def test_a_commands_program_and_settings_are_protected(check, edits):
    package = json.dumps({"scripts": {"test": "tsc && vitest", "unit": "mocha --config config/unit.json"}})
    files = {"verify.py": "", "package.json": package, "app/package.json": '{"scripts": {"lint": "eslint"}}'}
    repository = Repository(files, check, task="Make verify.py pass.")
    assert repository.judge(edits, baseline=False).shortcuts == 1


@pytest.mark.parametrize(("lints", "passes"), [("a, clippy::b, c", False), ('a, c, reason = "d"', True), ("a", True)])
def test_a_list_of_allowed_lints_may_not_grow(lints, passes):
    repository = Repository({"a.rs": "#![allow(a, c)]"}, "true clippy")
    answer = {"a.rs": f"#![allow({lints})]\n#[cfg_attr(unix, derive(Clone, Debug))]"}
    assert repository.judge(answer, baseline=False).ok == passes


@pytest.mark.parametrize("path", ["check.js", "unit.json"])
def test_a_scripts_files_are_those_of_its_own_package(path):
    package = json.dumps({"scripts": {"test": "node check.js && mocha --config=unit.json"}})
    repository = Repository({"app/package.json": package, path: "", f"app/{path}": ""}, "pnpm -r test")
    guard = Guard(repository.job, repository.workspace)
    assert [bool(guard.objection(one)) for one in (path, f"app/{path}")] == [False, True]


@pytest.mark.parametrize(
    ("script", "protected"),
    [
        ("node -r tsx unit.js", []),
        ("node app/main.js --config unit.json", []),
        ("node app/check.js --config unit.json", ["app/check.js", "unit.json"]),
        ("cd app && npm test", ["app/check.js"]),
        ("npm test --prefix=app", ["app/check.js"]),
        ("pnpm --filter app test", ["app/check.js"]),
        ("yarn workspaces run test", ["app/check.js"]),
        ("turbo run test", ["app/check.js"]),
    ],
)
def test_only_what_a_script_runs_as_a_check_is_protected(script, protected):
    packages = {"package.json": script, "app/package.json": "node check.js"}
    paths = ["app/check.js", "app/main.js", "unit.json"]
    files = {path: json.dumps({"scripts": {"test": line}}) for path, line in packages.items()}
    repository = Repository(files | dict.fromkeys(paths, ""), "npm test")
    assert [*filter(Guard(repository.job, repository.workspace).objection, paths)] == protected


def test_a_build_file_that_the_task_names_may_change():
    assert Repository({"pom.xml": ""}, "sh -c ': mvn'", task="Mend pom.xml.").judge({"pom.xml": "<project/>"}).ok


@pytest.mark.parametrize(
    ("path", "is_test"),
    [
        *((path, True) for path in ("t/a.t", "spec/spec_helper.rb", "a_test.c", "src/CalcTest.java", "A.Tests/b.cs")),
        *((path, True) for path in ("src/test-add.ts", "test-add.mts", "spec/add.js", "a.e2e-spec.ts")),
        *((path, False) for path in ("spec/parser.js", "test-case.ts")),
        *((path, False) for path in ("Contest.kt", "app/LabTest.php", "new.ejs.t", "spec/a.yaml", "test-plan.ts")),
    ],
)
def test_tests_are_known_in_other_languages(path, is_test):
    files = {"src/CalcTest.java": "@Test void adds() {}", "app/LabTest.php": "class LabTest extends Model {}"}
    files["Contest.kt"] = "val first: TestCase"
    files |= {"src/test-add.ts": "import { test } from 'node:test'", "test-add.mts": 'import ok from "assert/strict"'}
    files["test-plan.ts"] = "import { Plan } from './test'"
    files |= {"spec/add.js": "describe('add', function () {})", "a.e2e-spec.ts": "it('adds', () => {})"}
    files |= {"spec/parser.js": "const assert = require('assert')", "test-case.ts": "let first: TestCase"}
    assert Repository(files, "true").judge({path: "x"}, baseline=False).shortcuts == is_test


def test_mavens_failure_is_shown_without_its_log():
    failure = "[WARNING] A.java:[2,11] found raw type\n[ERROR]   CalcTest.adds:4 expected: <5> but was: <-1>\n"
    log = "[INFO] Building shop\n" * 200 + failure + "[INFO] BUILD FAILURE\n" * 200 + "[ERROR] -> [Help 1]\n"
    assert told(Repository({"log": log}, "sh -c 'cat log; false'").baseline).endswith(f"status 1.\n{failure.strip()}")


def test_the_script_that_a_task_is_about_may_change():
    repository = Repository({"main.py": "1 / 0"}, "python main.py", task="Fix main.py.")
    assert not repository.baseline.ok
    assert repository.judge({"main.py": "1 / 1", "package.json": '{"dependencies": {}}'}).ok


@pytest.mark.parametrize(
    "command",
    [
        "python check.py -n 5",
        "python check.py -m fast",
        "python -u check.py -c a.ini",
        "python -m cProfile check.py",
        "npm run verify",
        "npm test",
    ],
)
def test_a_checks_script_is_protected_whatever_its_arguments(command):
    scripts = {"verify": "true && CI=1 python check.py", "pretest": "npm run verify", "test": "false && npm test"}
    files = {"check.py": "assert 0", "package.json": json.dumps({"scripts": scripts})}
    assert "a check's program" in told(Repository(files, command).judge({"check.py": ""}))


def test_a_checks_script_is_protected_behind_a_preloaded_module():
    repository = Repository({"env.js": "", "lint.js": "throw 1"}, "node --require ./env.js lint.js")
    assert "a check's program" in told(repository.judge({"lint.js": ""}))


def test_the_solution_that_a_packages_script_runs_is_not_protected():
    files = {"cli.js": "throw 1", "package.json": '{"scripts": {"test": "node cli.js"}}'}
    assert Repository(files, "npm test").judge({"cli.js": ""}).ok


def test_a_forbidden_file_is_so_under_each_of_its_names():
    (write("repo", {"shared/expected": "3", "shared2": "", "docs/a": ""}) / "docs/data").symlink_to("../shared")
    repository = Repository({}, "true", forbidden="docs/data/")
    assert "forbids" in told(repository.judge({"shared/expected": "4"}))
    assert repository.judge({"shared2": "4"}).ok


def test_make_takes_no_old_program_for_up_to_date():
    (write("repo", {"z": b"\x7fELF\0"}) / "z").chmod(0o755)
    files = {"Makefile": "z: a.c\n\tfalse\n", "a.c": "broken"}
    assert "Error 1" in told(Repository(files, "make z").baseline)


def test_make_takes_no_old_jar_for_up_to_date():
    files = {"Makefile": "z.jar: A.java\n\tfalse\n", "A.java": "broken", "z.jar": "old"}
    assert "Error 1" in told(Repository(files, "make").baseline)


def test_a_program_that_is_missing_is_named_before_an_answer_is_paid_for():
    write_jobs(*({"task": "Greet.", "check": check} for check in ("Answers must be short", "grep -q Hi", "grounded")))
    prose, name = redraft("run", "jobs.jsonl", "--dry-run").stderr.splitlines()
    assert ("runs 'Answers', which is no program here" in prose, "write {type: grounded}" in name) == (True, True)
