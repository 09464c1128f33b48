"""What a test runner reports: an outcome for each test."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

Outcome = Literal["passed", "failed", "skipped"]


class Case(NamedTuple):
    name: str
    outcome: Outcome
    message: str = ""
    file: str | None = None
    # A file, suite or package that failed as a whole. Once it is mended, its tests are reported in its place.
    is_group: bool = False


class RunnerReport(NamedTuple):
    cases: list[Case]
    # Whether the runner came to its end.
    finished: bool = True
    # What the run printed, if that is not the output as it stands.
    output: str | None = None
    # Whether a failure kept later tests from running, though the runner came to its end.
    crashed: bool = False
    # Whether a task runner put packages' names before its lines. That may leave packages out, or hide those that pass.
    is_prefixed: bool = False


def with_unique_names(cases: Iterable[Case]) -> list[Case]:
    """Runners let two tests have one name."""
    seen, apart = Counter[str](), []
    for case in cases:
        seen[case.name] += 1
        apart.append(case._replace(name=f"{case.name}[{seen[case.name]}]") if seen[case.name] > 1 else case)
    return apart
