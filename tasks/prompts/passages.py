"""A file, cut into the passages that a prompt shows whole or not at all."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from redraft.schemas.text import lines_of
from redraft.workspace.definitions import Definition, definitions

# A longer definition is cut up: into its members, and windows of the lines between them.
_FUNCTION_LINES = 100
_TYPE_LINES = 40
_WINDOW_LINES = 40
_HEAD_LINES = 40
_MAX_DEPTH = 5

_IDENTIFIER = re.compile(r"[^\W\d]\w+")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SUFFIX = re.compile(r"(?<=...)(?:ing|ed|es|e|s)$")


@dataclass(frozen=True, eq=False)
class Passage:
    path: str
    first: int
    last: int
    text: str
    # What it defines, or is a part of the body of.
    names: tuple[str, ...]
    # The definitions around that, from the outside in.
    within: tuple[Definition, ...]

    @property
    def lines(self) -> range:
        return range(self.first, self.last + 1)

    @cached_property
    def identifiers(self) -> set[str]:
        return identifiers_in(self.text)

    @cached_property
    def words(self) -> Counter[str]:
        return words_in(self.text)


@lru_cache(maxsize=256)
def passages(path: str, text: str) -> list[Passage]:
    lines = lines_of(text)

    def cut(first: int, last: int, members: list[Definition], around: tuple[Definition, ...]) -> Iterator[Passage]:
        def between(start: int, end: int) -> Iterator[Passage]:
            for at in range(start, end + 1, _WINDOW_LINES):
                to = min(at + _WINDOW_LINES - 1, end)
                inside = [member.name for member in members if at <= member.line <= to]
                yield passage(at, to, [*(owner.name for owner in around[-1:]), *inside])

        def passage(start: int, end: int, names: list[str]) -> Passage:
            return Passage(path, start, end, "".join(lines[start - 1 : end]), tuple(names), around)

        for member in members:
            # Constants of a line each stay together.
            if member.line < first or not (member.is_function or member.last > member.first):
                continue
            start, limit = max(member.first, first), _FUNCTION_LINES if member.is_function else _TYPE_LINES
            yield from between(first, start - 1)
            if member.last - member.line < limit and not _is_suite(member):
                yield passage(start, member.last, [member.name, *(inner.name for inner in member.members)])
            else:
                yield from cut(start, member.last, member.members * (len(around) < _MAX_DEPTH), (*around, member))
            first = member.last + 1
        yield from between(first, last)

    return [passage for passage in cut(1, len(lines), definitions(path, text), ()) if passage.text.strip()]


def _is_suite(definition: Definition) -> bool:
    return any(member.name.startswith("test") or " " in member.name for member in definition.members)


def identifiers_in(text: str) -> set[str]:
    return set(_IDENTIFIER.findall(text))


def words_in(text: str) -> Counter[str]:
    """`parseHeaders` and `test_parsing_a_header` have two in common."""
    words: Counter[str] = Counter()
    for word, count in Counter(_WORD.findall(text)).items():
        if len(word) > 1:
            words[_stem(word)] += count
    return words


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _SUFFIX.sub("", word.lower())


@lru_cache(maxsize=256)
def outline(path: str, text: str) -> dict[int, str]:
    """An entry for each definition and each method, by its line."""
    lines, entries = lines_of(text), dict[int, str]()
    for outer in definitions(path, text):
        for indent, definition in (("", outer), *(("  ", member) for member in outer.members if member.is_function)):
            heading = lines[definition.line - 1].strip()[:100].rstrip(" {:")
            entries.setdefault(definition.line, f"{indent}{definition.line}-{definition.last} {heading}")
    return entries


def end_of_head(path: str, text: str) -> int:
    """The last of the lines before the first function or class, where imports stand."""
    starts = (found.first - 1 for found in definitions(path, text) if found.is_function or found.members)
    return min(next(starts, 0), _HEAD_LINES)
