"""What Bedrock and Vertex AI say in their own way, and AWS's credentials."""

import os

import pytest

from redraft.testing.cloud_wire import event_stream
from tests.helpers import SHORT, trace, write

MODEL = "bedrock:global.anthropic.claude-sonnet-5-6"
HI = [
    {"type": "message_start", "message": {"usage": {"input_tokens": 1_000}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}},
    {"type": "message_stop"},
]


@pytest.fixture
def aws(answer_with, monkeypatch):
    """Every address is ours, and botocore asks no machine's metadata service for a key."""

    def aws(*answers, **variables):
        bodies, url = answer_with(*answers), os.environ["OPENAI_BASE_URL"]
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        ours = {"ANTHROPIC_BEDROCK_BASE_URL": url, "AWS_ENDPOINT_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}
        ours |= {"AWS_REGION": "us-east-1", "AWS_CONFIG_FILE": "none", "AWS_SHARED_CREDENTIALS_FILE": "none"}
        for name, value in (ours | variables).items():
            monkeypatch.setenv(name, value)
        return bodies

    return aws


@pytest.mark.parametrize(("action", "reason"), [("NONE", None), ("INTERVENED", "refused")])
@pytest.mark.parametrize("at", [0, 3])
def test_a_guardrails_words_are_no_answer_but_are_paid_for(aws, solve, at, action, reason):
    events = [*HI[:at], HI[at] | {"amazon-bedrock-guardrailAction": action}, *HI[at + 1 :]]
    aws(event_stream(events), AWS_BEARER_TOKEN_BEDROCK="made-up")
    result = solve(check=SHORT, model=MODEL)
    assert (result.reason, result.cost_usd) == (reason, 0.003)


@pytest.mark.parametrize(
    ("body", "reason", "told"),
    [
        ({"message": "Operation not allowed"}, "paused", "400: Operation not allowed"),
        ([{"error": {"message": "Not here.", "status": "FAILED_PRECONDITION"}}], "paused", "400: Not here."),
        ({"message": "Output blocked by content filtering policy"}, "refused", "filtering policy"),
    ],
)
def test_a_clouds_error_is_read_from_its_own_fields(aws, solve, body, reason, told):
    aws((400, body), AWS_BEARER_TOKEN_BEDROCK="made-up")
    result = solve(check=SHORT, model=MODEL)
    assert (result.reason, result.detail.endswith(told)) == (reason, True)


# The SDK keeps a session for each region.
@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({"AWS_REGION": "eu-west-1"}, "Could not resolve AWS credentials"),
        ({"AWS_REGION": "eu-west-2", "AWS_PROFILE": "lost"}, "(lost) could not be found"),
        ({"AWS_REGION": "eu-west-3", "AWS_WEB_IDENTITY_TOKEN_FILE": "lost", "AWS_ROLE_ARN": "a"}, "No such file"),
    ],
)
def test_missing_credentials_pause_the_batch(aws, solve, variables, told):
    bodies = aws(**variables)
    result = solve(check=SHORT, model=MODEL)
    assert (result.reason, told in result.detail, bodies) == ("paused", True, [])


def test_an_empty_token_leaves_the_usual_credentials_in_force(aws, solve):
    write(".", {"keys": "[default]\naws_access_key_id = a\naws_secret_access_key = b\n"})
    aws(event_stream(HI), AWS_BEARER_TOKEN_BEDROCK="", AWS_SHARED_CREDENTIALS_FILE="keys", AWS_REGION="us-west-2")
    assert solve(check=SHORT, model=MODEL).answer == "Hi"


def test_a_web_page_is_not_blamed_on_the_credentials(aws, solve):
    aws((200, "<html><title>Sign in</title></html>"), event_stream(HI), AWS_BEARER_TOKEN_BEDROCK="made-up")
    result = solve(check=SHORT, model=MODEL)
    assert [step.fault.message[:15] for step in trace(result.job_id) if step.fault] == ["a web page came"]
