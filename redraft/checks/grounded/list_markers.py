"""The numbers and letters that start a list's items and a contract's clauses, and are no values."""

import re
from bisect import bisect
from collections.abc import Iterator

from redraft.checks.spellings.signs import CURRENCY

# OCR may put a space before the cents of 45.00.
_DOTTED = re.compile(r"^(\d{1,3})\.[ \t]+(?!00\b)(?=\S)", re.MULTILINE)
_BRACKETED = re.compile(r"^[(\[]?(\d{1,3})[)\]][ \t]+(?=[^\s(])", re.MULTILINE)
_LETTERED = re.compile(r"^(?:\(?(?:[a-z]|[ivx]+)\)|(?:[a-h]|[ivx]+)\.(?:\d\d?(?:\.\d\d?)*)?)[ \t]+(?=\S)", re.MULTILINE)
_NAMED = re.compile(r"^(?:article|section|clause|§) (?:\d{1,3}(?:\.\d\d?)*|[ivxl]+)\.?(?:[ \t]+|$)", re.MULTILINE)
_CLAUSE = re.compile(r"^(\d{1,3}(?:\.(?:0?[1-9]|[1-9]\d))*)(\.0?)?[ \t]+(?=\S)", re.MULTILINE)
_AMOUNT = re.compile(rf"{CURRENCY} ?\d|\d+[.,]\d")


def markers_in(text: str, *, before_numbers: bool) -> dict[int, int]:
    """Where each starts and ends. Only for a number does it matter that one may be a value after all."""
    found = _dotted(text) if before_numbers else _DOTTED.finditer(text)
    kinds = (found, _bracketed(text), _clauses(text), _LETTERED.finditer(text), _NAMED.finditer(text))
    return dict(marker.span() for kind in kinds for marker in kind)


def _dotted(text: str) -> Iterator[re.Match[str]]:
    """One in no sequence, and before no amount, may end a sentence."""
    found = list(_DOTTED.finditer(text))
    numbers = {int(marker[1]) for marker in found}
    for marker in found:
        number = int(marker[1])
        # An order's items often go in tens.
        steps = (-1, 1) if number % 10 else (-1, 1, -10, 10)
        if number == 1 or any(number + step in numbers for step in steps) or _AMOUNT.match(text, marker.end()):
            yield marker


def _bracketed(text: str) -> Iterator[re.Match[str]]:
    """One in no sequence may be an accountant's negative."""
    found = list(_BRACKETED.finditer(text))
    numbers = {int(marker[1]) for marker in found}
    return (marker for marker in found if numbers & {int(marker[1]) - 1, int(marker[1]) + 1})


def _clauses(text: str) -> list[re.Match[str]]:
    """4.1 is a clause's number only after a 4, a 4.0 or a heading such as Article IV, and 4.2 only after that."""
    headings, latest = [heading.start() for heading in _NAMED.finditer(text)], -1
    seen, clauses = dict[tuple[int, ...], re.Match[str]](), []
    for marker in _CLAUSE.finditer(text):
        *outer, last = map(int, marker[1].split("."))
        before = seen.get((*outer, last - 1) if last > 1 else (*outer,))
        is_clause = before or (last == 1 and bisect(headings, latest) < bisect(headings, marker.start()))
        if is_clause or not outer:
            seen[*outer, last] = marker
        if is_clause and outer:
            latest = marker.start()
            clauses.append(marker)
            # Its heading, unless that is a bare figure.
            clauses += [before] if before and before[2] else []
    # A single one may be a value that happens to follow a count or a house number.
    return clauses if clauses[1:] else []
