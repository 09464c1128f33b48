"""A step's transactions, which are tried until they work. A reply or an effect may be in hand, and must not be lost."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from redraft.schemas.deadline import Deadline
from redraft.schemas.throttle import Throttle
from redraft.store.database import cause_of, is_outage

log = logging.getLogger("redraft")

T = TypeVar("T")

_PAUSE_SECONDS = 0.25
_throttle = Throttle()


def with_retries(deadline: Deadline, transaction: Callable[[], T]) -> T:
    """Wait out an outage of any length, and any other failure a while."""
    failing_since = time.monotonic()
    while True:
        with deadline.waiting():
            try:
                return transaction()
            except DBAPIError as error:
                if is_outage(error):
                    failing_since = time.monotonic()
                elif time.monotonic() - failing_since > Deadline.MARGIN_SECONDS:
                    raise
                if _throttle.is_due():
                    log.warning("Saving or reading a job failed, and is tried again: %s", cause_of(error))
            # A job that is lost meanwhile gets one more try, which puts its call on its batch's account.
            deadline.raise_if_abandoned()
            time.sleep(_PAUSE_SECONDS)
