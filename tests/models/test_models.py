"""The providers, and the scripted server that stands in for them."""

import os
from contextlib import suppress
from decimal import Decimal
from http.server import BaseHTTPRequestHandler

import anthropic
import genai_prices.data
import openai
import pytest

from redraft.models import prices
from redraft.models.base import SchemaFailed, TooLong
from redraft.models.http_errors import classify
from redraft.models.thinking import is_mark
from redraft.schemas.errors import Blocked, Permanent, Transient
from redraft.schemas.result import Usage
from redraft.testing import ScriptedServer
from tests.helpers import SHORT
from tests.services import url_of

HELLO = {"model": "claude-haiku-5-5", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello"}]}


@pytest.mark.parametrize(
    ("status", "kind", "message", "expected"),
    [
        (429, "rate_limit_error ramp_limit_exceeded", "", Transient),
        (429, "tokens rate_limit_exceeded", "Request too large for gpt-5 on tokens per min (TPM)", Permanent),
        (408, "", "", Transient),
        (503, "unavailable_error", "Loading model", Transient),
        (200, "overloaded_error", "", Transient),
        (200, "invalid_request_error", "", Permanent),
        (413, "request_too_large", "", Permanent),
        (400, "exceed_context_size_error", "", Permanent),
        (429, "rate_limit_error contract_spend_limit_reached", "", Blocked),
        (429, "insufficient_quota", "", Blocked),
        (400, "invalid_request_error organization_on_hold", "", Blocked),
        (400, "invalid_request_error", "You have reached your specified workspace API usage limits", Blocked),
        (404, "not_found_error", "model: claude-2", Blocked),
        (200, "validationException", "Input is too long for requested model.", TooLong),
        (400, "", "The maximum tokens you requested exceeds the model limit of 8192.", TooLong),
        (400, "ServiceQuotaExceededException", "", Transient),
        (424, "ModelErrorException", "Try your request again.", Transient),
        (424, "", "maximum context length is 4096 tokens", TooLong),
        (400, "OperationNotSupported", "", Blocked),
        (400, "FAILED_PRECONDITION", "attempting to use a disallowed feature structured_outputs", SchemaFailed),
    ],
)
def test_an_errors_class(status, kind, message, expected):
    assert isinstance(classify("m", status, kind, message, {}), expected)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, 1.5),
        ({"retry-after": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after_in_all_its_forms(headers, seconds):
    assert classify("m", 429, "", "", headers).retry_after == seconds


def test_a_key_that_an_error_quotes_is_not_kept():
    assert "abcdef" not in str(classify("m", 401, "", "Incorrect API key: sk-proj-abcdef123456", {}))


def test_prices():
    usage = Usage(input_tokens=1_000_000, output_tokens=100_000, cache_write_tokens=200_000)
    assert prices.cost("anthropic:claude-sonnet-5-6", usage) == Decimal("3.1")
    assert prices.cost("openai:my-own-model", usage) is None


@pytest.mark.parametrize("input_tokens", [3_000, 200_000, 200_001, 900_000])
def test_every_listed_model_costs_what_genai_prices_says(input_tokens):
    usage = Usage(input_tokens=input_tokens, output_tokens=700, cache_write_tokens=1_100, cache_read_tokens=1_300)
    theirs, ours = {}, {}
    for provider in (each for each in genai_prices.data.providers if each.id in ("anthropic", "openai")):
        for name in (model.id for model in provider.models):
            with suppress(LookupError):
                priced = genai_prices.calc_price(genai_prices.Usage(**vars(usage)), name, provider_id=provider.id)
                theirs[name], ours[name] = priced.total_price, prices.cost(f"{provider.id}:{name}", usage)
    assert (ours, len(ours) > 50) == (theirs, True)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize(
    "page",
    [b"<html>Sign in to the Wi-Fi</html>", b"", b"event: message_start\ndata: {oops\n\n", b"event: x\ndata: {}\n\n"],
)
def test_a_proxys_nonsense_is_transient(serve, solve, exits, monkeypatch, provider, page):
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(page)

    url = url_of(exits, Proxy)
    serve([])
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", url)
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    result = solve(check=SHORT, model=f"{provider}:scripted")
    assert (result.reason, result.attempts) == ("paused", 0)


def test_a_server_that_is_not_running_is_named(solve, monkeypatch):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    result = solve(check=SHORT, model="openai:llama")
    assert (result.reason, "no reply from 127.0.0.1" in result.detail) == ("paused", True)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"extra_body": {"temperature": 0}}, 400),
        ({"max_tokens": 0}, 400),
        ({"messages": [{"role": "user", "content": " "}]}, 400),
        ({"messages": [{"role": "system", "content": "Hi"}]}, 400),
        ({"messages": [*HELLO["messages"], {"role": "assistant", "content": "{"}]}, 400),
        ({"model": "claude-2"}, 404),
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, 401),
    ],
)
def test_the_scripted_server_refuses_what_the_real_api_does(serve, change, status):
    server = serve(["Hi"])
    with anthropic.Anthropic(base_url=server.url) as sdk, pytest.raises(anthropic.APIStatusError) as error:
        sdk.messages.create(**HELLO | change)
    assert (error.value.status_code, server.calls) == (status, [])


def test_the_scripted_server_answers_both_sdks_under_its_own_name_and_restores_the_variables():
    before = dict(os.environ)
    with ScriptedServer(["one", "two"]) as server:
        message = anthropic.Anthropic(base_url=server.url).messages.create(**HELLO)
        completion = openai.OpenAI(base_url=f"{server.url}/v1").chat.completions.create(**HELLO)
    assert (message.content[0].text, completion.choices[0].message.content) == ("one", "two")
    assert message.model == completion.model == "scripted"
    assert dict(os.environ) == before


def test_the_special_tokens_that_mark_thinking_are_known():
    marks, others = ["[THINK]", "[/THINK]", "</think>", "<|channel|>", "<|message|>"], ["<|im_end|>", "</s>", "<eos>"]
    assert list(filter(is_mark, marks + others)) == marks
