"""Values inside a JSON answer: finding them, naming their places, and showing them."""

from collections.abc import Iterable, Iterator, Set
from decimal import Decimal
from typing import Any

from redraft.schemas import exact_json
from redraft.schemas.text import one_line

Place = tuple[str | int, ...]


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """The value and everything inside it."""
    yield place, value
    for key, child in children(value):
        yield from walk(child, (*place, key))


def children(value: Any) -> Iterable[tuple[str | int, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def dotted(place: Iterable[str | int]) -> str | None:
    return ".".join(map(str, place)) or None


def shown(value: Any) -> str:
    if isinstance(value, Set):
        return shown(sorted(value, key=str))
    text = f"{value:f}" if isinstance(value, Decimal) else _as_json(value)
    return text if len(text) <= 200 else one_line(text, 200)


def _as_json(value: Any) -> str:
    try:
        return exact_json.dumps(value)
    except TypeError:
        # A rule can make dates.
        return str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)
