"""JUnit XML, which most test runners can write."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from redraft.checks.command import diagnostics
from redraft.checks.command.cases import Case, Outcome, RunnerReport

MAX_BYTES = 50 * 2**20

_NOT_RUN = ("notrun", "disabled")
# How runners name a failure that is no test's own.
_GROUP = re.compile(
    r'collection failure|Test suite failed to run|\[(?:build|setup) failed\]|"(?:before|after) \w+" hook'
)


def discard(folder: Path, pattern: str) -> None:
    """One that was there before the run, or that the answer wrote, proves nothing."""
    for file in _files(folder, pattern):
        file.unlink()


def read(folder: Path, pattern: str) -> RunnerReport | None:
    if not (files := _files(folder, pattern)):
        return None
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        return RunnerReport([_broken(pattern, f"it is larger than {MAX_BYTES >> 20} MB")])
    return RunnerReport([case for file in files for case in _cases(file, folder)])


def _files(folder: Path, pattern: str) -> list[Path]:
    """The worker reads them, and must not follow a check's link out of the copy."""
    return sorted(file for file in folder.glob(pattern) if file.resolve().is_relative_to(folder) and file.is_file())


def _cases(file: Path, folder: Path) -> Iterator[Case]:
    try:
        root = ElementTree.fromstring(file.read_bytes().replace(bytes(folder) + b"/", b"").lstrip())
    except (ParseError, ValueError, LookupError, OSError) as error:
        yield _broken(str(file.relative_to(folder)), str(error))
    else:
        # Mocha names the file on the suite.
        files = {case: suite.get("file") for suite in root.iter("testsuite") for case in suite}
        cases = list(root.iter("testcase"))
        teardowns = {case for test, case in pairwise(cases) if _is_teardown_of(test, case)}
        yield from (_case(case, case.get("file") or files.get(case)) for case in cases if case not in teardowns)


def _is_teardown_of(test: Element, entry: Element) -> bool:
    """pytest lists a failed test once more if its teardown fails too."""
    is_teardown = any(error.get("message", "").startswith("failed on teardown") for error in entry.findall("error"))
    return is_teardown and all(test.get(key) == entry.get(key) for key in ("classname", "name"))


def _case(element: Element, file: str | None) -> Case:
    name = "::".join(dict.fromkeys(filter(None, [element.get("classname"), element.get("name")])))
    problems = [*element.findall("failure"), *element.findall("error")]
    # GoogleTest marks a disabled test by its status alone.
    is_skipped = element.find("skipped") is not None or (not problems and element.get("status") in _NOT_RUN)
    outcome: Outcome = "skipped" if is_skipped else "failed" if problems else "passed"
    # All that CTest says of a failure is what the test printed.
    printed = diagnostics.gist(element.findtext("system-out", "")) if problems else ""
    told = ((problem.text or "").strip() or f"{problem.get('message', '')}\n{printed}" for problem in problems)
    message = "\n".join(told).strip()
    headings = [name, *(problem.get("message", "") for problem in problems)]
    is_group = outcome == "failed" and any(map(_GROUP.search, headings))
    return Case(name, outcome, message, file, is_group)


def _broken(path: str, why: str) -> Case:
    return Case(path, "failed", f"The JUnit report cannot be read: {why}.", is_group=True)
