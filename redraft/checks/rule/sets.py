"""A rule's sets, in which true is not 1, and in which a number can be looked up without trying every member."""

from bisect import bisect_left
from collections.abc import Iterator, Set
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from redraft.checks.rule.numbers import as_number
from redraft.checks.values import is_number
from redraft.schemas.exact_json import hashable


class _Index:
    def __init__(self, *items: Any):
        self.members = {hashable(item): item for item in items}

    @cached_property
    def numbers(self) -> list[Decimal]:
        return sorted(filter(is_number, self.members.values()))

    @cached_property
    def readings(self) -> list[Decimal]:
        """The numbers, and those that the texts spell."""
        return sorted(found for found in map(as_number, self.members.values()) if found is not None)

    def has(self, value: Any, tolerance: Decimal) -> bool:
        if hashable(value) in self.members:
            return True
        # A text counts as a number only beside a number.
        others = self.readings if is_number(value) else self.numbers
        if not others or (wanted := as_number(value)) is None:
            return False
        at = bisect_left(others, wanted)
        return any(abs(wanted - other) <= tolerance for other in others[max(at - 1, 0) : at + 1])


# `all(x in set(row.codes) for x in codes)` makes the same set in every turn. Lists and objects raise TypeError.
_index = lru_cache(maxsize=16, typed=True)(_Index)


class ValueSet(Set[Any]):
    def __init__(self, items: list[Any]):
        self._items, self._index = items, _index(*items)

    def has(self, value: Any, tolerance: Decimal) -> bool:
        """Whether the rule's `==` holds between the value and a member."""
        return self._index.has(value, tolerance)

    def covers(self, other: "ValueSet", tolerance: Decimal) -> bool:
        return all(self.has(value, tolerance) for value in other._index.members.values())

    def __contains__(self, value: object) -> bool:
        return self.has(value, Decimal(0))

    def __lt__(self, other: Set[Any]) -> bool:
        # The inherited one goes by size, but 7 and "7" are two members that equal one.
        if not isinstance(other, ValueSet):
            return NotImplemented
        return other.covers(self, Decimal(0)) and not self.covers(other, Decimal(0))

    def __gt__(self, other: Set[Any]) -> bool:
        return other < self if isinstance(other, ValueSet) else NotImplemented

    def __iter__(self) -> Iterator[Any]:
        # Not from the index, which may have been made for a list that has 1.0 where this one has 1.00.
        firsts: dict[object, Any] = {}
        for item in self._items:
            firsts.setdefault(hashable(item), item)
        return iter(firsts.values())

    def __len__(self) -> int:
        return len(self._index.members)

    def __repr__(self) -> str:
        return f"set({list(self)})"
