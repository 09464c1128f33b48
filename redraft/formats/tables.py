"""Records from a grid of cells: finding the header, and pairing each row with it."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from redraft.formats.records import Record, column_key, missing_columns
from redraft.schemas.errors import InputError

# How far down a header may stand, under titles and notes.
HEADER_ROWS = 30
MAX_COLUMNS = 2_000

_UNIT = re.compile(r"[(\[].{1,12}[)\]]|[A-Z]{0,2}[$€£¥%]|USD|EUR|BRL|kg|g|km|m|cm|mm")
_TOTAL = re.compile(
    r"(?i)(?:grand |sub)?(?:totals?|totais|total geral|sum|soma|summe|gesamt(?:summe|ergebnis)?|[合総]計):?"
)
_AMOUNT = re.compile(r"\D{0,3}\d[\d.,\s]*\D{0,3}")


class Line(NamedTuple):
    number: int
    cells: list[str]
    problem: str | None = None
    # The cells that hold a spreadsheet's error, or a formula that was never worked out.
    broken: tuple[int, ...] = ()


def fit(line: Line, wanted: Collection[str]) -> tuple[int, int]:
    """How much a line looks like the header: by the wanted columns that it has, then by its width."""
    keys = {column_key(cell) for cell in line.cells if cell.strip() and len(cell) < 500}
    return sum(column_key(name) in keys for name in wanted), len(keys)


def find_header(lines: Iterable[Line], wanted: Collection[str]) -> Line:
    top = list(islice(lines, HEADER_ROWS))
    if top[1:] and _has_index(top[0].cells, top[1].cells) and fit(top[0], wanted)[0] == len(wanted):
        return top[0]
    return max(top, key=lambda line: fit(line, wanted), default=Line(1, []))


def _has_index(header: list[str], row: list[str]) -> bool:
    """pandas and R give theirs no name, so each row is wider than the header. A filtered frame's starts anywhere."""
    if header[:1] != [""] or not (row and row[0].isdigit()):
        return False
    return row[0] == "0" or (len(header) > 1 and all(header[1:]) and any(row[1:]))


def read_grid(place: str, lines: Iterator[Line], wanted: Collection[str]) -> Iterator[Record]:
    top = list(islice(lines, HEADER_ROWS))
    header = find_header(top, wanted)
    names = [cell.lstrip("\ufeff").strip() for cell in header.cells]
    if not any(names):
        return
    _require_columns(f"{place}:{header.number}", [name for name in names if name], wanted)
    keys = list(map(column_key, names))
    needed = {keys.index(column_key(name)) for name in wanted}

    above = top[: top.index(header)]
    if narrower := _narrower_header(above, names):
        raise InputError(f"{place}:{header.number}: {_other_header(narrower)}")
    body = _filled(chain(top[len(above) + 1 :], lines), header, names)
    for at, (line, following) in enumerate(pairwise(chain(body, [None]))):
        assert line is not None
        problem = line.problem or _misfit(line, names, needed)
        problem = problem or _not_data(line.cells, is_first=not at, is_last=not following)
        yield Record(f"{place}:{line.number}", None if problem else _pair(names, line.cells), problem)


def _narrower_header(above: list[Line], names: list[str]) -> Line | None:
    """One with rows of its own, which would be passed over as titles. A summary has a blank line below it."""
    if not (above and any(above[-1].cells)):
        return None
    for line, following in pairwise(above):
        own = set(line.cells) - {""}
        if len(own) > 1 and own.issubset(names) and sum(map(bool, following.cells)) > 1:
            return line
    return None


def _other_header(first: Line) -> str:
    return f"this header differs from that of line {first.number}; give joined files the same columns, in one order"


def _filled(lines: Iterable[Line], header: Line, names: list[str]) -> Iterator[Line]:
    """Without blank lines, and without the header that joined files repeat."""
    named = set(names) - {""}
    for line in lines:
        cells = [cell.strip() for cell in line.cells]
        repeats_header = len(cells) > 1 and cells[1:] == names[1:] and column_key(cells[0]) == column_key(names[0])
        if line.problem or (any(cells) and not repeats_header):
            is_header = len(named) > 1 and named.issubset(cells)
            yield Line(line.number, cells, _other_header(header) if is_header else line.problem, line.broken)


def _not_data(cells: list[str], *, is_first: bool, is_last: bool) -> str | None:
    """Such a row would be paid for as a job. It is not dropped, since it may be data after all."""
    if is_first == is_last:
        return None
    label, *others = filter(None, cells)
    if is_first and not all(cells) and all(map(_UNIT.fullmatch, [label, *others])):
        return "this looks like a row of units; delete it, or move it down if it is data"
    if is_last and others and _TOTAL.fullmatch(label) and all(map(_AMOUNT.fullmatch, others)):
        return "this looks like a row of totals; delete it, or move it up if it is data"
    return None


def _require_columns(place: str, names: list[str], wanted: Collection[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{place}: more than {MAX_COLUMNS:,} columns")
    keys = list(map(column_key, names))
    if missing := [name for name in wanted if column_key(name) not in keys]:
        raise InputError(f"{place}: {missing_columns(missing, names)}")
    if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"{place}: the columns {' and '.join(map(repr, twice))} cannot be told apart; rename one")


def _misfit(line: Line, names: list[str], needed: set[int]) -> str | None:
    cells, width = line.cells, len(names)
    if broken := needed.intersection(line.broken):
        return f"{names[min(broken)]!r} holds an error, or a formula with no value; mend it in a spreadsheet and save"
    if any(cells[width:]):
        return f"the row has more cells than the header's {width}; put a cell that holds the separator in quotes"
    if len(cells) <= max(needed, default=-1):
        return f"the row has fewer cells than the header's {width}; complete it, or delete it if it is a note"
    return None


def _pair(names: list[str], cells: list[str]) -> dict[str, str]:
    padded = zip(names, cells + [""] * len(names), strict=False)
    return {name or f"column {at}": cell for at, (name, cell) in enumerate(padded, 1) if name or cell}
