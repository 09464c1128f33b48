"""From a tally to a report. Every figure is worked out here."""

from collections import Counter
from collections.abc import Iterator

from redraft.report import accuracy, figures
from redraft.report.advice import advise, on_answers
from redraft.report.cache import gather
from redraft.report.counts import PARTS
from redraft.report.figures import OUTCOMES, Rate, ReportFigures
from redraft.report.grades import require_column
from redraft.report.tally import Tally
from redraft.schemas.columns import PARTS_A_DOLLAR
from redraft.schemas.moves import Stage
from redraft.store import comparisons, finished, tallies
from redraft.store.batches import Batch
from redraft.store.database import Database

LISTED_FINDINGS = 10


def build(db: Database, batch: Batch | None, expected: str | None = None) -> ReportFigures:
    """The figures of one batch, or of all together but for comparisons'. `expected` names a column of the rows."""
    if expected is not None:
        require_column(finished.specs(db, tallies.jobs_of(batch)), expected)
    listed = tallies.listed_jobs(db, batch)
    report = from_tally(gather(db, batch, listed, expected), batch.name if batch else None, listed, expected)
    return report if batch else report.model_copy(update={"comparison_batches": comparisons.count_batches(db)})


def from_tally(tally: Tally, batch: str | None, listed: int, expected: str | None = None) -> ReportFigures:
    report = _report(tally, batch, listed, expected)
    return report.model_copy(update={"advice": [*advise(report, _repairs(tally, "informed")), *on_answers(tally)]})


def _report(tally: Tally, batch: str | None, listed: int, expected: str | None) -> ReportFigures:
    ended, passed, first = tally.row("all"), tally.row("ending", "passed"), tally.row("attempt", 1)
    attempts = list(_attempts(tally))
    later = sum((row for _, row in tally.rows("attempt")[1:]), Counter[str]())
    # Jobs go on being added and ending while they are counted.
    unfinished = max(listed - ended["jobs"], 0)
    return ReportFigures(
        batch=batch,
        jobs=ended["jobs"] + unfinished,
        **{outcome: tally.row("ending", outcome)["jobs"] for outcome in OUTCOMES},
        unfinished=unfinished,
        passed_first_try=first["passed"],
        passed_on_recheck=ended["passed_on_recheck"],
        mean_attempts_when_passed=_ratio(passed["attempts"], passed["jobs"]),
        shortcuts=ended["shortcuts"],
        retried=ended["retried"],
        pruned=ended["pruned"],
        cost_usd=_usd(ended),
        unknown_usd=ended["unknown"] / PARTS_A_DOLLAR,
        cost_per_passed_usd=_usd(ended, per=passed["jobs"]),
        cost_per_repair_usd=_usd(later, per=later["traced_passed"]),
        tokens=_tokens(ended),
        sample=first["made"],
        first_try=_rate(first, "passed", "made"),
        final=Rate(count=first["passed"] + later["passed"] + ended["passed_on_recheck"], of=first["made"]),
        repaired=_repairs(tally, "any"),
        repaired_by_reflection=_repairs(tally, "reflection"),
        attempts=attempts,
        models=[_model(model, row) for (model,), row in tally.rows("model", most="first")],
        stops=[
            figures.StopFigures(status=status, reason=reason or None, jobs=row["jobs"])
            for (status, reason), row in tally.rows("stop", most="jobs")
        ],
        findings=[
            figures.FindingFigures(check=check, message=message, jobs=row["jobs"], passed=row["passed"])
            for (check, message), row in tally.rows("finding", most="jobs")[:LISTED_FINDINGS]
        ],
        errors=list(_errors(tally)),
        stages=list(_stages(tally)),
        judges=[_judge(check, criterion, row) for (check, criterion), row in tally.rows("judge")],
        accuracy=accuracy.figures(tally, expected),
    )


def _attempts(tally: Tally) -> Iterator[figures.AttemptFigures]:
    sample, so_far = tally.row("attempt", 1)["made"], 0
    for (number,), row in tally.rows("attempt"):
        so_far += row["passed"]
        yield figures.AttemptFigures(
            number=number,
            passed=_rate(row, "passed", "made"),
            passed_by_new_model=_rate(row, "new_passed", "new_model"),
            passed_so_far=Rate(count=so_far, of=sample),
            cost_usd=_usd(row) if row["traced"] == row["made"] else None,
            mean_cost_usd=_usd(row, per=row["traced"]),
            cost_per_passed_usd=_usd(row, per=row["traced_passed"]),
        )


def _repairs(tally: Tally, way: str) -> Rate:
    return _rate(tally.row("repair", way), "passed", "jobs")


def _model(model: str, row: Counter[str]) -> figures.ModelFigures:
    return figures.ModelFigures(
        model=model,
        first_attempts=_rate(row, "first_passed", "first"),
        later_attempts=_rate(row, "later_passed", "later"),
        calls=row["calls"],
        tokens=_tokens(row),
        cost_usd=_usd(row) if row["calls"] else None,
        cost_per_passed_usd=_usd(row, per=row["traced_passed"]),
    )


def _errors(tally: Tally) -> Iterator[figures.ErrorFigures]:
    messages = [key for key, _ in tally.rows("error_message", most="count")]
    for (kind, stage), row in tally.rows("error", most="count"):
        commonest = next((key[2] for key in messages if key[:2] == (kind, stage)), "")
        yield figures.ErrorFigures(kind=kind, stage=stage, count=row["count"], jobs=row["jobs"], commonest=commonest)


def _stages(tally: Tally) -> Iterator[figures.StageFigures]:
    total = sum(row["time"] for _, row in tally.rows("stage"))
    for stage in Stage:
        if row := tally.row("stage", stage):
            seconds, share = row["time"] / PARTS, row["time"] / (total or 1)
            yield figures.StageFigures(
                stage=stage, steps=row["steps"], seconds=seconds, mean_seconds=seconds / row["steps"], share=share
            )


def _judge(check: str, criterion: str, row: Counter[str]) -> figures.JudgeFigures:
    means = {when: row[when] / PARTS / row["jobs"] for when in ("first", "final")}
    counts = {name: row[name] for name in ("jobs", "better", "worse")}
    return figures.JudgeFigures(check=check, criterion=criterion, **means, **counts)


def _tokens(row: Counter[str]) -> figures.Tokens:
    counts = {name: row[f"{name}_tokens"] for name in ("input", "output", "cache_read", "cache_write")}
    return figures.Tokens(**counts, cache_read_share=_ratio(counts["cache_read"], counts["input"]))


def _rate(row: Counter[str], count: str, of: str) -> Rate:
    return Rate(count=row[count], of=row[of])


def _usd(row: Counter[str], per: int = 1) -> float | None:
    return None if row["unpriced"] else _ratio(row["cost"], per * PARTS_A_DOLLAR)


def _ratio(amount: int, per: int) -> float | None:
    return amount / per if per else None
