"""Results as the lines of a table: the user's own columns, then how the job ended, then its answer's fields."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from redraft.formats.records import column_key
from redraft.formats.spool import Spool
from redraft.schemas.result import Result, Status, is_empty

MAX_ANSWER_COLUMNS = 100

_BEFORE_ANSWER = ("id", "status", "reason", "attempts", "answer")
_AFTER_ANSWER = ("detail", "cost_usd", "job_id")


class ResultLine(NamedTuple):
    row: dict[str, Any]
    ours: dict[str, Any]
    # On a job's first line: why a person should look at it, if one should.
    concern: str


class Lines:
    """The header depends on every result, so the lines wait in a spool."""

    def __init__(self, results: Iterable[Result], explode: str | None = None, *, nested: bool = False):
        """With `nested`, the fields of an object inside the answer get columns too."""
        self._lines = Spool[ResultLine]()
        users: dict[str, Any] = {}
        fields: dict[str, Any] = {}
        for result in results:
            users |= result.row
            for number, answer in enumerate(_answer_cells(result.answer, explode, nested)):
                fields |= answer if len(fields) < MAX_ANSWER_COLUMNS else {}
                ours = {name: getattr(result, name) for name in (*_BEFORE_ANSWER, *_AFTER_ANSWER)}
                # What belongs to the whole job stands once, so that a column's sum is right.
                once = {"answer": None, "cost_usd": None} if number else {}
                self._lines.append(ResultLine(result.row, ours | once | answer, "" if number else _concern(result)))
        self.users = list(users)
        self.ours = [*_BEFORE_ANSWER, *list(fields)[:MAX_ANSWER_COLUMNS], *_AFTER_ANSWER]

    @property
    def header(self) -> list[str]:
        return [*self.users, *free_names(self.ours, self.users)]

    def cells(self, line: ResultLine) -> list[Any]:
        return [*map(line.row.get, self.users), *map(line.ours.get, self.ours)]

    def __iter__(self) -> Iterator[ResultLine]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


def free_names(ours: Iterable[str], users: Iterable[object]) -> list[str]:
    taken = {column_key(str(name)) for name in users}

    def free(name: str) -> str:
        return free(f"redraft_{name}") if column_key(name) in taken else name

    return list(map(free, ours))


def items_of(answer: Any, path: str) -> list[Any] | None:
    """The list at a path such as `order.items`. `answer` names the answer itself."""
    for key in _keys(path):
        answer = answer.get(key) if isinstance(answer, dict) else None
    return answer if isinstance(answer, list) else None


def _keys(path: str) -> list[str]:
    return [] if path == "answer" else path.removeprefix("answer.").split(".")


def _answer_cells(answer: Any, explode: str | None, nested: bool) -> list[dict[str, Any]]:
    """For each of its lines. A job without items keeps one."""
    cells = _fields("answer", answer, nested) if isinstance(answer, dict) else {}
    if not explode or (items := items_of(answer, explode)) is None:
        return [cells]
    name = ".".join(["answer", *_keys(explode)])
    cells.pop(name, None)
    prefix = "answer.item" if name == "answer" else name
    return [cells | (_fields(prefix, item, True) if isinstance(item, dict) else {prefix: item}) for item in items] or [
        cells
    ]


def _fields(prefix: str, value: dict[str, Any], nested: bool) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, inner in value.items():
        name = f"{prefix}.{key}"
        cells |= _fields(name, inner, True) if nested and inner and isinstance(inner, dict) else {name: inner}
    return cells


def _concern(result: Result) -> str:
    if result.status == Status.PASSED:
        is_blank = result.attempts and not result.corrected and is_empty(result.answer)
        return "It passed, but its answer is empty." if is_blank else ""
    if result.status in (Status.QUEUED, Status.RUNNING, Status.ACCEPTED):
        return ""
    findings = [finding.gist for finding in result.signal.findings] if result.signal else []
    return "\n".join(
        [result.detail or result.status, *(text for text in findings if text not in (result.detail or ""))]
    )
