"""The errors of Anthropic's SDK, as Redraft's."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

from redraft.models.base import ModelReply
from redraft.models.http_errors import as_shown, classify, no_reply
from redraft.schemas.errors import Blocked, Transient

# What finds a cloud's credentials raises errors of its own.
_CLOUD_LIBRARIES = ("botocore", "google.auth")


@contextmanager
def classified(model: str, client: Any, reply: ModelReply) -> Iterator[None]:
    import anthropic

    try:
        yield
    except anthropic.APIStatusError as error:
        kind = f"{error.type or ''} {error.error_code or ''}"
        message = as_shown(error.api_message or error.message, client, error.response)
        # Anthropic does not bill a request that fails on its own side. Another model behind LiteLLM may.
        reply.billed = bool(reply.output_bytes) and message.startswith("litellm.")
        raise classify(model, error.status_code, kind, message, error.response.headers) from None
    except (anthropic.APIConnectionError, JSONDecodeError) as error:
        if not reply.stop:
            raise no_reply(client, error) from None
    except Exception as error:
        is_from_cloud = type(error).__module__.startswith(_CLOUD_LIBRARIES)
        if is_from_cloud and (reply.billed or type(error).__name__ in ("TransportError", "EndpointConnectionError")):
            raise Transient(f"no reply from {client.base_url.host}: {error}") from None
        if is_from_cloud or isinstance(error, anthropic.CredentialsError) or str(error).startswith("could not resolve"):
            reply.billed = False
            raise Blocked(f"the credentials for {model} do not work: {error}") from None
        raise
