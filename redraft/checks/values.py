"""Values inside a JSON answer: finding them, naming their places, and showing them."""

from collections.abc import Iterable, Iterator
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
    text = f"{value:f}" if isinstance(value, Decimal) else exact_json.dumps(value)
    return text if len(text) <= 200 else one_line(text, 200)


def is_number(value: Any) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def exact(value: Any) -> Any:
    """A job's own JSON, whose floats become the decimals that were written."""
    return exact_json.loads(exact_json.dumps(value))


def share_without_faults(answer: Any, faults: int) -> float:
    """A score, where rules cannot be counted: the answer's values against those and its faults."""
    values = sum(not isinstance(value, dict | list) for _, value in walk(answer))
    return values / max(values + faults, 1)
