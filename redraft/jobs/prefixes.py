"""What jobs that are submitted one after another have in common, so that their prompts can start with it."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.history import SharedPrefix
from redraft.schemas.job import Job
from redraft.schemas.source import Source
from redraft.schemas.step import CACHED_CHARS
from redraft.schemas.text import LINE_OR_SENTENCE_END, SENTENCE_END

# Less than this is not worth a place of its own in a prompt.
_MIN_TASK_CHARS = 200
_SYSTEMS_KEPT = 100
_WHOLE_SENTENCES = re.compile(f".*(?:{SENTENCE_END})", re.DOTALL)


class _CommonPrefix(NamedTuple):
    task: str
    sources: dict[str, Source]
    checks: list[CheckSpec]


class PrefixFinder:
    """What is common only shrinks, so two rows that are alike by chance do not move the cache's mark."""

    def __init__(self) -> None:
        self._common = _CommonPrefix("", {}, [])
        self._systems: tuple[int, ...] = ()

    def shared_with(self, job: Job) -> SharedPrefix | None:
        before = self._common
        task = _common_start(before.task, job.task)
        sources = {name: source for name, source in job.sources.items() if before.sources.get(name) == source}
        checks = {at: check for at, check in enumerate(job.check) if check in before.checks}
        has_all = len(checks) == len(job.check)
        if task or sources:
            self._common = _CommonPrefix(task, sources, [*checks.values()])
        else:
            # These may be the first of another kind of job.
            self._common = _CommonPrefix(job.task, job.sources, job.check if has_all else _lasting(job.check, checks))
        # The system prompt comes first, so behind one that no other job has, no call could read a mark.
        if hash(job.system) not in self._systems:
            self._systems = (hash(job.system), *self._systems)[:_SYSTEMS_KEPT]
            return None
        if not (task or sources or checks or job.system):
            return None
        some = [] if has_all else [*checks]
        return SharedPrefix(task=len(task), sources=[*sources], checks=has_all, some_checks=some)


def _lasting(checks: list[CheckSpec], shared: Collection[int]) -> list[CheckSpec]:
    """Those that the next job may share. Beside a long shared one, a short new one is the row's own."""
    long = {at for at, check in enumerate(checks) if len(repr(check.options)) >= CACHED_CHARS} if shared else set()
    if long.isdisjoint(shared):
        return checks
    return [check for at, check in enumerate(checks) if at in shared or at in long]


def _common_start(known: str, task: str) -> str:
    """In whole lines, or in whole sentences where that keeps too little or leaves much out."""
    if len(known) >= _MIN_TASK_CHARS and not _starts_with(task, known):
        start = os.path.commonprefix([known, task])  # noqa: RUF071 (these are no paths)
        known = start[: start.rfind("\n") + 1]
        is_enough = len(known) >= _MIN_TASK_CHARS > len(start) - len(known)
        if not is_enough and (sentences := _WHOLE_SENTENCES.match(start, len(known))):
            known = start[: sentences.end()]
    return known if len(known) >= _MIN_TASK_CHARS else ""


def _starts_with(task: str, known: str) -> bool:
    """Not in the way that `order 10` starts with `order 1`."""
    return task == known or (task.startswith(known) and bool(LINE_OR_SENTENCE_END.match(task, len(known) - 1)))
