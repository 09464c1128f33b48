"""The files that a model may see, as the answer so far leaves them; and the ways to look through them."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate

from redraft.schemas.text import lines_of, plural, tidy
from redraft.workspace import definitions
from redraft.workspace.files import Workspace, encoding_of
from redraft.workspace.imports import imported_by
from redraft.workspace.snapshot import SECRETS

# No search reads more of a workspace than this. Source files come first, and small ones before large ones.
MAX_SEARCH_BYTES = 50 * 2**20

_PLACE = re.compile(r"([\w./@+-]+)(?::(\d{1,7})\b|\", line (\d{1,7})\b)?")
_DEFINES = re.compile(rb"\b(?:def|class|function|fn|func(?: \([^)\n]{0,80}\))?|struct|enum|trait|interface) +(\w+)")
_MAX_NAMESAKES = 3
_MAX_MATCHES = 1_000

Match = tuple[str, int, str]


class _Listing:
    """Kept between steps, so that none has to go through a large workspace."""

    def __init__(self, workspace: Workspace, hidden: frozenset[str], created: frozenset[str]):
        self._workspace = workspace
        stored = {path for path, entry in workspace.manifest.items() if entry.kind != "link"} - hidden
        # The tests may need them, and the model's provider must not get them.
        self.secrets = stored & workspace.select("secrets", SECRETS.match_file)
        self.paths = dict.fromkeys(sorted(stored - self.secrets | created))
        self.by_name: dict[str, list[str]] = {}
        for path in self.paths:
            self.by_name.setdefault(posixpath.basename(path), []).append(path)
        self.tree = lru_cache(maxsize=4)(partial(tree, list(self.paths)))
        self.grep = lru_cache(maxsize=32)(self._grep)

    @cached_property
    def searched(self) -> list[str]:
        sizes = {path: entry.size for path, entry in self._workspace.manifest.items() if path in self.paths}
        ordered = sorted(sizes, key=lambda path: (not definitions.has_grammar(path), sizes[path]))
        totals = accumulate(map(sizes.__getitem__, ordered))
        return [path for path, total in zip(ordered, totals, strict=True) if total <= MAX_SEARCH_BYTES]

    @cached_property
    def definers(self) -> dict[str, list[str]]:
        """The files that seem to define each name. Parsing them all would take too long."""
        found: dict[str, list[str]] = {}
        for path, content in self._workspace.read_all(filter(definitions.has_grammar, self.searched)):
            for name in set(_DEFINES.findall(content)):
                found.setdefault(name.decode(), []).append(path)
        return found

    def _grep(self, wanted: str) -> list[Match]:
        found: list[Match] = []
        for path, content in self._workspace.read_all(self.searched):
            if b"\0" not in content and len(found) < _MAX_MATCHES:
                found += _matches(path, content.decode(encoding_of(content)), wanted)
        return found


_listing = lru_cache(maxsize=32)(_Listing)


class VisibleFiles:
    def __init__(self, workspace: Workspace, hidden: frozenset[str], edits: dict[str, str]):
        self._workspace, self.edits = workspace, edits
        self.listing = _listing(workspace, hidden, frozenset(edits.keys() - workspace.manifest.keys()))
        self.paths = self.listing.paths
        self.text = cache(self._text)
        self.lines = cache(lambda path: lines_of(self.text(path) or ""))

    def size(self, path: str) -> int:
        return len(self.edits[path]) if path in self.edits else self._workspace.manifest[path].size

    def _text(self, path: str) -> str | None:
        """As a prompt shows it. None for a binary file."""
        return tidy(self.edits[path]) if path in self.edits else self.original(path)

    def original(self, path: str) -> str | None:
        text = self._workspace.text(path)
        return text and tidy(text)

    def named(self, name: str) -> list[str]:
        """The files that a name may mean; none if it could mean many."""
        name = name.removeprefix("./")
        if name in self.paths:
            return [name]
        namesakes = self.listing.by_name.get(posixpath.basename(name), [])
        if name.startswith("/") and "-packages/" not in name and "/node_modules/" not in name:
            # A check ran on a copy, in a folder of its own.
            return sorted((path for path in namesakes if name.endswith(f"/{path}")), key=len)[-1:]
        found = [path for path in namesakes if path.endswith(f"/{name}")]
        return found if len(found) <= _MAX_NAMESAKES else []

    def places_in(self, text: str) -> Iterator[tuple[str, int | None]]:
        """The files that a text names, each with its line if it gives one."""
        for name, *line in _PLACE.findall(text):
            yield from ((path, int("".join(line) or 0) or None) for path in self.named(name.rstrip(".")))

    def imports_of(self, path: str) -> Iterator[str]:
        for meanings in imported_by(path, self.text(path) or ""):
            yield from next(filter(None, map(self.named, meanings)), [])

    def grep(self, wanted: str) -> list[Match]:
        """The lines that hold a text; in any letter case, unless it has capitals."""
        stored = (match for match in self.listing.grep(wanted) if match[0] not in self.edits)
        edited = (
            match for path, text in self.edits.items() if path in self.paths for match in _matches(path, text, wanted)
        )
        return sorted([*stored, *edited])


def _matches(path: str, text: str, wanted: str) -> list[Match]:
    searched = text.lower() if wanted.islower() else text
    if wanted not in searched:
        return []
    lines = enumerate(zip(text.split("\n"), searched.split("\n"), strict=True), 1)
    return [(path, number, line) for number, (line, folded) in lines if wanted in folded][:_MAX_MATCHES]


def tree(paths: list[str], max_chars: int) -> str:
    """Every path if they fit; else the deeper folders are summed up, a level at a time."""
    for depth in range(max((path.count("/") for path in paths), default=0) + 1, 0, -1):
        entries = Counter("/".join(path.split("/")[:depth]) + "/" * (path.count("/") >= depth) for path in paths)
        listing = "\n".join(f"{e} ({plural(n, 'file')})" if e.endswith("/") else e for e, n in entries.items())
        if len(listing) <= max_chars:
            return listing
    return listing[:max_chars].rpartition("\n")[0] + "\n..."
