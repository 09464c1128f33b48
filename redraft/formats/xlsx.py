"""An Excel workbook, with cells as text: as records, or as a document."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from redraft.formats.pages import MAX_UNPACKED_BYTES, Document, PageText, row_of
from redraft.formats.records import Record
from redraft.formats.tables import Line, find_header, fit, read_grid
from redraft.schemas.errors import InputError, unknown

# How a control character is stored, and the underscore of a text that only looks like one.
_ESCAPE = re.compile(r"_x((?i:00[01][0-9A-F]|005F))_")
# In a number format: padding, a colour or locale, the sections for other numbers, and quoting.
_NOT_DIGITS = re.compile(r'_.|\[[^]]*\]|;.*|[\\"]')


def read_xlsx(file: Path, wanted: Collection[str], sheet_name: str | None = None) -> Iterator[Record]:
    try:
        with closing(_open(file)) as workbook:
            sheet = _choose(file, workbook, wanted, sheet_name)
            yield from read_grid(f"{file}#{sheet.title}", _lines(sheet), wanted)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror or error}") from None
    except Exception as error:
        # A damaged workbook surfaces as any error of the zip and XML readers.
        raise InputError(f"{file} is not a readable .xlsx workbook: {error}") from None


def read_sheets(document: Document) -> list[PageText]:
    """Each visible sheet is a page."""
    with closing(_open(io.BytesIO(document.content))) as workbook:
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        chosen = [visible[number - 1] for number in document.chosen(len(visible))]
        return [PageText(_table(sheet), f"sheet {sheet.title}") for sheet in chosen]


def _table(sheet: Any) -> str:
    """Without the rows and columns that are empty."""
    rows = [{at: cell for at, cell in enumerate(_shown(line)) if cell.strip()} for line in _lines(sheet)]
    columns = sorted(set[int]().union(*rows))
    return "\n".join(row_of([row.get(at, "") for at in columns]) for row in rows if row)


def _shown(line: Line) -> list[str]:
    """The figures in a formula are not its value. An error, such as #N/A, is."""
    formulas = {at for at in line.broken if not line.cells[at].startswith("#")}
    return ["(not calculated)" if at in formulas else cell for at, cell in enumerate(line.cells)]


def _open(file: Path | io.BytesIO) -> Any:
    # Not calamine: it drops number formats, and with them the leading zeros of a postcode.
    import openpyxl

    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{file} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB; save it as CSV")
        # A program that writes formulas, and cannot work them out, asks Excel to do so.
        is_calculated = b'fullCalcOnLoad="1"' not in archive.read("xl/workbook.xml")
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(file, read_only=True, data_only=is_calculated)


def _choose(file: Path, workbook: Any, wanted: Collection[str], name: str | None) -> Any:
    if name:
        if name not in workbook.sheetnames:
            raise InputError(f"{file}: {unknown('sheet', name, workbook.sheetnames)}")
        return workbook[name]
    visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    fits = {sheet.title: fit(find_header(_lines(sheet), wanted), wanted) for sheet in visible}
    fitting = [title for title, (found, width) in fits.items() if width and found == len(wanted)]
    if len(fitting) > 1:
        raise InputError(
            f"{file}: the sheets {' and '.join(map(repr, fitting))} all fit; name one, as {file.name}#{fitting[0]}"
        )
    return workbook[max(fits, key=fits.__getitem__)]


def _lines(sheet: Any) -> Iterator[Line]:
    # Some programs record a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    width = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [_text(cell.value, cell.number_format) if cell.value is not None else "" for cell in row]
        width = max(width, len(cells))
        broken = tuple(at for at, cell in enumerate(row) if cell.data_type in ("e", "f"))
        yield Line(number, cells + [""] * (width - len(cells)), broken=broken)


def _text(value: object, number_format: str | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.date().isoformat() if value.time() == datetime.time() else value.isoformat(" ")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value), datetime.timedelta(minutes=1))
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{str(seconds).removeprefix('0:00:')}"
    if isinstance(value, int | float):
        return _number(value, _NOT_DIGITS.sub("", number_format or ""))
    return re.sub(r"\r\n?", "\n", _ESCAPE.sub(lambda code: chr(int(code[1], 16)), str(value)))


def _number(value: float, number_format: str) -> str:
    """A number with the zeros that its format shows, and never fewer digits than it has."""
    # Excel keeps 15 digits; any more are the float's noise.
    digits = f"{Decimal(f'{value:.15g}'):f}" if isinstance(value, float) else str(value)
    if decimals := re.match(r"[^.;%]*0\.(0+)(?![0#.%/E-])[^%]*$", number_format):
        # A difference, such as 100.1 - 100, has its noise further left.
        shown = f"{value:.{len(decimals[1])}f}"
        is_noise = len(digits) > 15 and float(shown) and 0 < abs(float(shown) - value) < 1e-9
        whole, _, fraction = (shown if is_noise else digits).partition(".")
        return f"{whole}.{fraction.ljust(len(decimals[1]), '0')}"
    places = number_format.count("0")
    if re.fullmatch(r"0[0 ./-]+", number_format) and digits.isdigit() and len(digits) <= places:
        padded = iter(digits.zfill(places))
        return "".join(next(padded) if symbol == "0" else symbol for symbol in number_format)
    return digits
