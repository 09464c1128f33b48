"""A batch's tally, with no job counted again that was counted before and has not changed."""

from redraft.report.counts import METHOD, count
from redraft.report.tally import Stored, Tally
from redraft.store import finished, tallies
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.store.tallies import CachedTally, FeedSpan

# So few jobs are counted sooner than a long feed is looked through.
FEW_JOBS = 100


def gather(db: Database, batch: Batch | None, listed: int, expected: str | None) -> Tally:
    if batch and listed <= FEW_JOBS:
        return count(finished.read(db, tallies.jobs_of(batch)), Tally(), expected)
    if expected is not None:
        return _count_anew(db, batch, expected)
    total, kept = Tally(), tallies.load(db, batch, METHOD)
    # A span is looked at before its jobs are read, so a change in between makes its tally count as outdated.
    for span in tallies.spans(db):
        old = kept.get(span.number)
        total.merge(old.counts if old and old.span == span else _bring_up_to_date(db, batch, span, old))
    return total


def _count_anew(db: Database, batch: Batch | None, expected: str) -> Tally:
    """Stored tallies know only the usual columns of expected values."""
    total = Tally()
    for span in tallies.spans(db):
        page = finished.read(db, tallies.jobs_of(batch, range(span.first_cursor, span.last_cursor + 1)))
        total.merge(count(page, Tally(), expected).stored())
    return total


def _bring_up_to_date(db: Database, batch: Batch | None, span: FeedSpan, old: CachedTally | None) -> Stored:
    tally, start = Tally(), span.first_cursor
    if old and _has_only_grown(db, old.span, span):
        tally.merge(old.counts)
        start = old.span.last_cursor + 1
    page = finished.read(db, tallies.jobs_of(batch, range(start, span.last_cursor + 1)))
    counts = count(page, tally).stored()
    tallies.keep(db, batch, METHOD, CachedTally(span, counts))
    return counts


def _has_only_grown(db: Database, old: FeedSpan, new: FeedSpan) -> bool:
    counted = range(old.first_cursor, old.last_cursor + 1)
    return old.last_cursor < new.last_cursor and tallies.spans(db, counted) == [old]
