"""Long values and sources' files, stored once by content and outside the rows that name them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cachetools import LRUCache
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    func,
    literal,
    select,
)

from redraft.schemas.caches import CACHE_LOCK
from redraft.schemas.errors import RedraftError
from redraft.schemas.tables import blob_uses, blobs, jobs
from redraft.store.chunks import chunks
from redraft.store.database import AnyRow, Database
from redraft.store.packer import Document, Packer, SourceFile, take_packed

AT_ONCE = 200

_OF_JOB = blob_uses.c.job_id == jobs.c.id
_PRESENT = select(blobs.c.digest).where(blobs.c.digest.in_(bindparam("digests")))
_CONTENTS = _PRESENT.add_columns(blobs.c.content)

# So that the jobs which a worker holds share one copy of their source.
_cache = LRUCache[str, str](32 * 2**20, getsizeof=len)


@contextmanager
def packing(db: Database, connection: Connection) -> Iterator[Packer]:
    """Around a transaction's writes to jobs and steps. At its end it stores the blobs that they name."""
    pack = Packer()
    yield pack
    # First, so that pruning either waits and spares the blobs, or has deleted them before they are looked for.
    _add_uses(db, connection, pack.uses)
    texts = {name: text for text, name in pack.digests.items()}
    for names in chunks(sorted(texts), AT_ONCE):
        add(db, connection, {name: texts[name].encode(errors="surrogatepass") for name in missing(connection, names)})
    for names in chunks(sorted(pack.files), AT_ONCE):
        add(db, connection, {name: pack.files[name].read() for name in missing(connection, names)})


def keep(db: Database, job_id: str, files: Iterable[SourceFile]) -> None:
    """For what a worker has fetched, or made from a job's file."""
    with db.write() as connection, packing(db, connection) as pack:
        pack.add_files(job_id, files)


def load(db: Database, name: str) -> bytes:
    with db.read() as connection:
        if (content := contents(connection, [name]).get(name)) is None:
            raise RedraftError(f"the database is damaged: the blob {name} is missing")
    return content


def read(
    connection: Connection, query: Executable, parameters: Mapping[str, Any] | None = None, *, inputs: bool = True
) -> Sequence[AnyRow]:
    """A query's rows, with their documents unpacked. Without `inputs`, long sources, prompts and facts stay out."""
    # Pruning may take a row and its blobs between the two reads. The row is then gone the second time.
    for _ in range(2):
        rows = connection.execute(query, parameters).all()
        documents = (column for row in rows for column in row if type(column) is dict)
        if not (absent := unpack(connection, documents, inputs=inputs)):
            return rows
    raise RedraftError(f"the database is damaged: the blob {min(absent)} is missing")


def unpack(connection: Connection, documents: Iterable[Document], *, inputs: bool = True) -> set[str]:
    """In place. Returns the digests of missing blobs, and if there are any, the documents are of no use."""
    packed = [one for document in documents for one in take_packed(document)]
    wanted = {name for one in packed if inputs or not one.is_input for name in one.digests}
    if len(texts := _texts(connection, wanted)) < len(wanted):
        return wanted - texts.keys()
    for one in packed:
        if inputs or not one.is_input:
            one.put_back(texts)
        else:
            one.leave_empty()
    return set()


def first(connection: Connection, query: Executable, parameters: Mapping[str, Any] | None = None) -> AnyRow | None:
    return next(iter(read(connection, query, parameters)), None)


def missing(connection: Connection, digests: Sequence[str]) -> list[str]:
    present = set(connection.scalars(_PRESENT, {"digests": digests}))
    return [name for name in digests if name not in present]


def add(db: Database, connection: Connection, by_digest: Mapping[str, bytes]) -> None:
    """In one order, so that two writers cannot deadlock."""
    if rows := [{"digest": name, "content": by_digest[name]} for name in sorted(by_digest)]:
        connection.execute(db.insert(blobs).on_conflict_do_nothing(), rows)


def contents(connection: Connection, digests: Sequence[str]) -> dict[str, bytes]:
    return dict(connection.execute(_CONTENTS, {"digests": digests}).all())


def may_hold(connection: Connection, text: str) -> ColumnElement[bool]:
    """Whether a job's blobs may hold a text, in any case. SQL reads them as bytes, so it seeks a part that is ASCII."""
    part = max(re.split(r'[^ -~]|[\\"]', text), key=len)
    if connection.dialect.name == "sqlite":
        has_part = cast(blobs.c.content, Text).contains(part, autoescape=True)
    else:
        has_part = func.encode(blobs.c.content, "escape", type_=Text).icontains(part, autoescape=True)
    return exists().where(_OF_JOB, blobs.c.digest == blob_uses.c.digest, has_part)


def share(db: Database, connection: Connection, job_id: str, *, with_job: str) -> None:
    """For a job that is given a copy of another's packed history and steps."""
    uses = select(literal(with_job), blob_uses.c.digest).where(blob_uses.c.job_id == job_id)
    connection.execute(db.insert(blob_uses).from_select(["job_id", "digest"], uses).on_conflict_do_nothing())


def release_traces(db: Database, connection: Connection, job_ids: Collection[str]) -> None:
    """For locked jobs whose steps are deleted: they go on using only what their own rows name."""
    wanted = select(*jobs.c["id", "spec", "history"]).where(jobs.c.id.in_(job_ids), exists().where(_OF_JOB))
    uses: set[tuple[str, str]] = set()
    for job_id, spec, history in connection.execute(wanted):
        texts = [name for one in (*take_packed(spec), *take_packed(history)) for name in one.digests]
        uses.update((job_id, name) for name in (*texts, *_files_named(spec, history)))
    connection.execute(delete(blob_uses).where(blob_uses.c.job_id.in_(job_ids)))
    _add_uses(db, connection, uses)


def _files_named(spec: Document, history: Document) -> list[str]:
    made = [one["digest"] for reading in history.get("readings", {}).values() for one in reading.get("attachments", ())]
    results = history.get("conversation", {}).get("long_results", ())
    return [*made, *results, *(source["blob"] for source in spec["sources"].values() if "blob" in source)]


def _add_uses(db: Database, connection: Connection, uses: Collection[tuple[str, str]]) -> None:
    if rows := [{"job_id": job_id, "digest": name} for job_id, name in uses]:
        connection.execute(db.insert(blob_uses).on_conflict_do_nothing(), rows)


def _texts(connection: Connection, digests: Collection[str]) -> dict[str, str]:
    if not digests:
        return {}
    with CACHE_LOCK:
        texts = {name: _cache[name] for name in digests if name in _cache}
    for names in chunks([name for name in digests if name not in texts], AT_ONCE):
        for name, content in contents(connection, names).items():
            text = content.decode(errors="surrogatepass")
            with CACHE_LOCK:
                texts[name] = _cache.setdefault(name, text) if len(text) <= _cache.maxsize else text
    return texts
