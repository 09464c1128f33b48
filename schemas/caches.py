"""A cache for what jobs share and is large: their sources, as read, parsed or indexed."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import ParamSpec, TypeVar

from cachetools import LRUCache, cached
from cachetools.keys import hashkey

P = ParamSpec("P")
T = TypeVar("T")

# Held only for a lookup. A child of a fork must not find it taken.
CACHE_LOCK = threading.Lock()
os.register_at_fork(before=CACHE_LOCK.acquire, after_in_parent=CACHE_LOCK.release, after_in_child=CACHE_LOCK.release)


def sized_cache(
    most: int, size_of: Callable[[T], int], *, entries: int, key: Callable[..., Hashable] = hashkey
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """As `lru_cache(entries)`, but the values' sizes also add up to `most` at most."""
    cache = LRUCache[Hashable, T](most, getsizeof=lambda value: max(size_of(value), most // entries))
    return cached(cache, key, CACHE_LOCK)
