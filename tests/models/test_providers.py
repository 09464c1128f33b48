"""Each provider as its documentation and its SDK describe it, and the settings that a model is called with."""

import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import pytest

import redraft as package
from redraft import Client, Job, RedraftError
from redraft.models import prices, probes, providers
from redraft.models.base import ModelReply, Request
from redraft.models.limits import Limits
from redraft.schemas.deadline import Deadline
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.result import Usage
from redraft.schemas.step import Prompt
from redraft.testing import Error, Reply, ScriptedServer, ToolUse
from tests.helpers import SHORT, Gate, json_lines, redraft, trace, write, write_jobs
from tests.services import until

MILLION = Reply("Hi", input_tokens=999_995, output_tokens=1)


@package.tool
def door_code(door: str) -> str:
    """Gives a door's code."""
    return "7391"


@pytest.fixture
def clouds(serve, monkeypatch):
    """Every cloud's address is ours, and has a key, so that no SDK looks for one elsewhere."""

    def clouds(script):
        server = serve(script)
        key = server.env["OPENAI_API_KEY"]
        variables = {
            "ANTHROPIC_BEDROCK_BASE_URL": server.url,
            "AWS_BEARER_TOKEN_BEDROCK": key,
            "AWS_REGION": "us-east-1",
        }
        variables |= {"AZURE_OPENAI_ENDPOINT": server.url, "AZURE_OPENAI_API_KEY": key, "TOKEN": key}
        variables |= {"ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/v1", "ANTHROPIC_VERTEX_PROJECT_ID": "p"}
        for name, value in (variables | {"CLOUD_ML_REGION": "global"}).items():
            monkeypatch.setenv(name, value)
        return server

    return clouds


def test_a_ladder_goes_from_one_server_to_another_and_stores_no_key(serve, solve, monkeypatch):
    with ScriptedServer(["Too long"]) as local:
        cloud = serve(["Hi"])
        monkeypatch.setenv("OPENAI_API_KEY", "not-this-one")
        monkeypatch.setenv("LOCAL_KEY", key := local.env["OPENAI_API_KEY"])
        first = {"name": "openai:qwen3", "base_url": f"{local.url}/v1", "api_key_env": "LOCAL_KEY", "temperature": 0}
        first |= {"extra": {"top_k": 20}, "headers": {"X-Team": "a", "X-Gateway-Auth": "Bearer ${LOCAL_KEY}"}}
        result = solve(
            check=SHORT, system="Speak Dutch.", model=[first, {"name": "anthropic:scripted", "effort": "low"}]
        )
    [draft], [_, repair] = local.calls, cloud.calls
    assert (draft.body["temperature"], draft.body["top_k"], draft.headers["x-gateway-auth"]) == (0, 20, f"Bearer {key}")
    assert (repair.body["output_config"], repair.body["system"].endswith("Speak Dutch.")) == ({"effort": "low"}, True)
    assert [step.model for step in trace(result.job_id) if step.model][:2] == ["openai:qwen3", "anthropic:scripted"]
    with closing(sqlite3.connect(next(write(".", {}).glob(".redraft/*.db")))) as db:
        assert key not in "".join(db.iterdump())


def test_jobs_that_name_one_model_keep_their_own_settings(serve):
    server = serve(lambda _: "Hi")
    with Client() as client:
        models = [{"name": "openai:a", "temperature": number} for number in (0, 1)]
        list(client.map(Job(task=f"At {model['temperature']}.", check=SHORT, model=model) for model in models))
    assert all(f"At {call.body['temperature']:g}." in call.prompt for call in server.calls)


def test_settings_that_only_python_takes_for_equal_are_kept_apart(serve):
    server = serve(lambda _: "Hi")
    with Client() as client:
        for value in (values := [1, True, {"a": 0, "b": 0}, {"b": 0, "a": 0}]):
            client.run("t", check=SHORT, model={"name": "openai:a", "extra": {"seed": value}})
    assert json.dumps([call.body["seed"] for call in server.calls]) == json.dumps(values)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"name": "anthropic:a", "temperature": 0}, "anthropic:a takes no `temperature`"),
        ({"name": "local:a", "base_url": "http://127.0.0.1:9"}, "takes no `base_url`"),
        ({"name": "openai:a", "temprature": 0}, "did you mean 'temperature'"),
        ({"name": "openai:a", "api_key_env": "sk-abc123"}, "never the key itself"),
        ({"name": "openai:a", "api_key_env": "UNSET"}, "needs UNSET to be set"),
        ({"name": "openai:a", "headers": {"Authorization": "Bearer abc"}}, "would be stored"),
        ({"name": "openai:a", "headers": {"X-A": "a\r\nX-B: b"}}, "one line of ASCII"),
        ({"name": "openai:a", "base_url": "http://me:abc@127.0.0.1:9"}, "would be stored"),
        ({"name": "openai:a", "extra": {"api_key": "sk-1"}}, "api_key would be stored"),
        ({"name": "openai:a", "extra": {"max_tokens": 9}}, "cannot set 'max_tokens'"),
        ({"name": "openai:a", "base_url": "{{ x }}"}, "never chooses"),
        ({"name": "openai:a", "headers": {"X-A": "{{ x }}"}}, "never chooses"),
    ],
)
@pytest.mark.parametrize("place", ["model", "judge", "agent"])
def test_an_unsound_model_is_refused_wherever_it_stands(serve, model, cause, place):
    server = serve([])
    fields = {
        "model": {"check": SHORT, "model": ["openai:b", model]},
        "judge": {"check": {"type": "judge", "rubric": "Good.", "model": model}},
        "agent": {"check": SHORT, "agents": {"a": {"instructions": "Do.", "check": SHORT, "model": model}}},
    }
    with pytest.raises(RedraftError, match=cause):
        package.run("Say hi.", rows=[{"x": "http://127.0.0.1:9"}], **fields[place])
    assert not server.calls


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("bedrock:us.anthropic.claude-sonnet-5-6-v1:0", "/invoke-with-response-stream"),
        ({"name": "vertex:claude-sonnet-5-6", "api_key_env": "TOKEN"}, ":streamRawPredict"),
        ("azure:my-gpt-5", "/openai/deployments/my-gpt-5/chat/completions"),
        ("azure:my-gpt-5.6", "/openai/responses"),
        ("openai:gpt-5.6", "/v1/responses"),
        ("openai:gateway/gpt-5.6", "/v1/responses"),
        ("openai:gemini-3-pro", "/v1/chat/completions"),
        ("openai:deepseek-reasoner", "/v1/chat/completions"),
        ("openai:mistral-large", "/v1/chat/completions"),
    ],
    ids=str,
)
def test_a_tool_turn_works_with_every_provider(clouds, solve, model, path):
    thinking = None if "claude" in str(model) else "Hm, a door."
    server = clouds([Reply(tools=[ToolUse("door_code", {"door": "a"})], thinking=thinking), "7391"])
    result = solve(check=SHORT, tools="door_code", model=model)
    assert (result.status, result.answer, result.attempts) == ("passed", "7391", 1), result.detail
    assert [call.path.endswith(path) for call in server.calls] == [True, True]
    assert "7391" in server.calls[1].prompt
    assert ("encrypted_content" in json.dumps(server.calls[1].body.get("input"))) == path.endswith("responses")


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ("anthropic:claude-sonnet-5-6", 2),
        ({"name": "anthropic:claude-sonnet-5-6", "extra": {"inference_geo": "us"}}, 2.2),
        ("bedrock:global.anthropic.claude-sonnet-5-6", 2),
        ("bedrock:eu.anthropic.claude-sonnet-5-6-v1:0", 2.2),
        ({"name": "vertex:claude-sonnet-5-6@20261001", "api_key_env": "TOKEN"}, 2),
    ],
    ids=str,
)
def test_a_region_costs_a_tenth_more(clouds, solve, model, usd):
    clouds([MILLION])
    assert solve(check=SHORT, model=model).cost_usd == usd


@pytest.mark.parametrize(
    ("name", "usd"), [("opus-4-1@20250805", 15), ("opus-4-1", 15), ("opus-4", 15), ("opus-4-7", 5.5)]
)
def test_a_region_costs_no_more_for_an_early_model(clouds, solve, monkeypatch, name, usd):
    clouds([MILLION])
    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    assert solve(check=SHORT, model={"name": f"vertex:claude-{name}", "api_key_env": "TOKEN"}).cost_usd == usd


def test_a_cache_read_of_the_newest_models_costs_a_twentieth():
    assert prices.cost("anthropic:claude-opus-5-6", Usage(input_tokens=10**6, cache_read_tokens=10**6)) * 20 == 4


@pytest.mark.parametrize("model", ["anthropic:claude-opus-5-6", "openai:gpt-4.1"])
def test_a_space_after_the_provider_changes_neither_price_nor_window(model):
    spaced, usage = model.replace(":", ": "), Usage(input_tokens=1_000)
    assert prices.cost(spaced, usage) == prices.cost(model, usage) > 0
    assert prices.context_window(spaced) == prices.context_window(model)


def test_openai_writes_to_its_cache_only_at_our_breakpoints(serve, solve):
    server = serve(["Too long", "Hi"])
    solve("Say hi. " * 400, check=SHORT, model="openai:gpt-5.6")
    assert {call.body["prompt_cache_options"]["mode"] for call in server.calls} == {"explicit"}
    assert ["prompt_cache_breakpoint" in str(call.body) for call in server.calls] == [False, True, True]


def test_openais_schema_stays_strict_with_the_way_to_give_up(serve, solve):
    server = serve(['{"a": 1, "give_up": null}'])
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
    result = solve(check={"type": "schema", "schema": schema}, sources={"s": {"text": "1"}}, model="openai:gpt-5")
    assert (result.answer, server.calls[0].body["response_format"]["json_schema"]["strict"]) == ({"a": 1}, True)


def test_a_missing_workspace_header_pauses_the_batch_until_it_is_set(serve, monkeypatch):
    missing = Error(400, "anthropic-workspace-id is required when authenticating with an identity-linked API key")
    serve(lambda call: "Hi" if call.headers.get("anthropic-workspace-id") == "wrkspc_1" else missing)
    with Client() as client:
        paused = client.run("Say hi.", check=SHORT, batch="b")
    assert (paused.status, paused.reason) == ("waiting", "paused")
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    with Client() as client:
        client.resume("b")
        assert client.get(paused.job_id).wait(60).status == "passed"


def test_a_setting_that_the_server_does_not_take_pauses_the_batch(serve, solve):
    serve([])
    result = solve(check=SHORT, model={"name": "openai:a", "extra": {"mirostat": 1}})
    assert (result.reason, "mirostat" in result.detail) == ("paused", True)


def test_a_refusal_moves_on_to_the_next_model_and_spends_no_attempt(serve, solve):
    server = serve(lambda call: "Hi" if call.model == "scripted-b" else Reply(stop_reason="refusal"))
    result = solve(check=SHORT, model=["anthropic:scripted-a", "anthropic:scripted-a", "anthropic:scripted-b"])
    assert (result.status, result.attempts, len(server.calls)) == ("passed", 1, 2)
    assert solve(check=SHORT, model=["anthropic:scripted-a", "openai:scripted-c"]).reason == "refused"


def test_a_reply_limit_that_the_server_refuses_is_lowered_once_for_all_jobs(serve):
    server = serve(lambda _: "Hi")
    with Client(model="openai:gpt-4o") as client:
        first, second = (client.run("Say hi.", check=SHORT) for _ in range(2))
    assert [call.body["max_tokens"] for call in server.calls] == [16_384, 16_384]
    assert [sum(bool(step.fault) for step in trace(result.job_id)) for result in (first, second)] == [1, 0]


@pytest.mark.parametrize(
    ("refusal", "lower"),
    [
        ("max_tokens: 32768 > 8192, which is the maximum allowed number of output tokens for claude-x-20241022", 8192),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("This model's maximum context length is 8192 tokens and your request has 192 input tokens", 8000),
        (
            "maximum context length is 4096 tokens. You requested 32864 (96 in the messages, 32768 in the completion)",
            4000,
        ),
        ("input length and `max_tokens` exceed context limit: 190000 + 32768 > 200000", 10_000),
        ("Request too large on tokens per min (TPM): Limit 30000, Requested 33768.", 29_000),
        ("max_tokens is too large", 8192),
        ("The maximum tokens you requested exceeds the model limit of 4096.", 4096),
        ('400 {"message": "max_tokens is too large"}', 8192),
        ("`inputs` tokens + `max_new_tokens` must be <= 32769. Given: 769 `inputs` tokens and 32768", 32_000),
        ("maximum context length is 32768 tokens. You requested 32768 output tokens and have 609 characters", 16_384),
        ("maximum context length is 40960 tokens. 32768 output tokens and at least 8193 input tokens", 16_384),
        ("prompt is too long: 250000 tokens > 200000 maximum", None),
        ("This model's maximum context length is 8192 tokens and your request has 8100 input tokens", None),
    ],
)
def test_the_limit_is_read_from_the_refusal(refusal, lower):
    assert Limits().lowered(f"a answered 400: {refusal}", 32_768) == lower


def test_a_lowered_reply_limit_does_not_pass_to_another_server_with_that_models_name(serve, solve):
    small, large = serve([Error(400, "max_tokens must be at most 1000"), "Far too long"]), serve(["Hi"])
    ladder = [{"name": "openai:own", "base_url": f"{server.url}/v1"} for server in (small, large)]
    assert solve(check=SHORT, model=ladder, reflect="resample").status == "passed"
    assert [call.body["max_tokens"] for call in (*small.calls, *large.calls)] == [32_768, 1_000, 32_768]


def test_jobs_with_settings_of_their_own_do_not_each_leave_a_connection_open(serve, monkeypatch):
    monkeypatch.setattr(providers, "SPARE_MODELS", 0)
    serve([])
    models = providers.ConnectedModels(jobs_at_once=2)
    first, second, third = (ModelSpec(name="openai:own", extra={"user": user}) for user in "abc")
    clients = [models[spec].client for spec in (first, second, first, third)]
    assert [client.is_closed() for client in clients] == [False, True, False, False]


def test_a_model_that_is_dropped_during_its_call_keeps_its_connection_until_that_ends(serve, exits):
    serve(gate := Gate("Hi"))
    models, clients = providers.ConnectedModels(), []

    def ask(user):
        model, reply = models[ModelSpec(name="openai:own", extra={"user": str(user)})], ModelReply()
        clients.append(model.client)
        model.complete(Request(Prompt(system="", user="Say hi."), 16, 60, "act", 1, Deadline()), reply)
        return reply.text

    count = providers.SPARE_MODELS + 3
    pool = exits.enter_context(ThreadPoolExecutor(count))
    exits.callback(gate.open)
    replies = pool.map(ask, range(count))
    for _ in range(count):
        gate.wait_for_caller()
    assert not any(client.is_closed() for client in clients)
    gate.open()
    assert list(replies) == ["Hi"] * count
    assert sum(client.is_closed() for client in clients) == 2


def test_a_long_prompt_gets_the_reply_limit_that_the_server_says_is_left(serve, solve):
    refusal = Error(400, "maximum context length is 32768 tokens and your request has 22000 input tokens")
    server = serve(lambda call: refusal if call.body["max_tokens"] > 10_768 else "Hi")
    assert solve("yesterday " * 10_000, check=SHORT, model="openai:own").status == "passed"
    assert server.calls[-1].body["max_tokens"] == 10_768


def test_a_prompt_that_the_server_cut_is_no_answer(serve, solve):
    serve([Reply("Hi", input_tokens=2_050), Reply("Hi", input_tokens=6_100)])
    job = {"task": "Count these. " + "apple " * 6_000, "check": SHORT, "model": "openai:llama"}
    result = solve(**job)
    assert (result.status, "cut the prompt: it read 2,050" in result.detail) == ("failed", True)
    assert solve(**job).status == "passed"


def test_a_prompt_whose_signs_join_its_words_is_not_taken_for_cut(serve, solve):
    serve([Reply("Hi", input_tokens=2_400)])
    assert solve("Count the answers: " + ",Y,N" * 1_100, check=SHORT, model="openai:llama").status == "passed"


def test_a_probe_leaves_room_beside_a_budget_for_thinking():
    model = providers.unconnected(ModelSpec(name="anthropic:scripted", extra={"thinking": {"budget_tokens": 2_048}}))
    model.complete = Mock()
    probes.ModelProbe("text", model, {}).ask("Say hello.", max_tokens=16)
    assert model.complete.call_args.args[0].max_tokens == 2_048 + 16


def test_a_models_context_comes_from_its_settings_or_a_table(serve, solve):
    server = serve(lambda _: "Hi")
    folder = write("notes", notes := {f"{number}.txt": f"note {number}\n" * 900 for number in range(8)})
    for model in ("openai:unheard-of", "openai:gpt-4.1", {"name": "openai:gpt-4.1", "context_tokens": 500}):
        solve(f"Sum up {' '.join(notes)}", workspace=folder, answer="text", check=SHORT, model=model)
    unknown, listed, stated = (len(call.prompt) for call in server.calls)
    assert stated < 3_000 < unknown < 25_000 < 50_000 < listed


@pytest.mark.parametrize(
    ("listed", "is_told_how"),
    [({"owned_by": "llamacpp", "meta": {"n_ctx": 2_000}}, True), ({"owned_by": "vllm", "max_model_len": 2_000}, False)],
)
def test_a_servers_list_of_models_tells_the_window_and_whether_to_explain_tools(serve, solve, listed, is_told_how):
    server = serve(lambda _: "Hi")
    server.models.append({"id": "own", **listed})
    folder = write("notes", {"long.txt": "note\n" * 2_000})
    solve("Sum up long.txt", workspace=folder, answer="text", check=SHORT, model="openai:own", tools="run_python")
    [call] = server.calls
    assert 100 < call.prompt.count("note\n") < 500
    assert ("To call a tool" in call.body["messages"][0]["content"]) == is_told_how


@pytest.mark.parametrize(("owner", "required"), [("llamacpp", ["city", "email"]), ("vllm", ["city"])])
def test_llama_cpp_is_made_to_write_each_field_that_may_be_null(serve, solve, owner, required):
    server = serve(['{"email": null, "city": "Porto"}'])
    server.models.append({"id": "own", "owned_by": owner})
    fields = {"email": {"type": ["string", "null"]}, "phone": {"type": "string"}, "city": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": ["city"]}
    solve(check={"type": "schema", "schema": schema}, sources={"s": {"text": "Porto"}}, model="openai:own")
    assert server.calls[0].body["response_format"]["json_schema"]["schema"]["required"] == required


def test_limits_are_learnt_from_headers_and_kept_apart(serve):
    limits = {"input-tokens": (10**9, 10**9), "output-tokens": (60_000, 100)}
    headers = {
        f"anthropic-ratelimit-{kind}-{name}": str(number)
        for kind, pair in limits.items()
        for name, number in zip(("limit", "remaining"), pair, strict=True)
    }
    serve(lambda _: Reply("Hi", output_tokens=30_000, headers=headers))
    with Client() as client:
        assert [client.run("Say hi.", check=SHORT).status for _ in range(2)] == ["passed"] * 2
        handle = client.submit(Job(task="Say hi.", check=SHORT))
        until(lambda: "is at its rate limit" in (handle.result().detail or ""))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("PRICES", '{"openai:own": {"input": 1}}', "`output` is missing"), ("HOME", "~nobody-here/x", "~nobody-here/x")],
)
def test_a_wrong_setting_is_named_with_its_cause(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"REDRAFT_{name}", value)
    with pytest.raises(RedraftError, match=f"REDRAFT_{name}: {cause}"):
        Client()


def test_the_dry_run_goes_by_earlier_runs(serve):
    serve(lambda _: MILLION)
    write_jobs(*({"task": f"Say {n}.", "check": SHORT, "model": "anthropic:claude-sonnet-5-6"} for n in range(10)))
    guess = json.loads(redraft("run", "jobs.jsonl", "--dry-run", "--json").stdout)
    assert guess["cost_usd_low"] < guess["cost_usd_likely"] < guess["cost_usd_high"]
    redraft("run", "jobs.jsonl", "--limit", "2")
    assert "Likely cost: $20.00, going by 2 earlier jobs" in redraft("run", "jobs.jsonl", "--dry-run").stdout


def test_the_dry_run_counts_a_job_that_was_retried_with_another_model(serve):
    serve(lambda call: replace(MILLION, text="Far too long. " * 50) if "Say 0" in call.prompt else MILLION)
    fields = {"check": SHORT, "model": "anthropic:claude-sonnet-5-6", "max_attempts": 1}
    write_jobs(*({"task": f"Say {n}.", **fields} for n in range(10)))
    redraft("run", "jobs.jsonl", "--limit", "2")
    redraft("retry", "jobs", "--model", "anthropic:claude-haiku-5-5")
    preview = json.loads(redraft("run", "jobs.jsonl", "--dry-run", "--json").stdout)
    assert (preview["earlier_jobs"], preview["cost_usd_likely"] > 20) == (2, True)


@pytest.mark.parametrize(("tokens", "told"), [(5, "stopped by itself"), (500, "may be ignored")])
def test_the_doctor_blames_no_server_for_a_short_reply(serve, tokens, told):
    serve(lambda _: Reply("1, 2", output_tokens=tokens))
    assert told in json_lines(redraft("doctor", "--live", "--json").stdout)[-2]["detail"]


def test_the_doctor_says_what_works_and_what_it_cost(serve):
    serve([MILLION, "Five.", ToolUse("get_code", {"door": "cellar"}), "7391", Reply("1, 2", stop_reason="max_tokens")])
    ran = redraft("doctor", "--live", "--json", "--model", '{"name": "anthropic:claude-sonnet-5-6", "effort": "low"}')
    *calls, cost = json_lines(ran.stdout)[-5:]
    assert [remark["status"] for remark in calls] == ["ok", "warning", "ok", "ok"]
    assert (ran.returncode, cost["detail"]) == (0, "anthropic:claude-sonnet-5-6: $2.00")


def test_azures_token_is_read_as_a_key_is(clouds, solve, monkeypatch):
    token = clouds(["Hi"]).env["OPENAI_API_KEY"]
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", f"“{token}”")
    with pytest.raises(RedraftError, match="AZURE_OPENAI_AD_TOKEN holds a character"):
        solve(check=SHORT, model="azure:gpt-4o")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", f"{token}\r")
    assert solve(check=SHORT, model="azure:gpt-4o").answer == "Hi"


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_an_empty_address_is_refused_and_not_waited_for(serve, monkeypatch, provider):
    serve([])
    monkeypatch.setenv(variable := f"{provider.upper()}_BASE_URL", "")
    with Client() as client, pytest.raises(RedraftError, match=f"{variable} must be an address"):
        client.submit(Job(task="Say hi.", check=SHORT, model=f"{provider}:a"))


@pytest.mark.parametrize("given", [{"summary": "auto"}, None])
@pytest.mark.parametrize(("name", "field"), [("openai:gpt-5.6", "reasoning"), ("anthropic:scripted", "output_config")])
def test_the_effort_joins_what_extra_puts_beside_it(answer_with, solve, name, field, given):
    bodies = answer_with((401, {}))
    url = os.environ["OPENAI_BASE_URL"]
    model = {"name": name, "base_url": url, "api_key_env": "OPENAI_API_KEY", "effort": "low", "extra": {field: given}}
    solve(check=SHORT, model=model, tools="door_code")
    assert [body[field] for body in bodies] == [{"effort": "low", **(given or {})}]
