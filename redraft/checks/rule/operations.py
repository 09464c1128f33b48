"""What a rule's operators and functions do. Numbers are decimals, and text that spells one counts as it."""

import ast
import operator
import re
from collections.abc import Callable
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from itertools import repeat
from typing import Any

from redraft.checks import patterns
from redraft.checks.rule.moments import is_order_in_doubt, moments
from redraft.checks.rule.readings import Cell, Quoted, as_number, joined, part_of, readings, same, type_of
from redraft.checks.rule.sets import ValueSet
from redraft.checks.values import is_number, shown
from redraft.schemas.errors import Permanent

MAX_CHARS = 1_000_000
TEXT_METHODS = ("endswith", "lower", "split", "startswith", "strip", "upper")

# Dates, versions and postal codes, which have an order beside digits alone: 2026-03 comes after 2026. Not 12kg.
_CODE = re.compile(r"\d(?:[-/.:+\dA-Z]|(?<=\d) (?=\d))*")


class BadOperand(Exception):
    """The answer lacks what the rule needs: a field, or a value of the right kind."""


def number(value: Any) -> Decimal:
    if (found := as_number(value)) is None:
        raise _unfit(value, "a number")
    return found


def comparisons(tolerance: Decimal) -> dict[type[ast.cmpop], Callable[[Any, Any], bool]]:
    # By the object's id, which lasts: a rule makes no objects, and has only the answer's and the row's.
    names: dict[int, ValueSet] = {}

    def equal(left: Any, right: Any, in_doubt: bool = False) -> bool:
        if isinstance(left, list) and isinstance(right, list):
            return len(left) == len(right) and all(map(equal, left, right, repeat(in_doubt)))
        if isinstance(left, dict) and isinstance(right, dict):
            return left.keys() == right.keys() and all(equal(left[name], right[name], in_doubt) for name in left)
        if isinstance(left, ValueSet) and isinstance(right, ValueSet):
            return left.covers(right, tolerance) and right.covers(left, tolerance)
        return same(left, right, tolerance, in_doubt=in_doubt)

    def unequal(left: Any, right: Any) -> bool:
        return not equal(left, right, in_doubt=True)

    def at_most(left: Any, right: Any) -> bool:
        if isinstance(left, ValueSet) and isinstance(right, ValueSet):
            return right.covers(left, tolerance)
        one, other = moments(_compared([left, right]))
        return bool(one <= other or equal(one, other))

    def within(value: Any, whole: Any, in_doubt: bool = False) -> bool:
        if isinstance(whole, dict) and type_of(value):
            if id(whole) not in names:
                names[id(whole)] = ValueSet(list(whole))
            whole = names[id(whole)]
        if isinstance(whole, ValueSet):
            return any(equal(value, item, in_doubt) for item in whole.near(value, tolerance))
        return any(equal(value, item, in_doubt) for item in whole) if isinstance(whole, list) else value in whole

    return {
        ast.Eq: equal,
        ast.NotEq: unequal,
        ast.LtE: at_most,
        ast.GtE: lambda left, right: at_most(right, left),
        ast.Lt: lambda left, right: operator.lt(*moments(_compared([left, right]))),
        ast.Gt: lambda left, right: operator.gt(*moments(_compared([left, right]))),
        ast.In: within,
        ast.NotIn: lambda value, whole: not within(value, whole, in_doubt=True),
        # Identity is an accident of Python's. Null, true and false equal only themselves.
        ast.Is: equal,
        ast.IsNot: unequal,
    }


def _ordered(values: list[Any]) -> list[Any]:
    """As numbers if any is one or all spell one, so that "9" comes before "10"."""
    if _are_equally_in_doubt(values):
        return list(map(_larger_reading, values))
    if any(map(is_number, values)) or all(readings(value, Decimal) for value in values):
        return list(map(number, values))
    return list(map(_date, values)) if date in map(type_of, values) or is_order_in_doubt(values) else values


def _compared(values: list[Any]) -> list[Any]:
    """As `_ordered`, but words are unfit beside a cell that holds a number, as is a blank cell beside a number."""
    if all(isinstance(value, str) and not isinstance(value, Quoted) for value in values):
        cells = [value for value in values if isinstance(value, Cell)]
        telling = values if any(not cell.strip() for cell in cells) else cells
        words = [value for value in values if not (_CODE.fullmatch(value) or readings(value, Decimal))]
        if words and any(readings(value, Decimal) for value in telling):
            raise _unfit(words[0], "a number")
    return _ordered(values)


def _sorted(values: Any) -> list[Any]:
    """Refuses no text and leaves no tie, since `sorted(a) == sorted(b)` must hold for the same texts in any order."""
    items = _listed(values)
    if not all(readings(item, Decimal) for item in items):
        return [item for _, item in sorted(zip(moments(items), items, strict=True))]
    return sorted(items, key=lambda item: (_larger_reading(item), item if isinstance(item, str) else ""))


def _are_equally_in_doubt(values: list[Any]) -> bool:
    """1,250 is less than 1,300 whichever the comma is, though neither is one number."""
    return all(len(readings(value, Decimal)) > 1 for value in values) and not {",", "."} <= set("".join(values))


def _larger_reading(value: Any) -> Decimal:
    return Decimal(max(readings(value, Decimal)))


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str):
        quoted = isinstance(left, Quoted) or isinstance(right, Quoted)
        if quoted or (as_number(left) is None and as_number(right) is None and (left or right)):
            if len(left) + len(right) > MAX_CHARS:
                raise BadOperand(f"a text would have more than {MAX_CHARS:,} characters")
            return joined(left, right)
    return number(left) + number(right)


def _subtract(left: Any, right: Any) -> Decimal:
    if isinstance(left, date) or isinstance(right, date):
        return Decimal((_date(left) - _date(right)).days)
    return number(left) - number(right)


def _divided(left: Decimal, right: Decimal) -> tuple[Decimal, Decimal]:
    """Toward minus infinity, as Python's integers go. Its decimals go toward zero."""
    whole, rest = left // right, left % right
    return (whole - 1, rest + right) if rest * right < 0 else (whole, rest)


def _numeric(operation: Callable[..., Decimal]) -> Callable[..., Decimal]:
    return lambda *values: operation(*map(number, values))


def _extreme(pick: Callable[..., Any], *values: Any) -> Any:
    items, order = (_listed(values[0]), _ordered) if len(values) == 1 else (list(values), _compared)
    if _are_equally_in_doubt(items):
        return pick(items, key=_larger_reading)
    keys = moments(items := order(items))
    return items[keys.index(pick(keys))]


def _listed(value: Any) -> list[Any]:
    if not isinstance(value, list | ValueSet):
        raise _unfit(value, "a list")
    return list(value)


def _date(value: Any) -> date:
    days: set[date] = readings(value, date)
    if len(days) != 1:
        raise _unfit(value, "a date that has one reading, such as 2020-12-31")
    return days.pop()


def _text_method(name: str) -> Callable[..., Any]:
    """Python's own want tuples and ints, where a rule has lists and decimals."""

    def native(value: Any) -> Any:
        return tuple(value) if isinstance(value, list | ValueSet) else int(value) if is_number(value) else value

    return lambda text, *arguments: part_of(text, getattr(str, name)(text, *map(native, arguments)))


def _unfit(value: Any, kind: str) -> Exception:
    if type(value) in (Cell, Quoted):
        return Permanent(f"the {'row' if isinstance(value, Cell) else 'rule'}'s {shown(value)} is not {kind}")
    return BadOperand(f"{shown(value)} is not {kind}")


ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: _numeric(operator.mul),
    ast.Div: _numeric(operator.truediv),
    ast.FloorDiv: _numeric(lambda left, right: _divided(left, right)[0]),
    ast.Mod: _numeric(lambda left, right: _divided(left, right)[1]),
    ast.Pow: _numeric(operator.pow),
    ast.USub: _numeric(operator.neg),
    ast.UAdd: number,
    ast.Not: operator.not_,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: abs(number(value)),
    "all": lambda values: all(_listed(values)),
    "any": lambda values: any(_listed(values)),
    "date": _date,
    "int": lambda value: number(value).to_integral_value("ROUND_DOWN"),
    "len": len,
    "matches": lambda text, pattern: patterns.search(pattern, text),
    "max": partial(_extreme, max),
    "min": partial(_extreme, min),
    "number": number,
    # Half up, as money is rounded; Python's own rounds 2.5 to 2.
    "round": lambda value, digits=0: number(value).quantize(Decimal(1).scaleb(-number(digits)), ROUND_HALF_UP),
    "set": lambda values: ValueSet(_listed(values)),
    "sorted": _sorted,
    "str": lambda value: joined(value if isinstance(value, str) else f"{number(value):f}"),
    # True counts as 1, so that a sum can count the items for which something holds.
    "sum": lambda values: sum((v if isinstance(v, bool) else number(v) for v in _listed(values)), Decimal(0)),
}
METHODS: dict[str, Callable[..., Any]] = {
    **{name: _text_method(name) for name in TEXT_METHODS},
    "get": dict.get,
    "keys": lambda fields: list(dict.keys(fields)),
    "values": lambda fields: list(dict.values(fields)),
}
