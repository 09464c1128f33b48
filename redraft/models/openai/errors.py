"""The errors of OpenAI's SDK, as Redraft's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

from redraft.models.base import ModelReply
from redraft.models.http_errors import as_shown, classify, fields_of, no_reply
from redraft.schemas.errors import RedraftError, Refused

# llama.cpp's words, in older and newer releases, for a tool call or an answer that is not in its template's form.
_UNPARSED = re.compile(r"Failed to parse input at pos|output that does not match the expected \S+ format")


@contextmanager
def noting_malformed(body: dict[str, Any], reply: ModelReply) -> Iterator[None]:
    """Only a reply that is sampled anew is worth asking for again. Any other would come back the same for ever."""
    is_repeatable = body.get("temperature") == 0 or "seed" in body
    try:
        yield
    except RedraftError as error:
        if not (is_repeatable and _UNPARSED.search(str(error))):
            raise
        reply.stop = "malformed"


@contextmanager
def classified(model: str, client: Any, reply: ModelReply) -> Iterator[None]:
    import httpx2
    import openai

    try:
        yield
    except (openai.APIConnectionError, httpx2.TransportError, JSONDecodeError, UnicodeDecodeError) as error:
        if not reply.stop:
            raise no_reply(client, error) from None
    except openai.APIError as error:
        response = error.response if isinstance(error, openai.APIStatusError) else httpx2.Response(200)
        reply.billed = bool(reply.output_bytes)
        said = fields_of(error.body or str(error))
        said["message"] = as_shown(str(said["message"]), client, response)
        raise error_of(model, response.status_code, said, response.headers) from None


def error_of(model: str, status: int, error: dict[str, Any], headers: Any) -> RedraftError:
    # Azure's filter, and OpenAI's, answer a prompt with a 400. LiteLLM passes their code on in a field of its own.
    code = str(error.get("code") or "")
    is_filtered = "content_filter" in str(error.get("provider_specific_fields"))
    if is_filtered or code in ("content_filter", "invalid_prompt") or ("_policy" in code and status in (200, 400)):
        return Refused(f"{model} declined the task")
    # Inside a stream, llama.cpp and gateways give the status as the code.
    status = int(code) if status == 200 and re.fullmatch(r"4\d\d", code) else status
    kind = f"{error.get('type') or ''} {code}"
    return classify(model, status, kind, str(error.get("message")), headers)


def require_no_refusal(model: str, reply: ModelReply) -> None:
    """Once the reply has ended, since its usage comes last."""
    if (reply.aborted or "").startswith(("content_filter", "refusal")):
        raise Refused(f"{model} declined the task")
