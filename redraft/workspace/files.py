"""A stored workspace: its manifest, and its files' contents on demand."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple


class Entry(NamedTuple):
    digest: str
    size: int
    # A link's content is its target.
    kind: Literal["file", "executable", "link"]


Manifest = dict[str, Entry]
Fetch = Callable[[Collection[str]], Iterable[tuple[str, bytes]]]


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

    def digest_of(self, path: str) -> str | None:
        return self.manifest[path].digest if path in self.manifest else None

    def read(self, path: str) -> bytes:
        """A file's content; nothing for a file that does not exist yet."""
        if path not in self.manifest:
            return b""
        [(_, content)] = self._fetch([self.manifest[path].digest])
        return content

    def text(self, path: str) -> str | None:
        """A file's text, or None if it is binary."""
        content = self.read(path)
        return None if b"\0" in content else content.decode(encoding_of(content))

    def encode(self, path: str, text: str) -> bytes:
        """A file's new text in the encoding that the file has."""
        return text.encode(encoding_of(self.read(path)))

    def copy_to(self, folder: Path, edits: Mapping[str, str], leave_out: Callable[[str], bool]) -> None:
        """Write a fresh copy with `edits` applied."""
        folder.mkdir(parents=True, exist_ok=True)
        paths_by_digest: dict[str, list[str]] = {}
        for path, entry in self.manifest.items():
            if not leave_out(path):
                paths_by_digest.setdefault(entry.digest, []).append(path)
        for digest, content in self._fetch(paths_by_digest):
            for path in paths_by_digest[digest]:
                _write(folder / path, content, self.manifest[path].kind)
        for path, text in edits.items():
            _write(folder / path, self.encode(path, text), "file")


def _write(file: Path, content: bytes, kind: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if kind == "link":
        file.symlink_to(content.decode())
        return
    file.write_bytes(content)
    if kind == "executable":
        file.chmod(0o755)
