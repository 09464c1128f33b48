"""Running a user's check or tool, which may hang."""

import asyncio
import dis
import inspect
import re
import time
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from redraft.checks.custom.threads import UsersThread, own_folder
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Permanent
from redraft.schemas.signal import Finding

T = TypeVar("T")


class CodeTimeout(Permanent):
    """The code has not returned, and may still be running."""


def in_time(label: str, seconds: float, deadline: Deadline, code: Callable[[], T], *, stoppable: bool = True) -> T:
    """On a thread of its own, which is stopped when nobody waits for it any more, or else just left behind."""
    outcome: Future[T] = Future()
    deadline.raise_if_abandoned()
    deadline.allow(seconds)
    thread = UsersThread(label, partial(_call, label, code, outcome))
    thread.start()
    ends_at = time.monotonic() + seconds
    try:
        while wait([outcome], timeout=0.1).not_done:
            deadline.raise_if_abandoned()
            if time.monotonic() > ends_at:
                raise CodeTimeout(f"{label} did not return in {seconds:g} s; raise its timeout")
    finally:
        if stoppable and not outcome.done():
            thread.stop()
    return outcome.result()


def _call(label: str, code: Callable[[], T], outcome: Future[T]) -> None:
    try:
        with own_folder():
            returned = code()
        outcome.set_result(returned)
    except Exception as error:
        outcome.set_exception(error)
    except BaseException as error:
        outcome.set_exception(Permanent(f"{label} raised {error!r}"))


def users_frames(error: Exception) -> list[traceback.FrameSummary]:
    """Empty unless the error came out of users' code, which may well use the same libraries as Redraft."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code is not _call.__code__:
        trace = trace.tb_next
    return traceback.extract_tb(trace)


def finding_of(error: Exception) -> Finding:
    """For code that an answer has tripped up. The place tells a user whose code is at fault where to look."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return Finding(
        message=f"The check cannot handle this answer: {frame.name} raised {type(error).__name__}: {error}. "
        "A field is missing, or has a value that is not expected."
    )


def is_failed_lookup(error: LookupError) -> bool:
    """As of `answer["total"]`. One that code raises itself, as os.environ does, is not about the answer."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return trace is not None and dis.opname[trace.tb_frame.f_code.co_code[trace.tb_lasti]] != "RAISE_VARARGS"


def awaited(returned: Any) -> Any:
    if inspect.isasyncgen(returned):
        returned = _collected(returned)
    if not inspect.iscoroutine(returned):
        return returned
    try:
        return asyncio.run(returned)
    except RuntimeError as error:
        if not re.search(r"Event loop is closed|a different (event )?loop", str(error)):
            raise
        raise Permanent("each call has an event loop of its own, so open async clients inside the function") from None


async def _collected(items: AsyncIterator[T]) -> list[T]:
    return [item async for item in items]
