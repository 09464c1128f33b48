"""Records from a grid of cells: finding the header, and pairing each row with it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from redraft.batches.records import Record, column_key, missing_columns
from redraft.schemas.errors import InputError

# How far down a header may stand, under titles and notes.
HEADER_ROWS = 30
MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]
    problem: str | None = None


def fit(line: Line, wanted: Collection[str]) -> tuple[int, int]:
    """How much a line looks like the header: by the wanted columns that it has, then by its width."""
    keys = {column_key(cell) for cell in line.cells if cell.strip() and len(cell) < 500}
    return sum(column_key(name) in keys for name in wanted), len(keys)


def find_header(lines: Iterable[Line], wanted: Collection[str]) -> Line:
    return max(islice(lines, HEADER_ROWS), key=lambda line: fit(line, wanted), default=Line(1, []))


def read_grid(place: str, lines: Iterator[Line], wanted: Collection[str]) -> Iterator[Record]:
    top = list(islice(lines, HEADER_ROWS))
    header = find_header(top, wanted)
    names = [cell.lstrip("\ufeff").strip() for cell in header.cells]
    if not any(names):
        return
    _require_columns(f"{place}:{header.number}", [name for name in names if name], wanted)
    keys = list(map(column_key, names))
    needed = max((keys.index(column_key(name)) + 1 for name in wanted), default=0)

    for line in chain(top[top.index(header) + 1 :], lines):
        cells = [cell.strip() for cell in line.cells]
        # Files that were joined repeat their header.
        repeats_header = len(cells) > 1 and cells[1:] == names[1:] and column_key(cells[0]) == keys[0]
        if line.problem or (any(cells) and not repeats_header):
            problem = line.problem or _misfit(cells, len(names), needed)
            yield Record(f"{place}:{line.number}", None if problem else _pair(names, cells), problem)


def _require_columns(place: str, names: list[str], wanted: Collection[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{place}: more than {MAX_COLUMNS:,} columns")
    keys = list(map(column_key, names))
    if missing := [name for name in wanted if column_key(name) not in keys]:
        raise InputError(f"{place}: {missing_columns(missing, names)}")
    if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"{place}: the columns {' and '.join(map(repr, twice))} cannot be told apart; rename one")


def _misfit(cells: list[str], width: int, needed: int) -> str | None:
    if any(cells[width:]):
        return f"the row has more cells than the header's {width}; put a cell that holds the separator in quotes"
    if len(cells) < needed:
        return f"the row has fewer cells than the header's {width}; complete it, or delete it if it is a note"
    return None


def _pair(names: list[str], cells: list[str]) -> dict[str, str]:
    padded = zip(names, cells + [""] * len(names), strict=False)
    return {name or f"column {at}": cell for at, (name, cell) in enumerate(padded, 1) if name or cell}
