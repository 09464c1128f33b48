"""Running a job's checks on an attempt, in order, until one fails."""

from redraft.answers.reading import require_still_valid
from redraft.answers.unusable import Unusable
from redraft.checks.running import run_check, verdict_of_refusal
from redraft.checks.trial import Trial
from redraft.schemas.history import Answer, Attempt
from redraft.schemas.job import CheckSpec
from redraft.schemas.signal import Finding, Verdict
from redraft.tasks.faults import classify
from redraft.tasks.work import Work


def check_attempt(work: Work, attempt: Attempt) -> None:
    work.step.attempt = attempt.number
    if attempt is work.history.saved and attempt.answer:
        try:
            require_still_valid(attempt.answer, work.job, work.workspace)
        except Unusable as refusal:
            attempt.answer, attempt.verdicts = None, [verdict_of_refusal(refusal, "")]

    if attempt.answer:
        done = {verdict.position for verdict in attempt.verdicts}
        for position, spec in enumerate(work.job.check):
            if position not in done and _is_due(work, attempt, spec):
                verdict = _judge(work, attempt.answer, position, is_baseline=attempt is work.history.baseline)
                attempt.verdicts.append(verdict.model_copy(update={"position": position}))
    attempt.checked = True
    work.step.signal = attempt.signal
    work.step.verdicts = [verdict.model_copy(update={"facts": {}}) for verdict in attempt.verdicts]


def _is_due(work: Work, attempt: Attempt, spec: CheckSpec) -> bool:
    # Tests run at the baseline even behind a failed check: attempts are held to the tests found there.
    takes_stock = attempt is work.history.baseline and spec.type == "pytest"
    return spec.advisory or takes_stock or not attempt.failure


def _judge(work: Work, answer: Answer, position: int, *, is_baseline: bool) -> Verdict:
    spec, baseline = work.job.check[position], work.history.baseline
    facts = next((v.facts for v in (baseline.verdicts if baseline else []) if v.position == position), {})
    try:
        return run_check(
            spec,
            Trial(work.job, answer, work.workspace, is_baseline, facts, spec.timeout, work.deadline, work.settings),
        )
    except Exception as error:
        if not spec.advisory:
            raise
        # An advisory check decides nothing, not even by breaking.
        finding = Finding(
            check=spec.type, message=f"The check could not run: {classify(error, work.step.stage).message}"
        )
        return Verdict(check=spec.type, advisory=True, score=0, findings=[finding])
