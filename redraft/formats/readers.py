"""A template's rows, from a table or from JSON."""

from collections.abc import Collection, Iterator
from pathlib import Path

from redraft.formats.csv import read_csv
from redraft.formats.json import read_json, read_json_lines
from redraft.formats.records import Record
from redraft.formats.text import locate
from redraft.formats.xlsx import read_xlsx
from redraft.schemas.errors import InputError

TABLES = (".csv", ".tsv", ".xlsx")
JSON_LINES = (".jsonl", ".ndjson")


def is_glob(base: Path, name: str) -> bool:
    """If so, each row's place is its file."""
    return any(symbol in name for symbol in "*?[") and not split_sheet(base, name)[0].is_file()


def split_sheet(base: Path, name: str) -> tuple[Path, str | None]:
    before, _, sheet = name.partition(".xlsx#")
    path = f"{before}.xlsx" if sheet else name
    return locate(base, path), sheet or None


def read_records(
    file: Path, wanted: Collection[str], encoding: str | None, sheet: str | None = None
) -> Iterator[Record]:
    """`wanted` names columns that a table must have, by which its header is found."""
    suffix = file.suffix.lower()
    if suffix == ".xlsx":
        return read_xlsx(file, wanted, sheet)
    if suffix in TABLES:
        return read_csv(file, wanted, encoding)
    if suffix in JSON_LINES:
        return read_json_lines(file, encoding)
    if suffix == ".json":
        return read_json(file, encoding)
    raise InputError(f"{file}: rows come from .csv, .tsv, .xlsx, .json or .jsonl, or from a glob such as docs/*.pdf")
