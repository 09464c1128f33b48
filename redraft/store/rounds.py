"""Where a job's rounds begin in its trace, and when their attempts ran."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from redraft.schemas.moves import Stage
from redraft.schemas.result import Status
from redraft.schemas.tables import steps
from redraft.store.database import Database

_ENDINGS = (Status.PASSED, Status.UNRESOLVED, Status.FAILED)
_LAST_ENDING = select(func.max(steps.c.number)).where(
    steps.c.job_id == bindparam("job"), steps.c.number < bindparam("before"), steps.c.decision.in_(_ENDINGS)
)


class Timing(NamedTuple):
    stage: Stage
    attempt: int
    started_at: float
    seconds: float


def first_step(db: Database, job_id: str, step: int = 2**31 - 1) -> int:
    """The number of the first step in this step's round, or else in the round to which the job has come."""
    with db.read() as connection:
        return (connection.scalar(_LAST_ENDING, {"job": job_id, "before": step}) or 0) + 1


def timings(db: Database, job_id: str, first: int, last: int) -> list[Timing]:
    wanted = select(*steps.c[Timing._fields]).where(steps.c.job_id == job_id, steps.c.number.between(first, last))
    with db.read() as connection:
        return [Timing(*row) for row in connection.execute(wanted.order_by(steps.c.number))]
