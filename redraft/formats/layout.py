"""From pieces of text with their places on a page, to lines in reading order.

What stands side by side stays on one line, and spaces keep it under its heading, so a table's rows are rows. Only
columns of prose are read one after the other.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from statistics import median
from typing import NamedTuple

# Gaps, as shares of a line's height: between words, between a table's cells, and between blocks of lines.
WORD_GAP = 0.12
CELL_GAP = 0.75
_BLOCK_GAP = 2.5

_MAX_LINE_CHARS = 200
_PROSE_WORDS, _PROSE_LETTERS = 4, 18
_FEWEST_PROSE_LINES = 6


class TextRun(NamedTuple):
    """Words with no wide gap between them. `top` is less than `bottom`."""

    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def is_prose(self) -> bool:
        letters = sum(map(str.isalpha, self.text))
        has_words = self.text.count(" ") >= _PROSE_WORDS - 1 or not self.text.isascii()
        return has_words and letters >= max(_PROSE_LETTERS, 0.6 * len(self.text))


def arrange(runs: list[TextRun]) -> str:
    return "\n\n".join(_lines(block) for block in _blocks(_rows(runs)) if block)


def _rows(runs: list[TextRun]) -> list[list[TextRun]]:
    rows: list[list[TextRun]] = []
    # A row goes by its smallest letters, so that a large title does not join the two lines beside it.
    smallest = None
    for run in sorted(runs, key=lambda run: run.top + run.bottom):
        if smallest and _overlap(run, smallest) > min(run.height, smallest.height) / 2:
            rows[-1].append(run)
            smallest = min(run, smallest, key=lambda one: one.height)
        else:
            rows.append([smallest := run])
    return [sorted(row, key=lambda run: run.left) for row in rows]


def _overlap(one: TextRun, other: TextRun) -> float:
    return min(one.bottom, other.bottom) - max(one.top, other.top)


def _blocks(rows: list[list[TextRun]]) -> Iterator[list[list[TextRun]]]:
    if (gutter := _gutter(rows)) is None:
        yield rows
        return
    whole: list[list[TextRun]] = []
    for is_crossed, grouped in groupby(rows, lambda row: any(run.left < gutter < run.right for run in row)):
        band = list(grouped)
        sides = [[run for row in band for run in row if (run.left >= gutter) == side] for side in (False, True)]
        if is_crossed or not all(map(_is_column, sides)):
            whole += band
        else:
            yield whole
            whole = []
            for side in sides:
                yield from _blocks(_rows(side))
    yield whole


def _gutter(rows: list[list[TextRun]]) -> float | None:
    """Just before the place where most lines of prose start that have prose to their left."""
    prose = [run for row in rows for run in row if run.is_prose]
    first_end = min((run.right for run in prose), default=0)
    starts = [run for run in prose if run.left > first_end]
    if len(starts) < _FEWEST_PROSE_LINES:
        return None
    step = median(run.height for run in starts) / 2 or 1
    [(place, _)] = Counter(run.left // step for run in starts).most_common(1)
    return (place - 0.5) * step


def _is_column(runs: list[TextRun]) -> bool:
    """A table's side has about as many short cells as long ones. A justified line's pieces lie under other lines."""
    prose = [run for run in runs if run.is_prose]
    lefts, rights = sorted(run.left for run in prose), sorted(run.right for run in prose)

    def is_piece(run: TextRun) -> bool:
        middle, is_word = (run.left + run.right) / 2, not (run.is_prose or any(map(str.isdigit, run.text)))
        return is_word and bisect(lefts, middle) - bisect(rights, middle) >= len(prose) / 4

    pieces = sum(is_piece(run) for row in _rows(runs) if row[1:] for run in row)
    return len(prose) >= max(_FEWEST_PROSE_LINES, 0.6 * (len(runs) - pieces))


def _lines(rows: list[list[TextRun]]) -> str:
    runs = [run for row in rows for run in row]
    margin = min(run.left for run in runs)
    widest = (max(run.right for run in runs) - margin) / _MAX_LINE_CHARS
    letter = max(median((run.right - run.left) / len(run.text) for run in runs), widest) or 1
    lines: list[str] = []
    for above, row in zip([None, *rows], rows, strict=False):
        if above and row[0].top - above[0].bottom > _BLOCK_GAP * row[0].height:
            lines.append("")
        line = ""
        for before, run in zip([None, *row], row, strict=False):
            gap = (run.left - before.right) / (min(run.height, before.height) or 1) if before else CELL_GAP
            if gap >= CELL_GAP:
                line = (line + "  " * bool(line)).ljust(round((run.left - margin) / letter))
            elif abs(gap) > WORD_GAP or (line[-1].isdigit() and run.text[0].isdigit()):
                line += " "
            line += run.text
        lines.append(line)
    return "\n".join(lines)
