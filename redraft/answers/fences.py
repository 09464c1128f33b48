"""Fenced blocks: finding them in a reply, and putting text inside one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from redraft.schemas.text import lines_of

SEARCH = re.compile(r"\s*<{5,9} ?SEARCH\s*")
DIVIDER = re.compile(r"\s*={7}\s*")
REPLACE = re.compile(r"\s*>{5,9} ?REPLACE\s*")

_FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}|~{3,})(?P<info>[^`]*)")


@dataclass(frozen=True)
class Block:
    # The last line of text before the block; empty if another block stands right before it.
    label: str
    # What follows the opening marks: a language, as a rule.
    info: str
    text: str


def fence(text: str, info: str = "") -> str:
    """Wrap text in a fence that nothing in the text can close."""
    marks = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{marks}{info}\n{text.removesuffix(chr(10))}\n{marks}"


def blocks(reply: str) -> list[Block]:
    """A reply's blocks. One that is never closed runs to the end, and SEARCH blocks need no fence."""
    found, label = [], ""
    lines = iter(lines_of(reply.replace("\r\n", "\n")))
    for line in lines:
        if opening := _FENCE.fullmatch(line):
            found.append(Block(label, opening["info"].strip(), "".join(_fenced(lines, opening))))
            label = ""
        elif SEARCH.fullmatch(line):
            found.append(Block(label, "", line + "".join(_through_replace(lines))))
            label = ""
        elif line.strip():
            label = line.strip()
    return found


def _fenced(lines: Iterator[str], opening: re.Match[str]) -> Iterator[str]:
    nested = 0
    for line in lines:
        marks = _FENCE.fullmatch(line)
        # Marks indented further belong to the content, such as an example in a docstring.
        if marks and marks["marks"].startswith(opening["marks"]) and len(marks["indent"]) < len(opening["indent"]) + 4:
            # A Markdown file has blocks of its own, and models forget to lengthen the outer fence.
            nested += 1 if marks["info"].strip() else -1
            if nested < 0:
                return
        yield line.removeprefix(opening["indent"])
        if SEARCH.fullmatch(line):
            yield from (inner.removeprefix(opening["indent"]) for inner in _through_replace(lines))


def _through_replace(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        yield line
        if REPLACE.fullmatch(line):
            return
