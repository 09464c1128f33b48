"""The report's tallies: one for each span of the feed of finished jobs, kept for as long as the span is unchanged.

A finished job changes in three ways. A retry or a deletion takes it out of its span, to which no job ever returns.
A job file may give it another row or drop it, which a trigger notes as an amendment. Pruning drops the tally itself.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select
from sqlalchemy.exc import DBAPIError

from redraft.schemas.tables import amendments, jobs, tallies
from redraft.store import comparisons
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.store.states import IS_LISTED

# Cursors to a span. Longer spans are fewer to add up, and slower to count again.
SPAN = 1000

_ALL_BATCHES = 0


class FeedSpan(NamedTuple):
    """A span as it stands, with the jobs of all batches. No later state of it has the same four numbers."""

    number: int
    jobs: int
    last_cursor: int
    amendments: int

    @property
    def first_cursor(self) -> int:
        return self.number * SPAN


class CachedTally(NamedTuple):
    span: FeedSpan
    counts: Any


def spans(db: Database, among: range | None = None) -> list[FeedSpan]:
    """Those that have jobs, in the whole feed or among some of its cursors. This reads indexes only."""
    with db.read() as connection:
        changes = dict(_by_span(connection, amendments.c.cursor, among, func.sum(amendments.c.times)))
        sizes = _by_span(connection, jobs.c.cursor, among, func.count(), func.max(jobs.c.cursor))
    return sorted(FeedSpan(number, size, last, changes.get(number, 0)) for number, size, last in sizes)


def _by_span(connection: Connection, cursor: ColumnElement[int], among: range | None, *sums: Any) -> list[Any]:
    wanted = cursor.between(among.start, among.stop - 1) if among else cursor > 0
    return list(connection.execute(select((cursor // SPAN).label("span"), *sums).where(wanted).group_by("span")))


def jobs_of(batch: Batch | None, among: range | None = None) -> ColumnElement[bool]:
    """Without a batch, those of all but comparisons' batches, which hold the same jobs several times."""
    # The sum keeps a planner from going through the whole batch by its index.
    batch_id = jobs.c.batch_id if among is None else jobs.c.batch_id + 0
    theirs = batch_id == batch.id if batch else batch_id.not_in(comparisons.BATCH_IDS)
    return theirs if among is None else jobs.c.cursor.between(among.start, among.stop - 1) & theirs


def listed_jobs(db: Database, batch: Batch | None) -> int:
    with db.read() as connection:
        return connection.execute(select(func.count()).where(jobs_of(batch), IS_LISTED)).scalar_one()


def load(db: Database, batch: Batch | None, method: int) -> dict[int, CachedTally]:
    wanted = select(*tallies.c["span", "jobs", "last_cursor", "amendments", "counts"])
    with db.read() as connection:
        rows = connection.execute(wanted.filter_by(batch_id=batch.id if batch else _ALL_BATCHES, method=method))
        return {span[0]: CachedTally(FeedSpan(*span), counts) for *span, counts in rows}


def keep(db: Database, batch: Batch | None, method: int, kept: CachedTally) -> None:
    values = kept.span._asdict() | {"method": method, "counts": kept.counts}
    key = {"batch_id": batch.id if batch else _ALL_BATCHES, "span": values.pop("number")}
    # Whoever may only read the database gets the same report, more slowly.
    with suppress(DBAPIError), db.write() as connection:
        connection.execute(
            db.insert(tallies).values(key | values).on_conflict_do_update(index_elements=key, set_=values)
        )


def drop(connection: Connection, first_cursor: int, last_cursor: int) -> None:
    connection.execute(delete(tallies).where(tallies.c.span.between(first_cursor // SPAN, last_cursor // SPAN)))


def drop_unused(db: Database) -> None:
    """What was noted about jobs that have since been deleted or retried."""
    in_span = jobs.c.cursor.between(tallies.c.span * SPAN, (tallies.c.span + 1) * SPAN - 1)
    with db.write() as connection:
        connection.execute(delete(tallies).where(~exists().where(in_span)))
        connection.execute(delete(amendments).where(~exists().where(jobs.c.cursor == amendments.c.cursor)))
