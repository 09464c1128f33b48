"""A job file as a stream of jobs' fields, with its templates filled in."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from redraft.batches.decoding import read_text
from redraft.batches.records import Record, column_key
from redraft.batches.rows import JSON_LINES, TABLES, read_records, read_rows, split_sheet
from redraft.batches.strict_yaml import load_documents
from redraft.batches.templates import Template
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.job import Job

_YAML = (".yaml", ".yml")
_ENDINGS = (*_YAML, ".json", *JSON_LINES, *TABLES)
_TEXT_FIELDS = ("id", "task", "draft")


def read_jobs(file: Path, inputs: set[Path]) -> Iterator[Record]:
    """Files of rows are added to `inputs` as they are met."""
    for record in _as_written(file):
        if isinstance(record.fields, dict) and "rows" in record.fields:
            try:
                yield from _from_template(record.fields, file.parent, inputs)
            except InputError as error:
                yield Record(record.place, problem=str(error))
        else:
            yield record


def _as_written(file: Path) -> Iterator[Record]:
    ending = file.suffix.lower()
    if ending not in _ENDINGS:
        raise InputError(f"{file}: a job file ends in {', '.join(_ENDINGS)}")
    if ending in _YAML:
        return (Record(f"{file}:{line}", fields) for line, fields in load_documents(read_text(file), str(file)))
    records = read_records(file, ["task", "check"])
    return map(_from_cells, records) if ending in TABLES else records


def _from_cells(record: Record) -> Record:
    """In a table each column is a field, an empty cell is its default, and a list or an object is JSON."""
    fields: dict[str, Any] = {}
    for column, cell in (record.fields or {}).items():
        name = column_key(column)
        try:
            is_json = name not in _TEXT_FIELDS and cell.startswith(("[", "{"))
            fields[name] = exact_json.loads(cell, floats=True) if is_json else cell or None
        except ValueError as error:
            return Record(record.place, problem=f"{column}: not valid JSON: {error}")
    return Record(record.place, fields, record.problem)


def _from_template(fields: dict[str, Any], base: Path, inputs: set[Path]) -> Iterator[Record]:
    fields = dict(fields)
    rows = fields.pop("rows")
    if not isinstance(rows, str) or not rows.strip() or not rows.isprintable():
        raise InputError("rows: name a file, or a glob of text files")
    if strangers := [name for name in fields if name not in Job.model_fields]:
        raise InputError("; ".join(unknown("field", str(name), Job.model_fields) for name in strangers))
    template = Template(fields, base)
    inputs.add(split_sheet(base, rows)[0].resolve())

    record = None
    for record in read_rows(base, rows, template.columns):
        try:
            if record.problem or not isinstance(record.fields, dict):
                raise InputError(record.problem or "a row is an object, with a value for each column")
            yield Record(record.place, template.render(record.fields))
        except InputError as error:
            yield Record(record.place, problem=str(error))
    if record is None:
        raise InputError(f"{base / rows} holds no row")
