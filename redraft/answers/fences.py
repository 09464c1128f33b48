"""Fenced blocks: finding them in a reply, and putting text inside one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from redraft.schemas.text import lines_of

SEARCH = re.compile(r"\s*(?:[<-]{3,} ?SEARCH|<{5,} ?(?i:search|original))[:>]?\s*")
REPLACE = re.compile(r"\s*(?:[>+]{3,} ?REPLACE|>{5,} ?(?i:rep[a-z]{0,8}|updated)?)\s*")
FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}+|~{3,}+)(?P<info>[^`]*)")

# What the prompt's examples hold in place of text. Small models copy it.
EXAMPLE_PATH = "path/to/file"
EXAMPLE_FILE = "the complete corrected file"
EXAMPLE_REPLACEMENT = "the lines to put in their place"


@dataclass(frozen=True)
class Block:
    # What follows the opening marks: a language, as a rule.
    info: str
    text: str
    closed: bool = True
    # The lines of text between it and its neighbours, less the blank ones.
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.before[-1].strip() if self.before else ""


class FenceLine(NamedTuple):
    """A line that could close a block, or open one inside it."""

    at: int
    # Both beyond those of the block's own fence.
    indent: int
    length: int
    bare: bool


class BlockEnd(NamedTuple):
    # The first line that is not the block's text, and whether that is its closing fence.
    at: int
    closed: bool


def fence(text: str) -> str:
    """Wrap text in a fence that nothing in the text can close."""
    marks = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{marks}\n{text.removesuffix(chr(10))}\n{marks}"


def fence_lines_after(lines: list[str], start: int) -> Iterator[FenceLine]:
    """Those that are as long as the fence at `start`. Any in a SEARCH block, or indented far, are content."""
    opening = FENCE.fullmatch(lines[start])
    assert opening is not None
    at = start + 1
    while at < len(lines):
        found = FENCE.fullmatch(lines[at])
        if found and found["marks"].startswith(opening["marks"]):
            indent = len(found["indent"]) - len(opening["indent"])
            if indent < 4:
                yield FenceLine(at, indent, len(found["marks"]) - len(opening["marks"]), bare=not found["info"].strip())
        at = _past_replace(lines, at) if SEARCH.fullmatch(lines[at]) else at + 1


def _balanced_end(lines: list[str], start: int, _before: list[str]) -> BlockEnd:
    depth = 0
    for marks in fence_lines_after(lines, start):
        depth += -1 if marks.bare else 1
        if depth < 0:
            return BlockEnd(marks.at, closed=True)
    return BlockEnd(len(lines), closed=False)


def blocks(reply: str, end_of: Callable[[list[str], int, list[str]], BlockEnd] = _balanced_end) -> list[Block]:
    """A reply's blocks. One that is never closed runs to the end, and SEARCH blocks need no fence."""
    lines = lines_of(reply.replace("\r\n", "\n"))
    found: list[Block] = []
    between: list[str] = []
    at = 0
    while at < len(lines):
        if opening := FENCE.fullmatch(lines[at]):
            end = end_of(lines, at, between)
            text = _without_indent(lines[at + 1 : end.at], opening["indent"])
            found.append(Block(opening["info"].strip(), text, end.closed, before=between))
            at, between = end.at + end.closed, found[-1].after
        elif SEARCH.fullmatch(lines[at]):
            stop = _past_replace(lines, at)
            found.append(Block("", "".join(lines[at:stop]), before=between))
            at, between = stop, found[-1].after
        else:
            between += [lines[at].rstrip()] if lines[at].strip() else []
            at += 1
    return found


def _without_indent(lines: list[str], indent: str) -> str:
    """A fence may be indented along with its text, as in a list, or by itself."""
    is_shared = all(line.startswith(indent) for line in lines if line.strip())
    return "".join(line.removeprefix(indent) if is_shared else line for line in lines)


def _past_replace(lines: list[str], start: int) -> int:
    return next((at + 1 for at in range(start, len(lines)) if REPLACE.fullmatch(lines[at])), len(lines))
