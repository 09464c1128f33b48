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
from redraft.store import intake
from redraft.store.batches import Batch
from redraft.store.blobs import Document
from redraft.store.database import Database

# What pairs a job with a stored one, surest first. A person's answer goes to no job by order alone.
_LIKENESSES = (("check_digest", "origin"), ("check_digest",), ("origin",), ("is_corrected",))


class _Duplicate(NamedTuple):
    content: str
    number: int
    check_digest: str
    # A digest of its row, or else of its plan.
    origin: str
    is_corrected: bool

    @classmethod
    def of(cls, match: str, check_digest: str, spec: Document, history: Document) -> "_Duplicate":
        origin = digest(exact_json.dumps(spec["row"] or spec["plan"], sort_keys=True))
        return cls(*intake.split_match(match), check_digest, origin, "correction" in history)

    @property
    def match(self) -> str:
        return intake.numbered_match(self.content, self.number)


def matched(db: Database, batch: Batch, file: JobFile) -> JobFile:
    """The file, with each duplicate under the number that the batch knows it by."""
    contents = file.duplicated | intake.duplicated(db, batch)
    if not contents or not (stored := [_Duplicate.of(*job) for job in intake.with_content(db, batch, contents)]):
        return file
    its_own = (job for job in chain(file.jobs, file.past_limit) if job.match.partition("-")[0] in contents)
    numbers = _numbers([_Duplicate.of(job.match, job.check_digest, job.spec, {}) for job in its_own], stored)
    matches = {job.match: job._replace(number=number).match for job, number in numbers.items()}
    return file.with_jobs(job._replace(match=matches.get(job.match, job.match)) for job in file.jobs)


def _numbers(listed: list[_Duplicate], stored: list[_Duplicate]) -> dict[_Duplicate, int]:
    numbers: dict[_Duplicate, int] = {}
    free, last = set(stored), Counter({job.content: job.number for job in sorted(stored)})
    for fields in _LIKENESSES:
        likeness, alike = attrgetter("content", *fields), defaultdict[object, deque[_Duplicate]](deque)
        for job in sorted(free):
            alike[likeness(job)].append(job)
        for job in listed:
            if job not in numbers and (candidates := alike[likeness(job)]):
                free.remove(known := candidates.popleft())
                numbers[job] = known.number
    for job in listed:
        if job not in numbers:
            numbers[job] = last[job.content] = last[job.content] + 1
    return numbers
