"""The gitignore patterns with which a job names paths."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from redraft.schemas.errors import InputError

_PATH_LIKE = re.compile(r"/$|\*|\w\w\.[A-Za-z]{2,5}$")


class FixedPatterns:
    """Patterns that spaces divide. They are compiled at their first use, since most jobs have no workspace."""

    def __init__(self, patterns: str):
        self._patterns = tuple(patterns.split())
        # Every prompt asks about much the same paths.
        self.match_file = lru_cache(10_000)(self._matches)

    def _matches(self, path: str) -> bool:
        return _compiled(self._patterns).match_file(path)


def compile_patterns(patterns: Iterable[str]) -> GitIgnoreSpec:
    return _compiled(tuple(patterns))


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise InputError(f"not a gitignore pattern: {error}") from None


def tidy(pattern: str) -> str:
    """Read a path as people type it: ./tests and tests\\unit are patterns that git would never match."""
    return re.sub(r"^\./", "/", re.sub(r"\\(?=\w|$)", "/", pattern.strip()))


def matches_any(pattern: str, paths: Collection[str]) -> bool:
    return any(map(compile_patterns([pattern]).match_file, paths))


def within(folder: Path, pattern: str, paths: Collection[str]) -> str:
    """A pattern that starts with the workspace's own path, whole or in part, as one relative to it."""
    for start in range(len(folder.parts)):
        prefix = f"{Path(*folder.parts[start:])}/"
        if pattern.startswith(prefix) and not matches_any(pattern, paths):
            inner = f"/{pattern.removeprefix(prefix) or '*'}"
            return inner if not start or matches_any(inner, paths) else pattern
    return pattern


def patterns_in(entry: str, paths: Collection[str]) -> list[str]:
    """The patterns in a `forbidden` entry, which may be a phrase such as "do not change tests/"."""
    words = entry.split()
    if words and (matches_any(tidy(entry), paths) or (len(words) == 1 and re.search(r"[/\\.*?\[]", entry))):
        return [tidy(entry)]
    bare = [tidy(word.lstrip("\"'`([").rstrip("\"'`)].,;:!?")) for word in words]
    found = [word for word in bare if word and (_PATH_LIKE.search(word) or matches_any(word, paths))]
    if not found:
        raise InputError(
            f"forbidden: {entry!r} names no path, so it cannot be enforced; "
            "name a file or folder (such as tests/), or put the rule in the task and a check"
        )
    return found
