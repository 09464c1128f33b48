"""Records from JSON and JSON Lines."""

from collections.abc import Iterator
from pathlib import Path

from simplejson import JSONDecodeError

from redraft.batches.decoding import read_lines, read_text
from redraft.batches.records import Record
from redraft.schemas import exact_json


def read_json_lines(file: Path) -> Iterator[Record]:
    is_one_list = next((line for line in read_lines(file) if line.strip()), "").lstrip().startswith("[")
    return read_json(file) if is_one_list else _each_line(file)


def _each_line(file: Path) -> Iterator[Record]:
    for number, line in enumerate(read_lines(file), 1):
        # Files joined with `cat` keep their byte order marks.
        if line := line.lstrip("\ufeff").strip():
            yield _parse(line, file, number)


def read_json(file: Path) -> Iterator[Record]:
    """One object, or a list of them."""
    text = read_text(file)
    records = [_parse(text, file, 1)] if text.strip() else []
    if records and isinstance(items := records[0].fields, list):
        yield from (Record(f"{file}, item {number}", fields) for number, fields in enumerate(items, 1))
    elif (
        records
        and "Extra data" in (records[0].problem or "")
        and not _parse(text.strip().split("\n")[0], file, 1).problem
    ):
        yield from _each_line(file)
    else:
        yield from records


def _parse(text: str, file: Path, first_line: int) -> Record:
    try:
        return Record(f"{file}:{first_line}", exact_json.loads(text, floats=True))
    except JSONDecodeError as error:
        cause = f"{str(error).partition(': line')[0]} (column {error.colno})"
        return Record(f"{file}:{first_line + error.lineno - 1}", problem=f"not valid JSON: {cause}")
    except ValueError as error:
        return Record(f"{file}:{first_line}", problem=str(error))
