"""From the arms' jobs to the comparison's figures. A job counts in every arm or in none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations

from redraft.compare import statistics
from redraft.compare.advice import advise
from redraft.compare.arms import Arm, batches_of
from redraft.compare.figures import ArmFigures, Comparison, Difference, LeftOut
from redraft.report import accuracy
from redraft.report.figures import Rate
from redraft.report.tally import Tally
from redraft.schemas.columns import PARTS_A_DOLLAR
from redraft.schemas.history import Attempt
from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.text import plural
from redraft.store import batches, comparisons
from redraft.store.batches import Batch
from redraft.store.chunks import JOBS_AT_ONCE
from redraft.store.comparisons import OWN_FAILURES, ComparedJob
from redraft.store.database import Database

SIGNIFICANCE = 0.05


def measure(db: Database, arms: Sequence[Arm], expected: str | None = None) -> Comparison:
    """`expected` names the column of right answers."""
    ours = batches_of(arms)
    tallies = {batch.id: Tally() for batch in ours}
    left_out, outcomes = Counter[LeftOut](), Counter[tuple[bool, ...]]()
    jobs, passed_everywhere = len(arms[0].variant.file.jobs), 0
    for job in _jobs(db, arms):
        compared = [job[arm.batch.id] for arm in arms]
        passes = tuple(in_arm.status == Status.PASSED for in_arm in compared)
        passed_everywhere += all(passes)
        if why := _why_left_out(compared):
            left_out[why] += 1
            continue
        outcomes[passes] += 1
        for batch_id, in_batch in job.items():
            # A draft may have been retried since the arms copied it.
            if not _why_left_out([in_batch, *compared]):
                _count(tallies[batch_id], in_batch, expected)
        if outcomes.total() % JOBS_AT_ONCE == 0:
            for tally in tallies.values():
                accuracy.trim(tally)
    left_out["unfinished"] += jobs - left_out.total() - outcomes.total()

    figures = [_arm(arm.variant.name, arm.batch, tallies[arm.batch.id], expected) for arm in arms]
    drafts = [_arm(name, batch, tallies[batch.id], expected) for batch, name in _drafts(arms).items()]
    differences, has_advice = _differences(figures, outcomes), arms[0].variant.reflect and not left_out["unfinished"]
    progress = [batches.progress(db, batch) for batch in ours]
    file = arms[0].variant.file.path
    return Comparison(
        jobs=jobs,
        paired=outcomes.total(),
        left_out=+left_out,
        arms=figures,
        # Over fewer jobs than the arms, the line would mislead.
        no_retry=[each for each in drafts if each.final.of == outcomes.total()],
        differences=differences,
        conclusions=_conclusions(differences, outcomes.total(), left_out["unfinished"]),
        advice=advise(figures, differences) if has_advice else [],
        all_passed=passed_everywhere == jobs,
        paused={batch.batch: batch.paused for batch in progress if batch.paused},
        spent_usd=comparisons.spent_usd(db, ours),
        unknown_usd=sum(batch.unknown_usd for batch in progress),
        max_usd=comparisons.cap_of(db, file),
        others_usd=comparisons.used_usd(db, {*comparisons.batches_of_file(db, file)} - {*ours}),
        judges=list(arms[0].variant.judges),
    )


def _jobs(db: Database, arms: Sequence[Arm]) -> Iterator[dict[int, ComparedJob]]:
    # Until it is sealed, an arm may hold the jobs of an earlier version of the file.
    if all(batches.is_sealed(db, arm.batch) for arm in arms):
        for job in comparisons.side_by_side(db, batches_of(arms)):
            if all(arm.batch.id in job for arm in arms):
                yield job


def _drafts(arms: Sequence[Arm]) -> dict[Batch, str]:
    models = {arm.drafts: arm.variant.drafter for arm in arms}
    return {batch: f"no retry, {model}" if len(models) > 1 else "no retry" for batch, model in models.items()}


def _why_left_out(compared: list[ComparedJob]) -> LeftOut | None:
    reasons: dict[LeftOut, bool] = {
        "unfinished": any(job.status in UNFINISHED for job in compared),
        "already_passing": any(job.reason == Reason.ALREADY_PASSING for job in compared),
        "invalid_request": all(job.reason == Reason.INVALID_REQUEST and not job.attempts for job in compared),
        "infrastructure": any(job.status == Status.FAILED and job.reason not in OWN_FAILURES for job in compared),
        "cancelled": any(job.status == Status.CANCELLED for job in compared),
        "retried": any(
            job.retried or job.status == Status.ACCEPTED or job.reason == Reason.CORRECTED for job in compared
        ),
    }
    return next((why for why, holds in reasons.items() if holds), None)


def _count(tally: Tally, job: ComparedJob, expected: str | None) -> None:
    passed = job.status == Status.PASSED
    tally.add("all", jobs=1, passed=passed, passed_first_try=passed and job.attempts == 1, attempts=job.attempts)
    tally.add("all", input_tokens=job.input_tokens, output_tokens=job.output_tokens)
    tally.add("all", unpriced=job.cost_usd is None, cost=round((job.cost_usd or 0) * PARTS_A_DOLLAR))
    # A job that gave no answer has a wrong one.
    accuracy.count(tally, job, job.history.attempts or [Attempt(number=1)], expected)


def _arm(name: str, batch: Batch, tally: Tally, expected: str | None) -> ArmFigures:
    row = tally.row("all")
    cost = None if row["unpriced"] else Decimal(row["cost"]) / PARTS_A_DOLLAR
    return ArmFigures(
        name=name,
        batch=batch.name,
        first_try=Rate(count=row["passed_first_try"], of=row["jobs"]),
        final=Rate(count=row["passed"], of=row["jobs"]),
        attempts=row["attempts"],
        input_tokens=row["input_tokens"],
        output_tokens=row["output_tokens"],
        cost_usd=cost,
        cost_per_passed_usd=float(cost / row["passed"]) if cost is not None and row["passed"] else None,
        accuracy=accuracy.figures(tally, expected),
    )


def _differences(arms: list[ArmFigures], outcomes: Counter[tuple[bool, ...]]) -> list[Difference]:
    def only(one: int, other: int) -> int:
        return sum(count for passes, count in outcomes.items() if passes[one] and not passes[other])

    pairs = list(combinations(range(len(arms)), 2)) if outcomes else []
    differences = [_difference(arms[b], arms[a], only(b, a), only(a, b), outcomes.total()) for a, b in pairs]
    for difference, p in zip(differences, statistics.adjusted([each.p_value for each in differences]), strict=True):
        difference.p_adjusted = p
    return differences


def _difference(arm: ArmFigures, against: ArmFigures, won: int, lost: int, jobs: int) -> Difference:
    (low, high), p_value = statistics.interval(won, lost, jobs), statistics.p_value(won, lost)
    return Difference(
        arm=arm.name,
        against=against.name,
        won=won,
        lost=lost,
        difference=(won - lost) / jobs,
        low=low,
        high=high,
        p_value=p_value,
        p_adjusted=p_value,
        cost_usd=None if arm.cost_usd is None or against.cost_usd is None else arm.cost_usd - against.cost_usd,
    )


def _conclusions(differences: list[Difference], jobs: int, unfinished: int) -> list[str]:
    if unfinished:
        return ["No figures can be trusted until every job has ended: those that end first are the easy ones."]
    if not jobs:
        return ["No job could be paired, so there is nothing to compare."]
    found = [
        f"{each.arm} passes {'more' if each.won > each.lost else 'fewer'} jobs than {each.against}."
        for each in differences
        if each.p_adjusted < SIGNIFICANCE
    ]
    return found or [f"On {plural(jobs, 'job')}, no difference stands out from chance. The arms may still differ."]
