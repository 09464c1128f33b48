"""The test runners whose output gives an outcome for each test."""

import posixpath
import re
from itertools import chain

from redraft.checks.command import cargo, go, node
from redraft.checks.command.cases import Case, RunnerReport, with_unique_names
from redraft.workspace.files import Workspace
from redraft.workspace.npm import package_folders

_BY_PROGRAM = {"cargo": cargo, "go": go, "node": node}
_SOURCE = re.compile(r"\.(?:rs|go|[cm]?[jt]s)$")
_TEST = re.compile(r"^\s*#\[(?:\w+::)?test\b|^func Test(?!Main\()|[\"']node:test[\"']", re.MULTILINE)
_TEST_CALL = re.compile(r"^([ \t]*)(?:await |void )?(?:test\.)?(?:test|it|describe|suite)\(", re.MULTILINE)
_EXPORT = re.compile(r"^(?:export |module\.exports|exports\.)", re.MULTILINE)
# Jest's, Vitest's and Mocha's. In a workspace, pnpm and its like begin each line with its package.
_TOTALS = re.compile(
    r"^(\S+(?: \S+)?: |)((?:Tests: +| {6}Tests  )(?:\d+ .*|no tests)$"
    r"|  \d+ passing \(\w+\)(?:\n\1  \d+ (?:pending|failing))*)",
    re.MULTILINE,
)
_PYTHON_SUMMARY = re.compile(r"^Ran \d+ tests? in [\d.]+s|^(?:=+ )?\d+ (?:passed|failed|error).* in [\d.]+s", re.M)
_RAN = re.compile(r"(\d+) (passed|failed|expected fail|passing|failing)")
# Mocha counts these as failing, though they are no further tests.
_NO_TEST = re.compile(r'"(?:before|after) \w+" hook|done\(\) called multiple times|\bUncaught |global leak')


def with_report(command: list[str]) -> list[str] | None:
    """The command in the form in which it runs and names every test. None if it is no known runner's."""
    runner = _BY_PROGRAM.get(posixpath.basename(command[0]))
    return runner.with_report(command) if runner else None


def read(output: str, workspace: Workspace) -> RunnerReport | None:
    """By the output and not the command, which may be `npm test` or `make`, and may start several runners."""
    if not (reports := [report for runner in _BY_PROGRAM.values() if (report := runner.read(output, workspace))]):
        return None
    cases, finished, outputs, crashed, prefixed = zip(*reports, strict=True)
    return RunnerReport([*chain(*cases)], all(finished), next(filter(None, outputs), None), any(crashed), any(prefixed))


def totals(output: str) -> list[int]:
    """How many tests ran, by each run's closing lines."""
    unsure = "failing" if _NO_TEST.search(output) else None
    return [sum(int(n) for n, kind in _RAN.findall(line) if kind != unsure) for _, line in _TOTALS.findall(output)]


def has_python_summary(output: str) -> bool:
    """Those of unittest and pytest show only that a run came to its end: they may count subtests, or a nested run."""
    return bool(_PYTHON_SUMMARY.search(output))


def filters_all_out(command: list[str], output: str) -> bool:
    """Unless that is meant: `-run '^$'` is how Go is asked only to compile its tests."""
    is_meant = any("^$" in word for word in command)
    has_no_test = not is_meant and any(runner.filters_all_out(output) for runner in _BY_PROGRAM.values())
    return has_no_test or matches_no_package(output)


def matches_no_package(output: str) -> bool:
    """pnpm says so and ends with status 0."""
    said = [line for line in output.splitlines() if line and not line.startswith("> ")]
    return len(said) == 1 and said[0].startswith("No projects matched the filters")


def declares_tests(workspace: Workspace) -> bool:
    return any(_TEST.search(workspace.text(path) or "") for path in workspace.manifest if _SOURCE.search(path))


def tidied(report: RunnerReport, workspace: Workspace) -> RunnerReport:
    packages = [f"{folder}/" for folder in package_folders(workspace) if folder]
    return report._replace(cases=with_unique_names(_of_a_file(case, workspace, packages) for case in report.cases))


def _of_a_file(case: Case, workspace: Workspace, packages: list[str]) -> Case:
    """A runner reports a file under its own name when it has no test of that file to report."""
    name = case.name.rpartition("::")[2]
    # Since Node 22 that name starts from the package in which it ran, and several may have such a file.
    folders = ["", *packages] if _SOURCE.search(name) else [""]
    if not (files := [folder + name for folder in folders if folder + name in workspace.manifest]):
        return case
    file = files[0] if files[0] == name or len(files) == 1 else None
    # Else it is a helper or a plain script, which passes by ending.
    if case.outcome == "passed" and all(_has_node_tests(path, workspace.text(path) or "") for path in files):
        return Case(case.name, "failed", "This file ended before it had run any test.", file, is_group=True)
    return case._replace(file=file, is_group=case.outcome == "failed")


def _has_node_tests(path: str, text: str) -> bool:
    """A helper may declare tests too, but only inside a function that it exports."""
    indents = _TEST_CALL.findall(text)
    return "node:test" in text and bool(".test." in path or "" in indents or (indents and not _EXPORT.search(text)))
