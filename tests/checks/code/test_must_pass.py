"""`must_pass`: fix these, and break nothing."""

import pytest

from redraft.schemas.errors import Permanent
from tests.helpers import whole, write
from tests.repositories import Repository, told

CODE = "def add(a, b):\n    return a - b\n\ndef double(a):\n    return 2 * a\n"
MENDED = CODE.replace("a - b", "a + b")
FILES = {
    "calc.py": CODE,
    "test_add.py": "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    "test_aged.py": "def test_red():\n    assert False\n",
    "test_broken.py": "import absent_plugin\n",
    "test_double.py": "import calc\n\ndef test_double():\n    assert calc.double(2) == 4\n",
}


def check(*names, **options):
    return {"type": "pytest", "args": ["-x"], "must_pass": list(names), **options}


@pytest.mark.parametrize("name", ["test_add.py", "./test_add.py::test_add", "test_add"])
def test_other_red_tests_may_stay_red_and_are_listed(name):
    repository = Repository(FILES, check(name))
    assert [finding.where for finding in repository.baseline.findings] == ["test_add.py::test_add"]
    verdict = repository.judge({"calc.py": MENDED})
    assert (verdict.ok, verdict.still_failing) == (True, ["test_broken.py", "test_aged.py::test_red"])


def test_the_result_lists_them_too(serve, solve):
    server = serve([whole("calc.py", MENDED)])
    result = solve("Fix it.", workspace=write("repo", FILES), check=check("test_add.py"))
    assert (result.status, result.signal.still_failing) == ("passed", ["test_broken.py", "test_aged.py::test_red"])
    assert "so must every test that passes now: test_add.py." in server.calls[0].prompt


def test_what_passed_must_still_pass():
    verdict = Repository(FILES, check("test_add.py")).judge({"calc.py": MENDED.replace("2 * a", "3 * a")})
    assert [finding.where for finding in verdict.findings] == ["test_double.py::test_double"]
    assert "This test passed before." in told(verdict)
    assert not verdict.flaky


@pytest.mark.parametrize("fault", ["while True: pass", "__import__('os').abort()"])
def test_what_a_baseline_never_reached_must_pass(fault):
    files = {name: FILES[name] for name in ("test_add.py", "test_double.py")}
    files |= {"calc.py": CODE.replace("return a - b", fault), "test_a.py": FILES["test_aged.py"]}
    repository = Repository(files, check("test_add.py", timeout=5))
    verdict = repository.judge({"calc.py": MENDED.replace("2 * a", "3 * a")})
    assert [finding.where for finding in verdict.findings] == ["test_double.py::test_double"]
    assert "never got as far" in told(verdict)
    verdict = repository.judge({"calc.py": MENDED})
    assert (verdict.ok, verdict.still_failing) == (True, ["test_a.py::test_red"])


def test_after_a_crash_at_import_every_test_must_pass():
    files = {name: FILES[name] for name in ("test_add.py", "test_double.py")} | {"calc.py": "import os; os.abort()"}
    verdict = Repository(files, check("test_add.py")).judge({"calc.py": MENDED.replace("2 * a", "3 * a")})
    assert [finding.where for finding in verdict.findings] == ["test_double.py::test_double"]


def test_a_file_that_no_longer_loads_has_broken():
    files = FILES | {"test_double.py": "from calc import double\n\ndef test_double():\n    assert double(2) == 4\n"}
    verdict = Repository(files, check("test_add.py")).judge({"calc.py": "def add(a, b):\n    return a + b\n"})
    assert [finding.where for finding in verdict.findings] == ["test_double.py"]


def test_a_case_that_breaks_under_a_new_name_has_broken():
    test = "import calc, pytest\n\n@pytest.mark.parametrize('n', [calc.double(2)])\ndef test_n(n):\n    assert n == 4\n"
    verdict = Repository(FILES | {"test_double.py": test}, check("test_add.py")).judge(
        {"calc.py": MENDED.replace("2 * a", "3 * a")}
    )
    assert [finding.where for finding in verdict.findings] == ["test_double.py::test_n[6]"]


def test_a_test_that_flips_when_it_is_run_again_is_flaky(monkeypatch, tmp_path):
    monkeypatch.setenv("REDRAFT_SANDBOX", "none")
    runs = tmp_path / "runs"
    flaky = (
        f"def test_flaky():\n    file = open({str(runs)!r}, 'a')\n    file.write('x')\n    assert file.tell() != 2\n"
    )
    verdict = Repository(FILES | {"test_flaky.py": flaky}, check("test_add.py")).judge({"calc.py": MENDED})
    assert (verdict.ok, verdict.flaky, runs.read_text()) == (True, ["test_flaky.py::test_flaky"], "xxx")


def test_a_named_test_in_a_file_that_does_not_load_counts():
    repository = Repository(FILES | {"calc.py": ""}, check("test_add.py::test_add"))
    assert "ImportError" in told(repository.baseline)
    assert repository.judge({"calc.py": MENDED}).ok


def test_a_named_test_that_is_skipped_has_not_passed():
    skipped = "import pytest\n\n@pytest.mark.skip\ndef test_add():\n    pass\n"
    assert "was skipped" in told(Repository(FILES | {"test_add.py": skipped}, check("test_add.py")).baseline)


SKIPPING = "from calc import add\nimport pytest\n\n@pytest.mark.skipif(add(0, 0) == 0, reason='')\ndef test_{}(): 0\n"
UNLOADED = {"calc.py": "typo", "test_add.py": FILES["test_add.py"]} | {f"test_{n}.py": SKIPPING.format(n) for n in "xy"}


def test_a_test_that_may_stay_red_may_be_skipped():
    assert Repository(UNLOADED, check("test_add.py")).judge({"calc.py": MENDED}).ok


def test_a_file_that_holds_a_named_test_may_not_be_skipped():
    skipping = "import calc, pytest\nif calc.add(0, 0) == 0: pytest.skip(allow_module_level=True)\ndef test_add(): 0\n"
    verdict = Repository(UNLOADED | {"test_x.py": skipping}, check("test_add")).judge({"calc.py": MENDED})
    assert "test_x.py: 1 test did not run" in told(verdict)


@pytest.mark.parametrize("names", [[], ["tests"]])
def test_the_other_skips_are_refused_by_name(names):
    files = {name if name == "calc.py" else f"tests/{name}": text for name, text in UNLOADED.items()}
    verdict = Repository(files, check(*names)).judge({"calc.py": MENDED})
    assert "2 tests did not run or were skipped: tests/test_x.py::test_x, tests/test_y.py::test_y." in told(verdict)


def test_a_name_that_means_no_test_is_an_error():
    with pytest.raises(Permanent, match=r"'test_ad' names no test.*test_add.py::test_add"):
        Repository(FILES | {"test_broken.py": ""}, check("test_ad")).judge({})


def test_it_does_not_excuse_hidden_tests():
    files = FILES | {"held/test_more.py": "from calc import add\n\ndef test_more():\n    assert add(2, 2) == 4\n"}
    repository = Repository(files, check("test_add.py", hidden_tests=["held/"]))
    assert "1 hidden test failed" in told(repository.judge({"calc.py": CODE.replace("a - b", "3")}))
    assert repository.judge({"calc.py": MENDED}).ok


# Fails a run as pytest-cov does.
THRESHOLD = """\
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    result = yield
    session.testsfailed += {}
    return result
"""


@pytest.mark.parametrize(("before", "passes"), [("", False), ("# untested\n", True)])
def test_a_red_test_hides_no_threshold_that_the_baseline_met(before, passes):
    files = {"conftest.py": THRESHOLD.format("'untested' in open('calc.py').read()"), "calc.py": CODE + before}
    assert Repository(FILES | files, check("test_add.py")).judge({"calc.py": f"{MENDED}# untested\n"}).ok == passes


# Keeps its options as pytest-cov does, from before any conftest.py is loaded.
WAIVING = """
def pytest_addoption(parser):
    parser.addoption("--no-cov-on-fail", action="store_true")

def pytest_load_initial_conftests(early_config):
    global options
    options = early_config.known_args_namespace
"""


def test_a_threshold_is_not_waived_for_a_red_test():
    plugin = THRESHOLD.format("'a + b' in open('calc.py').read() and not options.no_cov_on_fail") + WAIVING
    files = FILES | {
        "waiving.py": plugin,
        "pytest.ini": "[pytest]\naddopts = -p no:pytest_cov -p waiving --no-cov-on-fail",
    }
    assert "ended with status 1" in told(Repository(files, check("test_add.py")).judge({"calc.py": MENDED}))


def test_a_threshold_does_not_apply_to_the_hidden_tests_alone():
    files = FILES | {"conftest.py": THRESHOLD.format("session.items[0].name == 'test_double'")}
    repository = Repository(files, {"type": "pytest", "args": ["test_add.py"], "hidden_tests": ["test_double.py"]})
    assert repository.judge({"calc.py": MENDED}).ok
    assert "1 hidden test failed" in told(repository.judge({"calc.py": MENDED.replace("2 * a", "3 * a")}))


def test_a_missed_threshold_is_told_without_the_tests_that_may_stay_red():
    veto = "'a + b' in open('calc.py').read() and not print('FAIL Required test coverage of 90% not reached.')"
    verdict = Repository(FILES | {"conftest.py": THRESHOLD.format(veto)}, check("test_add.py")).judge(
        {"calc.py": MENDED}
    )
    assert told(verdict).endswith("status 1.\nFAIL Required test coverage of 90% not reached.")
