"""A template's rows, each made into a job's fields: from a table, from a glob of files, or from another batch."""

import glob
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from redraft.formats import detection, frames
from redraft.formats.pages import MAX_BYTES, Document, Unreadable
from redraft.formats.readers import is_glob, read_records, split_sheet
from redraft.formats.records import Record, column_key
from redraft.formats.text import read_text
from redraft.jobs.placeholders import PLACEHOLDER
from redraft.jobs.source_files import unreadable
from redraft.jobs.templates import Template
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.fields import explain
from redraft.schemas.job import Job
from redraft.schemas.result import USABLE
from redraft.schemas.text import plural
from redraft.store import batches, results
from redraft.store.database import Database

log = logging.getLogger("redraft")

_FORMS = "name a file, a glob of files, or {batch: NAME}"
# Office keeps one beside each file that is open.
_LOCK_FILE = "~$"


class Rows:
    """It notes what it reads: tables in `job_files`, a glob's files in `inputs`, and batches in `batches`."""

    def __init__(self, db: Callable[[], Database], base: Path, job_files: set[Path], inputs: set[Path]):
        self._db, self._base, self._job_files, self._inputs = db, base, job_files, inputs
        self.batches: set[str] = set()

    def jobs_of(self, template: dict[str, Any]) -> Iterator[Record]:
        fields = dict(template)
        rows = fields.pop("rows")
        if unknown_names := [name for name in fields if name not in Job.model_fields]:
            raise InputError("; ".join(unknown("field", str(name), Job.model_fields) for name in unknown_names))
        if not isinstance(encoding := fields.get("encoding"), str | None) or not (encoding or "").isprintable():
            raise InputError("encoding: give a name, such as cp1251")
        match rows:
            case {"batch": str() | int() as name, **others} if not others and str(name).isprintable():
                yield from self._from_batch(fields, str(name))
            case str() if rows.strip() and rows.isprintable():
                from_file = self._from_glob if is_glob(self._base, rows) else self._from_table
                record = None
                for record in from_file(fields, rows, encoding):
                    yield record
                if record is None:
                    raise InputError(f"{self._base / rows} holds no row")
            case tuple():
                # From Python. A job file has no way to write one.
                places = (Record(f"row {number}", row) for number, row in enumerate(rows, 1))
                yield from rendered(Template(fields, self._base), places)
            case _:
                raise InputError(f"rows: {_FORMS}")

    def _from_table(self, fields: dict[str, Any], name: str, encoding: str | None) -> Iterator[Record]:
        template, (file, sheet) = Template(fields, self._base), split_sheet(self._base, name)
        self._job_files.add(file.resolve())
        return rendered(template, read_records(file, template.columns, encoding, sheet))

    def _from_glob(self, fields: dict[str, Any], pattern: str, encoding: str | None) -> Iterator[Record]:
        files = _FileTemplate(fields, self._base, encoding)
        # Unlike Path.glob, this takes an absolute pattern and passes over hidden files.
        for name in sorted(glob.glob(pattern.replace("\\", "/"), root_dir=self._base, recursive=True)):  # noqa: PTH207
            if (file := self._base / name).is_file() and not file.name.startswith(_LOCK_FILE):
                self._inputs.add(file.resolve())
                try:
                    yield Record(str(file), files.render(file, name))
                except InputError as error:
                    yield Record(str(file), problem=str(error))

    def _from_batch(self, fields: dict[str, Any], name: str) -> Iterator[Record]:
        batch = batches.find(db := self._db(), str(file) if (file := self._base / name).is_file() else name)
        self.batches.add(batch.name)
        template, held, passed = Template(fields, self._base), Counter[str](), 0
        misfits: list[Record] = []
        nests_row = any(column.startswith("row.") for column in template.columns)
        for result in results.of_batch(db, batch):
            if result.status not in USABLE:
                held[result.status] += 1
                continue
            # Nothing that differs from one run to the next, such as its job_id, so that an equal answer is no change.
            own = {"id": result.id, "answer": result.answer} if result.id else {"answer": result.answer}
            kept = {name: value for name, value in result.row.items() if not _hides_field(name, result.answer)}
            row = kept | own | ({"row": result.row} if nests_row else {})
            [record] = rendered(template, [Record(f"batch {batch.name}, job {result.id or result.job_id}", row)])
            if record.problem:
                misfits.append(record)
                continue
            passed += 1
            yield record._replace(fields={"id": result.id} | record.fields)
        if misfits:
            first = f"{misfits[0].place}: {misfits[0].problem}"
            if not passed:
                raise InputError(first)
            log.warning("Held back %s that the template does not fit, such as %s", plural(len(misfits), "row"), first)
        counts = ", ".join(f"{count:,} {status}" for status, count in held.most_common())
        if not passed:
            raise InputError(f"no job of the batch {batch.name!r} has passed" + (f" ({counts})" if counts else ""))
        if held:
            log.warning(
                "Held back from %s: %s that did not pass (%s).", batch.name, plural(held.total(), "row"), counts
            )


def jobs_from(db: Database, fields: dict[str, Any]) -> list[Job]:
    """Of a template in Python, whose rows may also be a frame or dicts. One bad row is an error for all."""
    rows = os.fspath(given) if isinstance(given := fields["rows"], os.PathLike) else given
    if frames.is_frame(rows):
        rows = tuple(frames.rows_of(rows))
    elif isinstance(rows, Iterable) and not isinstance(rows, str | dict):
        rows = tuple(map(frames.as_json, rows))
    jobs, with_id = [], dict[str, Record]()
    for record in Rows(lambda: db, Path.cwd(), set(), set()).jobs_of(fields | {"rows": rows}):
        try:
            if record.problem:
                raise InputError(f"{record.place}: {record.problem}")
            jobs.append(job := Job.model_validate(record.fields))
        except ValidationError as error:
            raise InputError(f"{record.place}: {explain(error)}") from None
        if job.id and (first := with_id.setdefault(job.id, record)).fields != record.fields:
            raise InputError(f"{record.place}: {first.place} has the id {job.id!r} too, and differs from it")
    return jobs


def rendered(template: Template, rows: Iterable[Record]) -> Iterator[Record]:
    for row in rows:
        try:
            if row.problem or not isinstance(row.fields, dict):
                raise InputError(row.problem or "a row is an object, with a value for each column")
            yield Record(row.place, template.render(row.fields))
        except InputError as error:
            yield Record(row.place, problem=str(error))


class _FileTemplate:
    """A template whose rows are files."""

    def __init__(self, fields: dict[str, Any], base: Path, encoding: str | None):
        if isinstance(sources := fields.get("sources"), dict):
            # Any other string is a path.
            fields = fields | {"sources": {n: {"text": s} if _is_text(s) else s for n, s in sources.items()}}
        self._fields, self._base, self._encoding = fields, base, encoding
        self._for_text = Template(fields, base, found="path")

    def render(self, file: Path, path: str) -> dict[str, Any]:
        row = {"name": file.stem, "path": path}
        try:
            with file.open("rb") as stream:
                head = stream.read(detection.HEAD_BYTES)
            is_text = detection.is_text(file.name, head, self._encoding)
            markup = detection.markup_of(file.name, head) if is_text else None
            if is_text and markup != "email":
                row["text"] = self._text_of(file, is_markup=bool(markup))
            elif "text" in map(column_key, self._for_documents.columns):
                row["text"] = _words_of(file)
        except OSError as error:
            return self._failing(row, file, f"cannot be opened: {error.strerror}")
        except Unreadable as cause:
            return self._failing(row, file, str(cause))
        return (self._for_text if is_text and not markup else self._for_documents).render(row)

    @cached_property
    def _for_documents(self) -> Template:
        """A source that is a file's text is the file itself, so that it keeps its pages and a model can see it."""
        if not isinstance(sources := self._fields.get("sources"), dict):
            return self._for_text
        as_files = {name: _as_file(source) for name, source in sources.items()}
        return Template(self._fields | {"sources": as_files}, self._base, found="path")

    def _text_of(self, file: Path, *, is_markup: bool) -> str:
        try:
            declared = is_markup and file.stat().st_size <= MAX_BYTES and detection.declared_encoding(file.read_bytes())
            text = read_text(file, self._encoding or declared or None)
        except InputError as error:
            if "unknown encoding" in str(error):
                raise
            cause = str(error).removeprefix(str(file))
            raise Unreadable(f"at line {cause[1:]}" if cause[1:2].isdigit() else cause.lstrip(": ")) from None
        if "\0" in text:
            raise Unreadable("is a binary file")
        return text

    def _failing(self, row: dict[str, Any], file: Path, cause: str) -> dict[str, Any]:
        """A job like the others, which fails with the cause before any call."""
        fields = self._for_text.render(row | {"text": f"({row['path']} could not be read)"})
        names = fields["sources"] if isinstance(fields.get("sources"), dict) else {}
        return fields | {
            "row": row,
            "draft": None,
            "sources": dict.fromkeys(names or ["file"], unreadable(file.name, cause)),
        }


def _is_text(value: Any) -> bool:
    whole = isinstance(value, str) and PLACEHOLDER.fullmatch(value)
    return bool(whole and column_key(whole["column"] or "") == "text")


def _as_file(source: Any) -> Any:
    if not (isinstance(source, dict) and _is_text(source.get("text"))):
        return source
    return {name: value for name, value in source.items() if name != "text"} | {"file": "{{ path }}"}


def _words_of(file: Path) -> str:
    from redraft.formats import ocr
    from redraft.formats.parsers import pool

    if file.stat().st_size > MAX_BYTES:
        raise Unreadable(f"is larger than {MAX_BYTES >> 20} MB")
    reading = pool.read(Document(file.name, file.read_bytes(), ocr=ocr.is_installed()))
    if reading.unread():
        raise Unreadable("is a scan or a picture, whose {{ text }} takes Redraft's `ocr` extra (redraft[ocr])")
    if not reading.plain_text.strip():
        raise Unreadable("holds no text")
    return reading.text


def _hides_field(column: str, answer: Any) -> bool:
    """An export that was used as rows has columns such as `answer.total`, from an earlier answer."""
    head, *fields = column_key(column).split(".")
    return bool(head == "answer" and fields and isinstance(answer, dict) and fields[0] in map(column_key, answer))
