"""Running one check on one answer."""

import asyncio
import inspect
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any

from redraft.answers.unusable import Unusable
from redraft.checks import registry
from redraft.checks.fingerprint import fingerprint
from redraft.checks.trial import Report, Trial
from redraft.schemas import exact_json
from redraft.schemas.errors import Permanent
from redraft.schemas.job import CheckSpec
from redraft.schemas.signal import Finding, Verdict

MAX_FINDINGS = 20

_NO_REASON = "The check rejected the answer and gave no reason."


def run_check(spec: CheckSpec, trial: Trial) -> Verdict:
    check = registry.find(spec.type)
    trial.deadline.allow(spec.timeout)
    if check.takes_trial:
        report = check.function(trial, check.options(spec))
    else:
        report = _run_users(check, trial, check.arguments(spec))
    return _verdict(check.name, report, trial.answer.text, advisory=spec.advisory)


def verdict_of_refusal(refusal: Unusable, reply: str) -> Verdict:
    """The verdict on a reply that never reached the job's checks."""
    return _verdict(refusal.findings[0].check, Report(refusal.findings, shortcuts=refusal.shortcuts), reply)


def _verdict(check: str, report: Report, answer: str, *, advisory: bool = False) -> Verdict:
    findings = [finding.shortened() for finding in report.findings[:MAX_FINDINGS]]
    if left_out := len(report.findings) - len(findings):
        findings.append(Finding(message=f"{left_out:,} more findings are left out."))
    return Verdict(
        check=check,
        advisory=advisory,
        score=report.score if findings else 1.0,
        findings=[finding.model_copy(update={"check": finding.check or check}) for finding in findings],
        shortcuts=report.shortcuts,
        fingerprint=fingerprint(check, report, answer) if findings else "",
        facts=report.facts,
        isolation=report.isolation,
    )


def _run_users(check: registry.Check, trial: Trial, options: dict[str, Any]) -> Report:
    """On a thread of its own: one that hangs cannot be killed, but it can be left behind."""
    answer = exact_json.loads(trial.answer.text) if trial.job.answer == "json" else trial.answer.text
    outcome: Future[list[Finding]] = Future()

    def call() -> None:
        try:
            returned = check.function(answer, **options)
            outcome.set_result(_findings(asyncio.run(returned) if inspect.iscoroutine(returned) else returned))
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:
            outcome.set_exception(Permanent(f"the check {check.name!r} raised {error!r}"))

    with ExitStack() as stack:
        if "workspace" in check.parameters:
            options["workspace"] = stack.enter_context(trial.fresh_copy())
        if "timeout" in check.parameters:
            options["timeout"] = trial.timeout
        threading.Thread(target=call, name=f"redraft-check-{check.name}", daemon=True).start()
        ends_at = time.monotonic() + trial.timeout
        while wait([outcome], timeout=0.1).not_done:
            trial.deadline.raise_if_abandoned()
            if time.monotonic() > ends_at:
                raise Permanent(f"the check {check.name!r} did not return in {trial.timeout:g} s; raise its timeout")
    return Report(outcome.result())


def _findings(returned: Any) -> list[Finding]:
    if returned is None or returned is True:
        return []
    if returned is False:
        return [Finding(message=_NO_REASON)]
    single = isinstance(returned, str | Finding | Mapping) or not isinstance(returned, Iterable)
    return [_finding(item) for item in ([returned] if single else returned)]


def _finding(item: Any) -> Finding:
    if isinstance(item, str):
        return Finding(message=item or _NO_REASON)
    if isinstance(item, Finding) or (isinstance(item, Mapping) and "message" in item):
        return Finding.model_validate(item)
    raise Permanent(f"a check returns strings or Findings, or nothing for a pass; this one returned {item!r:.80}")
