"""An overview of many batches. Jobs' rows are wide, so these counts come from indexes alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select

from redraft.schemas.result import UNFINISHED, Reason, Status
from redraft.schemas.tables import batches, jobs, reservations
from redraft.store import budgets, states, waves, worker_groups
from redraft.store.batches import Batch, is_settled
from redraft.store.database import Database

PAGE = 30

_HAS_WORK = batches.c.id.in_(select(jobs.c.batch_id).where(jobs.c.status.in_(UNFINISHED)))
_PAUSED = batches.c.paused.is_not(None) & _HAS_WORK
_BATCHES = select(
    *batches.c["id", "name", "paused", "max_usd", "spent_usd", "created_at", "resumed_at"],
    batches.c.worker_group.label("group"),
    budgets.UNKNOWN_USD.where(reservations.c.batch_id == batches.c.id).scalar_subquery().label("unknown_usd"),
)


@dataclass(frozen=True)
class BatchOverview:
    id: int
    name: str
    group: str
    paused: str | None
    max_usd: Decimal | None
    # What its cap counts: the calls that had a known price.
    spent_usd: Decimal
    unknown_usd: Decimal | None
    created_at: float
    resumed_at: float | None
    counts: Counter[str]
    has_worker: bool
    # Its requests for approval; whether nothing can go on without one; and what it awaits from a batch API.
    asking: int
    only_asks: bool
    awaiting: str | None

    @property
    def state(self) -> str:
        """It differs once anyone has resumed it, or changed its cap."""
        return f"{self.id} {self.resumed_at} {self.max_usd}"

    @property
    def unfinished(self) -> int:
        return sum(self.counts[status] for status in UNFINISHED)


def page(db: Database, search: str, number: int) -> tuple[list[BatchOverview], bool]:
    """Batches with work to do first, then the newest; and whether another page follows."""
    wanted = _BATCHES.where(batches.c.name.icontains(search, autoescape=True)) if search else _BATCHES
    ordered = wanted.order_by(_HAS_WORK.desc(), batches.c.id.desc())
    found = _overviews(db, ordered.offset((number - 1) * PAGE).limit(PAGE + 1))
    return found[:PAGE], len(found) > PAGE


def one(db: Database, batch_id: int) -> BatchOverview | None:
    return next(iter(_overviews(db, _BATCHES.where(batches.c.id == batch_id))), None)


def paused(db: Database) -> list[BatchOverview]:
    return _overviews(db, _BATCHES.where(_PAUSED).order_by(batches.c.id).limit(PAGE))


def needing_a_person(db: Database) -> int:
    """How many jobs ask for an approval, and how many batches are paused, together."""
    conditions: list[ColumnElement[bool]] = [jobs.c.reason == Reason.APPROVAL, _PAUSED]
    with db.read() as connection:
        return sum(connection.execute(select(func.count()).where(which)).scalar_one() for which in conditions)


def _overviews(db: Database, query: Select[*tuple[Any, ...]]) -> list[BatchOverview]:
    with db.read() as connection:
        rows = connection.execute(query).all()
        # Naming every status lets the index that starts with it serve.
        theirs = jobs.c.status.in_(list(Status)), jobs.c.batch_id.in_([row.id for row in rows])
        tallies = select(jobs.c.status, jobs.c.batch_id, func.count(jobs.c.position)).where(*theirs)
        counts, pauses = defaultdict[int, Counter[str]](Counter), {row.id: row.paused for row in rows}
        for status, batch_id, count in connection.execute(tallies.group_by(jobs.c.status, jobs.c.batch_id)):
            counts[batch_id][states.shown(status, pauses[batch_id])] += count
        alive = {group: worker_groups.is_alive(connection, group) for group in {row.group for row in rows}}
        asks = select(jobs.c.batch_id, func.count()).where(jobs.c.reason == Reason.APPROVAL).group_by(jobs.c.batch_id)
        asking = Counter(dict(connection.execute(asks).all()))
        awaiting = {row.id: waves.awaited(connection, row.id) for row in rows if counts[row.id][Status.WAITING]}
    return [
        BatchOverview(
            **row._asdict(),
            counts=counts[row.id],
            has_worker=alive[row.group],
            asking=asking[row.id],
            only_asks=bool(asking[row.id]) and is_settled(db, Batch(row.id, row.name)),
            awaiting=awaiting.get(row.id),
        )
        for row in rows
    ]
