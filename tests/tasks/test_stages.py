"""The loop, through the embedded worker and the real SDK."""

import json
import time
from decimal import Decimal

import pytest

import redraft
from redraft import Client, Job
from redraft.testing import Error, Reply
from tests.helpers import FIX_THE_SHOP, FIXED, SHORT, git_apply, stages, trace, whole, write


def test_a_right_answer_is_not_refined(serve, solve):
    server = serve(["Hello"])
    result = solve(check=SHORT)
    assert (result.status, result.reason, result.detail, result.attempts) == ("passed", None, None, 1)
    assert result.answer == "Hello"
    assert result.signal.model_dump() == {"ok": True, "score": 1.0, "findings": []}
    assert stages(server) == ["act"]


def test_a_failure_is_reflected_on_and_fixed(serve, solve):
    server = serve(["Good morning", "Hi"], reflection='{"diagnosis": "Too wordy.", "plan": "Say less."}')
    result = solve(check=SHORT)
    assert (result.status, result.attempts, result.answer) == ("passed", 2, "Hi")
    assert [(call.stage, call.attempt) for call in server.calls] == [("act", 1), ("reflect", 2), ("fix", 2)]
    for told in ("Good morning", "has 12 characters", "Too wordy.", "Say less."):
        assert told in server.calls[2].prompt


def test_every_step_is_in_the_trace(serve, solve):
    server = serve(["Good morning", "Hi"], reflection="Plain words.")
    steps = trace(solve(check=SHORT, model="anthropic:claude-haiku-5-5").job_id)
    assert [step.stage for step in steps] == [
        *("supervise", "act", "check", "supervise", "reflect", "fix", "check", "supervise")
    ]
    _, act, check, decision, reflect, *_ = steps
    assert (act.prompt.user, act.reply, act.served_by) == (server.calls[0].prompt, "Good morning", "scripted")
    assert act.usage.input_tokens > 0
    assert act.cost_usd > 0
    assert act.seconds > 0
    assert check.signal.findings[0].found == "12"
    assert (decision.decision, decision.why) == ("reflect", "the answer failed, with 2 attempts left")
    assert reflect.reflection.diagnosis == "Plain words."


def test_the_right_answer_at_the_last_attempt_passes(serve, solve):
    serve(["a" * 6, "a" * 7, "ok"])
    result = solve(check=SHORT, max_attempts=3)
    assert (result.status, result.attempts) == ("passed", 3)


def test_prompts_do_not_grow_with_the_attempts(serve, solve):
    server = serve(lambda call: str(call.attempt) * (4096 + call.attempt))
    result = solve(check=SHORT, max_attempts=8)
    assert (result.reason, result.attempts) == ("max_attempts", 8)
    second, last = (len(json.dumps(server.calls[at].body)) for at in (1, -1))
    assert last < second * 1.2
    assert all(f"Attempt {number}:" in server.calls[-1].prompt for number in range(1, 8))


@pytest.mark.parametrize(("last", "status"), [("[1]", "passed"), ("[1, 2, 3, 4]", "unresolved")])
def test_usage_is_the_sum_of_all_calls(serve, solve, last, status):
    def line(text):
        return Reply(text, input_tokens=100, output_tokens=10, cache_write_tokens=1000, cache_read_tokens=50)

    serve([line("no JSON here"), line("[1, 2, 3]"), line(last)], reflection=line("Hmm."))
    result = solve(check=SHORT, answer="json", model="anthropic:claude-sonnet-5-5")
    assert (result.status, result.attempts) == (status, 3)
    assert result.usage.model_dump() == {
        "input_tokens": 5 * 1150,
        "output_tokens": 5 * 10,
        "cache_write_tokens": 5 * 1000,
        "cache_read_tokens": 5 * 50,
    }
    assert result.cost_usd == pytest.approx(5 * (100 * 2 + 1000 * 2.5 + 50 * 0.1 + 10 * 10) / 1e6, rel=0.01)


def test_a_reply_that_is_always_cut_off_is_named_so(serve, solve):
    server = serve(lambda _: Reply('{"total": 12', stop_reason="max_tokens", output_tokens=7), reflection="x")
    result = solve(check=SHORT, answer="json", max_output_tokens=40_000, max_attempts=1)
    assert [call.body["max_tokens"] for call in server.calls] == [40_000]
    assert (result.status, result.attempts, result.usage.output_tokens) == ("unresolved", 1, 7)
    assert "cut off" in result.detail
    assert "JSON" not in result.to_json()


@pytest.mark.parametrize("form", ["%s", "```json\n%s\n```", "```json\n%s", "Here:\n```\n%s\n```\nHope that helps {:"])
def test_json_is_read_intact_in_one_call(serve, solve, form):
    server = serve([form % '{"code": "```py\\n1\\n```", "total": 1250.00}'])
    result = solve(check={"type": "text", "required": ["total"]}, answer="json")
    assert result.answer == {"code": "```py\n1\n```", "total": Decimal("1250.00")}
    assert '"total": 1250.00' in result.to_json()
    assert len(server.calls) == 1


def test_text_after_a_thinking_block_is_found(serve, solve):
    serve([Reply("Hello", thinking="Let me see what is short.")])
    assert solve(check=SHORT).answer == "Hello"


def test_an_unresolved_job_returns_its_best_attempt(serve, solve):
    tests = "import pytest\nfrom f import f\n@pytest.mark.parametrize('n', range(5))\ndef test(n): assert f(n)\n"
    folder = write("repo", {"f.py": "def f(n): pass\n", "test_f.py": tests})
    server = serve([whole("f.py", "def f(n): return n < 4\n"), whole("f.py", "def f(n): return n < 1\n"), "Sorry."])
    result = solve(workspace="repo", check="pytest")
    assert (result.status, result.reason, result.signal.score) == ("unresolved", "max_attempts", 0.8)
    assert (git_apply(folder, result.answer) / "f.py").read_text() == "def f(n): return n < 4\n"
    assert "def f(n): return n < 4" in server.calls[-1].prompt
    assert "n < 1" not in server.calls[-1].prompt


NOISY_TEST = """\
import tempfile, time
from f import f

def test():
    noise = f"{object()} in {tempfile.mkdtemp()} took {time.time() % 1:.6f}s"
    assert f() == 0, noise
"""


@pytest.mark.parametrize(("second", "outcome"), [("3 + 4", ("repeated_error", 2)), ("8", (None, 3))])
def test_the_same_assertion_twice_stops_the_job_unless_its_value_differs(serve, solve, second, outcome):
    write("repo", {"f.py": "def f(): pass\n", "test_f.py": NOISY_TEST})
    serve([whole("f.py", f"def f(): return {value}\n") for value in ("7", second, "0")])
    result = solve(workspace="repo", check="pytest")
    assert (result.reason, result.attempts) == outcome


@redraft.check
def only_yes(answer):
    return answer == "yes"


@pytest.mark.parametrize(("second", "outcome"), [("b", (None, 3)), ("a", ("repeated_error", 2))])
def test_a_check_without_detail_repeats_only_for_the_same_answer(serve, solve, second, outcome):
    serve(["a", second, "yes"])
    result = solve(check={"type": "only_yes"})
    assert (result.reason, result.attempts) == outcome


def test_a_repeat_can_restart_with_a_fresh_draft(serve, solve):
    server = serve(["Good day", "Good day", "Hi"])
    assert solve(check=SHORT, on_repeat="restart").status == "passed"
    assert stages(server) == ["act", "reflect", "fix", "act"]
    assert server.calls[-1].prompt == server.calls[0].prompt


def test_the_ladder_climbs_a_model_an_attempt_and_stays_on_the_last(serve, solve):
    server = serve(["a" * 6, "a" * 7, "ok"])
    solve(check=SHORT, model=["anthropic:scripted-small", "openai:scripted-large"], reflect="inline")
    assert [call.model for call in server.calls] == ["scripted-small", "scripted-large", "scripted-large"]


def test_by_default_haiku_drafts_and_sonnet_repairs(serve, solve, monkeypatch):
    server = serve(["Good day", "Hi"])
    monkeypatch.delenv("REDRAFT_MODEL")
    assert solve(check=SHORT).cost_usd > 0
    assert [call.model for call in server.calls] == ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-sonnet-5-6"]


@pytest.mark.parametrize("reflection", ['{"diagnosis": "Long.", "plan": "Cut."}\n', '```json\n{"plan": "Cut."}\n```\n'])
def test_inline_reflection_is_one_call(serve, solve, reflection):
    server = serve(["Good day", reflection + "Hi"])
    result = solve(check=SHORT, reflect="inline")
    assert (result.answer, stages(server)) == ("Hi", ["act", "fix"])
    assert trace(result.job_id)[4].reflection.plan == "Cut."


def test_an_inline_reflection_is_never_taken_for_the_answer(serve, solve):
    serve(["No link", '{"diagnosis": "No link.", "plan": "Add /fan."}', 'I see.\n{"plan": "Add it."}\nSee /fan'])
    result = solve(check={"type": "text", "required": ["/fan"]}, reflect="inline")
    assert (result.answer, result.attempts) == ("See /fan", 3)


@pytest.mark.parametrize("thinking", ["<think>\nPerhaps 'Good day'.\n</think>\n\n", "Perhaps 'Good day'.\n</think>\n"])
def test_thinking_in_the_text_is_no_part_of_the_answer(serve, solve, thinking):
    serve([thinking + "Hi"])
    assert solve(check=SHORT, model="openai:scripted").answer == "Hi"


def test_a_window_with_no_place_for_a_longer_reply_is_a_cut_off(serve, solve):
    serve([Reply("He", stop_reason="max_tokens"), Error(400, "This model's maximum context length is 4096 tokens.")])
    result = solve(check=SHORT, model="openai:scripted", max_attempts=1)
    assert (result.status, "cut off" in result.detail) == ("unresolved", True)


@pytest.mark.parametrize(("tokens", "cause"), [(100, "at its limit of 100 output"), (7, "the model's context")])
def test_a_cut_off_says_whether_a_higher_limit_would_help(serve, solve, tokens, cause):
    serve([Reply("He", stop_reason="max_tokens", output_tokens=tokens)])
    assert cause in solve(check=SHORT, max_output_tokens=100, max_attempts=1).detail


def test_each_model_may_be_cut_off_once_before_that_is_a_repeat(serve, solve):
    cut_off = Reply("He", stop_reason="max_tokens", output_tokens=100)
    serve([cut_off] * 3)
    result = solve(check=SHORT, model=["openai:a", "openai:b"], max_output_tokens=100, max_attempts=5, reflect="inline")
    assert (result.reason, result.attempts) == ("repeated_error", 3)


def test_a_prompt_that_is_too_long_goes_to_the_next_model(serve, solve):
    server = serve([Error(400, "the request exceeds the available context size"), "Hi"])
    result = solve(check=SHORT, model=["openai:small", "openai:large"])
    assert (result.status, result.attempts, server.calls[-1].body["model"]) == ("passed", 1, "large")


def test_an_unknown_address_is_told_with_its_path(serve, solve):
    serve([Error(404, "File Not Found")])
    assert "File Not Found (at /v1/messages)" in solve(check=SHORT).detail


def test_resampling_gives_no_feedback(serve, solve):
    server = serve(["Good day", "Hi"])
    solve(check=SHORT, reflect="resample")
    assert server.calls[0].prompt == server.calls[1].prompt


@pytest.mark.parametrize("reflect", ["separate", "inline"])
def test_the_model_may_give_up(serve, solve, reflect):
    give_up = '{"diagnosis": "No sonnet is that short.", "give_up": true}'
    server = serve(["Shall I compare thee", give_up], reflection=give_up)
    result = solve(check=SHORT, reflect=reflect)
    assert (result.status, result.reason, result.attempts) == ("unresolved", "gave_up", 1)
    assert result.answer == "Shall I compare thee"
    assert "No sonnet is that short." in result.detail
    assert len(server.calls) == 2


def test_a_passing_draft_comes_back_untouched_with_no_call(serve, solve):
    server = serve([])
    result = solve(check=SHORT, draft="Hi \n")
    assert (result.status, result.reason, result.attempts, result.answer) == ("passed", "already_passing", 0, "Hi \n")
    assert (result.cost_usd, server.calls) == (0, [])


def test_a_passing_draft_can_be_attempted_all_the_same(serve, solve):
    serve(["Hello"])
    assert solve(check=SHORT, draft="Hi", if_passing="attempt").answer == "Hello"


@pytest.mark.parametrize("fields", [{}, {"answer_file": "notes.md"}])
def test_an_answer_that_does_not_exist_yet_is_not_already_passing(serve, solve, shop, fields):
    serve([whole("notes.md", "Notes.\n")])
    result = solve(workspace=shop, check={"type": "text", "banned": ["best"]}, **fields)
    assert (result.status, result.attempts) == ("passed", 1)


def test_the_baselines_signal_is_in_the_first_prompt(serve, solve, shop):
    server = serve([whole("orders/total.py", FIXED)])
    assert solve(**FIX_THE_SHOP).attempts == 1
    assert "assert 81 == 90" in server.calls[0].prompt


def test_sources_are_in_the_prompt_as_data(serve, solve):
    write(".", {"notes.txt": "Preço: 10\r\n```\r\n".encode("cp1252")})
    server = serve(["Hi"])
    solve(check=SHORT, sources={"notes": {"file": "notes.txt"}})
    assert "````\nPreço: 10\n```\n````" in server.calls[0].prompt


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize(
    "trouble",
    [
        Error(429, retry_after=0),
        Error(500, retry_after=0),
        Error(529, retry_after=0),
        Error(529, in_stream=True),
        Reply("Hel", stop_reason=None),
    ],
    ids=str,
)
def test_a_transient_error_costs_no_attempt_and_no_reflection(serve, solve, provider, trouble):
    server = serve([trouble, "Hello"])
    result = solve(check=SHORT, max_attempts=1, model=f"{provider}:scripted")
    assert (result.status, result.attempts, result.answer) == ("passed", 1, "Hello")
    assert stages(server) == ["act", "act"]
    assert [step.decision for step in trace(result.job_id)][:3] == ["act", "supervise", "backoff"]


def test_retry_after_is_a_wait_in_the_database_that_holds_no_thread(serve):
    serve(lambda call: Error(429, retry_after=600) if "first" in call.prompt else "Hi")
    with Client(concurrency=1) as client:
        first = client.submit(Job(task="first", check=SHORT))
        assert (
            client.submit(Job(task="second", check=SHORT, model="anthropic:scripted-other")).wait(60).status == "passed"
        )
        with pytest.raises(TimeoutError):
            first.wait(timeout=1.5)
        assert (first.result().status, first.result().reason) == ("waiting", "backoff")


@pytest.mark.parametrize(
    "trouble",
    [
        Error(400, "Your credit balance is too low to access the API."),
        Error(429, "Monthly cap reached.", code="enforced_spend_limit_reached"),
        Error(401, "invalid x-api-key"),
    ],
    ids=str,
)
def test_an_account_error_pauses_the_batch_until_it_is_resumed(serve, trouble):
    mended = False
    server = serve(lambda _: "Hi" if mended or len(server.calls) <= 2 else trouble)
    with Client(concurrency=1) as client:
        handles = [client.submit(Job(task=f"Job {n}", check=SHORT), batch="posts") for n in range(12)]
        waiting = [result for handle in handles if (result := handle.wait(60)).status != "passed"]
        assert len(waiting) == 10
        assert {(result.status, result.reason, result.attempts) for result in waiting} == {("waiting", "paused", 0)}
        assert trouble.message in waiting[0].detail

        mended = True
        client.resume("posts")
        # A step that met the error before the mend may pause the batch once more.
        for handle in handles:
            while handle.wait(60).reason == "paused":
                client.resume("posts")
        assert {(handle.result().status, handle.result().attempts) for handle in handles} == {("passed", 1)}


def test_an_unknown_model_pauses_only_the_jobs_that_name_it(serve):
    serve(["Hi"])
    with Client() as client:
        paused = client.submit(Job(task="a", check=SHORT, model="anthropic:claude-sonet")).wait(60)
        assert (paused.reason, "claude-sonet" in paused.detail) == ("paused", True)
        assert client.submit(Job(task="b", check=SHORT)).wait(60).status == "passed"


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("trouble", "reason"),
    [(Reply("", stop_reason="refusal"), "refused"), (Error(400, "prompt is too long"), "invalid_request")],
)
def test_this_jobs_own_error_fails_it_at_once(serve, solve, provider, trouble, reason):
    server = serve([trouble])
    result = solve(check=SHORT, model=f"{provider}:scripted")
    assert (result.status, result.reason, len(server.calls)) == ("failed", reason, 1)
    assert (result.usage.input_tokens > 0) == (reason == "refused")


def test_the_timeout_cuts_a_slow_call_short(serve, solve):
    serve(lambda _: time.sleep(30) or "Hi")
    result = solve(check=SHORT, timeout=1)
    assert (result.status, result.reason) == ("unresolved", "timeout")


def test_the_timeout_does_not_count_waiting(serve, solve):
    serve(["Hi", Error(429, retry_after=4), "Hi"])
    solve(check=SHORT)  # The SDK's import is working time.
    assert solve(check=SHORT, timeout=3).status == "passed"


def test_nul_and_lone_surrogates_lose_no_job(serve, solve, either_database):
    serve(["a\x00b\ud800 is too long", "\x00\udfff"], reflection="\x00\ud800")
    result = solve(task="Say \x00 and \ud800.", check=SHORT, metadata={"odd": "\x00\ud800", "n": 0.1})
    assert (result.status, result.answer) == ("passed", "\ufffd\ufffd")
    assert json.loads(result.to_json().encode())["metadata"] == result.metadata == {"odd": "\x00\ud800", "n": 0.1}
