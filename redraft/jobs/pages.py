"""Pages: the jobs that are stored in one transaction."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from redraft.store.chunks import JOBS_AT_ONCE
from redraft.store.intake import BuiltJob

T = TypeVar("T")

# A transaction holds its jobs' files in memory.
_FILE_BYTES = 16 * 2**20


def split(jobs: Iterable[BuiltJob], size: int = JOBS_AT_ONCE) -> Iterator[list[BuiltJob]]:
    """A job whose id came before starts a new page, so that it finds the first one stored."""
    page, names, files = list[BuiltJob](), set[str](), dict[str, int]()
    for built in jobs:
        name = built.spec["id"]
        if len(page) == size or (name and name in names) or sum(files.values()) > _FILE_BYTES:
            yield page
            page, names, files = [], set(), {}
        page.append(built)
        names.add(name)
        files.update((file.digest, file.size) for file in built.files)
    if page:
        yield page


def write_behind(jobs: Iterable[T], store: Callable[[list[T]], list[str]]) -> list[str]:
    """Store on another thread whatever has come, so that a generator which is slow to give the next delays none."""
    ready = deque[T]()

    def store_ready() -> list[str]:
        return store([ready.popleft() for _ in range(len(ready))])

    with ThreadPoolExecutor(1, "redraft-submit") as writer:
        writes = []
        for job in jobs:
            ready.append(job)
            writes.append(writer.submit(store_ready))
    return [job_id for write in writes for job_id in write.result()]
