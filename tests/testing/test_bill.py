"""What the scripted server charges."""

from contextlib import suppress
from decimal import Decimal

import anthropic
import openai
import pytest

from redraft.testing import Error, Reply

HELLO = {"model": "scripted", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello"}], "stream": True}
# A dollar a token in, and ten out.
PRICES = {f"{provider}:scripted": {"input": 10**6, "output": 10**7} for provider in ("anthropic", "openai")}


def stream(server, provider):
    if provider == "anthropic":
        return anthropic.Anthropic(base_url=server.url, max_retries=0).messages.create(**HELLO)
    return openai.OpenAI(base_url=f"{server.url}/v1", max_retries=0).chat.completions.create(**HELLO)


@pytest.mark.parametrize(
    ("line", "by_anthropic", "by_openai"),
    [
        (Reply("Hi", input_tokens=3, output_tokens=4, cache_write_tokens=4, cache_read_tokens=10), 49, 49),
        (Reply("Hi", stop_reason=None), 12, 12),
        (Error(529), 0, 0),
        (Error(529, in_stream=True), 0, 0),
        (Error(529, in_stream=True, after="Hi"), 0, 12),
        (Reply(stop_reason="refusal"), 0, 2),
        (Reply(stop_reason="refusal", refusal_category="bio"), 2, 2),
    ],
)
def test_each_provider_bills_by_its_own_rules(serve, line, by_anthropic, by_openai):
    server = serve(lambda _: line)
    for provider, total in [("anthropic", by_anthropic), ("openai", by_anthropic + by_openai)]:
        with suppress(anthropic.APIError, openai.APIError):
            list(stream(server, provider))
        assert server.bill(PRICES) == Decimal(total)


def test_a_client_that_hangs_up_pays_for_the_input_and_the_output_so_far(serve):
    server = serve([Reply("word " * 2000, input_tokens=3, output_tokens=2000, writing_seconds=100)])
    with stream(server, "anthropic") as events:
        next(event for event in events if event.type == "content_block_delta")
    assert 3 + 10 < server.bill(PRICES) < 3 + 20_000
