"""Any server that speaks OpenAI's protocols: Ollama, vLLM, llama.cpp, Gemini, DeepSeek, Mistral, OpenAI's own."""

from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from redraft.models import credentials, prices
from redraft.models.base import BatchApi, ModelReply, Provider, Request
from redraft.models.connections import EVENT_HOOKS, calling, is_whole, timeout_of
from redraft.models.http_client import close_with, new_http_client
from redraft.models.json_tools import unparsed_calls
from redraft.models.openai import chat, responses
from redraft.models.openai.batches import OpenAIBatches
from redraft.models.openai.dialect import Dialect
from redraft.models.openai.errors import classified, noting_malformed, require_no_refusal
from redraft.models.openai.servers import UNKNOWN_WINDOW, Events, ModelServer, SelfHosted
from redraft.schemas.errors import Blocked, Incomplete, Permanent
from redraft.schemas.model_spec import ModelSpec

_SHARE_FOR_FILES, _MOST_FOR_FILES = 3 / 8, 30_000


class OpenAICompatible(Provider):
    reply_tokens = 2_048
    has_batch_api = True

    def __init__(self, spec: ModelSpec):
        super().__init__(spec)
        self.dialect = Dialect.of(self.name, spec, is_hosted=self.is_hosted)

    @property
    def is_hosted(self) -> bool:
        url = credentials.base_url(self.spec, "OPENAI_BASE_URL") or "https://api.openai.com"
        host = urlsplit(url).hostname or ""
        # That is what Azure names its customers' own machines.
        return host.endswith((".openai.com", ".azure.com")) and not host.endswith(".cloudapp.azure.com")

    @property
    def context_tokens(self) -> int:
        return self.spec.context_tokens or min(int(self._window() * _SHARE_FOR_FILES), _MOST_FOR_FILES)

    def batch_api(self) -> BatchApi:
        return OpenAIBatches(self.name, self.dialect, lambda: self.client)

    @cached_property
    def client(self) -> Any:
        import openai

        http_client = new_http_client(openai.DefaultHttpxClient, event_hooks=EVENT_HOOKS)
        close_with(self, http_client)
        return self.new_client(max_retries=0, http_client=http_client, **self.access())

    @cached_property
    def _server(self) -> ModelServer:
        return ModelServer() if self.is_hosted else SelfHosted(self.name, self.client)

    def access(self) -> dict[str, Any]:
        """The client's arguments that say where it connects, and as whom."""
        url, key = credentials.base_url(self.spec, "OPENAI_BASE_URL"), credentials.api_key(self.spec, "OPENAI_API_KEY")
        if not (url or key):
            raise Blocked(
                f"{self.spec} needs OPENAI_BASE_URL (for Ollama, http://localhost:11434/v1) or OPENAI_API_KEY"
            )
        # The SDK insists on a key, which a local server ignores.
        return {"base_url": url, "api_key": key or "none", "default_headers": credentials.headers(self.spec)}

    def new_client(self, **arguments: Any) -> Any:
        import openai

        return openai.OpenAI(**arguments)

    def preflight(self) -> None:
        self.access()

    def connect(self) -> None:
        _ = self.client.chat.completions.with_streaming_response

    def complete(self, request: Request, reply: ModelReply) -> None:
        sent_as = self._server.fit(self.dialect, request.prompt)
        try:
            self._server.read(stream(self.client, self.name, sent_as, request, reply), request.prompt, reply)
        except (Blocked, Permanent) as refusal:
            if (mended := sent_as.after(str(refusal))) == sent_as:
                raise
            self.dialect = mended
            raise Incomplete(f"{refusal}; it is asked again in that way") from None

    def _window(self) -> int:
        # A dry run has not connected, and asks no server.
        stated = self._server.window() if "client" in vars(self) else None
        return stated or prices.context_window(self.spec.name) or UNKNOWN_WINDOW


def stream(client: Any, name: str, dialect: Dialect, request: Request, reply: ModelReply, **extra: Any) -> Events:
    """Fill `reply` in, and yield each event once it is part of it."""
    import openai

    is_response = dialect.needs_responses(request.prompt)
    wire, api = (responses, client.responses) if is_response else (chat, client.chat.completions)
    body = wire.body_of(name, dialect, request) | wire.STREAMED | extra
    # Reasoning leaves no mark in the stream, and some of these servers finish a reply that nobody waits for.
    reply.hides_output = True
    with (
        noting_malformed(body, reply),
        classified(name, client, reply),
        calling(request, reply),
        api.with_streaming_response.create(
            **{field: body.pop(field) for field in ("model", "stream", wire.MESSAGES)},
            extra_body=body,
            extra_headers=request.headers,
            timeout=timeout_of(request.seconds),
        ) as response,
    ):
        if not is_whole(response):
            # As plain JSON: servers leave out fields that the SDK's types promise, and add their own.
            for event in response.parse(to=openai.Stream[object]):
                wire.take_event(name, event, reply)
                yield event
        elif (whole := response.json()).get("error"):
            # LM Studio answers a wrong path with a 200.
            raise openai.APIError("an error", response.http_request, body=whole)
        else:
            wire.take_whole(name, whole, reply)
            yield whole
    require_no_refusal(name, reply)
    if request.prompt.tools and not reply.calls:
        reply.calls = unparsed_calls(reply.text, request.prompt)
