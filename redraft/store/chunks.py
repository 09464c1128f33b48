"""Large writes go in short transactions, so that they never starve a lease's renewal."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

JOBS_AT_ONCE = 500


def chunks(items: Iterable[T], size: int = JOBS_AT_ONCE) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
