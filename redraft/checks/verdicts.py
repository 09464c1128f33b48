"""Running one check on one answer."""

import inspect
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from redraft.answers.errors import Unusable
from redraft.checks import registry
from redraft.checks.context import CheckContext, CheckReport
from redraft.checks.custom.users_code import awaited, finding_of, in_time, is_failed_lookup
from redraft.checks.fingerprint import fingerprint
from redraft.checks.judge.opinion import Ask, Judgement
from redraft.checks.pydantic import pydantic_models
from redraft.schemas import exact_json
from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.errors import Permanent
from redraft.schemas.signal import Finding, Verdict

T = TypeVar("T")

MAX_FINDINGS = 20

_NO_REASON = "The check rejected the answer and gave no reason."


def run_check(spec: CheckSpec, context: CheckContext, ask: Ask | None = None) -> Verdict:
    """`ask` is how a check with a judge reaches it."""
    check = registry.find(spec.type)
    context.deadline.allow(spec.timeout)
    if check.model:
        validate = partial(pydantic_models.validate, check.model, context.answer.text, context.job)
        report = _in_time(check, context, validate)
    elif check.takes_context:
        report = check.function(context, check.options(spec), *([ask] if "ask" in check.parameters else []))
    else:
        report = _run_users(check, context, check.arguments(spec))
    return _verdict(check.title, report, context.answer.text, advisory=spec.advisory)


def verdict_of_refusal(refusal: Unusable, reply: str) -> Verdict:
    """The verdict on a reply that never reached the job's checks."""
    return _verdict(refusal.findings[0].check, CheckReport(refusal.findings, shortcuts=refusal.shortcuts), reply)


def _verdict(check: str, report: CheckReport, answer: str, *, advisory: bool = False) -> Verdict:
    findings = [finding.shortened() for finding in report.findings[:MAX_FINDINGS]]
    if left_out := len(report.findings) - len(findings):
        findings.append(Finding(message=f"{left_out:,} more findings are left out."))
    return Verdict(
        check=check,
        advisory=advisory,
        score=report.score if findings else 1.0,
        findings=[finding.model_copy(update={"check": finding.check or check}) for finding in findings],
        scores=report.scores if isinstance(report, Judgement) else {},
        shortcuts=report.shortcuts,
        fingerprint=fingerprint(check, report, answer) if findings else "",
        facts=report.facts,
        isolation=report.isolation,
        still_failing=report.still_failing,
        flaky=report.flaky,
    )


def _run_users(check: registry.Check, context: CheckContext, options: dict[str, Any]) -> CheckReport:
    answer = exact_json.loads(context.answer.text) if context.job.answer == "json" else context.answer.text

    def call() -> list[Finding]:
        try:
            return _findings(awaited(check.function(answer, **options)))
        except LookupError as error:
            if context.job.answer == "json" and is_failed_lookup(error):
                return [finding_of(error)]
            raise

    with ExitStack() as stack:
        if "workspace" in check.parameters:
            options["workspace"] = stack.enter_context(context.fresh_copy())
        if "timeout" in check.parameters:
            options["timeout"] = context.timeout
        return CheckReport(_in_time(check, context, call))


def _in_time(check: registry.Check, context: CheckContext, users_code: Callable[[], T]) -> T:
    return in_time(f"the check {check.title!r}", context.timeout, context.deadline, users_code)


def _findings(returned: Any) -> list[Finding]:
    # NumPy has a bool of its own.
    returned = returned.item() if getattr(returned, "shape", None) == () else returned
    if returned is None or returned is True:
        return []
    if returned is False:
        return [Finding(message=_NO_REASON)]
    if isinstance(returned, Generator):
        return _yielded_and_returned(returned)
    single = isinstance(returned, str | Finding | Mapping) or not isinstance(returned, Iterable)
    return [_finding(item) for item in ([returned] if single else returned)]


def _yielded_and_returned(check: Generator[Any, None, Any]) -> list[Finding]:
    """One `yield` in a function would otherwise silence its every `return`."""
    if inspect.isgenerator(check) and inspect.getgeneratorstate(check) != inspect.GEN_CREATED:
        raise Permanent("a check returned a generator that has been used already; if it is cached, return a list")
    findings = []
    try:
        while True:
            findings.append(_finding(next(check)))
    except StopIteration as end:
        return findings + (_findings(end.value) if _is_verdict(end.value) else [])


def _is_verdict(returned: Any) -> bool:
    """A generator may also return a count, or what it parsed, for another to use."""
    if isinstance(returned, tuple):
        return all(isinstance(item, str) or _is_finding(item) for item in returned)
    return isinstance(returned, bool | str | list) or _is_finding(returned)


def _is_finding(item: Any) -> bool:
    return isinstance(item, Finding) or (isinstance(item, Mapping) and "message" in item)


def _finding(item: Any) -> Finding:
    if isinstance(item, str):
        return Finding(message=item or _NO_REASON)
    if _is_finding(item):
        return Finding.model_validate(item)
    raise Permanent(f"a check returns strings or Findings, or nothing for a pass; this one returned {item!r:.80}")
