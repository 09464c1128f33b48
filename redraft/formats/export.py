"""Writing a batch's results to a file: JSON Lines, a table or a workbook."""

import csv
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from redraft.formats.output_files import is_our_workbook
from redraft.formats.result_lines import Lines, items_of
from redraft.formats.review_sheet import has_reviews
from redraft.formats.workbook import write_workbook
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.result import Result
from redraft.schemas.text import digest, storable
from redraft.workspace.writer import replacing

log = logging.getLogger("redraft")

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"[\t\r]|\s*[=+@\-\uff1d\uff0b\uff20\uff0d]")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?")


def require_writable(out: Path) -> None:
    """Checked before the work, so that a slip in --out is not found after it has been paid for."""
    if out.suffix.lower() in (".xls", ".xlsm", ".ods", ".parquet", ".feather", ".arrow"):
        raise InputError(f"--out writes .xlsx, .csv, .tsv or .jsonl, not {out.name}")
    if out.exists() and not out.is_file():
        raise InputError(f"--out needs a file, and {out} is not one; --json writes to standard output")
    folder = out.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {out}: {folder} is not a folder that can be written")


def write_results(results: Iterable[Result], out: Path, explode: str | None = None) -> None:
    """`explode` names a list in the answers, whose every item gets a line."""
    suffix = out.suffix.lower()
    results = _expecting_list(results, explode) if explode else results
    try:
        with replacing(out.resolve()) as draft:
            if suffix == ".xlsx":
                write_workbook(Lines(results, explode, nested=True), draft)
                _keep_edits(out)
            elif suffix in _SEPARATORS:
                _write_table(Lines(results, explode, nested=bool(explode)), draft, _SEPARATORS[suffix])
            else:
                with draft.open("w", encoding="utf-8", newline="") as stream:
                    stream.writelines(line + "\n" for result in results for line in _json_lines(result, explode))
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}; `redraft results` gives the results again") from None


def _keep_edits(out: Path) -> None:
    """Of a workbook that is about to be replaced."""
    if out.exists() and out.stat().st_size and (not is_our_workbook(out) or has_reviews(out)):
        kept = shutil.copyfile(out, out.with_suffix(f".edited-{digest(out.read_bytes())[:6]}.xlsx"))
        log.warning("%s has been edited, so it is kept as %s.", out, kept)


def _expecting_list(results: Iterable[Result], path: str) -> Iterator[Result]:
    """Only a warning, since the results are wanted all the same."""
    found, lists = False, set[str]()
    for result in results:
        found = found or items_of(result.answer, path) is not None
        if not found and isinstance(result.answer, dict):
            lists.update(name for name, value in result.answer.items() if isinstance(value, list))
        yield result
    if not found:
        log.warning(
            "--explode: no answer has a list %r. Their lists: %s.", path, ", ".join(sorted(lists)[:20]) or "none"
        )


def _json_lines(result: Result, explode: str | None) -> list[str]:
    if not explode:
        return [result.to_json()]
    fields = result.model_dump()
    return [exact_json.dumps(fields | {"item": item}) for item in items_of(result.answer, explode) or [None]]


def _write_table(lines: Lines, file: Path, separator: str) -> None:
    # Without the byte order mark, Excel misreads every accent.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerow(map(_cell, lines.header))
        writer.writerows(map(_cell, lines.cells(line)) for line in lines)


def _cell(value: Any) -> str:
    text = storable(exact_json.as_text(value))
    # An apostrophe makes a spreadsheet take the cell as text. A negative number needs none.
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
