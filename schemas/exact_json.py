"""JSON whose numbers keep their digits: 1250.00 is read as a Decimal and written as 1250.00."""

import re
from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import simplejson

MAX_DEPTH = 100
# Exact arithmetic on 1e999999999 would write all of its digits out.
MAX_EXPONENT = 1_000
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class _Spelled(Decimal):
    """A number that Decimal would write in another way, as it does 0.00000010 as 1.0E-7."""

    def __init__(self, digits: str):
        self._digits = digits

    def __str__(self) -> str:
        return self._digits


def _decimal(digits: str) -> Decimal:
    number = Decimal(digits)
    if abs(number.adjusted()) > MAX_EXPONENT:
        raise OverflowError
    return number if str(number) == digits else _Spelled(digits)


def _float_if_exact(digits: str) -> float | Decimal:
    return float(digits) if repr(float(digits)) == digits else _decimal(digits)


def _one_value_a_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and dumps(members[key], sort_keys=True) != dumps(value, sort_keys=True):
            raise ValueError(f"the key {dumps(key[:80])} is given twice, with different values")
        members[key] = value
    return members


_UNAMBIGUOUS = simplejson.JSONDecoder(parse_float=_decimal, object_pairs_hook=_one_value_a_key)
_DECIMALS = simplejson.JSONDecoder(parse_float=_decimal)
_FLOATS = simplejson.JSONDecoder(parse_float=_float_if_exact)
_ENCODERS = {
    s: simplejson.JSONEncoder(ensure_ascii=False, sort_keys=s, namedtuple_as_object=False) for s in (False, True)
}
_COMPACT = simplejson.JSONEncoder(ensure_ascii=False, separators=(",", ":"), namedtuple_as_object=False)
_TRIPS = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def loads(text: str, *, floats: bool = False) -> Any:
    """With `floats`, a number that a float would write back the same is read as one."""
    return _decode_all(_FLOATS if floats else _DECIMALS, text)


def load_prefix(text: str) -> tuple[Any, int]:
    """Read the JSON value that `text` starts with, and say where it ends."""
    return _decode(_DECIMALS, text)


def loads_unambiguous(text: str) -> Any:
    """For what a model wrote. Refuses what readers disagree on: a key with two values, and half a character."""
    check_depth(value := _decode_all(_UNAMBIGUOUS, text))
    if half := LONE_SURROGATE.search(_ENCODERS[False].encode(value)):
        raise ValueError(f"\\u{ord(half[0]):x} is half of a surrogate pair; write the character itself")
    return value


def unquoted(text: str) -> str:
    """An object or a list that was encoded twice, as a JSON string, encoded once. Any other text as it is."""
    with suppress(ValueError):
        if isinstance(inner := loads(text), str) and isinstance(loads(inner), dict | list):
            return inner
    return text


def _decode_all(decoder: simplejson.JSONDecoder, text: str) -> Any:
    value, end = _decode(decoder, text)
    if text[end:].strip():
        raise simplejson.JSONDecodeError("Extra data", text, end)
    return value


def _decode(decoder: simplejson.JSONDecoder, text: str) -> tuple[Any, int]:
    try:
        return decoder.raw_decode(text)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    except ArithmeticError:
        raise ValueError("a number is out of range") from None


def dumps(value: Any, *, sort_keys: bool = False) -> str:
    """Write one line of JSON. Letters stay readable; what a file or a line reader would trip on is escaped."""
    text: str = _ENCODERS[sort_keys].encode(value)
    if not text.isascii() and _TRIPS.search(text):
        return simplejson.dumps(value, sort_keys=sort_keys)
    return text


def as_text(value: Any) -> str:
    """As a cell or a placeholder shows it."""
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def compact(value: Any) -> str:
    """As `dumps`, without the spaces."""
    text: str = _COMPACT.encode(value)
    return dumps(value) if not text.isascii() and _TRIPS.search(text) else text


def indented(value: Any) -> str:
    """For a person to edit."""
    return simplejson.dumps(value, indent=2, ensure_ascii=False)


def hashable(value: Any) -> Hashable:
    """Equal for two values just when they are the same JSON."""
    if isinstance(value, dict):
        return frozenset((name, hashable(inner)) for name, inner in value.items())
    # In JSON, true is not 1.
    return ("list", *map(hashable, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def exact(value: Any) -> Any:
    """A job's own JSON, whose floats become the decimals that were written."""
    return loads(dumps(value))


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        # By identity, so that shared or circular references cannot multiply the work.
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}.values()
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return
    raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
