"""Replies and errors of servers that speak OpenAI's protocols in their own way, which the scripted one does not."""

import json
import os

import pytest

from redraft import Client
from redraft.models import providers
from redraft.models.claude.events import events_of
from redraft.models.http_errors import classify
from redraft.models.openai.dialect import Dialect
from redraft.schemas.conversation import ToolSpec
from redraft.schemas.errors import Throttled
from redraft.schemas.model_spec import ModelSpec
from redraft.testing import Error, Reply
from tests.helpers import SHORT, redraft, trace, write
from tests.models.conftest import KEY


def litellm(message, **fields):
    return {"error": {"message": message, **fields}}


def own(provider):
    return {"name": f"{provider}:own", "base_url": os.environ["OPENAI_BASE_URL"], "api_key_env": "OPENAI_API_KEY"}


def hi(**usage):
    choice = {"delta": {"content": "Hi"}, "finish_reason": "stop"}
    return [{"choices": [choice], "usage": {"prompt_tokens": 1_000, "completion_tokens": 1_000, **usage}}]


@pytest.mark.parametrize(
    ("answer", "reason", "told"),
    [
        ((400, [{"error": {"message": "Please pass a valid API key"}}]), "paused", "valid API key"),
        ((403, [{"error": {"message": f"Consumer {KEY} is suspended"}}]), "paused", "Consumer [key] is"),
        ((200, {"error": "Unexpected endpoint or method."}), "paused", "Unexpected endpoint"),
        ((422, {"error": "No such input"}), "invalid_request", "No such input"),
        ((400, {"error": {"error": "Bad Request", "message": "No such input"}}), "invalid_request", "No such input"),
        ((400, litellm("`max_tokens` must be greater than `thinking.budget_tokens`")), "invalid_request", "budget"),
        ((400, {"detail": "No such input"}), "invalid_request", "No such input"),
        ([{"error": {"code": 400, "message": "No such input"}}], "invalid_request", "No such input"),
        ([{"error": {"code": "bio_policy", "message": "No."}}], "refused", "declined"),
        ((400, litellm("No.", provider_specific_fields={"code": "content_filter"})), "refused", "declined"),
        ((422, litellm("Budget has been exceeded!", type="budget_exceeded")), "paused", "Budget"),
        ((429, litellm("No deployments available - crossed budget")), "paused", "crossed budget"),
        ((400, litellm("No connected db.", type="no_db_connection")), "paused", "No connected db"),
        ((500, litellm("tools param requires --jinja flag")), "paused", "--jinja"),
        ((500, litellm("image input is not supported - hint: you may need the mmproj")), "paused", "mmproj"),
        ((407, ""), "paused", "407"),
        ((400, "<html><title>Sent to HTTPS port</title></html>"), "paused", "a web page, 'Sent to HTTPS port'"),
    ],
)
def test_an_error_is_read_in_any_shape(answer_with, solve, answer, reason, told):
    bodies = answer_with(answer)
    result = solve(check=SHORT, model="openai:own")
    assert (result.reason, told in result.detail, len(bodies)) == (reason, True, 1), result.detail


@pytest.mark.parametrize(
    "answer",
    [
        (413, "<title>Too Large</title>"),
        (400, [{"error": {"message": "The input token count (34000) exceeds the maximum number of tokens allowed"}}]),
    ],
)
def test_a_request_too_large_for_a_proxy_or_for_gemini_goes_to_the_next_model(answer_with, solve, answer):
    bodies = answer_with(answer, hi())
    assert solve(check=SHORT, model=["openai:near", "openai:far"]).answer == "Hi"
    assert [body["model"] for body in bodies] == ["near", "far"]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_reply_is_taken_from_a_server_that_does_not_stream(answer_with, solve, provider):
    [chat] = hi()
    chat["choices"] = [{"message": {"content": "Hi"}, "finish_reason": "stop"}]
    claude = {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "usage": {"output_tokens": 1_000}}
    answer_with((200, chat if provider == "openai" else claude))
    result = solve(check=SHORT, model=own(provider))
    assert (result.answer, result.usage.output_tokens) == ("Hi", 1_000)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    "garbled",
    [(200, bytearray(b'{"text": "caf\xe9"}')), b'event: message\ndata: {"text": "caf\xe9"}\n\n'],
    ids=["whole", "stream"],
)
def test_a_reply_that_is_not_utf8_counts_as_broken_off(answer_with, solve, monkeypatch, provider, garbled):
    monkeypatch.setenv("REDRAFT_OUTAGE_SECONDS", "0")
    answer_with(garbled)
    result = solve(check=SHORT, model=own(provider))
    assert (result.reason, "'utf-8' codec" in result.detail) == ("paused", True)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_stream_that_is_called_json_is_read_as_it_comes(answer_with, solve, provider):
    claude = events_of({"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"})
    events = hi() if provider == "openai" else claude
    answer_with((200, "".join(f"event: message\ndata: {json.dumps(event)}\n\n" for event in events).encode()))
    assert solve(check=SHORT, model=own(provider), timeout=20).answer == "Hi"


@pytest.mark.parametrize("error", ["Unexpected endpoint", {"type": "not_found_error", "message": "No endpoint"}])
def test_an_error_under_a_200_is_an_error_from_claude_too(answer_with, solve, error):
    answer_with((200, {"error": error}))
    result = solve(check=SHORT, model=own("anthropic"))
    assert (result.reason, "endpoint" in result.detail) == ("paused", True)


def test_a_sign_in_page_is_an_error_to_the_doctor(answer_with):
    answer_with((200, "<p>Sign in"))
    ran = redraft("doctor", "--live", "--model", "openai:own")
    assert (ran.returncode, "a web page came" in ran.stdout) == (2, True)


@pytest.mark.parametrize(
    ("rate", "left", "limit"), [(20_000, 20_000, 10_000), (20_000, 18_800, 10_000), (40_000, 500, 32_768)]
)
def test_a_reply_limit_beyond_a_gateways_tokens_a_minute_is_lowered(answer_with, solve, rate, left, limit):
    said = f"Limit type: tokens. Current limit: {rate}, Remaining: {left}. Limit resets at: 2026-12-31 23:29:53 UTC"
    bodies = answer_with((429, litellm(said)), hi())
    assert solve(check=SHORT, model="openai:own", max_output_tokens=32_768).answer == "Hi"
    assert bodies[1]["max_tokens"] == limit


def test_a_limit_on_parallel_calls_is_not_waited_out_for_a_minute():
    said = "Limit type: max_parallel_requests. Current limit: 2, Remaining: 0."
    error = classify("m", 429, "", said, {"retry-after": "60"})
    assert (type(error), error.retry_after) == (Throttled, None)


@pytest.mark.parametrize(
    ("model", "reported", "booked"),
    [
        ("own", 0.006, 0.006),
        ("own", 0.001, 0.002),
        ("own", {"total": 1}, 0.002),
        ("new", 0.006, 0.006),
        ("new", 0, None),
    ],
)
def test_a_gateways_cost_counts_where_it_is_higher(answer_with, solve, monkeypatch, model, reported, booked):
    monkeypatch.setenv("REDRAFT_PRICES", '{"openai:own": {"input": 1, "output": 1}}')
    answer_with(hi(cost=reported))
    assert solve(check=SHORT, model=f"openai:{model}").cost_usd == booked


@pytest.mark.parametrize(
    ("named", "served", "booked"),
    [("gpt-4o-mini", "gpt-4o-2024-11-20", 0.0125), ("gpt-4o", "gpt-4o-mini", 0.0125), ("own", "gpt-4o", 0.002)],
)
def test_a_dearer_model_that_answers_is_booked(answer_with, solve, monkeypatch, named, served, booked):
    monkeypatch.setenv("REDRAFT_PRICES", '{"openai:own": {"input": 1, "output": 1}}')
    answer_with([{"model": served}, *hi()])
    assert solve(check=SHORT, model=f"openai:{named}").cost_usd == booked


def test_a_batchs_cap_then_reserves_for_the_dearer_model_and_a_jobs_does_not(answer_with):
    bodies = answer_with([{"model": "gpt-4o"}, *hi()], hi())
    with Client(model="openai:gpt-4o-mini") as client:
        client.set_budget("b", 0.015)
        result = client.run("t", check={"type": "text", "min_chars": 9}, batch="b")
        assert (result.reason, result.cost_usd, len(bodies)) == ("paused", 0.0125, 1)
        assert client.run("t", check=SHORT, max_usd=0.002).status == "passed"


@pytest.mark.parametrize(("said", "is_billed"), [("Overloaded", False), ("litellm.InternalServerError", True)])
def test_output_before_a_gateways_own_error_is_paid_for(serve, solve, said, is_billed):
    serve([Error(500, said, in_stream=True, after="Good day, "), "Hi"])
    result = solve(check=SHORT, model="anthropic:claude-haiku-5-5")
    assert [bool(step.cost_usd) for step in trace(result.job_id) if step.fault] == [is_billed]


def test_the_scripted_server_does_not_seem_to_cut_a_table_of_figures(serve, solve):
    serve(["Hi"])
    assert (
        solve(check=SHORT, sources={"table": {"text": "1,2,3\n" * 2_000}}, model="openai:scripted").status == "passed"
    )


FROM_OLLAMA = {"system_fingerprint": "fp_ollama"}
OLLAMA = {
    "/v1/models": {"data": [{"id": name, "owned_by": "library"} for name in ("own:latest", "other:8b")]},
    "/api/ps": {"models": [{"name": "own:latest", "context_length": 2_048}]},
}


@pytest.mark.parametrize(("words", "read", "is_cut"), [(9, 2_048, True), (3_000, 815, True), (1_900, 2_047, False)])
def test_a_prompt_that_ollama_cut_is_no_answer(answer_with, solve, words, read, is_cut):
    answer_with([FROM_OLLAMA, *hi(prompt_tokens=read)], pages=OLLAMA)
    result = solve("word " * words, check=SHORT, model="openai:own")
    assert (result.status, "cut the prompt" in str(result.detail)) == ("failed" if is_cut else "passed", is_cut)


@pytest.mark.parametrize(("host", "is_hosted"), [("ours.openai", True), ("gpu.westeurope.cloudapp", False)])
def test_a_machine_rented_from_azure_is_ones_own(host, is_hosted):
    model = ModelSpec(name="openai:own", base_url=f"https://{host}.azure.com/v1")
    assert providers.unconnected(model).is_hosted == is_hosted


def test_ollama_gets_files_that_fit_its_window(answer_with, solve):
    bodies = answer_with(hi(), pages=OLLAMA)
    folder = write("notes", {"long.txt": "note\n" * 900})
    solve("Sum up long.txt", workspace=folder, answer="text", check=SHORT, model="openai:own")
    assert bodies[0]["messages"][1]["content"].count("note\n") < 500


def test_ollama_must_write_fields_that_may_be_null(answer_with, solve):
    bodies = answer_with(hi(), pages=OLLAMA)
    schema = {"type": "object", "properties": {"phone": {"type": ["string", "null"]}}}
    solve(check={"type": "schema", "schema": schema}, model="openai:own", max_attempts=1)
    assert bodies[0]["response_format"]["json_schema"]["schema"]["required"] == ["phone"]


@pytest.mark.parametrize("tokens", [["0"] * 30, ["a", " cat", " and"] * 500])
def test_a_reply_that_repeats_itself_on_ollama_spends_an_attempt(answer_with, solve, tokens):
    events = [FROM_OLLAMA | {"choices": [{"delta": {"content": token}}]} for token in tokens]
    bodies = answer_with(events, pages=OLLAMA)
    result = solve(check=SHORT, model="openai:own", max_attempts=1)
    assert (result.status, "kept repeating itself" in result.detail, len(bodies)) == ("unresolved", True, 1)


def test_ollama_may_write_a_table_of_zeros_and_read_a_script_with_vowel_signs(answer_with, solve):
    events = [FROM_OLLAMA | {"choices": [{"delta": {"content": token}}]} for token in ["0", ","] * 300]
    answer_with([*events, *hi(prompt_tokens=500)], pages=OLLAMA)
    assert solve("किताबें " * 300, check={"type": "text", "required": "0"}, model="openai:own").status == "passed"


@pytest.mark.parametrize(
    "answer",
    [
        (503, litellm("The authentication database is temporarily unreachable.", type="no_db_connection")),
        (400, json.dumps({"error": {"message": "The prompt is too long"}})),
    ],
)
def test_what_only_looks_like_a_wrong_set_up_pauses_nothing(answer_with, solve, answer):
    answer_with(answer, hi())
    assert solve(check=SHORT, model=["openai:near", "openai:far"]).answer == "Hi"


@pytest.mark.parametrize(
    ("said", "settings", "status"),
    [
        ("Failed to parse input at pos 2: <tool_call>", {"temperature": 0}, "unresolved"),
        (
            "The model produced output that does not match the expected peg-native format",
            {"extra": {"seed": 2}},
            "unresolved",
        ),
        ("Failed to parse input at pos 2: <tool_call>", {"temperature": 0.7}, "passed"),
        ("Failed to parse input at pos 2: <tool_call>It requires --force", {"temperature": 0.7}, "passed"),
        ("Compute error.", {"temperature": 0}, "passed"),
    ],
)
def test_a_reply_that_llama_cpp_could_never_parse_spends_an_attempt(answer_with, solve, said, settings, status):
    answer_with([{"choices": [{"delta": {"content": "Hi"}}]}, {"error": {"code": 500, "message": said}}], hi())
    result = solve(check=SHORT, model={"name": "openai:own", **settings}, max_attempts=1)
    assert result.status == status
    assert ("could not parse the reply" in str(result.signal.findings)) == (status == "unresolved")


def test_a_reply_that_its_server_could_not_parse_has_a_cost(answer_with, solve, monkeypatch):
    monkeypatch.setenv("REDRAFT_PRICES", '{"openai:own": {"input": 0, "output": 1000}}')
    answer_with([{"choices": [{"delta": {"content": "Hi"}}]}, {"error": {"message": "Failed to parse input at pos 2"}}])
    result = solve(check=SHORT, model={"name": "openai:own", "temperature": 0}, max_attempts=1)
    assert (result.status, float(result.cost_usd)) == ("unresolved", 0.001)


def test_llama_cpp_gets_a_tools_patterns_in_words():
    def tool(**said):
        fields = {"pattern": {"anyOf": [{"type": "string", **said}, {"type": "null"}]}}
        fields["rule"] = {"const": {"type": "glob", "pattern": "*.py"}}
        return ToolSpec(name="find", description="Finds.", parameters={"type": "object", "properties": fields})

    spec, given = ModelSpec(name="openai:own"), tool(description="A code.", pattern=r"\d+")
    assert Dialect(spec, is_llama_cpp=True).function(given) == tool(description=r"A code. Must match \d+").model_dump()
    assert Dialect(spec).function(given) == tool(description="A code.", pattern=r"\d+").model_dump()


def test_a_judges_reply_that_cannot_be_parsed_is_not_called_cut_off(answer_with, solve):
    answer_with(hi(), [{"error": {"code": 500, "message": "Failed to parse input at pos 2: {"}}])
    result = solve(check={"type": "judge", "rubric": "Kind."}, model={"name": "openai:own", "temperature": 0})
    assert result.status == "failed"
    assert "the judge's server could not parse its reply" in result.detail


def test_a_filter_that_gives_its_cause_is_a_refusal(serve, solve):
    server = serve([Reply("", stop_reason="content_filter: RECITATION")])
    assert (solve(check=SHORT, model="openai:scripted").reason, len(server.calls)) == ("refused", 1)


def test_a_field_named_for_billing_is_no_state_of_the_account(serve, solve):
    serve([Error(400, "invalid JSON schema for response_format: /billing_address"), '{"billing_address": "a"}'])
    schema = {"type": "object", "properties": {"billing_address": {"type": "string"}}, "required": ["billing_address"]}
    assert solve(check={"type": "schema", "schema": schema}, model="openai:scripted").status == "passed"


def response(*output):
    return [{"type": "response.completed", "response": {"status": "completed", "output": output}}]


def message(text, phase):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def test_commentary_goes_back_as_such_and_is_no_part_of_the_answer(answer_with, solve):
    call = {"type": "function_call", "call_id": "a", "name": "run_python", "arguments": "{}"}
    bodies = answer_with(
        response(message("I will look.", "commentary"), call),
        response(message("Now I know.", "commentary"), message("Hi", "final_answer")),
    )
    assert solve(check=SHORT, model="openai:gpt-5.6", tools="run_python").answer == "Hi"
    assert [item["phase"] for item in bodies[1]["input"] if item.get("role") == "assistant"] == ["commentary"]


@pytest.mark.parametrize(
    ("code", "kind", "is_throttled"),
    [
        ("server_error", "transient", False),
        ("rate_limit_exceeded", "transient", True),
        ("context_length_exceeded", "incomplete", False),
        ("data_residency_mismatch", "account", False),
        ("image_too_large", "job", False),
    ],
)
def test_an_error_inside_a_stream_is_classed_by_its_code(answer_with, solve, code, kind, is_throttled):
    failed = {"status": "failed", "error": {"code": code, "message": "No."}}
    answer_with([{"type": "response.failed", "response": failed}], response(message("Hi", None)))
    result = solve(check=SHORT, model=["openai:gpt-5.6", "openai:gpt-6"], tools="run_python")
    [fault] = [step.fault for step in trace(result.job_id) if step.fault]
    assert (fault.kind, fault.is_throttled) == (kind, is_throttled)


def test_a_server_that_was_still_loading_its_model_is_asked_again_for_its_window(answer_with):
    answer_with(pages=(pages := {"/v1/models": (503, {"error": {"message": "Loading model"}})}))
    model = providers.ConnectedModels()["openai:own"]
    assert model.context_tokens == 6_000
    pages["/v1/models"] = {"data": [{"id": "own", "meta": {"n_ctx": 2_000}}]}
    assert model.context_tokens == 750


def test_cached_tokens_beyond_the_prompts_never_lower_the_cost(answer_with, solve):
    answer_with(hi(prompt_tokens_details={"cached_tokens": 20_000}))
    assert solve(check=SHORT, model="openai:gpt-4o").cost_usd == 0.035
