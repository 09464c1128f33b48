"""Holding answers against the values that their rows expect, as people write those."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from redraft.checks.spellings import as_dates, as_numbers
from redraft.checks.values import children, exact, is_number
from redraft.schemas import exact_json

_COLUMN = re.compile(r"expected(?:(?P<mark>[\s._-])(?P<field>.*))?", re.IGNORECASE)
# What people call the answer itself, in a column's name or among an object's fields.
_THE_ANSWER = ("answer", "output", "result", "label", "value")
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_CONCLUSION = re.compile(r"(?:\banswer(?: is:?|:)|^####)(.+)", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d{1,3})?")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None}
_MISSING = object()


def grade(row: dict[str, Any], kind: str, texts: Sequence[str | None]) -> list[dict[str, bool]]:
    """For each answer, whether each expected field is right; "" is the whole answer. Empty if nothing is expected."""
    columns = [(match, value) for name, value in row.items() if (match := _COLUMN.fullmatch(name.strip()))]
    if not columns or kind == "edits":
        return []
    answers = [_MISSING if text is None else _read(text, kind) for text in texts]
    expected: dict[str, Any] = {}
    for column, value in columns:
        if value is not None and str(value).strip():
            expected |= _expectations(column, _unpacked(exact(value)), answers)
    graded = [{name: _same(value, _at(answer, name)) for name, value in expected.items()} for answer in answers]
    return graded if expected else []


def _expectations(column: re.Match[str], value: Any, answers: list[Any]) -> dict[str, Any]:
    name = column["field"] or ""
    objects = [answer for answer in answers if isinstance(answer, dict)]
    if name and (column["mark"] == "." or any(_at(answer, name) is not _MISSING for answer in objects)):
        return {name: value}
    if not name or _key(name) in _THE_ANSWER:
        return value if isinstance(value, dict) and value else {"": value}
    # `expected_delivery` may be part of the task, unless there is no answer to tell by.
    return {name: value} if all(answer is _MISSING for answer in answers) else {}


def _read(text: str, kind: str) -> Any:
    # An earlier round may have asked for another kind of answer.
    with suppress(ValueError):
        if kind == "json":
            return exact_json.loads(text)
    fenced = _FENCED.fullmatch(text.strip())
    return _unpacked(fenced[1] if fenced else text)


def _unpacked(value: Any) -> Any:
    """A cell can hold an object or a list only as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            exact_json.check_depth(unpacked := exact_json.loads(value.strip()))
            return unpacked
    return value


def _at(value: Any, path: str) -> Any:
    if not path or (isinstance(value, dict) and path in value):
        return value[path] if path else value
    for step in path.split("."):
        value = next((child for name, child in children(value) if _key(str(name)) == _key(step)), _MISSING)
    return value


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def _same(expected: Any, found: Any) -> bool:
    if isinstance(expected, dict):
        same_kind = isinstance(found, dict) and bool(expected) == bool(found)
        return same_kind and all(_same(value, _at(found, name)) for name, value in expected.items())
    if isinstance(found, dict):
        named = [value for name, value in found.items() if len(found) == 1 or _key(name) in _THE_ANSWER]
        return len(named) == 1 and _same(expected, named[0])
    if isinstance(expected, list) or isinstance(found, list):
        both = isinstance(expected, list) and isinstance(found, list)
        return both and len(expected) == len(found) and all(map(_same, expected, found))
    return found is not _MISSING and any(_same_value(expected, value) for value in (found, *_conclusion(found)))


def _conclusion(found: Any) -> list[str]:
    """What follows "Answer:" on a text's last line."""
    return _CONCLUSION.findall(found.strip().rpartition("\n")[2]) if isinstance(found, str) else []


def _same_value(expected: Any, found: Any) -> bool:
    if isinstance(expected, str) and isinstance(found, str) and _bare(expected) == _bare(found):
        return True
    ours, theirs = _meanings(expected), _meanings(found)
    # 01/02/2026 and 02/01/2026 may mean the same, but not when one person wrote both.
    return bool(ours & theirs) and 1 in (len(ours), len(theirs))


def _bare(text: str) -> str:
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.lstrip("\"'`*“ ").rstrip("\"'`*”. ") or words


def _meanings(value: Any) -> set[object]:
    if is_number(value):
        return {Decimal(value)}
    if not isinstance(value, str):
        # As words, because True equals 1.
        return {repr(value)}
    text = _bare(value)
    if text in _WORDS:
        return {repr(_WORDS[text])}
    # With a leading zero it is a code.
    if len(text) > 80 or re.fullmatch(r"0\d+", text):
        return set()
    return {Decimal(text)} if _PLAIN_NUMBER.fullmatch(text) else {*as_dates(text)} or {*as_numbers(text)}
