"""A run's test results: which tests were due, and which of them neither ran nor had a reason not to."""

from collections import Counter
from functools import cached_property
from typing import Any

from redraft.checks.code import must_pass
from redraft.checks.context import CheckContext
from redraft.checks.pytest.record import RunRecord, Skip
from redraft.checks.pytest.source import TestSource


class TestResults:
    def __init__(self, context: CheckContext, record: RunRecord, baseline: dict[str, Any], names: list[str]):
        """`names` are those of `must_pass`."""
        self._context, self._record, self._names = context, record, names
        self._known: list[str] = baseline.get("tests", [])
        self._ran = set(baseline.get("ran", []))
        self._skipped = set(baseline.get("skipped", []))
        self._failed = set(baseline.get("failed", []))
        self._collected: list[str] = baseline.get("whole_files", [])
        self._sources: dict[str, TestSource] = {}

    @cached_property
    def due(self) -> list[str]:
        record = self._record
        # A case's name may hold a value that the answer has mended, so cases are counted rather than named.
        now, before = (Counter(map(_function, tests)) for tests in (record.tests, self._known))
        lost = [test for test in self._known if now[_function(test)] < before[_function(test)]]
        expected = dict.fromkeys([*record.tests, *lost, *record.skipped, *self._uncollected()])
        return [test for test in expected if test in record.passed or not self._is_excused(test)]

    @property
    def absent(self) -> list[str]:
        failed = {failure.where for failure in self._record.failures}
        return [test for test in self.due if test not in self._record.passed and test not in failed]

    def _uncollected(self) -> list[str]:
        if self._context.is_baseline:
            return []
        found = set(map(_function, self._record.found))
        passed_over = {
            *(test.partition("::")[0] for test in self._known),
            *self._collected,
            *self._context.answer.files,
        }
        unseen = [file for file in self._record.whole_files if file not in passed_over]
        written = [f"{file}::{name}" for file in unseen for name in self._source(file).tests()]
        return [test for test in written if test not in found]

    def _is_excused(self, test: str) -> bool:
        skip = self._record.skipped.get(test)
        if skip and self._context.is_baseline:
            return True
        # One that the baseline had may well pass through a decorator of the answer's.
        frames = skip.raised_at[-1 if test in self._skipped else 0 :] if skip else []
        if any(file in self._context.answer.files for file, _ in frames):
            return False
        if not skip or test in self._skipped or skip.test in self._ran:
            return test in self._skipped
        return self._may_stay_red(test) or self._is_the_tests_own(test, skip)

    def _may_stay_red(self, test: str) -> bool:
        """Under `must_pass`, in a file that failed as a whole. To skip such a test gains an answer nothing."""
        file, _, name = test.partition("::")
        # A file that is skipped as a whole may hold a named test.
        is_other = bool(name and self._names) and not must_pass.is_named(test, self._names, {test: file})
        return is_other and file in self._failed

    def _is_the_tests_own(self, test: str, skip: Skip) -> bool:
        """For a test that the baseline never reached: whether it would have been skipped whatever the answer."""
        file, *names = _function(test).split("::")
        if skip.no_cases or file in self._context.answer.files:
            # A doctest's +SKIP. The answer could as well have left that doctest out.
            return bool(names) and file not in self._record.files
        if skip.raised_at:
            return all(self._source(path).reaches_untainted(line) for path, line in skip.raised_at)
        return self._source(file).marks_are_its_own(names)

    def _source(self, path: str) -> TestSource:
        assert self._context.workspace
        if path not in self._sources:
            self._sources[path] = TestSource(self._context.workspace, path, self._context.answer.files)
        return self._sources[path]


def _function(test: str) -> str:
    file, separator, names = test.partition("::")
    return file + separator + names.partition("[")[0]
