"""A document as it is stored: a job's spec or history, a step's body or a request, with its long values taken out.

Each long text becomes a list, `[TEXT, DIGEST, TEXT, ...]`, whose every second item names a blob, and the key `blobs`
lists the paths to those lists. A long schema or list is written as a text first, and its path is also under `json`.
A document with no long value is stored as it is. A file is named by its digest alone, and loaded only where it is used.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.step import Prompt
from redraft.schemas.text import digest

Document = dict[str, Any]
_Path = tuple[str | int, ...]
# By a text's path, the places in it up to which other texts are the same.
_Cuts = Mapping[_Path, Sequence[int]]

# A shorter text costs less in its row than the statements that a blob takes.
LONG_CHARS = 4_000
# For a source that other jobs have too, or a part of a long text, whose blob is as a rule there already.
_SHARED_CHARS = 1_000

_PATHS, _JSON_PATHS = "blobs", "json"
# What only a worker or a trace needs.
_INPUTS = ("sources", "fetched", "readings", "prompt")
_QUOTED_TEXTS = 32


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


class _LongValue(NamedTuple):
    path: _Path
    text: str
    is_json: bool = False


class Packer:
    """Packs the documents of one transaction."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.uses: set[tuple[str, str]] = set()
        self.files: dict[str, SourceFile] = {}

    def __call__(self, job_id: str, document: Document) -> Document:
        return self._pack(job_id, document, _long_values(document), {})

    def spec(self, job_id: str, spec: Document, history: Document) -> Document:
        """What it shares with its neighbours, the start of its task included, is in blobs that they all name."""
        long = _long_values(spec) + _short_shared_sources(spec, history)
        return self._pack(job_id, spec, long, _cuts_in_task(history)) if long else spec

    def step(self, job_id: str, body: Document, spec: Document, history: Document) -> Document:
        """Its prompt is cut where a provider's cache is marked, and names the job's blobs that it quotes."""
        if not (long := _long_values(body)):
            return body
        cuts: _Cuts = {("prompt", "user"): body.get("prompt", {}).get("cache_at", ())}
        return self._pack(job_id, body, long, cuts, _quotable(spec, history))

    def request(self, job_id: str, request: Document, prompt: Prompt, spec: Document, history: Document) -> Document:
        """It names the blobs that its step will. A file in Base64 stays in it, or it would be kept twice."""
        long = [value for value in _long_values(request) if " " in value.text]
        cuts = {value.path: prompt.cache_at for value in long if value.text == prompt.user}
        return self._pack(job_id, request, long, cuts, _quotable(spec, history)) if long else request

    def row(self, job_id: str, values: dict[str, Any]) -> dict[str, Any]:
        """Values for a job's row, with its history packed, and its spec if that is among them."""
        spec = {"spec": self.spec(job_id, values["spec"], values["history"])} if "spec" in values else {}
        return values | spec | {"history": self(job_id, values["history"])}

    def add_files(self, job_id: str, files: Iterable[SourceFile]) -> None:
        for file in files:
            self.files[file.digest] = file
            self.uses.add((job_id, file.digest))

    def _pack(
        self, job_id: str, document: Document, long: list[_LongValue], cuts: _Cuts, quoted: Sequence[str] = ()
    ) -> Document:
        if not long:
            return document
        for value in long:
            parts = [part for stretch in _cut(value, cuts) for part in _split(stretch, quoted)]
            document = _replaced(document, value.path, self._pieces(job_id, parts))
        as_json = [value.path for value in long if value.is_json]
        return document | {_PATHS: [value.path for value in long]} | ({_JSON_PATHS: as_json} if as_json else {})

    def _pieces(self, job_id: str, parts: list[str]) -> list[str]:
        pieces = [""]
        for part in parts:
            if len(part) < _SHARED_CHARS:
                pieces[-1] += part
            else:
                self.digests[part] = name = self.digests.get(part) or digest(part)
                self.uses.add((job_id, name))
                pieces += [name, ""]
        return pieces


class PackedValue(NamedTuple):
    path: _Path
    # The object or list that holds it.
    parent: Any
    pieces: list[str]
    is_json: bool

    @property
    def digests(self) -> list[str]:
        return self.pieces[1::2]

    @property
    def is_input(self) -> bool:
        return self.path[0] in _INPUTS or (self.is_json and self.path[0] == "baseline")

    def put_back(self, texts: Mapping[str, str]) -> None:
        text = "".join(filter(None, (texts[piece] if at % 2 else piece for at, piece in enumerate(self.pieces))))
        self.parent[self.path[-1]] = exact_json.loads(text, floats=True) if self.is_json else text

    def leave_empty(self) -> None:
        if self.is_json:
            del self.parent[self.path[-1]]
        else:
            self.parent[self.path[-1]] = ""


def take_packed(document: Document) -> list[PackedValue]:
    """Its packed values, of which it then keeps no list."""
    as_json, found = document.pop(_JSON_PATHS, ()), []
    for path in document.pop(_PATHS, ()):
        parent = reduce(getitem, path[:-1], document)
        found.append(PackedValue(path, parent, parent[path[-1]], path in as_json))
    return found


def _long_values(container: Any, at: _Path = ()) -> list[_LongValue]:
    found: list[_LongValue] = []
    is_dict = isinstance(container, dict)
    for key, value in container.items() if is_dict else enumerate(container):
        # JSON respells a key that is no string, and a path through it would then lead nowhere.
        if not value or (is_dict and type(key) is not str):
            continue
        if isinstance(value, str):
            if len(value) >= LONG_CHARS:
                found.append(_LongValue((*at, key), value))
        elif isinstance(value, (dict, list, tuple)):
            if not _is_kept_whole(path := (*at, key)):
                found += _long_values(value, path)
            # Most lists are a few words, which `repr` shows sooner than an encoder.
            elif isinstance(value, dict) or len(repr(value)) >= LONG_CHARS:
                found += _as_long_json(path, value)
    return found


def _is_kept_whole(path: _Path) -> bool:
    """A check's option, a prompt's schemas, and what a check keeps of the baseline: no step changes them."""
    match path:
        case ("check", _, _) | ("plan" | "agents", *_, "check", int(), _):
            return True
        case ("prompt", "output_schema" | "tools") | ("baseline", "verdicts", _, "facts"):
            return True
    return False


def _as_long_json(path: _Path, value: Any) -> list[_LongValue]:
    """Spelled as a prompt spells a schema, so that the prompt can name the same blob."""
    return [_LongValue(path, text, is_json=True)] if len(text := exact_json.dumps(value)) >= LONG_CHARS else []


def _short_shared_sources(spec: Document, history: Document) -> list[_LongValue]:
    if not (shared := history.get("shared", {}).get("sources")):
        return []
    return [
        _LongValue(("sources", name, "text"), source["text"])
        for name, source in spec["sources"].items()
        if name in shared and _SHARED_CHARS <= len(source["text"] or "") < LONG_CHARS
    ]


def _cuts_in_task(history: Document) -> _Cuts:
    return {("task",): [history.get("shared", {}).get("task", 0)]}


def _cut(value: _LongValue, cuts: _Cuts) -> list[str]:
    return [value.text[start:end] for start, end in pairwise([0, *sorted(cuts.get(value.path, ())), None])]


def _quotable(spec: Document, history: Document) -> list[str]:
    """The job's longest blobs."""
    values, cuts = [*_long_values(spec), *_long_values(history)], _cuts_in_task(history)
    texts = {text: None for value in values for text in _cut(value, cuts) if len(text) >= _SHARED_CHARS}
    return sorted(texts, key=len, reverse=True)[:_QUOTED_TEXTS]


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
