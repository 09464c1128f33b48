"""Pages: the jobs that are stored in one transaction."""

from collections.abc import Iterable, Iterator

from redraft.store.chunks import JOBS_AT_ONCE
from redraft.store.intake import BuiltJob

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
