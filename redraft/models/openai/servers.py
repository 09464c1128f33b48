"""The server behind an `openai:` model: what it says of the model, and what it does to a prompt without saying."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from redraft.models.base import ModelReply, TooLong
from redraft.models.openai.dialect import Dialect
from redraft.models.repetition import until_it_loops
from redraft.models.tokens import fewest_tokens
from redraft.schemas.step import Prompt

Events = Generator[dict[str, Any], None, None]

# For a server that states none, since self-hosted ones often run with a small one.
UNKNOWN_WINDOW = 16_000

# What servers call a model's window, in their list of models.
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "n_ctx")
# A smaller count is more likely a wrong count than a cut.
_SMALLEST_CUT = 1_000
# Of a passage that comes three times. Shorter ones are common in tables and test data.
_LOOP_TOKENS = 400


class ModelServer:
    """OpenAI's or Azure's, which is asked nothing, and refuses a prompt that is too long."""

    def window(self) -> int | None:
        return None

    def fit(self, dialect: Dialect, prompt: Prompt) -> Dialect:
        return dialect

    def read(self, events: Events, prompt: Prompt, reply: ModelReply) -> None:
        for _ in events:
            pass


class SelfHosted(ModelServer):
    def __init__(self, model: str, client: Any):
        self._model, self._client = model, client
        self._names = (model, f"{model}:latest")
        self._listed: dict[str, Any] | None = None
        self._ollama_window: int | None = None

    def window(self) -> int | None:
        listing = self._listing()
        with suppress(StopIteration, TypeError, ValueError):
            stated = (int(listing[name]) for name in _WINDOW_FIELDS if listing.get(name))
            return self._ollama_window or max(next(stated), 1_000)
        return None

    def fit(self, dialect: Dialect, prompt: Prompt) -> Dialect:
        if not (prompt.tools or prompt.output_schema):
            return dialect
        is_llama_cpp = self._listing().get("owned_by") == "llamacpp"
        return replace(dialect, is_llama_cpp=is_llama_cpp, is_ollama=bool(self._ollama_window))

    def read(self, events: Events, prompt: Prompt, reply: ModelReply) -> None:
        if next(events, {}).get("system_fingerprint") == "fp_ollama":
            for _ in until_it_loops(events, reply, _LOOP_TOKENS):
                pass
            self._ask_ollama()
        else:
            super().read(events, prompt, reply)
        if self._has_cut(prompt, read := reply.usage.input_tokens):
            raise TooLong(
                f"{self._model}'s server cut the prompt: it read {read:,} tokens of {prompt.size:,} bytes. "
                "Give it a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH)"
            )

    def _has_cut(self, prompt: Prompt, read: int) -> bool:
        if self._ollama_window:
            # It cuts to the window, or else leaves out a conversation's first messages.
            return read == self._ollama_window or 0 < read < _fewest_tokens(prompt)
        return _SMALLEST_CUT <= read < _fewest_tokens(prompt)

    def _listing(self) -> dict[str, Any]:
        import httpx2
        import openai

        if self._listed is None:
            try:
                listed = self._get("/models")["data"]
                [ours] = [one for one in listed if one["id"] in self._names] or listed
                # Each of Ollama's models has a tag.
                if ":" in ours["id"]:
                    self._ask_ollama()
                self._listed = ours | (ours.get("meta") or {})
            except openai.APIConnectionError as error:
                # One that is down is asked again when it is back, but not one that leaves the question unanswered.
                self._listed = {} if isinstance(error.__cause__, httpx2.ReadTimeout) else None
            except (openai.APIError, LookupError, TypeError, ValueError) as error:
                # Nor is one up yet while it loads its model, or while only its proxy answers.
                self._listed = None if getattr(error, "status_code", None) in (502, 503) else {}
        return self._listed or {}

    def _ask_ollama(self) -> None:
        """Only its own API tells the window that a model was loaded with, and not of one that runs in its cloud."""
        import openai

        if self._model.endswith("cloud"):
            return
        try:
            loaded = self._get(str(self._client.base_url.join("../api/ps")))["models"]
            windows = (one.get("context_length") for one in loaded if one["name"] in self._names)
            self._ollama_window = int(next(windows, None) or self._ollama_window or UNKNOWN_WINDOW)
        except (openai.APIError, LookupError, TypeError, ValueError):
            self._ollama_window = None

    def _get(self, path: str) -> Any:
        return self._client.get(path, cast_to=object, options={"timeout": 10})


def _fewest_tokens(prompt: Prompt) -> int:
    results = (call.result or "" for turn in prompt.turns for call in turn.calls)
    return fewest_tokens(prompt.system, prompt.user, *results)
