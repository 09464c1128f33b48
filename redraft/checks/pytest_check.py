"""The `pytest` check: run the tests on a fresh copy, and judge by each test's own outcome."""

import os
import shlex
import sys
from pathlib import Path

from redraft.checks.options import Options
from redraft.checks.pytest_record import Record, read_record
from redraft.checks.registry import check
from redraft.checks.trial import Report, Trial
from redraft.sandbox import process
from redraft.schemas.errors import Permanent
from redraft.schemas.fields import OneOrMore
from redraft.schemas.signal import Finding
from redraft.schemas.text import one_line, plural, shorten

_GUEST = Path(process.__file__).with_name("guest_pytest.py")
_USAGE_ERROR = 4
_NO_TESTS = 5


class PytestOptions(Options):
    args: OneOrMore[str] = []
    python: str | None = None

    def describe(self) -> str:
        return f"`{shlex.join(['pytest', *self.args])}` must pass."


@check(name="pytest")
def run_pytest(trial: Trial, options: PytestOptions) -> Report:
    with trial.fresh_copy() as folder:
        # Stops pytest's search for a configuration from climbing out of the scratch folder.
        (folder.parent / "pytest.ini").touch()
        record_file = folder.parent / "record.jsonl"
        command = [_python(trial, options), "-I", "-B", str(_GUEST), str(record_file), *options.args]
        ending = process.run(command, folder, trial.timeout, trial.deadline)
        record = read_record(record_file, folder)
    _require_runnable(trial, record, ending)
    return _judge(trial, record, ending)


def _python(trial: Trial, options: PytestOptions) -> str:
    if not options.python or "/" not in options.python:
        return options.python or sys.executable
    # Not resolved: a virtual environment's interpreter is a link, and only works under its own name.
    return os.path.normpath((trial.job.workspace or Path()) / Path(options.python).expanduser())


def _require_runnable(trial: Trial, record: Record, ending: process.Ending) -> None:
    """Tell a check that cannot run, which no answer could mend, from tests that fail."""
    said = one_line(ending.output.strip()[-400:], 400)
    if not record.started and not ending.timed_out:
        raise Permanent(f"pytest could not start: {said}")
    # Where the answer may write tests, the baseline may well lack them.
    if trial.is_baseline and not trial.job.unprotect and not (record.tests or record.failures):
        # A conftest.py that fails to import ends with the same status, but an answer can mend that.
        misused = ending.status == _USAGE_ERROR and "while loading conftest" not in ending.output
        if misused or ending.status == _NO_TESTS:
            raise Permanent(f"pytest found no tests to run: {said}")


def _judge(trial: Trial, record: Record, ending: process.Ending) -> Report:
    findings = list(record.failures)
    essence = [f"{failure.where} {failure.found}" for failure in record.failures]
    if ending.timed_out:
        message = f"The tests did not finish in {trial.timeout:g} s. Look for an endless loop."
        findings.append(Finding(message=message, where=record.running))
    elif not record.finished or not (record.tests or findings):
        message = f"The test run ended early, with status {ending.status}.\n{shorten(ending.output, 1500)}"
        findings.append(Finding(message=message.strip(), where=record.running))

    expected = dict.fromkeys([*trial.baseline_facts.get("tests", []), *record.tests])
    excused = set(record.skipped if trial.is_baseline else trial.baseline_facts.get("skipped", []))
    due = [test for test in expected if test not in excused or test in record.passed]
    if not findings and (not_run := [test for test in due if test not in record.passed]):
        message = f"{plural(len(not_run), 'test')} did not run or were skipped. Every test must run and pass."
        findings.append(Finding(message=message, where=not_run[0]))
    if not findings and not record.passed:
        findings.append(Finding(message="No test passed: all were skipped."))

    return Report(
        findings,
        score=len(record.passed) / max(len(due), len(record.passed) + 1),
        essence=essence,
        facts={"tests": record.tests, "skipped": sorted(record.skipped)} if trial.is_baseline else {},
    )
