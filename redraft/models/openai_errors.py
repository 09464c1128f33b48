"""The errors of OpenAI's SDK, as Redraft's."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

from redraft.models.base import ModelReply
from redraft.models.http_errors import classify, no_reply
from redraft.schemas.errors import RedraftError, Refused


@contextmanager
def classified(model: str, client: Any, reply: ModelReply) -> Iterator[None]:
    import httpx2
    import openai

    try:
        yield
    except (openai.APIConnectionError, httpx2.TransportError, JSONDecodeError) as error:
        if not reply.stop:
            raise no_reply(client.base_url.host, error) from None
    except openai.APIError as error:
        response = error.response if isinstance(error, openai.APIStatusError) else httpx2.Response(200)
        reply.billed = bool(reply.output_bytes)
        said = {"message": str(error)} | (error.body if isinstance(error.body, dict) else {})
        raise error_of(model, response.status_code, said, response.headers) from None


def error_of(model: str, status: int, error: dict[str, Any], headers: Any) -> RedraftError:
    # Azure's filter, and OpenAI's, answer a prompt with a 400.
    if error.get("code") in ("content_filter", "invalid_prompt"):
        return Refused(f"{model} declined the task")
    kind = f"{error.get('type') or ''} {error.get('code') or ''}"
    return classify(model, status, kind, str(error.get("message")), headers)


def require_no_refusal(model: str, reply: ModelReply) -> None:
    """Once the reply has ended, since its usage comes last."""
    if reply.aborted in ("content_filter", "refusal"):
        raise Refused(f"{model} declined the task")
