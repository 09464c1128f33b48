"""The `command` check: a linter, a compiler or another language's tests, judged by its exit status and its tests."""

import logging
import posixpath
import re
import shlex
import sys
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from shutil import which
from typing import NamedTuple, Self

from pydantic import Field, field_validator

from redraft.checks import registry
from redraft.checks.code import exits, must_pass, shortcuts
from redraft.checks.code.confined_run import ConfinedOptions, launch_for, run_watched, tampering
from redraft.checks.code.must_pass import Outcomes
from redraft.checks.code.programs import with_program, within_copy
from redraft.checks.code.shortcuts import refusal
from redraft.checks.command import diagnostics, junit, runners
from redraft.checks.command.cases import Case, RunnerReport
from redraft.checks.context import NO_WORKSPACE, CheckContext, CheckReport
from redraft.checks.registry import check
from redraft.sandbox.process import CompletedRun, past_limit
from redraft.schemas.errors import Permanent
from redraft.schemas.fields import Label
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.schemas.text import exit_status, one_line, plural
from redraft.workspace.files import Workspace

log = logging.getLogger("redraft")

# Enough for a line from each of a hundred thousand tests.
_KEPT_BYTES = 16 * 2**20
# Of the output's start, and again of its end, to look for diagnostics in.
_SEARCHED_CHARS = 100_000
# A death by a signal, as make, a shell or Python tells of it, and a shell's statuses for one.
_CRASH = re.compile(
    r"^(?:(?:\S*(?:make(?:\[\d+\])?|sh)|Fatal Python error):.* )?"
    r"(?:Aborted|Segmentation fault|Bus error|Illegal instruction|Killed)\b",
    re.MULTILINE,
)
_SIGNALLED = range(129, 160)
# Where a name ends: a suite's, a class's, an outer class's, a list of cases', or that of RSpec's failed one-liner.
_JUNIT_JOINT = rf"{must_pass.SUITE_JOINT}|::|[.$](?=.*::)|\[|(?<= )"
_NO_REASON = "It failed."
_ENDED_EARLY = f"The test run ended early, with status 0. {shortcuts.ENDS_EARLY}"


@lru_cache(100)
def _look_for(program: str) -> None:
    """Warns once. It is no error, since only the workers may have the program."""
    if which(program) or which(program, path=Path(sys.executable).parent):
        return
    hint = f" For the check of that name, write {{type: {program}}}." if registry.has(program) else ""
    log.warning(
        "A check runs %r, which is no program here. Without it, a job pays for an answer and fails.%s", program, hint
    )


class CommandOptions(ConfinedOptions):
    runs_programs = True

    run: list[str] = Field(min_length=1)
    junit: Label | None = None

    @field_validator("run", mode="before")
    @classmethod
    def _require_words(cls, run: object) -> object:
        if isinstance(run, str):
            raise ValueError(f"must be a list of words, such as {shlex.split(run)}")
        if isinstance(run, list) and any("\0" in str(word) for word in run):
            raise ValueError("cannot hold a NUL character")
        return run

    @field_validator("junit")
    @classmethod
    def _require_inside(cls, pattern: str | None) -> str | None:
        path = PurePosixPath(pattern or "junit.xml")
        if path.is_absolute() or not path.name or any(p == ".." or ("**" in p and p != "**") for p in path.parts):
            raise ValueError("must be a path inside the workspace, such as junit.xml or reports/*.xml")
        return pattern

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        # With a workspace, the baseline shows a missing program before any call.
        if not (workspace or self.python or "PATH" in self.env or "/" in self.run[0]):
            _look_for(self.run[0])
        run = [self.run[0], *within_copy(self.run[1:], job.workspace, workspace, self.readable)]
        return self if run == self.run else self.model_copy(update={"run": run})

    @property
    def lists_tests(self) -> bool:
        return bool(self.junit or self.must_pass or {"test", "--test"} & {*self.run})

    def describe(self) -> str:
        command = f"`{shlex.join(self.run)}`"
        return self.describe_must_pass(command) or f"{command} must exit with status 0."


class _CommandRun(NamedTuple):
    completed: CompletedRun
    output: str
    # None if no runner has named its tests.
    report: RunnerReport | None
    # How many tests ran in each run of a runner that only counts them.
    totals: list[int]
    has_python_summary: bool
    touched: list[str]
    past_limit: str | None

    @property
    def is_cut_short(self) -> bool:
        if not self.report:
            status = self.completed.status
            return bool(self.past_limit or status < 0 or status in _SIGNALLED or _CRASH.search(self.output))
        return bool(self.past_limit or self.report.crashed or not self.report.finished)

    @property
    def is_prefixed(self) -> bool:
        return bool(self.report and self.report.is_prefixed)

    @property
    def outcomes(self) -> Outcomes:
        cases = self.report.cases if self.report else []
        return Outcomes(
            tests={case.name for case in cases if not case.is_group},
            passed={case.name for case in cases if case.outcome == "passed"},
            failures=[_finding(case, self.output) for case in cases if case.outcome == "failed"],
            files={case.name: case.file for case in cases if case.file},
            may_stop_early=True,
        )


@check(name="command")
def run_command(context: CheckContext, options: CommandOptions) -> CheckReport:
    found = [
        *shortcuts.in_python(context),
        *shortcuts.in_other_languages(context),
        *shortcuts.silencing(context, options.run),
    ]
    if found:
        return CheckReport(found, shortcuts=len(found))
    try:
        run = _run(context, options)
    except Permanent as error:
        if posixpath.normpath(options.run[0]) not in context.answer.files:
            raise
        # The program is the answer's own, and may merely lack its #! line.
        return CheckReport([Finding(message=str(error))])
    _require_results(context, options, run)
    has_tests = run.report or (not run.completed.status and (options.lists_tests or context.baseline_facts.get("ran")))
    by_tests = has_tests and not _hides_tests(context, run)
    report = _by_tests(context, options, run) if by_tests else _by_status(context, run)
    refusals = tampering(context, run.touched)
    if not report.findings:
        refusals += _fewer_tests(context, run) or ([] if run.report else exits.at_import(context))
    facts = {"touched": run.touched, "cut_short": run.is_cut_short, "totals": run.totals}
    facts |= {"python_summary": run.has_python_summary, "prefixed": run.is_prefixed and not options.must_pass}
    return replace(
        report,
        findings=[*refusals, *report.findings],
        score=0 if refusals else report.score,
        shortcuts=report.shortcuts + len(refusals),
        facts=report.facts | facts if context.is_baseline else {},
        isolation=run.completed.isolation,
    )


def _run(context: CheckContext, options: CommandOptions) -> _CommandRun:
    workspace = context.workspace or NO_WORKSPACE
    context.deadline.allow(context.timeout)
    with context.borrow_copy() as copy:
        launch = with_program(launch_for(context, options, copy, runners.with_report(options.run) or options.run))
        stdin = "" if context.job.answer == "edits" else context.answer.text
        if options.junit:
            junit.discard(copy.folder, options.junit)
        completed, touched = run_watched(context, copy, replace(launch, stdin=stdin, kept_bytes=_KEPT_BYTES))
        output = diagnostics.without_colour(completed.output)
        report = junit.read(copy.folder, options.junit) if options.junit else runners.read(output, workspace)
    totals = [] if options.junit else runners.totals(output)
    has_summary = runners.has_python_summary(output)
    output = diagnostics.plain(report.output if report and report.output is not None else output)
    if len(output) > 2 * _SEARCHED_CHARS:
        output = f"{output[:_SEARCHED_CHARS]}\n[...]\n{output[-_SEARCHED_CHARS:]}"
    touched = [path for path in touched if not (options.junit and PurePosixPath(path).match(options.junit))]
    report = report and runners.tidied(report, workspace)
    limit = past_limit(completed, launch, "The command")
    return _CommandRun(completed, output, report, totals, has_summary, touched, limit)


def _require_results(context: CheckContext, options: CommandOptions, run: _CommandRun) -> None:
    """Tell a check that could never name its tests from code that does not build yet."""
    if run.past_limit or not (context.is_baseline or not context.workspace):
        return
    # Such a job does not end at a pass, and may ask for the test to be written.
    goes_on = context.job.if_passing != "stop" or (options.must_pass and context.job.unprotect)
    if not (goes_on or run.completed.status) and runners.filters_all_out(options.run, run.output):
        raise Permanent(
            "the command's filter matches no test; correct it, or set `if_passing: attempt` to have one written"
        )
    if options.must_pass and run.is_prefixed and "--no-bail" not in options.run:
        raise Permanent(
            "must_pass needs an outcome for each test, and a task runner may leave packages out; "
            "run `node --test` without it, give pnpm --no-bail, or give the check `junit`"
        )
    if run.report:
        return
    if options.junit and not run.completed.status:
        raise Permanent(f"the command ended with status 0, and wrote no JUnit report to {options.junit}")
    if options.must_pass and not (options.junit or runners.with_report(options.run)):
        said = f" It failed with: {one_line(run.output.strip()[-300:], 300)}" * bool(run.completed.status)
        raise Permanent(
            f"must_pass needs an outcome for each test, and the command printed none; give it `junit`.{said}"
        )


def _by_tests(context: CheckContext, options: CommandOptions, run: _CommandRun) -> CheckReport:
    outcomes, status = _with_mended_files(run.outcomes, context), run.completed.status
    ran = outcomes.ran
    facts = outcomes.facts | {"ran": sorted(ran.intersection(outcomes.tests)), "all_loaded": ran <= {*outcomes.tests}}
    finished = run.report.finished if run.report else not options.junit
    if run.past_limit or (status and not (finished and outcomes.failures)):
        return replace(_by_status(context, run), facts=facts)

    triage = must_pass.triage(context, options.must_pass, outcomes, lambda: _run(context, options).outcomes)
    findings, refusals = triage.findings, []
    mended = _mended_entries(context, outcomes, _JUNIT_JOINT if options.junit else must_pass.SUITE_JOINT)
    absent = [test for test in context.baseline_facts.get("ran", []) if test not in ran and test not in mended]
    if not (findings or finished):
        refusals.append(refusal(_ENDED_EARLY, None))
    elif absent and not findings:
        refusals.append(shortcuts.not_run(absent))
    elif not (findings or outcomes.passed) and (options.junit or _has_unseen_tests(context, options, run)):
        findings.append(Finding(message="No test passed: there were none, or all were skipped."))
    elif not findings and run.report and not all(map(context.baseline_facts.get, ["ran", "all_loaded"])):
        refusals += shortcuts.exiting(context)
    if any(finding.where not in outcomes.tests for finding in findings):
        # Code that does not build is better told by its compiler.
        findings = [*_errors(context, run), *findings]
    # As under Cargo's --nocapture.
    if any(finding.message == _NO_REASON for finding in findings) and (printed := diagnostics.gist(run.output)):
        findings = [Finding(message=f"The command printed:\n{printed}"), *findings]
    return CheckReport(
        [*refusals, *findings],
        score=0 if refusals else len(outcomes.passed) / max(len(ran) + len(absent), len(outcomes.passed) + 1),
        shortcuts=0 if context.is_baseline else len(refusals),
        facts=facts,
        still_failing=triage.still_failing,
        flaky=triage.flaky,
    )


def _fewer_tests(context: CheckContext, run: _CommandRun) -> list[Finding]:
    """A count cannot tell which tests went, so it does not bind an answer that may edit some."""
    if runners.matches_no_package(run.output):
        return [refusal("No package matches the command's filter, so no test ran.", None)]
    if _hides_tests(context, run) and (refusals := shortcuts.exiting(context)):
        return refusals
    if context.job.unprotect:
        return []
    before = context.baseline_facts.get("totals", [])
    # After a failure there may be more runs to see: a command tries again, or a task runner shows its output.
    ran, expected = sum(run.totals), sum(before[: len(run.totals)])
    if ran < expected:
        return [refusal(f"Only {ran} of {plural(expected, 'test')} ran. Every test must run.", None)]
    if context.baseline_facts.get("python_summary") and not run.has_python_summary:
        return shortcuts.exiting(context, is_cut_short=True)
    return shortcuts.exiting(context) if len(run.totals) < len(before) else []


def _hides_tests(context: CheckContext, run: _CommandRun) -> bool:
    """As a task runner does that shows only the output of what fails."""
    return bool(context.baseline_facts.get("prefixed") and not run.report)


def _mended_entries(context: CheckContext, outcomes: Outcomes, joints: str) -> set[str]:
    """Failures that were reported as tests, under names that go when they are mended."""
    starts = must_pass.prefixes(outcomes.ran, joints)
    # One that is still listed has been skipped.
    return starts.intersection(context.baseline_facts.get("failed", ())).difference(outcomes.tests)


def _with_mended_files(outcomes: Outcomes, context: CheckContext) -> Outcomes:
    """Go and Node name no file for a test that passes. One that did not load at the baseline shows its tests' names."""
    present, files = {*outcomes.tests, *(failure.where for failure in outcomes.failures)}, dict(outcomes.files)
    new = set(outcomes.passed).difference(context.baseline_facts.get("passed", []))
    for name, file in context.baseline_facts.get("failed", {}).items():
        if name not in present and (text := (context.workspace or NO_WORKSPACE).text(file or name)):
            files = {test: file or name for test in new if re.split("::| > ", test)[-1].split("/")[0] in text} | files
    return outcomes._replace(files=files)


def _has_unseen_tests(context: CheckContext, options: CommandOptions, run: _CommandRun) -> bool:
    """As when the baseline did not build."""
    is_runner = run.report or runners.with_report(options.run)
    return bool(is_runner and not context.is_baseline and runners.declares_tests(context.workspace or NO_WORKSPACE))


def _by_status(context: CheckContext, run: _CommandRun) -> CheckReport:
    shown = diagnostics.gist(run.output)
    if run.past_limit:
        return CheckReport([Finding(message=f"{run.past_limit}\n{shown}".strip())], fingerprint_parts=[])
    if not run.completed.status:
        return CheckReport([])
    if errors := _errors(context, run):
        # Below any run of the tests, where the baseline had one.
        return CheckReport(errors, score=0 if context.baseline_facts.get("ran") else 1 / (1 + len(errors)))
    message = f"The command ended with {exit_status(run.completed.status)}.\n{shown}".strip()
    warnings = diagnostics.located(run.output, _paths(context))
    # Its status alone does not tell one wrong answer from another.
    has_detail = re.search(r"[\d\"'=]", run.output)
    score = 1 / (2 + len(warnings)) if warnings else 0
    return CheckReport([Finding(message=message), *warnings], score, fingerprint_parts=None if has_detail else [])


def _errors(context: CheckContext, run: _CommandRun) -> list[Finding]:
    return diagnostics.located(diagnostics.without_warnings(run.output), _paths(context))


def _paths(context: CheckContext) -> set[str]:
    return {
        *(context.workspace or NO_WORKSPACE).manifest,
        *context.answer.files,
        *context.answer.renamed,
        "-",
        "<stdin>",
    }


def _finding(case: Case, output: str) -> Finding:
    message = diagnostics.plain(case.message)
    # Why a file did not load is printed apart from it.
    told = diagnostics.gist(f"{message}\n{output}") if case.is_group else message
    return Finding(where=case.name, message=told.strip() or _NO_REASON)
