"""Notes and lessons that outlast their jobs, kept by name."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal

from sqlalchemy import delete, func, select, update

from redraft.schemas.errors import InputError, unknown
from redraft.schemas.tables import memories
from redraft.schemas.text import digest, shorten, storable
from redraft.store.clock import NOW
from redraft.store.database import Database

# A search reads all of a name's memories, and a prompt takes each that it finds whole.
MAX_PER_NAME = 1_000
MAX_CHARS = 2_000

_WORTH_KEEPING_FIRST = (memories.c.importance.desc(), memories.c.created_at.desc(), memories.c.id)


@dataclass(frozen=True)
class Memory:
    id: str
    name: str
    kind: str
    text: str
    importance: int
    job_id: str
    created_at: float


def remember(db: Database, name: str, kind: Literal["note", "lesson"], text: str, importance: int, job_id: str) -> None:
    """A text that the name has already is kept once, at the higher importance."""
    text = storable(shorten(text.strip(), MAX_CHARS))
    if not text:
        return
    memory = Memory(digest(json.dumps([name, text])), name, kind, text, importance, job_id, 0)
    stored = db.insert(memories).values(vars(memory) | {"created_at": NOW})
    raised = {"importance": importance}
    surplus = select(memories.c.id).where(memories.c.name == name).order_by(*_WORTH_KEEPING_FIRST).offset(MAX_PER_NAME)
    with db.write() as connection:
        lower = memories.c.importance < importance
        connection.execute(stored.on_conflict_do_update(index_elements=["id"], set_=raised, where=lower))
        connection.execute(delete(memories).where(memories.c.id.in_(surplus)))


def counts(db: Database) -> dict[str, int]:
    by_name = select(memories.c.name, func.count()).group_by(memories.c.name).order_by(memories.c.name)
    with db.read() as connection:
        return dict(connection.execute(by_name).all())


def listing(db: Database, name: str) -> list[Memory]:
    """The most important first, and of those the newest."""
    columns = select(*(memories.c[field.name] for field in fields(Memory)))
    with db.read() as connection:
        rows = connection.execute(columns.where(memories.c.name == name).order_by(*_WORTH_KEEPING_FIRST))
        return [Memory(*row) for row in rows]


def require_name(db: Database, name: str) -> None:
    if name not in (known := counts(db)):
        raise InputError(unknown("memory name", name, known))


def forget(db: Database, name: str, id_start: str) -> int:
    found = [memory for memory in listing(db, name) if id_start and memory.id.startswith(id_start)]
    if len(found) != 1:
        how_many = "several memories" if found else "no memory"
        raise InputError(f"{name} has {how_many} whose id starts with {id_start!r}; `redraft memory NAME` lists them")
    with db.write() as connection:
        return connection.execute(delete(memories).where(memories.c.id == found[0].id)).rowcount


def forget_all(db: Database, name: str) -> int:
    with db.write() as connection:
        return connection.execute(delete(memories).where(memories.c.name == name)).rowcount


def vectors(db: Database, name: str, embedder: str) -> dict[str, bytes]:
    """By id, those that this embedder made. Another's mean nothing to it."""
    theirs = select(memories.c.id, memories.c.vector).where(memories.c.name == name, memories.c.embedder == embedder)
    with db.read() as connection:
        return dict(connection.execute(theirs).all())


def save_vectors(db: Database, embedder: str, by_id: Mapping[str, bytes]) -> None:
    with db.write() as connection:
        # In one order, so that two searches cannot deadlock.
        for memory_id, vector in sorted(by_id.items()):
            one = update(memories).where(memories.c.id == memory_id)
            connection.execute(one.values(embedder=embedder, vector=vector))
