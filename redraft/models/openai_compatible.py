"""Any server that speaks OpenAI's protocols: Ollama, vLLM, llama.cpp, Gemini, DeepSeek, Mistral, OpenAI's own."""

import re
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import regex

from redraft.models import credentials, ollama, openai_chat, openai_responses, prices
from redraft.models.base import BatchApi, ModelReply, Provider, Request, TooLong
from redraft.models.connections import EVENT_HOOKS, calling, timeout_of
from redraft.models.http_client import close_with, new_http_client
from redraft.models.json_tools import unparsed_calls
from redraft.models.openai_batches import OpenAIBatches
from redraft.models.openai_dialect import Dialect
from redraft.models.openai_errors import classified, require_no_refusal
from redraft.models.repetition import until_it_loops
from redraft.schemas.errors import Blocked, Incomplete, Permanent
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.step import Prompt

# What servers call a model's window, in their list of models.
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "n_ctx")
# For a server that states none, since self-hosted ones often run with a small one.
_UNKNOWN_WINDOW = 16_000
_SHARE_FOR_FILES, _MOST_FOR_FILES = 3 / 8, 30_000
# A smaller count is more likely a wrong count than a cut.
_SMALLEST_CUT = 1_000
# Of a passage that comes three times. Shorter ones are common in tables and test data.
_LOOP_TOKENS = 400
_ERROR_BODY = re.compile(rb'\s*\{\s*"error"\s*:(?!\s*null)')


class OpenAICompatible(Provider):
    reply_tokens = 2_048
    has_batch_api = True

    def __init__(self, spec: ModelSpec):
        super().__init__(spec)
        self.dialect = Dialect.of(self.name, spec, is_hosted=self.is_hosted)
        self._listed: dict[str, Any] | None = None
        self._ollama_window: int | None = None

    @property
    def is_hosted(self) -> bool:
        url = credentials.base_url(self.spec, "OPENAI_BASE_URL") or "https://api.openai.com"
        return (urlsplit(url).hostname or "").endswith((".openai.com", ".azure.com"))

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
        if request.prompt.tools or request.prompt.output_schema:
            is_llama_cpp = self._listing().get("owned_by") == "llamacpp"
            self.dialect = replace(self.dialect, is_llama_cpp=is_llama_cpp, is_ollama=bool(self._ollama_window))
        sent_as = self.dialect
        events = stream(self.client, self.name, sent_as, request, reply)
        try:
            is_ollama = next(events, {}).get("system_fingerprint") == ollama.FINGERPRINT
            for _ in until_it_loops(events, reply, _LOOP_TOKENS) if is_ollama else events:
                pass
        except (Blocked, Permanent) as refusal:
            if (mended := sent_as.after(str(refusal))) == sent_as:
                raise
            self.dialect = mended
            raise Incomplete(f"{refusal}; it is asked again in that way") from None
        if is_ollama:
            self._ask_ollama()
        if self._has_cut(request.prompt, read := reply.usage.input_tokens):
            raise TooLong(
                f"{self.name}'s server cut the prompt: it read {read:,} tokens of {request.prompt.size:,} bytes. "
                "Give it a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )

    def _ask_ollama(self) -> None:
        self._ollama_window = ollama.window(self.client, self.name, unloaded=self._ollama_window or _UNKNOWN_WINDOW)

    def _has_cut(self, prompt: Prompt, read: int) -> bool:
        if self._ollama_window:
            # It cuts to the window, or else leaves out a conversation's first messages.
            return read == self._ollama_window or 0 < read < _fewest_tokens(prompt)
        return not self.is_hosted and _SMALLEST_CUT <= read < _fewest_tokens(prompt)

    def _listing(self) -> dict[str, Any]:
        """What a server of one's own says of the model."""
        import httpx2
        import openai

        if self._listed is None and not self.is_hosted:
            try:
                listed = self.client.get("/models", cast_to=object, options={"timeout": 10})["data"]
                [ours] = [one for one in listed if one["id"] in (self.name, f"{self.name}:latest")] or listed
                # Each of Ollama's models has a tag.
                if ":" in ours["id"]:
                    self._ask_ollama()
                self._listed = ours | (ours.get("meta") or {})
            except openai.APIConnectionError as error:
                # One that is down is asked again when it is back, but not one that leaves the question unanswered.
                self._listed = {} if isinstance(error.__cause__, httpx2.ReadTimeout) else None
            except (openai.APIError, LookupError, TypeError, ValueError):
                self._listed = {}
        return self._listed or {}

    def _window(self) -> int:
        # A dry run has not connected, and asks no server.
        listing = self._listing() if "client" in vars(self) else {}
        if self._ollama_window:
            return self._ollama_window
        with suppress(StopIteration, TypeError, ValueError):
            return max(next(int(listing[name]) for name in _WINDOW_FIELDS if listing.get(name)), 1_000)
        return prices.context_window(self.spec.name) or _UNKNOWN_WINDOW


def stream(
    client: Any, name: str, dialect: Dialect, request: Request, reply: ModelReply, **extra: Any
) -> Generator[dict[str, Any], None, None]:
    """Fill `reply` in, and yield each event once it is part of it."""
    import openai

    is_response = dialect.needs_responses(request.prompt)
    wire, api = (openai_responses, client.responses) if is_response else (openai_chat, client.chat.completions)
    body = wire.body_of(name, dialect, request) | wire.STREAMED | extra
    # Reasoning leaves no mark in the stream, and some of these servers finish a reply that nobody waits for.
    reply.hides_output = True
    with (
        classified(name, client, reply),
        calling(request, reply),
        api.with_streaming_response.create(
            **{field: body.pop(field) for field in ("model", "stream", wire.MESSAGES)},
            extra_body=body,
            extra_headers=request.headers,
            timeout=timeout_of(request.seconds),
        ) as response,
    ):
        # LM Studio answers a wrong path with a 200.
        if "json" in response.headers.get("content-type", "") and _ERROR_BODY.match(response.read()):
            raise openai.APIError("an error", response.http_request, body=response.json())
        # As plain JSON: servers leave out fields that the SDK's types promise, and add their own.
        for event in response.parse(to=openai.Stream[object]):
            wire.take_event(name, event, reply)
            yield event
    require_no_refusal(name, reply)
    if request.prompt.tools and not reply.calls:
        reply.calls = unparsed_calls(reply.text, request.prompt)


def _fewest_tokens(prompt: Prompt) -> int:
    """Tokenizers split at the edges of words and within numbers. The margin is for signs that they join to a word."""
    texts = [prompt.system, prompt.user, *(call.result or "" for turn in prompt.turns for call in turn.calls)]
    return int(0.7 * sum(len(regex.findall(r"\d{1,3}|[^\W\d]+|[^\w\s]+", text)) for text in texts))
