"""Counts that can be added together, so that no job has to be read twice."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

# A row's kind, then what tells it from the others of its kind: ("attempt", 2).
Key = tuple[Any, ...]
Stored = list[tuple[Key, dict[str, int]]]


class Tally:
    """Rows of whole numbers, which add up to the same in any order."""

    def __init__(self) -> None:
        self._rows: defaultdict[Key, Counter[str]] = defaultdict(Counter)

    def add(self, *key: Any, **amounts: int) -> None:
        self.merge(((key, amounts),))

    def merge(self, stored: Iterable[tuple[Key, dict[str, int]]]) -> None:
        for key, amounts in stored:
            row = self._rows[tuple(key)]
            for name, amount in amounts.items():
                if amount:
                    row[name] += amount

    def row(self, *key: Any) -> Counter[str]:
        return self._rows.get(key, Counter())

    def rows(self, kind: str, *, most: str | None = None) -> list[tuple[Key, Counter[str]]]:
        """The rows of one kind, with their keys less the kind. In the keys' order, or by the amount named."""
        rows = sorted((key[1:], row) for key, row in self._rows.items() if key[0] == kind)
        return sorted(rows, key=lambda item: -item[1][most]) if most else rows

    def trim(self, kind: str, keep: int, *, most: str) -> None:
        for key, _ in self.rows(kind, most=most)[keep:]:
            del self._rows[kind, *key]

    def stored(self) -> Stored:
        return [(key, dict(row)) for key, row in self._rows.items()]
