"""`must_pass`: the tests that it names must pass, and so must those that passed before. Others may stay red."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from redraft.checks.context import CheckContext
from redraft.schemas.errors import Permanent
from redraft.schemas.signal import Finding

# Where a suite's name ends within its test's.
SUITE_JOINT = r" > |/"
# Of the files that runners name tests by. Any other last part, as in `tests.api`, is a module.
_SUFFIX = r"py|[cm]?[jt]sx?|rs|go|rb|php|lua|dart|exs|sh|bats|c|cc|cpp|md|rst|txt"
# The rest of the name of a class or module within the named one.
_NESTED = rf"\$[^:]*::|(?:\.\w+)*\.(?!(?:{_SUFFIX})::)\w+(?:\$[^:]*)?::"


class Outcomes(NamedTuple):
    """Of one run, whoever ran it."""

    tests: Collection[str]
    passed: Collection[str]
    # Each names its test, or a file that could not be loaded, as `where`.
    failures: list[Finding]
    # By test, where the runner says.
    files: Mapping[str, str]
    # Whether the runner may stop at its first failure, and give no sign of the tests after it.
    may_stop_early: bool = False

    @property
    def ran(self) -> set[str]:
        return {*self.passed, *(failure.where or "" for failure in self.failures)}

    @property
    def facts(self) -> dict[str, Any]:
        failed = [failure.where or "" for failure in self.failures]
        return {"passed": sorted(self.passed), "failed": {test: self.files.get(test) for test in failed}}


class Triage(NamedTuple):
    # The failures that count.
    findings: list[Finding]
    still_failing: list[str]
    flaky: list[str]


def triage(context: CheckContext, names: list[str], run: Outcomes, run_again: Callable[[], Outcomes]) -> Triage:
    """Without `names`, every failure counts."""
    if not names:
        return Triage(list(run.failures), [], [])
    files = {**context.baseline_facts.get("failed", {}), **run.files}
    broken = set() if context.is_baseline else _broken(run, context.baseline_facts)
    # The whole command again: a test that the answer breaks through another would pass alone.
    flaky = broken.intersection(run_again().passed) if broken else set()

    was_red = _was_red(run, context.baseline_facts)
    findings, still_failing = [], []
    for failure in run.failures:
        if (test := failure.where or "") in flaky:
            continue
        if test in broken:
            findings.append(_with_note(failure, "This test passed before."))
        elif is_named(test, names, files):
            findings.append(failure)
        elif not was_red(test):
            findings.append(_with_note(failure, "The original code never got as far as this test, so it must pass."))
        else:
            still_failing.append(test)
    if not findings:
        unmet = (name for name in names if not any(_covers(name, test, files) for test in {*run.passed, *flaky}))
        findings = [_not_run(context, name, run, files) for name in unmet]
    return Triage(findings, list(dict.fromkeys(still_failing)), sorted(flaky))


def is_named(test: str, names: list[str], files: Mapping[str, str | None]) -> bool:
    """A file that failed as a whole is, if one of its tests is."""
    return any(_covers(name, test, files) or _covers(test, name, files) for name in names)


def prefixes(tests: Iterable[str], joints: str) -> set[str]:
    """Each test's id, up to each match of the pattern."""
    return {test[: joint.start()] for test in tests for joint in re.finditer(joints, test)}


def _was_red(run: Outcomes, baseline: dict[str, Any]) -> Callable[[str], bool]:
    """For a test that fails now and did not pass before: whether the baseline shows that it would have failed."""
    failed: dict[str, str | None] = baseline.get("failed", {})
    if baseline.get("cut_short"):
        return failed.__contains__
    # The test is new, or else nothing had built.
    if not (run.may_stop_early and (failed or baseline.get("passed"))):
        return lambda _: True
    renamed = set(map(_function, failed.keys() - run.ran))
    files = {failed[name] for name in failed.keys() - baseline.get("ran", [])} - {None}
    # A parent is not listed while one of its subtests fails.
    parents = prefixes(failed, SUITE_JOINT)

    def was_red(test: str) -> bool:
        around = prefixes([test], r"::| > |[./$]|$")
        is_related = test in parents or _function(test) in renamed or run.files.get(test) in files
        return is_related or bool(around & failed.keys())

    return was_red


def _with_note(failure: Finding, note: str) -> Finding:
    return failure.model_copy(update={"message": f"{failure.message}\n{note}"})


def _broken(run: Outcomes, baseline: dict[str, Any]) -> set[str]:
    before = set(baseline.get("passed", []))
    # A case's name may hold a value that the answer has changed, so cases are also counted.
    lost = Counter(map(_function, before)) - Counter(map(_function, run.passed))
    failed = {failure.where or "" for failure in run.failures} - baseline.get("failed", {}).keys()
    # A file that no longer loads takes its tests with it.
    return {test for test in failed if test in before or _function(test) in lost or test not in run.tests}


def _not_run(context: CheckContext, name: str, run: Outcomes, files: Mapping[str, str | None]) -> Finding:
    is_known = any(_covers(name, test, files) for test in run.tests)
    all_were_loaded = run.tests and all(failure.where in run.tests for failure in run.failures)
    if context.is_baseline and all_were_loaded and not (is_known or context.job.unprotect):
        raise Permanent(f"must_pass: {name!r} names no test that the check runs; one is called {min(run.tests)!r}")
    return Finding(where=name, message=f"This must pass, and it {'was skipped' if is_known else 'did not run'}.")


def _covers(name: str, test: str, files: Mapping[str, str | None]) -> bool:
    """A name is a test's whole id, some whole parts of it, or its file or folder."""
    name = name.removeprefix("./").rstrip("/")
    # Maven lists the parameters of a class's method. Any other bracket is part of another test's name.
    parameters = r"|\([^()]*\)(?:$|\[)" * ("::" in test)
    # jest-junit puts a space before the name of a test that is in no suite.
    pattern = rf"(?:^ ?|::| > ){re.escape(name)}(?:$|::| > |[/\[]| with data set |{_NESTED}{parameters})"
    return bool(name) and any(name in text and re.search(pattern, text) for text in (test, files.get(test) or ""))


def _function(test: str) -> str:
    return re.sub(r"\[[^:]*\]$", "", test)
