"""Statistics of pairs. Only the jobs that one arm passed and the other did not, `won` and `lost`, tell arms apart."""

import math
from collections.abc import Sequence

from redraft.report.figures import Z


def interval(won: int, lost: int, jobs: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval for the difference in pass rates.

    The job that it adds on each side keeps it wide where the plain interval collapses: at few jobs, or no difference.
    """
    up, down = (won + 1) / (jobs + 2), (lost + 1) / (jobs + 2)
    margin = Z * math.sqrt((up + down - (up - down) ** 2) / (jobs + 2))
    return max(up - down - margin, -1), min(up - down + margin, 1)


def p_value(won: int, lost: int) -> float:
    """McNemar's exact test: how often a fair coin would split these jobs as unevenly, either way."""
    tosses = won + lost
    if abs(won - lost) <= 1:
        return 1.0
    log_each = math.lgamma(tosses + 1) - tosses * math.log(2)
    tail = (log_each - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1) for heads in range(min(won, lost) + 1))
    return min(2 * math.fsum(map(math.exp, tail)), 1.0)


def adjusted(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: of several differences, one looks real by chance more often than one alone does."""
    ranked = sorted(p_values)
    scaled = [min(p * (len(ranked) - rank), 1.0) for rank, p in enumerate(ranked)]
    return [max(scaled[: ranked.index(p) + 1]) for p in p_values]
