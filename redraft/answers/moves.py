"""The lines `DELETE path` and `RENAME old -> new`, which stand outside a reply's fences."""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from redraft.answers.block_ends import BlockEndFinder
from redraft.answers.errors import unusable
from redraft.answers.fences import blocks
from redraft.answers.labels import Labels
from redraft.answers.outline import LINE_CHARS, stripped_lines
from redraft.schemas.text import one_line

MAX_MOVES = 1_000

_LINE = re.compile(r"(?:[-*] |\d+\. |#+ )?[*`]*(?P<verb>DELETE|RENAME)[*`]*:?[*`]* +(?P<rest>\S.*)")
# As in `DELETE /items/{id}`.
_ROUTE = re.compile(r"`?/\S*[{<:]")
_ARROW = re.compile(r" *(?:-+>|=>|\u2192) *| to ")
_REMARK = re.compile(r" +(?:\(.*\)|# .*)$")


class Move(NamedTuple):
    old: str
    # None for a deletion.
    new: str | None


def is_move(line: str) -> bool:
    return bool(_LINE.match(line.strip()))


def read_moves(reply: str, known: Collection[str]) -> list[Move]:
    """In their order, with the paths as they were typed."""
    if "DELETE" not in reply and "RENAME" not in reply:
        return []
    labels = Labels(known)
    found = blocks(reply, BlockEndFinder(labels))
    outside = [*found[0].before, *(line for block in found for line in block.after)] if found else stripped_lines(reply)
    for block in found:
        lines = stripped_lines(block.text)
        if lines and all(map(is_move, lines)) and not labels.path(block.label) and any(_moves(lines, labels)):
            raise unusable("Write DELETE and RENAME lines outside any fence.")
    return list(_moves(outside, labels))


def _moves(lines: list[str], labels: Labels) -> Iterator[Move]:
    for line in lines:
        if not (found := _LINE.match(line[:LINE_CHARS].strip())) or _ROUTE.match(found["rest"]):
            continue
        rest = found["rest"] if found["rest"] in labels.known else _REMARK.sub("", found["rest"])
        paths = [_bare(part) for part in (_ARROW.split(rest) if found["verb"] == "RENAME" else [rest])]
        is_whole = len(paths) == (2 if found["verb"] == "RENAME" else 1) and all(paths)
        if is_whole and (" " not in paths[0] or labels.has(posixpath.normpath(paths[0]))):
            yield Move(paths[0], paths[1] if paths[1:] else None)
        # Else it may be a sentence, about SQL as a rule.
        elif labels.in_sentence(rest):
            raise unusable(
                f"{one_line(line, 80)!r} is neither `DELETE path` nor `RENAME old -> new`. Write one a line."
            )


def _bare(path: str) -> str:
    return re.sub(r"^[*`'\" ]+|[*`'\" ]*(?:(?<![./])\.)?[*`'\" ]*$", "", path)
