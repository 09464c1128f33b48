"""Reading a job file into entries, each with the place where it stands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simplejson import JSONDecodeError

from redraft.batches.decoding import read_text
from redraft.batches.strict_yaml import load_documents
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError


@dataclass(frozen=True)
class Entry:
    place: str
    # The job's fields as written, or why they could not be read.
    fields: Any = None
    problem: str | None = None


def read_entries(file: Path) -> list[Entry]:
    reader = _READERS.get(file.suffix.lower())
    if reader is None:
        raise InputError(f"{file}: a job file ends in {', '.join(_READERS)}")
    entries = list(reader(read_text(file), str(file)))
    if not entries:
        raise InputError(f"{file} holds no job")
    return entries


def _json_lines(text: str, file: str) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        # Files joined with `cat` keep their byte order marks.
        if line := line.lstrip("\ufeff").strip():
            yield _parse_json(line, file, number)


def _json(text: str, file: str) -> Iterator[Entry]:
    if not text.strip():
        return
    entry = _parse_json(text, file, 1)
    if isinstance(entry.fields, list):
        yield from (Entry(f"{file}, job {number}", fields) for number, fields in enumerate(entry.fields, 1))
    else:
        yield entry


def _parse_json(text: str, file: str, first_line: int) -> Entry:
    try:
        return Entry(f"{file}:{first_line}", exact_json.loads(text, floats=True))
    except JSONDecodeError as error:
        return Entry(f"{file}:{first_line + error.lineno - 1}", problem=f"not valid JSON: {_without_place(error)}")
    except ValueError as error:
        return Entry(f"{file}:{first_line}", problem=str(error))


def _without_place(error: JSONDecodeError) -> str:
    return f"{str(error).partition(': line')[0]} (column {error.colno})"


def _yaml(text: str, file: str) -> Iterator[Entry]:
    yield from (Entry(f"{file}:{line}", fields) for line, fields in load_documents(text, file))


_READERS: dict[str, Callable[[str, str], Iterator[Entry]]] = {
    ".yaml": _yaml,
    ".yml": _yaml,
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}
