"""Which class an error belongs to. That is settled before anything is tried again."""

import logging
import math
import socket
import traceback
from pathlib import Path
from urllib.error import HTTPError, URLError

from sqlalchemy.exc import OperationalError

from redraft.schemas.errors import Blocked, Incomplete, RedraftError, Refused, Transient
from redraft.schemas.history import Fault
from redraft.schemas.moves import Stage
from redraft.schemas.result import Reason
from redraft.schemas.text import one_line, storable

log = logging.getLogger("redraft")

# How requests, httpx, redis and their like name theirs; none of them derives from the built-in errors.
_OUTAGE_NAMES = {"ConnectionError", "Timeout", "TimeoutError", "TimeoutException", "NetworkError", "APIConnectionError"}


def classify(error: Exception, stage: Stage) -> Fault:
    message = one_line(storable(_describe(error)), 600)
    if isinstance(error, Incomplete):
        return Fault(kind="incomplete", stage=stage, message=message)
    if isinstance(error, Blocked):
        return Fault(kind="account", stage=stage, message=message)
    if isinstance(error, Transient):
        return Fault(kind="transient", stage=stage, message=message, retry_after=_seconds(error.retry_after))
    if _is_outage(error):
        return Fault(kind="transient", stage=stage, message=message)

    if stage == Stage.CHECK:
        reason = Reason.CHECK_ERROR
    elif isinstance(error, RedraftError):
        reason = Reason.REFUSED if isinstance(error, Refused) else Reason.INVALID_REQUEST
    else:
        log.error("The %s stage raised an unexpected error", stage, exc_info=error)
        reason = Reason.CRASHED
    return Fault(kind="job", stage=stage, message=message, reason=reason)


def _is_outage(error: Exception) -> bool:
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    if isinstance(error, URLError | socket.gaierror | OperationalError):
        return True
    return any(kind.__name__ in _OUTAGE_NAMES for kind in type(error).__mro__)


def _seconds(retry_after: object) -> float | None:
    """Users pass a Retry-After header on as it came."""
    try:
        seconds = float(str(retry_after))
    except ValueError:
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def _describe(error: Exception) -> str:
    if isinstance(error, RedraftError):
        return str(error) or type(error).__name__
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
