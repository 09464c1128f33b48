"""Workspaces, stored once by content so that workers need no shared disk."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from sqlalchemy import select

from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.result import Status
from redraft.schemas.tables import jobs, workspaces
from redraft.schemas.text import digest
from redraft.store import blobs
from redraft.store.chunks import chunks
from redraft.store.clock import NOW
from redraft.store.database import Database
from redraft.store.states import IS_LISTED
from redraft.workspace.files import Entry, Manifest, Workspace


def put(db: Database, manifest: Manifest, read: Callable[[str], bytes]) -> str:
    """Store the manifest and the contents that the database lacks, and return the workspace's id."""
    plain = {path: list(entry) for path, entry in manifest.items()}
    workspace_id = digest(exact_json.dumps(plain))
    # First, so that pruning spares the contents that are found to be there already.
    stored = db.insert(workspaces).values(id=workspace_id, manifest=plain, stored_at=NOW)
    with db.write() as connection:
        connection.execute(stored.on_conflict_do_update(index_elements=["id"], set_={"stored_at": NOW}))
    paths = {entry.digest: path for path, entry in manifest.items()}
    for digests in chunks(paths, blobs.AT_ONCE):
        with db.read() as connection:
            missing = blobs.missing(connection, digests)
        if contents := {wanted: _content(paths[wanted], wanted, read) for wanted in missing}:
            with db.write() as connection:
                blobs.add(db, connection, contents)
    return workspace_id


def load(db: Database, workspace_id: str) -> Workspace:
    with db.read() as connection:
        plain = connection.execute(select(workspaces.c.manifest).where(workspaces.c.id == workspace_id)).scalar_one()
    return Workspace({path: Entry(*entry) for path, entry in plain.items()}, partial(_fetch, db))


def _content(path: str, expected: str, read: Callable[[str], bytes]) -> bytes:
    content = read(path)
    if digest(content) != expected:
        raise InputError(f"{path} changed while the workspace was being read; try again, or list it in .gitignore")
    return content


def _fetch(db: Database, digests: Collection[str]) -> Iterator[tuple[str, bytes]]:
    for chunk in chunks(digests, blobs.AT_ONCE):
        with db.read() as connection:
            contents = blobs.contents(connection, chunk)
        yield from contents.items()


def passed_jobs(db: Database, batch_id: int, limit: int) -> list[str]:
    """The ids of a batch's jobs that have a workspace, and passed with a model's answer."""
    listed = select(jobs.c.id).where(jobs.c.batch_id == batch_id, IS_LISTED)
    wanted = listed.where(jobs.c.status == Status.PASSED, jobs.c.reason.is_(None), jobs.c.workspace_id.is_not(None))
    with db.read() as connection:
        return list(connection.scalars(wanted.limit(limit)))
