"""The errors Redraft raises, and those that tell the supervisor what went wrong."""

from collections.abc import Iterable
from difflib import get_close_matches


class RedraftError(Exception):
    """The base of Redraft's errors. The message names the cause and, where there is one, the next move."""

    # Of the provider's response, if that is what it tells of.
    http_status: int | None = None


class InputError(RedraftError, ValueError):
    """A job, a file or an argument is wrong. Nothing was submitted."""


class SetupError(RedraftError):
    """A setting, the database or the broker is wrong."""


class DatabaseDown(SetupError):
    """The database did not let us in. It may later."""


class Transient(RedraftError):
    """Something is down for now. The stage runs again later, and no attempt is spent."""

    def __init__(self, message: object = "temporarily unavailable", *, retry_after: float | None = None):
        super().__init__(message)
        self.retry_after = retry_after


class Throttled(Transient):
    """A service says that it gets too many calls."""


class Permanent(RedraftError):
    """This job cannot go on, whatever the model answers. It fails with this message."""


class Refused(Permanent):
    """The model declined the task."""


class ToolFailed(Permanent):
    """A tool said that the job cannot go on."""


class OverBudget(Permanent):
    """The job's max_usd does not cover another call."""


class Blocked(RedraftError):
    """A person must act (on a key, credit, a model's name) before the batch can go on."""


class Incomplete(RedraftError):
    """The model needs a higher token limit or more files. The stage runs again with them, and no attempt is spent."""


class Abandoned(BaseException):
    """The step has been cancelled or handed back. Not an Exception, so that no handler swallows it."""


class RetryLater(BaseException):
    """A rate limit or a budget lets no call through just now. The step waits, and leaves no trace."""

    def __init__(self, seconds: float, why: str):
        self.seconds, self.why = seconds, why


class Deferred(BaseException):
    """The step's call waits for a provider's batch API. The step runs again, from its start, when it can go on."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Word an unknown name, with the nearest known one or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; known: {', '.join(names) or 'none'}"
