"""What the figures support, in plain words. Each piece needs a whole interval on one side of its threshold."""

from collections.abc import Iterator

from redraft.report.figures import Advice, Rate, Report, percent
from redraft.schemas.text import dollars, plural

# The share of first tries that pass, above which reflection has little to do.
IDLE = 0.9
# The share of failed jobs that further attempts should mend.
WORTH_REPAIRING = 0.2
# The share of the jobs that reach a late attempt which should still pass.
WORTH_GOING_ON = 0.1
# The share of passes that may differ from what was expected, since expected values have slips too.
TOLERABLY_WRONG = 0.05


def advise(report: Report, informed: Rate) -> list[Advice]:
    """`informed` is the jobs repaired by attempts that saw a signal, whichever model made them."""
    on_reflection = [*_idle(report), *_on_repairs(report, informed)] or [_too_few(report)]
    return [*on_reflection, *_spare_attempts(report), *_wrong_passes(report), *_provisional(report)]


def _idle(report: Report) -> Iterator[Advice]:
    if report.first_try.low > IDLE:
        text = (
            f"Reflection is nearly idle: {_told(report.first_try, 'jobs')} passed at the first try. "
            "It costs nothing where it is not needed. A cheaper first model, or stricter checks, may be worth a try."
        )
        yield Advice(kind="idle", text=text)


def _on_repairs(report: Report, informed: Rate) -> Iterator[Advice]:
    repaired, own = report.repaired, report.repaired_by_reflection
    if own.low > WORTH_REPAIRING:
        text = (
            f"Reflection pays: of the jobs where a model saw its own failure, {_told(own)} then passed.{_price(report)}"
            " `redraft compare` shows whether fresh drafts would do as well."
        )
        yield Advice(kind="pays", text=text)
    elif informed.high < WORTH_REPAIRING and repaired.low <= WORTH_REPAIRING:
        text = (
            "The signal is too poor to repair from, or the task is beyond the model: of the jobs where a model saw "
            f"a failure, {_told(informed)} then passed. Have the checks say what is wrong and where, "
            "or end the ladder with a stronger model."
        )
        yield Advice(kind="poor_signal", text=text)
    elif repaired.low > WORTH_REPAIRING:
        text = (
            f"Further attempts pay: {_told(repaired, 'jobs')} that got one then passed.{_price(report)} But "
            f"{repaired.count - own.count:,} of those passes came with a change of model or a fresh draft, "
            "so the gain may not be reflection's. `redraft compare` can tell them apart."
        )
        yield Advice(kind="other_cause", text=text)


def _price(report: Report) -> str:
    cost = report.cost_per_repair_usd
    return f" Each job gained by a further attempt cost {dollars(cost)}." if cost else ""


def _too_few(report: Report) -> Advice:
    rate = report.repaired
    if not report.sample:
        why = "no job has made an attempt and ended passed or unresolved"
    elif not rate.of:
        why = f"of {plural(report.sample, 'job')}, none got a second attempt"
    else:
        why = f"{_told(rate, 'jobs')} that got a further attempt then passed"
    return Advice(kind="too_few", text=f"The sample is too small to say whether reflection pays: {why}.")


def _spare_attempts(report: Report) -> Iterator[Advice]:
    for attempt in report.attempts[2:]:
        onward = report.attempts[attempt.number - 1 :]
        # An attempt that gains nothing may still be the way to a ladder's last rung.
        gained = Rate(count=sum(later.passed.count for later in onward), of=attempt.passed.of)
        if gained.high < WORTH_GOING_ON and not any(later.passed.low > WORTH_GOING_ON for later in onward):
            costs = [later.cost_usd for later in onward]
            saved = f" and saved {dollars(sum(filter(None, costs)))}" if all(costs) else ""
            text = (
                f"Attempt {attempt.number} {'seldom' if gained.count else 'never'} pays: {_told(gained, 'jobs')} "
                f"that reached it went on to pass. `max_attempts: {attempt.number - 1}` would have lost "
                f"{plural(gained.count, 'job')}{saved}."
            )
            yield Advice(kind="spare_attempts", text=text)
            return


def _wrong_passes(report: Report) -> Iterator[Advice]:
    if report.accuracy and report.accuracy.wrong_passes.low > TOLERABLY_WRONG:
        text = (
            f"The checks let wrong answers through: {_told(report.accuracy.wrong_passes, 'passes')} differ from the "
            "expected values. Reflection mends only what a check finds, so add one that would catch these."
        )
        yield Advice(kind="wrong_passes", text=text)


def _provisional(report: Report) -> Iterator[Advice]:
    if report.sample and (open_jobs := report.unfinished + report.cancelled):
        text = (
            f"This leaves out {plural(open_jobs, 'unfinished or cancelled job')}. "
            "Easy jobs end first, so the rates may be too high."
        )
        yield Advice(kind="provisional", text=text)


def _told(rate: Rate, noun: str = "") -> str:
    return f"{rate.count:,} of {rate.of:,} {noun}".strip() + f" ({percent(rate.low)} to {percent(rate.high)})"
