"""A stored workspace: its manifest, and its files' contents on demand."""

import os
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Literal, NamedTuple


class Entry(NamedTuple):
    digest: str
    size: int
    # A link's content is its target.
    kind: Literal["file", "executable", "link"]


class File(NamedTuple):
    content: bytes
    executable: bool = False


Manifest = dict[str, Entry]
Fetch = Callable[[Collection[str]], Iterable[tuple[str, bytes]]]

_COMPILED = (".o", ".a", ".so", ".dll", ".class", ".jar", ".beam")
_MAX_SELECTIONS = 64
# Every prompt ranks much the same files, and a query for each would take most of its time.
_CACHED_FILES, _CACHED_FILE_BYTES = 256, 50_000


def encoding_of(content: bytes) -> str:
    """UTF-8, or else Latin-1, which gives back every byte that an edit leaves alone."""
    try:
        content.decode()
    except UnicodeDecodeError:
        return "latin-1"
    return "utf-8"


class Workspace:
    def __init__(self, manifest: Manifest, fetch: Fetch):
        self.manifest = manifest
        self._fetch = fetch
        self._cached_content = lru_cache(_CACHED_FILES)(partial(_content, fetch))
        self._selections: dict[Hashable, frozenset[str]] = {}

    @cached_property
    def folders(self) -> set[str]:
        return folders_of(self.manifest)

    @cached_property
    def size(self) -> int:
        return sum(entry.size for entry in self.manifest.values())

    def select(self, question: Hashable, holds: Callable[[str], bool]) -> frozenset[str]:
        """The paths for which something holds. Many steps ask the same question, and only the first waits for it."""
        if (paths := self._selections.get(question)) is None:
            if len(self._selections) >= _MAX_SELECTIONS:
                self._selections.clear()
            paths = self._selections[question] = frozenset(filter(holds, self.manifest))
        return paths

    def digest_of(self, path: str) -> str | None:
        return self.manifest[path].digest if path in self.manifest else None

    def read(self, path: str) -> bytes:
        """A file's content; nothing for a file that does not exist yet."""
        if path not in self.manifest:
            return b""
        digest, size, _ = self.manifest[path]
        return self._cached_content(digest) if size <= _CACHED_FILE_BYTES else _content(self._fetch, digest)

    def text(self, path: str) -> str | None:
        """A file's text, or None if it is binary."""
        content = self.read(path)
        return None if b"\0" in content else content.decode(encoding_of(content))

    def encode(self, path: str, text: str) -> bytes:
        """A file's new text in the encoding that the file has."""
        return text.encode(encoding_of(self.read(path)))

    def read_all(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each path with its content, in few queries and in no particular order."""
        paths_by_digest: dict[str, list[str]] = {}
        for path in paths:
            paths_by_digest.setdefault(self.manifest[path].digest, []).append(path)
        for digest, content in self._fetch(paths_by_digest):
            yield from ((path, content) for path in paths_by_digest[digest])

    def write_to(self, folder: Path, paths: Iterable[str]) -> None:
        """Write these files, whose folders must be there."""
        for path, content in self.read_all(paths):
            _write(Path(folder, path), content, self.manifest[path].kind)

    def with_manifest(self, manifest: Manifest) -> "Workspace":
        """The same contents under other paths."""
        return Workspace(manifest, self._fetch)


def folders_of(paths: Iterable[str]) -> set[str]:
    """At every depth, with the top as an empty string."""
    folders: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - folders:
        folders |= paths
    return folders


def _content(fetch: Fetch, digest: str) -> bytes:
    [(_, content)] = fetch([digest])
    return content


def _write(file: Path, content: bytes, kind: str) -> None:
    if kind == "link":
        file.symlink_to(content.decode())
        return
    file.write_bytes(content)
    if kind == "executable":
        file.chmod(0o755)
    if kind == "executable" or file.suffix in _COMPILED:
        backdate_if_compiled(file)


def backdate_if_compiled(file: Path) -> None:
    """Files come in any order, and make must not take an old program for newer than its source."""
    with file.open("rb") as opened:
        if file.suffix in _COMPILED or (os.access(file, os.X_OK) and b"\0" in opened.read(8_000)):
            os.utime(file, (an_hour_ago := time.time() - 3_600, an_hour_ago))
