"""A workbook's sheet of the jobs that need a person, as it is written and as it comes back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from redraft.formats.records import column_key
from redraft.formats.result_lines import ResultLine
from redraft.formats.xlsx import read_xlsx
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.result import Result
from redraft.schemas.text import digest, storable

NAME = "Needs review"
# The last is how an answer that was edited is told from one that the job has since changed.
COLUMNS = ("id", "status", "reason", "problem", "answer", "accept", "note", "job_id", "as_exported")
# What a person types here must stay text: any other cell makes 1067 of 01067, and 0.19 of 19%.
FREE_TEXT = ("answer", "note")
MAX_CELL_CHARS = 32_767

_YES = ("yes", "y", "true", "x", "1")
_NO = ("", "no", "n", "false", "0")
_TOO_LONG = "(too long for a cell; use `redraft correct JOB --answer FILE`)"


class Review(NamedTuple):
    place: str
    job_id: str
    # None unless it was edited.
    answer: str | None
    accept: bool
    note: str
    # The job as the sheet showed it.
    status: str
    mark: str
    id: str

    def is_about(self, result: Result) -> bool:
        """It is not once only some of the columns have been sorted or shifted."""
        return not self.id or _mark(self.id) == _mark(_cell(result.id or result.job_id))

    def has_seen(self, result: Result) -> bool:
        return (self.status, self.mark) == (result.status, _mark(_cell(result.answer)))


def header(users: list[str]) -> list[str]:
    """Each of ours has one prefix more than any of the user's of that name, and is known by that when it comes back."""
    longest = _most_prefixed(map(column_key, users))
    return [*_told_apart(users), *(f"redraft_{longest[name]}" if name in longest else name for name in COLUMNS)]


def cells_of(line: ResultLine) -> list[Any]:
    text = _cell(line.ours["answer"])
    name = line.ours["id"] or line.ours["job_id"]
    own = {"id": name, "problem": line.concern, "answer": text, "as_exported": _mark(text)}
    return list(map((line.ours | own).get, COLUMNS))


def read_reviews(file: Path) -> Iterator[Review]:
    """Of the rows in which a person has done something."""
    ours, job_ids = _our_columns(file), set[str]()
    for record in read_xlsx(file, [ours["job_id"], ours["answer"], ours["as_exported"]], NAME):
        if record.problem:
            raise InputError(f"{record.place}: {record.problem}")
        cell = {name: record.fields.get(ours[name], "") for name in COLUMNS}
        if cell["accept"].lower() not in (*_YES, *_NO):
            raise InputError(f"{record.place}: accept is yes or no, not {cell['accept'][:40]!r}")
        answer = None if _mark(cell["answer"]) == cell["as_exported"] else cell["answer"]
        accept = cell["accept"].lower() in _YES
        if answer is not None or accept or cell["note"]:
            if cell["job_id"] in job_ids:
                raise InputError(f"{record.place}: an earlier row is about the same job; keep one of the two")
            job_ids.add(cell["job_id"])
            yield Review(
                record.place,
                cell["job_id"],
                answer,
                accept,
                cell["note"],
                cell["status"],
                cell["as_exported"],
                cell["id"],
            )


def prefixed_columns(file: Path) -> dict[str, str]:
    """Those for a person to fill in whose name a column of the rows has taken, and what the sheet calls them."""
    ours = _our_columns(file)
    return {name: ours[name] for name in (*FREE_TEXT, "accept") if ours[name] != name}


def has_reviews(file: Path) -> bool:
    try:
        return any(read_reviews(file))
    except InputError as error:
        # One of its rows is at fault, and not the file.
        return f"#{NAME}:" in str(error)


def _our_columns(file: Path) -> dict[str, str]:
    """What the sheet calls each."""
    names = next((record.fields for record in read_xlsx(file, ["as_exported"], NAME) if record.fields), ())
    return _most_prefixed([*COLUMNS, *names])


def _told_apart(names: list[str]) -> Iterator[str]:
    """A row may have both `ID` and `id`, and a table with those could not be read back."""
    seen = Counter[str]()
    for name in names:
        seen[key := column_key(name)] += 1
        yield name if seen[key] == 1 else f"{name} ({seen[key]})"


def _most_prefixed(names: Iterable[str]) -> dict[str, str]:
    """By the name without its prefixes."""
    return {re.sub("^(?:redraft_)+", "", name): name for name in sorted(names, key=len)}


def _cell(answer: Any) -> str:
    text = storable(exact_json.as_text(answer))
    return _TOO_LONG if len(text.encode("utf-16-le")) > 2 * MAX_CELL_CHARS else text


def _mark(text: str) -> str:
    """Spreadsheets change line ends and the spaces around a cell. The letter keeps it from becoming a number."""
    return "v" + digest(text.replace("\r\n", "\n").replace("\r", "\n").strip())[:10]
