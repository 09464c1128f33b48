"""A batch's tally, from those of the feed's spans."""

from redraft.report.counting import count
from redraft.report.tally import Tally
from redraft.store import finished, tallies
from redraft.store.batches import Batch
from redraft.store.database import Database


def gather(db: Database, batch: Batch | None, listed: int) -> Tally:
    total = Tally()
    for span in tallies.stamps(db):
        total.merge(count(finished.read(db, tallies.jobs_of(batch, span))).stored())
    return total
