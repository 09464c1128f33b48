"""How much of a model's rate limits a call uses up. Limits that are set win over those that its replies state."""

from redraft.models.base import ModelReply, Provider
from redraft.schemas.result import Usage
from redraft.schemas.step import Prompt
from redraft.settings import Settings

# Requests arrive a little less evenly than they leave.
_MINUTE = 60 * 1.02


class Pace:
    def __init__(self, settings: Settings, model: Provider):
        self._limits, self._seconds_each = model.limits, dict[str, float]()
        for kind in ("requests", "tokens", "input_tokens", "output_tokens"):
            given = getattr(settings, f"{kind}_per_minute")
            per_minute = (
                given.get(model.spec.name) if isinstance(given, dict) else given
            ) or model.limits.per_minute.get(kind)
            self._seconds_each[kind] = _MINUTE / per_minute if per_minute else 0

    @property
    def request_seconds(self) -> float:
        return self._seconds_each["requests"]

    def estimate(self, prompt: Prompt) -> float:
        return self.token_seconds(Usage(input_tokens=prompt.size // 3, output_tokens=self._limits.last_output_tokens))

    def token_seconds(self, usage: Usage) -> float:
        """By the limit of which it takes most. What is read from the cache is free of the limit on input."""
        each = self._seconds_each
        return max(
            each["tokens"] * (usage.input_tokens + usage.output_tokens),
            each["input_tokens"] * (usage.input_tokens - usage.cache_read_tokens),
            each["output_tokens"] * usage.output_tokens,
        )

    def learn(self, reply: ModelReply) -> None:
        self._limits.note_headers(reply.headers)
        self._limits.last_output_tokens = reply.usage.output_tokens or self._limits.last_output_tokens
