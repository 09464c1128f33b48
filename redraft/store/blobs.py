"""Long texts and sources' files, stored once by content and outside the rows that name them.

A job's spec, its history and a step's body are packed on their way in. Each long text in one becomes a list,
`[TEXT, DIGEST, TEXT, ...]`, whose every second item names a blob, and the key `blobs` lists the paths to those lists.
A document with no long text is stored as it is. A file is named by its digest alone, and loaded only where it is used.
"""

import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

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

from redraft.schemas.errors import InputError, RedraftError
from redraft.schemas.tables import blob_uses, blobs, jobs
from redraft.schemas.text import digest
from redraft.store.chunks import chunks
from redraft.store.database import AnyRow, Database

Document = dict[str, Any]
_Path = tuple[str | int, ...]

# A shorter text costs less in its row than the statements that a blob takes.
LONG_CHARS = 4_000
AT_ONCE = 200

_PATHS = "blobs"
_INPUTS = ("sources", "fetched", "readings", "prompt")
_QUOTED_TEXTS = 32
_CACHED_CHARS = 32 * 2**20

_OF_JOB = blob_uses.c.job_id == jobs.c.id
_PRESENT = select(blobs.c.digest).where(blobs.c.digest.in_(bindparam("digests")))
_CONTENTS = _PRESENT.add_columns(blobs.c.content)

# So that the jobs which a worker holds share one copy of their source. The least recently used comes first.
_cache: dict[str, str] = {}
_caching = threading.Lock()


class SourceFile(NamedTuple):
    """A source's file, on its way in. One on disk is read again only if it is new to the database."""

    digest: str
    size: int
    origin: Path | bytes

    def read(self) -> bytes:
        if isinstance(self.origin, bytes):
            return self.origin
        with suppress(OSError):
            if digest(content := self.origin.read_bytes()) == self.digest:
                return content
        raise InputError(f"{self.origin} changed while its job was being submitted; submit it again")


class Packer:
    """Packs the documents of one transaction."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.uses: set[tuple[str, str]] = set()
        self.files: dict[str, SourceFile] = {}

    def __call__(self, job_id: str, document: Document, *, quoting: Sequence[Document] = ()) -> Document:
        """Where it holds a long text of those that it is `quoting`, as a prompt does a source, it names that blob."""
        if not (long := _long_texts(document)):
            return document
        quoted = {text: None for other in quoting for _, text in _long_texts(other)}
        longest = sorted(quoted, key=len, reverse=True)[:_QUOTED_TEXTS]
        for path, text in long:
            document = _replaced(document, path, self._pieces(job_id, _split(text, longest)))
        return document | {_PATHS: [path for path, _ in long]}

    def row(self, job_id: str, values: dict[str, Any]) -> dict[str, Any]:
        """Values for a job's row, with those packed that are documents."""
        return values | {column: self(job_id, values[column]) for column in ("spec", "history") if column in values}

    def add_files(self, job_id: str, files: Iterable[SourceFile]) -> None:
        for file in files:
            self.files[file.digest] = file
            self.uses.add((job_id, file.digest))

    def _pieces(self, job_id: str, parts: list[str]) -> list[str]:
        pieces = [""]
        for part in parts:
            if len(part) < LONG_CHARS:
                pieces[-1] += part
            else:
                self.digests[part] = name = self.digests.get(part) or digest(part)
                self.uses.add((job_id, name))
                pieces += [name, ""]
        return pieces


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
    """A query's rows, with their documents unpacked. Without `inputs`, long sources and prompts are left empty."""
    # Pruning may take a row and its blobs between the two reads. The row is then gone the second time.
    for _ in range(2):
        rows = connection.execute(query, parameters).all()
        places = [
            (parent, path[-1], parent[path[-1]] if inputs or path[0] not in _INPUTS else [])
            for row in rows
            for value in row
            if type(value) is dict
            for path, parent in _take_places(value)
        ]
        wanted = {name for *_, pieces in places for name in pieces[1::2]}
        if len(texts := _texts(connection, wanted)) == len(wanted):
            for parent, key, pieces in places:
                parent[key] = "".join(filter(None, (texts[p] if at % 2 else p for at, p in enumerate(pieces))))
            return rows
    raise RedraftError(f"the database is damaged: the blob {min(wanted - texts.keys())} is missing")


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
    part = max(re.split(r"[^ -~]|\\", text), key=len)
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
        texts = [
            name for one in (spec, history) for path, parent in _take_places(one) for name in parent[path[-1]][1::2]
        ]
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


def _long_texts(container: Any, at: _Path = ()) -> list[tuple[_Path, str]]:
    found: list[tuple[_Path, str]] = []
    is_dict = isinstance(container, dict)
    for key, value in container.items() if is_dict else enumerate(container):
        # JSON respells a key that is no string, and a path through it would then lead nowhere.
        if not value or (is_dict and type(key) is not str):
            continue
        if isinstance(value, str):
            if len(value) >= LONG_CHARS:
                found.append(((*at, key), value))
        elif isinstance(value, (dict, list, tuple)):
            found += _long_texts(value, (*at, key))
    return found


def _split(text: str, quoted: Sequence[str]) -> list[str]:
    """Parts that join to the text, in which each quoted text is a part by itself."""
    for at, quote in enumerate(quoted):
        start, *others = text.split(quote)
        if others:
            rest = quoted[at + 1 :]
            return _split(start, rest) + [part for other in others for part in (quote, *_split(other, rest))]
    return [text]


def _replaced(container: Any, path: _Path, value: Any) -> Any:
    """A copy, since the document may be in use."""
    copy: Any = dict(container) if isinstance(container, dict) else list(container)
    copy[path[0]] = _replaced(copy[path[0]], path[1:], value) if path[1:] else value
    return copy


def _take_places(document: Document) -> list[tuple[_Path, Any]]:
    """Each path to a packed text, with the object or list that holds it."""
    return [(path, reduce(getitem, path[:-1], document)) for path in document.pop(_PATHS, ())]


def _texts(connection: Connection, digests: Collection[str]) -> dict[str, str]:
    if not digests:
        return {}
    texts = {name: text for name in digests if (text := _cache.get(name))}
    for names in chunks([name for name in digests if name not in texts], AT_ONCE):
        texts |= {name: content.decode(errors="surrogatepass") for name, content in contents(connection, names).items()}
    with _caching:
        for name, text in texts.items():
            _cache[name] = texts[name] = _cache.pop(name, text)
        excess = sum(map(len, _cache.values())) - _CACHED_CHARS
        while excess > 0:
            excess -= len(_cache.pop(next(iter(_cache))))
    return texts
