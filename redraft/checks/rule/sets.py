"""A rule's sets, in which true is not 1, and in which a number can be looked up without trying every member."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Set
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any

from redraft.checks.rule.readings import TYPES, readings, same, type_of
from redraft.schemas.exact_json import hashable

_READING = itemgetter(0)


class _Index:
    def __init__(self, *items: Any):
        self.members = {hashable(item): item for item in items}
        self._kinds = set(map(type_of, items))
        self._tables: dict[tuple[type, bool], list[tuple[Any, Any]]] = {}

    def near(self, value: Any, tolerance: Decimal) -> Iterator[Any]:
        if (key := hashable(value)) in self.members:
            yield self.members[key]
        own = type_of(value)
        # A text is read as something else only beside a value of that kind.
        for kind in [own] if own else [kind for kind in TYPES if kind in self._kinds]:
            table = self._table(kind, with_texts=own is not None)
            for wanted in readings(value, kind):
                low, high = (wanted - tolerance, wanted + tolerance) if kind is Decimal else (wanted, wanted)
                span = range(bisect_left(table, low, key=_READING), bisect_right(table, high, key=_READING))
                yield from (table[at][1] for at in span)

    def _table(self, kind: type, *, with_texts: bool) -> list[tuple[Any, Any]]:
        """Each reading and its member, in order."""
        if (kind, with_texts) not in self._tables:
            members = (member for member in self.members.values() if with_texts or type_of(member))
            pairs = ((reading, member) for member in members for reading in readings(member, kind))
            self._tables[kind, with_texts] = sorted(pairs, key=_READING)
        return self._tables[kind, with_texts]


# `all(x in set(row.codes) for x in codes)` makes the same set in every turn. Lists and objects raise TypeError.
_index = lru_cache(maxsize=16, typed=True)(_Index)


class ValueSet(Set[Any]):
    def __init__(self, items: list[Any]):
        self._items, self._index = items, _index(*items)

    def near(self, value: Any, tolerance: Decimal) -> Iterator[Any]:
        """The members that may equal the value."""
        # A list or an object is mistyped here, and must not pass as `not in`.
        hash(value)
        return self._index.near(value, tolerance)

    def has(self, value: Any, tolerance: Decimal) -> bool:
        """Whether the rule's `==` holds between the value and a member."""
        return any(same(value, member, tolerance) for member in self.near(value, tolerance))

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
