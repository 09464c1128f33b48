"""Running a user's check or tool, which may hang."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Permanent

T = TypeVar("T")


class Overdue(Permanent):
    """The code has not returned, and may still be running."""


def in_time(label: str, seconds: float, deadline: Deadline, code: Callable[[], T]) -> T:
    """On a thread of its own: code that hangs cannot be killed, but it can be left behind."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(code())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:
            outcome.set_exception(Permanent(f"{label} raised {error!r}"))

    deadline.raise_if_abandoned()
    deadline.allow(seconds)
    threading.Thread(target=call, name=f"redraft: {label}", daemon=True).start()
    ends_at = time.monotonic() + seconds
    while wait([outcome], timeout=0.1).not_done:
        deadline.raise_if_abandoned()
        if time.monotonic() > ends_at:
            raise Overdue(f"{label} did not return in {seconds:g} s; raise its timeout")
    return outcome.result()


def awaited(returned: Any) -> Any:
    return asyncio.run(returned) if inspect.iscoroutine(returned) else returned
