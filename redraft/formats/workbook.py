"""Results as an Excel workbook. Every cell is written with its type, so no text is ever taken for a formula."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from redraft.formats import review_sheet
from redraft.formats.result_lines import Lines
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.text import storable

AUTHOR = "Redraft"

# Excel's limits.
_MAX_ROWS = 1_048_575
_MAX_COLUMNS = 16_384
_MAX_CHARS = review_sheet.MAX_CELL_CHARS
_MAX_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)

_CUT = "… [cut here; JSON Lines keeps all of it]"
_NOT_READ = f"`redraft correct` reads no edits here, only those on the sheet {review_sheet.NAME!r}."
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MEASURED_ROWS = 50


def write_workbook(lines: Lines, file: Path) -> None:
    import xlsxwriter

    if len(lines) > _MAX_ROWS or len(lines.header) > _MAX_COLUMNS:
        raise InputError(f"a sheet holds {_MAX_ROWS:,} lines of {_MAX_COLUMNS:,} cells; write these results as .csv")
    is_field = [False] * len(lines.users) + [name.startswith("answer.") for name in lines.ours]
    results = ([_as_day(c) if f else c for c, f in zip(lines.cells(line), is_field, strict=True)] for line in lines)
    to_review = ([*map(line.row.get, lines.users), *review_sheet.cells_of(line)] for line in lines if line.concern)
    as_text = [len(lines.users) + review_sheet.COLUMNS.index(name) for name in review_sheet.FREE_TEXT]
    try:
        with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
            book.set_properties({"author": AUTHOR})
            (sheet := _Sheet(book, "Results")).fill(lines.header, results)
            answers = [at for at, name in enumerate(lines.ours, len(lines.users)) if name.startswith("answer")]
            sheet.advise(answers, _NOT_READ)
            _Sheet(book, review_sheet.NAME).fill(review_sheet.header(lines.users), to_review, as_text)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


class _Sheet:
    def __init__(self, book: Any, name: str):
        self._book, self._sheet = book, book.add_worksheet(name)
        self._formats: dict[str, Any] = {}
        self._plain = book.add_format()

    def fill(self, header: list[str], rows: Iterable[list[Any]], as_text: Collection[int] = ()) -> None:
        sheet, remaining, bold, number = self._sheet, iter(rows), self._book.add_format({"bold": True}), 0
        first = list(islice(remaining, _MEASURED_ROWS))
        for column, cells in enumerate(zip(header, *first, strict=True)):
            width = min(max(len(str(cell)) for cell in cells) + 3, 50)
            sheet.set_column(column, column, width, self._format("@") if column in as_text else None)
            self._write_text(0, column, cells[0], bold)
        for number, cells_of_row in enumerate(chain(first, remaining), 1):
            for column, value in enumerate(cells_of_row):
                self._write(number, column, value)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, number, len(header) - 1)

    def advise(self, columns: list[int], text: str) -> None:
        """Shown while a cell of these columns, which are neighbours, is selected."""
        self._sheet.data_validation(1, columns[0], _MAX_ROWS, columns[-1], {"validate": "any", "input_message": text})

    def _write(self, row: int, column: int, value: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(row, column, value)
        elif isinstance(value, date):
            self._sheet.write_datetime(row, column, value, self._format("yyyy-mm-dd"))
        elif isinstance(value, float):
            self._sheet.write_number(row, column, value)
        elif isinstance(value, int | Decimal) and (shape := _number_format(Decimal(value))):
            self._sheet.write_number(row, column, float(value), self._format(shape))
        elif value is not None and value != "":
            text = value if isinstance(value, str) else exact_json.dumps(value)
            self._write_text(row, column, text, self._format("@") if len(text) <= 255 else None)

    def _write_text(self, row: int, column: int, text: str, style: Any) -> None:
        text = storable(str(text))
        # Excel counts in UTF-16.
        if len(units := text.encode("utf-16-le")) > 2 * _MAX_CHARS:
            text = units[: 2 * (_MAX_CHARS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
        # XlsxWriter takes such a text for its own markup, and would not escape it.
        if text.startswith("<r>") and text.endswith("</r>"):
            self._sheet.write_rich_string(row, column, text[:1], self._plain, text[1:])
        else:
            self._sheet.write_string(row, column, text, style)

    def _format(self, shape: str) -> Any:
        if shape not in self._formats:
            self._formats[shape] = self._book.add_format({"num_format": shape})
        return self._formats[shape]


def _number_format(number: Decimal) -> str | None:
    """One that shows every digit as it was written. None if Excel would lose any."""
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    if len((whole + fraction.rstrip("0")).lstrip("0")) > _MAX_DIGITS or len(fraction) > 30:
        return None
    return f"0.{'0' * len(fraction)}" if fraction else "0"


def _as_day(value: Any) -> Any:
    """JSON has no other way to write a date."""
    with suppress(ValueError):
        if isinstance(value, str) and _DAY.fullmatch(value) and (day := date.fromisoformat(value)) >= _FIRST_DAY:
            return day
    return value
