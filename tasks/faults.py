"""Which class an error belongs to. That is settled before anything is tried again."""

import errno
import logging
import sysconfig
import traceback
from functools import cache
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from redraft.checks.custom.users_code import users_frames
from redraft.models.http_errors import seconds_of
from redraft.schemas.disk import why_full
from redraft.schemas.errors import (
    Blocked,
    Incomplete,
    OverBudget,
    RedraftError,
    Refused,
    RetryLater,
    Throttled,
    ToolFailed,
)
from redraft.schemas.history import Fault
from redraft.schemas.moves import Stage
from redraft.schemas.result import Reason
from redraft.schemas.text import one_line, storable
from redraft.store.database import cause_of, is_outage
from redraft.tasks.library_errors import as_transient, last_tried

log = logging.getLogger("redraft")

# Too many open files, or processes: other steps will give theirs back.
_AT_A_LIMIT = (errno.EMFILE, errno.ENFILE, errno.EAGAIN)


def classify(error: Exception, stage: Stage) -> Fault:
    message = one_line(storable(_describe(error)), 600)
    if isinstance(error, Incomplete):
        return Fault(kind="incomplete", stage=stage, message=message)
    if isinstance(error, Blocked):
        return Fault(kind="account", stage=stage, message=message)
    if why := why_full(error):
        return Fault(kind="account", stage=stage, message=one_line(storable(why), 600))
    if isinstance(error, DBAPIError) and is_outage(error) and not users_frames(error):
        raise RetryLater(1, f"the database was away ({cause_of(error)})")
    if isinstance(error, OSError) and error.errno in _AT_A_LIMIT and not users_frames(error):
        _warn_of_limit(error.strerror)
        raise RetryLater(1, f"the worker is at its limit of open files or processes ({error.strerror})")
    if isinstance(error, RuntimeError) and "determine home directory" in str(error):
        return Fault(kind="account", stage=stage, message="the worker has no home folder; set HOME")
    if transient := as_transient(error):
        wait, is_throttled = seconds_of(transient.retry_after), isinstance(transient, Throttled)
        return Fault(kind="transient", stage=stage, message=message, retry_after=wait, is_throttled=is_throttled)

    if isinstance(error, OverBudget):
        reason = Reason.BUDGET
    elif isinstance(error, ToolFailed):
        reason = Reason.TOOL_ERROR
    elif stage == Stage.CHECK:
        reason = Reason.CHECK_ERROR
    elif isinstance(error, RedraftError):
        reason = Reason.REFUSED if isinstance(error, Refused) else Reason.INVALID_REQUEST
    else:
        # Without its message, which may quote the job. That goes to the trace.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("The %s stage raised an unexpected %s\n%s", stage, type(error).__name__, frames)
        reason = Reason.CRASHED
    return Fault(kind="job", stage=stage, message=message, reason=reason)


@cache
def _warn_of_limit(cause: str) -> None:
    log.warning("Steps are waiting for the system (%s). Lower --concurrency, or raise `ulimit -n` or `-u`.", cause)


def _describe(error: Exception) -> str:
    if isinstance(error, RedraftError):
        return str(error) or type(error).__name__
    # A user looks for a line of their own, not for one deep in a library.
    frames = users_frames(error) or traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if not _is_in_library(each.filename)), frames[-1])
    cause = last_tried(error)
    return f"{type(cause).__name__}: {one_line(str(cause), 480)} ({Path(frame.filename).name}, line {frame.lineno})"


def _is_in_library(file: str) -> bool:
    return file.startswith((sysconfig.get_path("stdlib"), "<")) or "-packages" in file
