"""A text answer. Small models copy into it the prompt's fence, and even its words."""

import re
from collections.abc import Sequence

from redraft.answers.errors import unusable
from redraft.schemas.history import Answer
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding

# A finding quotes the word that is required, so a reply that repeats it would pass.
PROMPTS_WORDS = (
    "Reply with the text alone",
    "Correct the answer so that the check passes",
    'The text must contain "',
)

_OPENING = re.compile(r"\s*```(?:text)?[ \t]*\r?\n")
_ABOUT_FENCES = re.compile(r"```|\bfence|code.?block|backtick|markdown", re.IGNORECASE)


def read_prose(reply: str, job: Job, base: Answer | None, findings: Sequence[Finding]) -> str:
    """Of a reply to a prompt that showed `base` in a fence, with its `findings`. Raises Unusable."""
    for words in PROMPTS_WORDS:
        if words in reply and not any(words.lower() in (text or "").lower() for text in _users_texts(job)):
            raise unusable("The reply repeats its instructions. Send only the text that the task asks for.")
    if not (base and (opening := _OPENING.match(reply))):
        return reply
    inside = reply[opening.end() :].rstrip().removesuffix("\n```").rstrip()
    told = " ".join(map(str, [job.task, job.system, *findings]))
    is_wanted = "```" in f"{inside}{base.text}" or _ABOUT_FENCES.search(told)
    return reply if is_wanted or not inside else inside


def _users_texts(job: Job) -> list[str | None]:
    return [job.task, job.system, job.draft, *(source.text for source in job.sources.values())]
