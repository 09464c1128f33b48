"""From the arms' jobs to the comparison's figures. A job counts in every arm or in none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations

from redraft.compare import paired
from redraft.compare.arms import Arm, batches_of
from redraft.compare.figures import ArmFigures, Comparison, Difference, LeftOut
from redraft.report.figures import Rate
from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.text import plural
from redraft.store import batches, comparisons
from redraft.store.comparisons import OWN_FAILURES, Standing
from redraft.store.database import Database

SIGNIFICANCE = 0.05

# Of a dollar, as the database keeps them.
_PARTS = 10**9


def measure(db: Database, arms: Sequence[Arm]) -> Comparison:
    tallies = [Counter[str]() for _ in arms]
    left_out, outcomes = Counter[LeftOut](), Counter[tuple[bool, ...]]()
    jobs, passed_everywhere = len(arms[0].way.file.jobs), 0
    for standings in _jobs(db, arms):
        passes = tuple(standing.status == Status.PASSED for standing in standings)
        passed_everywhere += all(passes)
        if why := _why_left_out(standings):
            left_out[why] += 1
            continue
        outcomes[passes] += 1
        for tally, standing in zip(tallies, standings, strict=True):
            tally.update(_counts(standing))
    left_out["unfinished"] += jobs - left_out.total() - outcomes.total()

    figures = list(map(_arm, arms, tallies))
    differences, ours = _differences(figures, outcomes), batches_of(arms)
    progress = [batches.progress(db, batch) for batch in ours]
    file = arms[0].way.file.path
    return Comparison(
        jobs=jobs,
        paired=outcomes.total(),
        left_out=+left_out,
        arms=figures,
        differences=differences,
        conclusions=_conclusions(differences, outcomes.total(), left_out["unfinished"]),
        all_passed=passed_everywhere == jobs,
        paused={batch.batch: batch.paused for batch in progress if batch.paused},
        spent_usd=comparisons.spent_usd(db, ours),
        unknown_usd=sum(batch.unknown_usd for batch in progress),
        max_usd=comparisons.cap_of(db, file),
        others_usd=comparisons.used_usd(db, {*comparisons.batches_of_file(db, file)} - {*ours}),
        judges=list(arms[0].way.judges),
    )


def _jobs(db: Database, arms: Sequence[Arm]) -> Iterator[list[Standing]]:
    # Until it is sealed, an arm may hold the jobs of an earlier version of the file.
    if all(batches.is_sealed(db, arm.batch) for arm in arms):
        for job in comparisons.side_by_side(db, [arm.batch for arm in arms]):
            if len(job) == len(arms):
                yield [job[arm.batch.id] for arm in arms]


def _why_left_out(standings: list[Standing]) -> LeftOut | None:
    reasons: dict[LeftOut, bool] = {
        "unfinished": any(job.status in UNFINISHED for job in standings),
        "already_passing": any(job.reason == Reason.ALREADY_PASSING for job in standings),
        "infrastructure": any(job.status == Status.FAILED and job.reason not in OWN_FAILURES for job in standings),
        "cancelled": any(job.status == Status.CANCELLED for job in standings),
        "retried": any(job.retried for job in standings),
    }
    return next((why for why, holds in reasons.items() if holds), None)


def _counts(job: Standing) -> dict[str, int]:
    passed = job.status == Status.PASSED
    return {
        "jobs": 1,
        "passed": passed,
        "passed_first_try": passed and job.attempts == 1,
        "attempts": job.attempts,
        "input_tokens": job.input_tokens,
        "output_tokens": job.output_tokens,
        "unpriced": job.cost_usd is None,
        "cost": round((job.cost_usd or 0) * _PARTS),
    }


def _arm(arm: Arm, tally: Counter[str]) -> ArmFigures:
    cost = None if tally["unpriced"] else Decimal(tally["cost"]) / _PARTS
    return ArmFigures(
        name=arm.way.name,
        batch=arm.batch.name,
        first_try=Rate(count=tally["passed_first_try"], of=tally["jobs"]),
        final=Rate(count=tally["passed"], of=tally["jobs"]),
        attempts=tally["attempts"],
        input_tokens=tally["input_tokens"],
        output_tokens=tally["output_tokens"],
        cost_usd=cost,
        cost_per_passed_usd=float(cost / tally["passed"]) if cost is not None and tally["passed"] else None,
    )


def _differences(arms: list[ArmFigures], outcomes: Counter[tuple[bool, ...]]) -> list[Difference]:
    def only(one: int, other: int) -> int:
        return sum(count for passes, count in outcomes.items() if passes[one] and not passes[other])

    pairs = list(combinations(range(len(arms)), 2)) if outcomes else []
    differences = [_difference(arms[b], arms[a], only(b, a), only(a, b), outcomes.total()) for a, b in pairs]
    for difference, p in zip(differences, paired.adjusted([each.p_value for each in differences]), strict=True):
        difference.p_adjusted = p
    return differences


def _difference(arm: ArmFigures, against: ArmFigures, won: int, lost: int, jobs: int) -> Difference:
    (low, high), p_value = paired.interval(won, lost, jobs), paired.p_value(won, lost)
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
