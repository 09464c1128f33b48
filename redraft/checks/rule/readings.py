"""What text means beside a number, a date, or true and false."""

import re
from datetime import date
from decimal import Decimal
from itertools import product
from typing import Any

from redraft.checks import spellings
from redraft.checks.values import is_number, shown
from redraft.schemas.errors import Permanent

TYPES = (Decimal, date, bool)

_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:\d{1,100}(?:\.\d{0,100})?|\.\d{1,100})(?:[eE][-+]\d{2,3})?\s*")
# pandas has no plain dates.
_MIDNIGHT = re.compile(r"[T ]00:00(?::00(?:\.0+)?)?(?:Z|[-+]\d\d:?\d\d)?\s*$")
# A spreadsheet saves them in its own language.
_FLAGS = {word: {True} for word in ("true", "wahr", "vrai", "vero", "verdadero", "verdadeiro")}
_FLAGS |= {word: {False} for word in ("false", "falsch", "faux", "falso")}


class Cell(str):
    """Text from the job's row. If it is unfit, no answer can mend that."""


class _CellPart(str):
    """Text that the rule has cut from a cell, perhaps where the answer said."""


class Quoted(str):
    """Text that the rule itself holds."""


class _Joined(Quoted):
    """Text that the rule has made of its own and the row's."""


class _Mixed(Quoted):
    """Text that the rule has made of anything else, such as the answer's."""


def is_given(value: Any) -> bool:
    """Whether it is text in which the answer has no part."""
    return type(value) in (Cell, _CellPart, Quoted, _Joined)


def joined(*texts: str) -> str:
    return (_Joined if all(map(is_given, texts)) else _Mixed)("".join(texts))


def part_of(whole: Any, part: Any) -> Any:
    """What a slice or a method gives of a cell's text is still the row's."""
    if not isinstance(whole, Cell | _CellPart):
        return part
    if isinstance(part, list):
        return list(map(_CellPart, part))
    return _CellPart(part) if isinstance(part, str) else part


def readings(value: Any, kind: type) -> set[Any]:
    """The values of one of the `TYPES` that it may mean."""
    if not isinstance(value, str):
        return {Decimal(value) if kind is Decimal else value} if type_of(value) is kind else set()
    if kind is Decimal:
        return {Decimal(value)} if _PLAIN_NUMBER.fullmatch(value) else spellings.as_numbers(value)
    if kind is date:
        return spellings.as_dates(_MIDNIGHT.sub("", value))
    # A table has only text to write true with; an answer has JSON.
    return _FLAGS.get(value.strip().lower(), set()) if isinstance(value, Cell) else set()


def type_of(value: Any) -> type | None:
    return Decimal if is_number(value) else type(value) if isinstance(value, date | bool) else None


def as_number(value: Any) -> Decimal | None:
    found = readings(value, Decimal)
    return found.pop() if len(found) == 1 else None


def same(left: Any, right: Any, tolerance: Decimal, *, in_doubt: bool = False) -> bool:
    """Of two single values. `in_doubt` is the result where just one of a text's two readings would match."""
    # Two texts are compared as texts, since 007 and 7 may well be two customers.
    if (isinstance(left, str) and isinstance(right, str)) or not (kind := type_of(left) or type_of(right)):
        return bool(left == right)
    if kind is Decimal and type(left) is type(right):
        return bool(abs(left - right) <= tolerance)
    ones, others = readings(left, kind), readings(right, kind)
    for one, other in product(ones, others):
        if abs(one - other) <= tolerance if kind is Decimal else one == other:
            break
    else:
        return False
    if len(ones) == len(others):
        return True
    if isinstance(text := left if len(ones) > 1 else right, Cell):
        raise Permanent(
            f"the row's {shown(text)} has two readings: {' and '.join(sorted(map(shown, readings(text, kind))))}"
        )
    return in_doubt
