"""Ordering a prompt for the provider's cache: from what changes least to what changes most.

Writing to the cache costs extra, so a part is marked only where a later call can use it. Most jobs need one call.
"""

from collections.abc import Iterable

from redraft.answers.fences import fence
from redraft.checks import registry
from redraft.checks.sections import attached_for, placed_in, section, source_sections
from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.history import SharedPrefix
from redraft.schemas.job import Job
from redraft.schemas.reading import Attachment
from redraft.schemas.step import BYTES_A_TOKEN, CACHED_CHARS
from redraft.tasks.work import Work


def arrange(
    work: Work, attempt_sections: list[str], rest: list[str], *, cache_job: bool, cache_attempt: bool
) -> tuple[str, list[int], list[Attachment]]:
    """The job, its attempt and the rest as one text; the places in it to mark for the cache; and its files."""
    attached = attached_for(work.job, work.model, work.settings.vision)
    shared, opening = _opening(work, attached)
    told = _joined(opening, *attempt_sections)
    text = _joined(told, *rest)
    marks = [len(shared), len(opening) if cache_job else 0, len(told) if cache_attempt else 0]
    files = placed_in(text, work.job, attached)
    return text, _worth_caching(work.job, text, marks, files), files


def _opening(work: Work, attached: dict[str, Attachment]) -> tuple[str, str]:
    """The task, checks and sources: the start that the job shares with its neighbours, and the whole."""
    job, shared = work.job, work.history.inputs.shared or SharedPrefix()
    sources = source_sections(job, attached)
    shared_checks, own_checks = _check_sections(job, shared)
    recalled = "\n".join(f"- {text}" for text in work.history.inputs.recalled or [])
    task, memories = section("Task", job.task), section("Remembered from earlier jobs", recalled and fence(recalled))

    first = [*(text for name, text in sources.items() if name in shared.sources), shared_checks]
    heading_chars = len(task) - len(job.task)
    common = _joined(*first, task[: heading_chars + shared.task])
    if not work.history.inputs.shared or _weight(job, len(common), placed_in(common, job, attached)) < CACHED_CHARS:
        first, common = [], ""
    rest = [text for text in (shared_checks, own_checks, *sources.values()) if text not in first]
    return common, _joined(*first, task, *rest, memories)


def _check_sections(job: Job, shared: SharedPrefix) -> tuple[str, str]:
    """Those that its neighbours have too, and its own. They are listed apart only for a long one, such as a schema."""
    common = _listed(check for at, check in enumerate(job.check) if at in shared.some_checks)
    if len(common) >= CACHED_CHARS:
        own = _listed(check for at, check in enumerate(job.check) if at not in shared.some_checks)
        return section("Checks", common), section("More checks", own)
    checks = section("Checks", _listed(job.check))
    return (checks, "") if shared.checks else ("", checks)


def _listed(checks: Iterable[CheckSpec]) -> str:
    return "\n".join(f"- {described}" for described in registry.describe([*checks]))


def _worth_caching(job: Job, text: str, marks: list[int], files: list[Attachment]) -> list[int]:
    kept = [0]
    for mark in marks:
        if _weight(job, mark, files) >= CACHED_CHARS and text[kept[-1] : mark].strip():
            kept.append(mark)
    return kept[1:]


def _weight(job: Job, end: int, files: list[Attachment]) -> int:
    """Of a text up to there and the `system` before it, in characters."""
    return len(job.system) + end + sum(BYTES_A_TOKEN * one.tokens for one in files if 0 <= one.at < end)


def _joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
