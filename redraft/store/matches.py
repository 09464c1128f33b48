"""What a later run knows a job by: its id, or else its content and which copy of that it is."""

from collections.abc import Collection, Iterator

from sqlalchemy import bindparam, select

from redraft.schemas.tables import jobs
from redraft.schemas.text import digest
from redraft.store import blobs
from redraft.store.batches import Batch
from redraft.store.chunks import chunks
from redraft.store.database import AnyRow, Database

# How the match ends of the second job that has some content.
SECOND = "-2"
IS_MATCHED = (jobs.c.batch_id == bindparam("batch")) & jobs.c.match.in_(bindparam("matches"))

_DESCRIBED = select(*jobs.c["match", "check_digest", "spec", "position"]).where(IS_MATCHED)


def by_id(name: str) -> str:
    return digest(f"id {name}")


def by_content(task_digest: str, workspace: str | None) -> str:
    return digest(f"{task_digest} {workspace}")


def numbered(content: str, number: int) -> str:
    return f"{content}-{number}"


def content_of(match: str) -> str:
    return match.partition("-")[0]


def number_of(match: str) -> int:
    return int(match.partition("-")[2])


def duplicated(db: Database, batch: Batch) -> set[str]:
    """The contents that more than one of the batch's jobs has."""
    # Not only the second, which may have been pruned.
    later = select(jobs.c.match).where(jobs.c.batch_id == batch.id, jobs.c.match.like("%-%"), ~jobs.c.match.like("%-1"))
    with db.read() as connection:
        return {content_of(match) for match in connection.scalars(later)}


def with_content(db: Database, batch: Batch, contents: Collection[str]) -> Iterator[AnyRow]:
    """The match, checks' digest, spec and position of the batch's jobs that are known by one of these."""
    copies = select(jobs.c.match).where(jobs.c.batch_id == batch.id, jobs.c.match.contains("-"))
    with db.read() as connection:
        matches = [match for match in connection.scalars(copies) if content_of(match) in contents]
    for chunk in chunks(matches):
        with db.read() as connection:
            rows = blobs.read(connection, _DESCRIBED, {"batch": batch.id, "matches": chunk}, inputs=False)
        yield from rows
