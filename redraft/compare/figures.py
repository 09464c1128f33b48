"""What a comparison came to. docs/reference/report.md describes each figure."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

from redraft.report.figures import Accuracy, Rate

LeftOut = Literal["unfinished", "already_passing", "invalid_request", "infrastructure", "cancelled", "retried"]


class ArmFigures(BaseModel):
    """Over the paired jobs. A first draft counts in full in each arm that shares it."""

    name: str
    batch: str
    first_try: Rate
    final: Rate
    attempts: int
    input_tokens: int
    output_tokens: int
    cost_usd: Decimal | None
    cost_per_passed_usd: float | None
    accuracy: Accuracy | None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Difference(BaseModel):
    """One arm less another, job by job."""

    arm: str
    against: str
    # Jobs that only `arm` passed, and that only `against` passed.
    won: int
    lost: int
    # In the share of paired jobs that passed, with its 95% interval.
    difference: float
    low: float
    high: float
    p_value: float
    # For the number of differences in the comparison.
    p_adjusted: float
    cost_usd: Decimal | None


class Comparison(BaseModel):
    jobs: int
    # The jobs that every arm had a fair go at.
    paired: int
    left_out: dict[LeftOut, int]
    arms: list[ArmFigures]
    # The same jobs' drafts alone, for each model that made any.
    no_retry: list[ArmFigures]
    differences: list[Difference]
    conclusions: list[str]
    # Which way to reflect gave the most passes for its tokens.
    advice: list[str]
    # Whether every job passed in every arm, left out or not.
    all_passed: bool
    # Why batches are paused, by name.
    paused: dict[str, str]
    # What was really paid, with each draft counted once.
    spent_usd: Decimal | None
    unknown_usd: float
    max_usd: Decimal | None
    # What the file's other comparisons have used of that cap.
    others_usd: Decimal
    # The models that were given to judges that name none.
    judges: list[str]
