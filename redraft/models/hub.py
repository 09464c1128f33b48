"""Errors of the Hugging Face hub: an outage, or a name that will never download."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx2
from huggingface_hub import constants, errors, is_offline_mode

from redraft.schemas.errors import Blocked, Transient
from redraft.schemas.text import one_line

# For its telemetry the library makes a request of its own, and crashes on what some mirrors answer.
constants.HF_HUB_DISABLE_TELEMETRY = True


@contextmanager
def classified(what: str, blocked: Callable[[str], Blocked]) -> Iterator[None]:
    """`blocked` makes the error for a cause that no waiting will cure."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, httpx2.HTTPError, errors.XetDownloadError) as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__ else error
        if _may_pass(cause):
            raise Transient(f"cannot download {what}: {one_line(str(cause), 200)}") from None
        raise blocked(str(cause)) from None


def is_outage(error: BaseException | None) -> bool:
    """For an error of a library that wraps the hub's."""
    while error and not isinstance(error, httpx2.HTTPError):
        error = error.__cause__
    return bool(error and _may_pass(error))


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, errors.HfHubHTTPError):
        return error.response.status_code in (408, 429) or error.response.status_code >= 500
    return not (is_offline_mode() or isinstance(error, (ValueError, PermissionError)))
