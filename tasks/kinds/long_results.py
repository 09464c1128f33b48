"""A result that is too long to be shown whole is kept, and the model can page through it."""

from pydantic import Field

from redraft.agents.tools import READ_RESULT, Arguments, BadCall, Signature
from redraft.schemas.conversation import ToolCall
from redraft.schemas.text import digest, storable
from redraft.store import blobs
from redraft.store.packer import SourceFile
from redraft.tasks.work import Work

_HEADING_CHARS = 80


class _ReadArguments(Arguments):
    result: int = Field(ge=1, description="The result's number.")
    start: int = Field(default=0, ge=0, description="How many characters to pass over.")
    find: str = Field(default="", description="Go on to where this text next stands.")


TOOL = Signature(READ_RESULT, "Read more of a result that was too long to be shown whole.", _ReadArguments)


def keep(work: Work, call: ToolCall, text: str, shown_chars: int) -> None:
    if len(text) > shown_chars:
        kept, content = work.history.agent.conversation.long_results, text.encode()
        work.store(blobs.keep, work.job_id, [SourceFile(digest(content), len(content), content)])
        kept.append(digest(content))
        call.kept_as, call.length = len(kept), len(text)


def read(work: Work, call: ToolCall, shown_chars: int) -> None:
    try:
        call.result = _page(work, shown_chars, **TOOL.read(call.arguments))
    except BadCall as error:
        call.result, call.failed = storable(str(error)), True
    work.step.call = call.model_copy()
    work.history.steps += 1


def _page(work: Work, shown_chars: int, result: int, start: int, find: str) -> str:
    kept = work.history.agent.conversation.long_results
    if result > len(kept):
        raise BadCall(f"There is no result {result}; the last is {len(kept)}.")
    text, size = work.store(blobs.load, kept[result - 1]).decode(), max(shown_chars - _HEADING_CHARS, 20)
    if find:
        if (found := text.find(find, start)) < 0:
            raise BadCall(f"That text is not in result {result}, from character {start} on.")
        start = max(found - size // 4, start)
    if start >= len(text):
        raise BadCall(f"Result {result} has only {len(text)} characters.")
    end = min(start + size, len(text))
    more = f"; go on with start={end}" if end < len(text) else ""
    return f"Characters {start} to {end} of {len(text)}{more}:\n{text[start:end]}"
