"""Workspaces, stored once by content so that workers need no shared disk."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from sqlalchemy import select

from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.tables import blobs, workspaces
from redraft.schemas.text import digest
from redraft.store.chunks import chunks
from redraft.store.database import Database
from redraft.workspace.files import Entry, Manifest, Workspace

_BLOBS_AT_ONCE = 200


def put(db: Database, manifest: Manifest, read: Callable[[str], bytes]) -> str:
    """Store the contents that the database lacks, then the manifest, and return the workspace's id."""
    plain = {path: list(entry) for path, entry in manifest.items()}
    workspace_id = digest(exact_json.dumps(plain))
    paths = {entry.digest: path for path, entry in manifest.items()}
    # In one order, so that two submitters cannot deadlock.
    for digests in chunks(sorted(paths), _BLOBS_AT_ONCE):
        with db.read() as connection:
            stored = set(connection.scalars(select(blobs.c.digest).where(blobs.c.digest.in_(digests))))
        rows = [_blob(paths[wanted], wanted, read) for wanted in digests if wanted not in stored]
        if rows:
            with db.write() as connection:
                connection.execute(db.insert(blobs).on_conflict_do_nothing(), rows)
    with db.write() as connection:
        connection.execute(db.insert(workspaces).on_conflict_do_nothing(), {"id": workspace_id, "manifest": plain})
    return workspace_id


def load(db: Database, workspace_id: str) -> Workspace:
    with db.read() as connection:
        plain = connection.execute(select(workspaces.c.manifest).where(workspaces.c.id == workspace_id)).scalar_one()
    return Workspace({path: Entry(*entry) for path, entry in plain.items()}, partial(_fetch, db))


def _blob(path: str, expected: str, read: Callable[[str], bytes]) -> dict[str, str | bytes]:
    content = read(path)
    if digest(content) != expected:
        raise InputError(f"{path} changed while the workspace was being read; try again, or list it in .gitignore")
    return {"digest": expected, "content": content}


def _fetch(db: Database, digests: Collection[str]) -> Iterator[tuple[str, bytes]]:
    for chunk in chunks(digests, _BLOBS_AT_ONCE):
        with db.read() as connection:
            rows = connection.execute(select(blobs.c.digest, blobs.c.content).where(blobs.c.digest.in_(chunk))).all()
        yield from ((row.digest, row.content) for row in rows)
