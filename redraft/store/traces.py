"""All that is known of a job, as plain data."""

from typing import Any

from sqlalchemy import select

from redraft.schemas.tables import jobs
from redraft.store import results
from redraft.store.database import Database


def whole(db: Database, job_id: str) -> dict[str, Any]:
    """Its result, its fields, its steps, and the same for each of its children."""
    stored, steps = results.get(db, job_id), results.trace(db, job_id)
    with db.read() as connection:
        wanted = select(*jobs.c["parent_id", "created_at", "finished_at", "step"]).where(jobs.c.id == job_id)
        row = connection.execute(wanted).one()._asdict()
    # Steps are numbered from 1, and pruning takes all that a job has by then.
    pruned = (steps[0].number if steps else row["step"]) > 1
    del row["step"]
    return {
        **stored.result.model_dump(),
        **row,
        "job": stored.job.as_stored(),
        "pruned": pruned,
        "steps": [step.model_dump() for step in steps],
        "children": [whole(db, child.job_id) for child in results.children(db, job_id)],
    }
