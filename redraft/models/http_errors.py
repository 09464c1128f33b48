"""Sorting a provider's errors into classes: wait, fetch a person, or fail this job."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from redraft.models.base import SchemaFailed, TooLong
from redraft.models.connections import is_page
from redraft.models.http_client import unreachable
from redraft.schemas.errors import Blocked, Permanent, RedraftError, Refused, Throttled, Transient
from redraft.schemas.text import one_line

# Account states that arrive as a 400 or a 429, and that no waiting will cure. Some have no code but their text.
_ACCOUNT_STATE = re.compile(
    r"spend_limit_reached|organization_on_hold|insufficient_quota|billing_(?:error|hard_limit|not_active)"
    r"|model_not_found|invalid_api_key|authentication_error|permission_error|not_found_error"
    r"|budget_exceeded|crossed budget|No connected db|data_residency_mismatch"
    r"|credit balance|specified (workspace )?API usage limits|data retention|pass a valid API key|unexpected endpoint",
    re.IGNORECASE,
)
_ABOUT_SCHEMA = re.compile(r"schema|grammar|output_config|response_format|structured.output", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(
    r"max(_?(completion_|output_|new_)?|imum )tokens|context.(length|size|window)|too long|input token count",
    re.IGNORECASE,
)
# What every job would be told, since it is about how the model is called and not about a prompt.
_ABOUT_SETUP = re.compile(
    r"anthropic-[\w-]+.{0,20} is required|header is (?:required|missing)|missing.{0,30} header|api.version"
    r"|unsupported[ _](?:parameter|value)|(?:unknown|unrecognized)[ _](?:parameter|request argument|name|field)"
    r"|extra inputs are not permitted|(?:not|n't) supported (?:with|for|by|on|in) |does not support|is deprecated"
    r"|invalid[ _]model|model identifier|throughput isn|api key not valid|thought_signature"
    r"|FAILED_PRECONDITION|OperationNotSupported|operation not allowed|unsupported countries|match resource tenant"
    r"|requires --|\b(?:temperature|top_p|effort|reasoning_effort|inference_geo)\b",
    re.IGNORECASE,
)
# A server that was started without what the call needs. llama.cpp says so with a 500.
_STARTED_WITHOUT = re.compile(r"requires --jinja|input is not supported - hint")
# A request that is by itself more than a minute's tokens, in the 429 of OpenAI and of LiteLLM.
_BEYOND_RATE = re.compile(r"^Request too large|Limit type: tokens\. Current limit: (\d+), Remaining: \1\b")
# The kinds of error inside a stream that would be a 400 before it, and a 429.
_INVALID = re.compile(r"invalid_request|validationException|context_length|image")
_THROTTLED = re.compile(r"rate_limit|throttlingException|too_many_requests")
_A_PAGE = "a web page"
_TITLE = re.compile(r"<title[^>]*>([^<]+)", re.IGNORECASE)
_SECRET = re.compile(r"\bsk-[\w*-]{8,}")


def classify(model: str, status: int, kind: str, message: str, headers: Mapping[str, str]) -> RedraftError:
    """`kind` holds the error's type and code. An error inside a stream has the status 200."""
    error = _error(model, status, kind, message, headers)
    error.http_status = status
    return error


def _error(model: str, status: int, kind: str, message: str, headers: Mapping[str, str]) -> RedraftError:
    said = _SECRET.sub("[key]", one_line(message, 400))
    described = f"{model} answered {kind.strip() or 'an error' if status == 200 else status}: {said}"
    is_from_proxy = status == 407 or (status == 400 and message.startswith(_A_PAGE))
    needs_a_person = _ACCOUNT_STATE.search(f"{kind} {message}") or _STARTED_WITHOUT.search(message)
    if status in (401, 402, 403, 404, 405) or is_from_proxy or needs_a_person:
        return Blocked(described)
    if "blocked by content filtering" in message:
        return Refused(f"{model} declined the task: {said}")
    if status == 413 or _BEYOND_RATE.search(message):
        return TooLong(described)
    # LiteLLM asks for a minute's wait, though the next call may go as soon as one ends.
    if "Limit type: max_parallel_requests" in message:
        return Throttled(described)
    if status == 429 or (status == 200 and _THROTTLED.search(kind)) or "ServiceQuotaExceeded" in kind:
        return Throttled(described, retry_after=retry_after(headers))
    may_pass = (status == 200 and not _INVALID.search(kind)) or (status == 424 and "request again" in message)
    if may_pass or status in (408, 409, 499) or status >= 500:
        return Transient(described, retry_after=retry_after(headers))
    is_unsupported = _ABOUT_SETUP.search(f"{kind} {message}")
    if _ABOUT_LENGTH.search(f"{kind} {message}") and not is_unsupported:
        return TooLong(described)
    if _ABOUT_SCHEMA.search(message) and "effort" not in message:
        return SchemaFailed(described)
    return Blocked(described) if is_unsupported else Permanent(described)


def fields_of(body: object) -> dict[str, Any]:
    """Google wraps its error in a list, TGI's is a string, and FastAPI calls the message `detail`."""
    match body:
        case dict() if body.get("message"):
            return dict(body)
        case [inner, *_] | {"error": inner} if inner:
            return fields_of(inner)
        case dict():
            return body | {"message": body.get("detail") or str(body)}
    return {"message": str(body)}


def as_shown(message: str, client: Any, response: Any) -> str:
    """A server's message, for a person."""
    if is_page(response.headers) and (title := _TITLE.search(message)):
        message = f"{_A_PAGE}, {title[1].strip()!r}"
    # Some servers quote the key that they refuse. A short one is a placeholder, such as `none`.
    if len(key := str(getattr(client, "api_key", ""))) >= 16:
        message = message.replace(key, "[key]")
    # A base URL with one /v1 too many, or too few, shows in nothing else.
    is_about_path = response.status_code == 404 and "model" not in message
    return f"{message} (at {response.url.path})" if is_about_path else message


def no_reply(client: Any, error: Exception) -> RedraftError:
    """The SDKs wrap what went wrong in an error that says less."""
    return unreachable(f"no reply from {client.base_url.netloc.decode()}", error.__cause__ or error)


def retry_after(headers: Mapping[str, str]) -> float | None:
    by_name = {name.lower(): value for name, value in headers.items()}
    milliseconds = seconds_of(by_name.get("retry-after-ms"))
    return seconds_of(by_name.get("retry-after")) if milliseconds is None else milliseconds / 1000


def seconds_of(wait: object) -> float | None:
    """Of a Retry-After header, which users too pass on as it came: a number or a date."""
    for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError, OverflowError):
            if math.isfinite(seconds := read(str(wait))):
                return max(seconds, 0)
    return None


def unanswered(model: str, *, is_cancelled: bool) -> RedraftError:
    """For an item of a batch. We cancel only what nobody waits for, so this one was stopped by a person."""
    if is_cancelled:
        return Blocked(f"{model}'s batch was cancelled at the provider; resume to send its calls again")
    return Transient(f"{model}'s batch expired before this call was made", retry_after=0)
