"""Duplicates: jobs without an id whose task is the same, as are a template's whose rows reach only a plan or a check.

They are told apart by a number. By their order alone, taking one out would give each of the later ones its
neighbour's answer, and repeat its effects.
"""

from collections import Counter, defaultdict, deque
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from redraft.jobs.files import JobFile
from redraft.schemas import exact_json
from redraft.schemas.text import digest
from redraft.store import matches
from redraft.store.batches import Batch
from redraft.store.database import Database
from redraft.store.packer import Document

# What pairs a job with a stored one, surest first.
_LIKENESSES = (("check_digest", "row"), ("check_digest",), ("row",), ("plan",), ("position",))


class _Duplicate(NamedTuple):
    content: str
    number: int
    check_digest: str
    # Digests, or None if it has none.
    row: str | None
    plan: str | None
    position: int | None

    @classmethod
    def of(cls, match: str, check_digest: str, spec: Document, position: int | None) -> "_Duplicate":
        row, plan = (
            digest(exact_json.dumps(one, sort_keys=True)) if one else None for one in (spec["row"], spec["plan"])
        )
        return cls(matches.content_of(match), matches.number_of(match), check_digest, row, plan, position)

    @property
    def match(self) -> str:
        return matches.numbered(self.content, self.number)


def matched(db: Database, batch: Batch, file: JobFile) -> JobFile:
    """The file, with each duplicate under the number that the batch knows it by."""
    contents = file.duplicated | matches.duplicated(db, batch)
    if not contents or not (stored := [_Duplicate.of(*job) for job in matches.with_content(db, batch, contents)]):
        return file
    its_own = (job for job in chain(file.jobs, file.past_limit) if matches.content_of(job.match) in contents)
    numbers = _numbers([_Duplicate.of(job.match, job.check_digest, job.spec, job.position) for job in its_own], stored)
    renumbered = {
        job.match: job._replace(number=number).match for job, number in numbers.items() if number != job.number
    }
    if not renumbered:
        return file
    return file.with_jobs(job._replace(match=renumbered.get(job.match, job.match)) for job in file.jobs)


def _numbers(listed: list[_Duplicate], stored: list[_Duplicate]) -> dict[_Duplicate, int]:
    numbers: dict[_Duplicate, int] = {}
    free, last = set(stored), Counter({job.content: job.number for job in sorted(stored)})
    for fields in _LIKENESSES:
        likeness, alike = attrgetter("content", *fields), defaultdict[object, deque[_Duplicate]](deque)
        for job in sorted(free):
            alike[likeness(job)].append(job)
        for job in listed:
            if job not in numbers and None not in likeness(job) and (candidates := alike[likeness(job)]):
                free.remove(known := candidates.popleft())
                numbers[job] = known.number
    for job in listed:
        if job not in numbers:
            numbers[job] = last[job.content] = last[job.content] + 1
    return numbers
