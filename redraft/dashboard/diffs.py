"""An answer's change from the one before, by line and within lines by word."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from redraft.workspace.patch import answer_diff
from redraft.workspace.patch_lines import read_patch

# Comparing takes time by the square of the length at worst.
_MAX_LINES = 2_000
_MAX_WORDS = 1_000


@dataclass(frozen=True)
class DiffLine:
    kind: str
    # Its text in pieces, each with whether it is what changed.
    pieces: list[tuple[str, bool]]


def between(before: str, after: str) -> list[DiffLine] | None:
    """None for texts too long to compare."""
    if max(before.count("\n"), after.count("\n")) > _MAX_LINES:
        return None
    # Without the name of a file, and the first hunk's place in it.
    return of_patch(answer_diff(before, after))[2:]


def of_patch(patch: str) -> list[DiffLine]:
    by_kind = groupby(read_patch(patch), lambda line: line[0])
    runs = [(kind, "\n".join(text for _, text in run)) for kind, run in by_kind]
    rows = [DiffLine(kind, [(text, False)]) for kind, text in runs]
    for at in range(len(runs) - 1):
        if (runs[at][0], runs[at + 1][0]) == ("removed", "added"):
            rows[at : at + 2] = _by_word(runs[at][1], runs[at + 1][1]) or rows[at : at + 2]
    return rows


def _by_word(before: str, after: str) -> list[DiffLine]:
    """Nothing where so much changed that marks would be noise."""
    old, new = (re.findall(r"\w+|\s+|.", text) for text in (before, after))
    if max(len(old), len(new)) > _MAX_WORDS or (matcher := SequenceMatcher(None, old, new)).ratio() < 0.5:
        return []
    changes = matcher.get_opcodes()
    return [
        DiffLine(
            "removed", [("".join(old[start:end]), tag != "equal") for tag, start, end, _, _ in changes if start < end]
        ),
        DiffLine(
            "added", [("".join(new[start:end]), tag != "equal") for tag, _, _, start, end in changes if start < end]
        ),
    ]
