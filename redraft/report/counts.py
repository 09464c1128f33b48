"""What each finished job adds to a tally."""

import re
from collections import Counter
from dataclasses import replace

from redraft.report import accuracy
from redraft.report.sample import attempts_of, earlier_attempts_of, without_outdated
from redraft.report.tally import Tally
from redraft.schemas import exact_json
from redraft.schemas.columns import PARTS_A_DOLLAR
from redraft.schemas.history import Attempt
from redraft.schemas.result import USABLE, Reason, Status, is_empty
from redraft.schemas.signal import Finding
from redraft.schemas.text import digest, one_line
from redraft.store.finished import FinishedJob, FinishedPage, JobUsage

# Raise it when a job would be counted differently. Stored tallies are then made again.
METHOD = 8
# How many different findings, criteria and error messages one span's tally keeps.
KEPT_TEXTS = 50
# Seconds and scores are counted in millionths.
PARTS = 10**6

_NUMBER = re.compile(r"(?<!\w)\d+(?:[.,]\d+)*")


def count(page: FinishedPage, tally: Tally, expected: str | None = None) -> Tally:
    for job in map(without_outdated, page.jobs):
        _count_outcome(tally, job)
        _count_trace(tally, job)
        job = _uncorrected(job)
        if attempts := attempts_of(job):
            _count_sample(tally, job, attempts, expected)
    for stage, steps, seconds in page.stages:
        tally.add("stage", stage, steps=steps, time=round(seconds * PARTS))
    for kind in ("finding", "judge", "answer"):
        tally.trim(kind, KEPT_TEXTS, most="jobs")
    tally.trim("error_message", KEPT_TEXTS, most="count")
    accuracy.trim(tally)
    return tally


def _uncorrected(job: FinishedJob) -> FinishedJob:
    """The job as the model had left it."""
    if not (correction := job.history.correction):
        return job
    saved = job.history.saved
    # A change to its plan or agents has let go of the answer that passed.
    if correction.status == Status.PASSED and not job.history.best:
        saved = saved or next(reversed(earlier_attempts_of(job)), None)
    # A later round checks only the person's answer, so the model's best keeps the verdicts that it had.
    if saved:
        saved = saved.model_copy(update={"checked": True, "verdicts": job.earlier.get(saved.number, saved).verdicts})
    history = job.history.model_copy(update={"correction": None, "saved": saved})
    return replace(job, status=correction.status, reason=correction.reason, history=history)


def _count_outcome(tally: Tally, job: FinishedJob) -> None:
    outcome = job.reason if job.status == Status.PASSED and job.reason else job.status
    history = job.history
    tally.add("ending", outcome, jobs=1, attempts=history.attempt_count)
    is_retried = bool(history.earlier_attempts or history.outdated_attempts)
    tally.add("all", jobs=1, shortcuts=history.shortcuts, retried=is_retried, pruned=job.pruned)
    tally.add("all", **_amounts(job.spent), unknown=round(history.unknown_usd * PARTS_A_DOLLAR))
    if job.status not in USABLE:
        tally.add("stop", job.status, job.reason or "", jobs=1)


def _count_trace(tally: Tally, job: FinishedJob) -> None:
    for call in job.calls:
        tally.add("model", call.model, calls=1, **_amounts(call.spent))
    faults = [fault for fault in job.faults if fault.reason != Reason.BUDGET]
    for (kind, stage), times in Counter((fault.kind, fault.stage) for fault in faults).items():
        tally.add("error", kind, stage, count=times, jobs=1)
    for fault in faults:
        tally.add("error_message", fault.kind, fault.stage, one_line(fault.message, 200), count=1)


def _amounts(spent: JobUsage) -> dict[str, int]:
    return spent._asdict() | {"cost": spent.cost or 0, "unpriced": spent.cost is None}


def _count_sample(tally: Tally, job: FinishedJob, attempts: list[Attempt], expected: str | None) -> None:
    final, passed = job.history.best, job.status == Status.PASSED
    earned = _earned_its_pass(job, final) if final and passed else False
    passed_at = final.number if final and passed and earned is not False else 0
    tally.add("all", passed_on_recheck=passed and not passed_at)
    _count_attempts(tally, job, attempts, passed_at)
    if earned is not None:
        _count_repairs(tally, attempts, passed_at, job.history.earlier_attempts if job.history.inputs.hint else None)
    if passed and final and final.answer and (job.spec["answer"] == "json" or job.spec["sources"]):
        _count_answer(tally, final.answer.text, is_json=job.spec["answer"] == "json")
    failures = filter(None, (attempt.failure for attempt in attempts))
    for check, message in {(failure.check, _kind_of(finding)) for failure in failures for finding in failure.findings}:
        tally.add("finding", check, message, jobs=1, passed=passed)
    if job.pruned and job.history.earlier_attempts and _is_blank(attempts[0]):
        tally.add("ungraded", pruned=1)
    else:
        _count_scores(tally, attempts[0], final or attempts[0])
        accuracy.count(tally, job, attempts, expected)


def _count_answer(tally: Tally, text: str, *, is_json: bool) -> None:
    answer = exact_json.loads(text) if is_json else text
    tally.add("extracted", jobs=1, empty=is_empty(answer))
    if not is_empty(answer):
        spelled = exact_json.dumps(answer, sort_keys=True)
        tally.add("answer", one_line(spelled, 80), digest(spelled)[:12], jobs=1)


def _earned_its_pass(job: FinishedJob, final: Attempt) -> bool | None:
    """A repair that had failed, and passed unchanged in a later round, did not. None if pruning took the evidence."""
    is_saved_repair = final is job.history.saved and final.number > 1
    return job.passed_when_made.get(final.number) if is_saved_repair else True


def _is_blank(attempt: Attempt) -> bool:
    return not (attempt.answer or attempt.verdicts)


def _count_attempts(tally: Tally, job: FinishedJob, attempts: list[Attempt], passed_at: int) -> None:
    for number, attempt in enumerate(attempts, 1):
        passed = number == passed_at
        new_model = number > 1 and _model_changed(attempts[number - 2], attempt)
        tally.add("attempt", number, made=1, passed=passed, new_model=new_model, new_passed=new_model and passed)
        if attempt.model:
            which = "first" if number == 1 else "later"
            tally.add("model", attempt.model, **{which: 1, f"{which}_passed": passed})
            tally.add("model", attempt.model, traced_passed=passed and not job.pruned)
        # A child's steps do not say which of its parent's attempts they served.
        if not job.pruned and not job.has_children:
            costs = [call.spent.cost for call in job.calls if call.attempt == number]
            cost = sum(filter(None, costs))
            tally.add("attempt", number, traced=1, traced_passed=passed, cost=cost, unpriced=None in costs)


def _model_changed(before: Attempt, after: Attempt) -> bool:
    return bool(before.model and after.model and before.model != after.model)


def _count_repairs(tally: Tally, attempts: list[Attempt], passed_at: int, unaided: int | None) -> None:
    """`unaided` is how many were made before a person's note, if there was one."""
    if len(attempts) == 1 or passed_at == 1:
        return
    informed = [attempt for attempt in attempts[1:unaided] if attempt.model and not attempt.fresh]
    # A plan's first attempt has no model, so whichever repairs it replaces none.
    follows = [(attempts[attempt.number - 2], attempt) for attempt in informed]
    own = [attempt for before, attempt in follows if not (_is_blank(before) or _model_changed(before, attempt))]
    for way, counted in {"any": attempts[1:], "informed": informed, "reflection": own}.items():
        if counted:
            tally.add("repair", way, jobs=1, passed=any(attempt.number == passed_at for attempt in counted))


def _kind_of(finding: Finding) -> str:
    return one_line(_NUMBER.sub("N", finding.gist), 160)


def _count_scores(tally: Tally, first: Attempt, final: Attempt) -> None:
    before, after = _scores(first), _scores(final)
    for key in before.keys() & after.keys():
        was, now = before[key], after[key]
        tally.add("judge", *key, jobs=1, first=was, final=now, better=now > was, worse=now < was)


def _scores(attempt: Attempt) -> dict[tuple[str, str], int]:
    """By judge and criterion."""
    return {
        (f"{verdict.check} (check {verdict.position + 1})", one_line(criterion, 160)): round(score * PARTS)
        for verdict in attempt.verdicts
        for criterion, score in verdict.scores.items()
    }
