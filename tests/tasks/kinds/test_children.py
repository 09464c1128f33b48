"""Agents, as child jobs."""

import json
import threading
from decimal import Decimal

import pytest
from PIL import Image
from pydantic import BaseModel

from redraft import Client, Job, RedraftError
from redraft.formats import ocr
from redraft.report.builder import build
from redraft.store import batches, job_lists, results, traces
from redraft.testing import Error, Reply, ToolUse
from tests import documents
from tests.helpers import ROOT, SHORT, Gate, json_lines, redraft, trace, write, write_jobs
from tests.services import until
from tests.toolbox import made

WRITER = {"instructions": "You are the writer.", "check": SHORT}
LEAD = {"task": "You lead.", "check": {"type": "text", "max_chars": 20}, "agents": {"writer": WRITER}}


def delegating(*tasks, to="writer", **more):
    return Reply(tools=[ToolUse(to, {"task": task, **more}) for task in tasks])


def has_results(call):
    return len(call.body["messages"]) > 1


def test_children_run_side_by_side_and_are_charged_to_their_parent(serve, db):
    together = threading.Barrier(2, timeout=60)

    def script(call):
        if "You lead." in call.prompt:
            return "one and two" if has_results(call) else delegating("Say one.", "Say two.")
        if call.attempt == 1:
            together.wait()
        return "one" if "Say one." in call.prompt else "two" if call.attempt == 2 else "far too long"

    server = serve(script)
    with Client() as client:
        result = client.submit(Job(**LEAD), batch="b").wait(60)
        assert [finished.job_id for finished in client.finished()] == [result.job_id]
    assert (result.status, result.attempts) == ("passed", 1)
    assert all(f"```\n{word}\n```" in server.calls[-1].prompt for word in ("one", "two"))
    children = results.children(db, result.job_id)
    assert sorted((child.id, child.attempts) for child in children) == [("writer", 1), ("writer", 2)]
    own = sum(step.usage.input_tokens for step in trace(result.job_id))
    assert result.usage.input_tokens == own + sum(child.usage.input_tokens for child in children)
    assert batches.progress(db, batches.find(db, "b")).jobs == 1
    exported = traces.whole(db, result.job_id)
    assert [(child["parent_id"], child["pruned"]) for child in exported["children"]] == [(result.job_id, False)] * 2
    assert sum(bool(step["model"]) for job in (exported, *exported["children"]) for step in job["steps"]) == len(
        server.calls
    )


def test_a_routed_answer_needs_no_second_call_and_still_meets_the_parents_check(serve, solve):
    server = serve([delegating("Go.", hand_over=True), "bad", delegating("Again.", hand_over=True), "good"])
    result = solve(**LEAD | {"check": {"type": "text", "required": ["good"]}})
    assert (result.status, result.answer, result.attempts, len(server.calls)) == ("passed", "good", 2, 5)


def test_a_routed_answer_is_not_searched_for_a_reflection(serve, solve):
    serve(["1", delegating("Go.", hand_over=True), note := '{"diagnosis": "flu", "plan": "rest", "days": 14}'])
    doctor = {"writer": WRITER | {"check": {"type": "text", "max_chars": 99}}}
    result = solve(agents=doctor, check={"type": "rule", "expr": "days == 14"}, reflect="inline")
    assert (result.attempts, result.answer) == (2, json.loads(note))


def test_all_of_a_childs_long_answer_can_be_read(serve, solve):
    find = ToolUse("read-result", {"result": 1, "find": "needle"})
    server = serve([delegating("Go."), f"{'a' * 10_000}needle{'b' * 10_000}", find, "done"])
    solve(**LEAD | {"agents": {"writer": WRITER | {"check": {"type": "text", "min_chars": 1}}}})
    assert ["aneedleb" in call.prompt for call in server.calls[2:]] == [False, True]


@pytest.mark.parametrize(("hand_over", "answer"), [("true", "child"), ("false", "parent")])
def test_hand_over_means_what_its_validation_reads(serve, solve, hand_over, answer):
    serve([delegating("Go.", hand_over=hand_over), "child", "parent"])
    assert solve(**LEAD).answer == answer


def test_a_child_has_its_own_model_tools_and_checks_and_its_failure_is_an_observation(serve, solve):
    server = serve([delegating("Go.", hand_over=True), "far too long", "none"])
    writer = WRITER | {"model": "openai:scripted-writer", "tools": "add", "max_attempts": 1}
    assert solve(**LEAD | {"agents": {"writer": writer}}, sources={"s": {"text": "Shared."}}).answer == "none"
    _, child, after = server.calls
    assert (child.model, child.body["tools"][0]["function"]["name"]) == ("scripted-writer", "add")
    assert ("Shared." in child.prompt, "You lead." in child.prompt) == (True, False)
    assert "no answer that passed its checks (unresolved: no pass in 1 attempt" in after.prompt


def test_a_family_never_spends_more_than_its_cap(serve, solve, monkeypatch, db):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({"anthropic:scripted": {"input": 0, "output": 1000}}))

    def script(call):
        tools = delegating(*"abcdefgh").tools if "You lead." in call.prompt else ()
        return Reply("ok", tools=tools, output_tokens=call.body["max_tokens"])

    server = serve(script)
    result = solve(**LEAD, max_usd=Decimal("2.2"), max_output_tokens=500)
    assert (result.reason, result.cost_usd, len(server.calls)) == ("budget", 2.0, 4)


def test_an_unfinished_child_takes_up_its_parents_new_model_and_cap(serve, monkeypatch, either_database):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({"anthropic:scripted-new": {"input": 0, "output": 1000}}))

    def script(call):
        if "You lead." in call.prompt:
            return delegating("Say one.")
        return Reply("x" * (9 + call.attempt), output_tokens=500) if call.model == "scripted-new" else Error(401)

    server = serve(script)
    lead = LEAD | {"reflect": "resample", "max_output_tokens": 500}
    write_jobs(lead)
    assert redraft("run", "jobs.jsonl").returncode == 3
    write_jobs(lead | {"model": "anthropic:scripted-new", "max_usd": 1.2})
    [result] = json_lines(redraft("run", "jobs.jsonl", "--json").stdout)
    assert (result["reason"], [call.model for call in server.calls[2:]]) == ("budget", ["scripted-new"] * 2)


def test_a_child_sees_a_document_as_its_parent_does(serve, solve):
    server = serve([delegating("Go."), "Acme", "done"])
    write(".", {"bill.pdf": documents.pdf(documents.INVOICE), "book.xlsx": documents.workbook(documents.INVOICE)})
    Image.new("RGB", (200, 200), "red").save("photo.png")
    assert solve(**LEAD, sources={"bill": "bill.pdf", "book": "book.xlsx", "photo": "photo.png"}).status == "passed"
    parents, childs = ([b for b in call.body["messages"][0]["content"] if "source" in b] for call in server.calls[:2])
    assert [block["source"] for block in childs] == [block["source"] for block in parents]
    assert (len(childs), "[sheet " in server.calls[1].prompt) == (2, True)


def test_a_scan_that_a_childs_check_cannot_read_fails_its_parent_before_any_call(serve, solve, monkeypatch):
    server = serve([])
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    reader = {"agents": {"writer": WRITER | {"agents": {"reader": WRITER | {"check": {"type": "grounded"}}}}}}
    result = solve(**LEAD | reader, sources={"scan": documents.scan(documents.INVOICE)})
    assert (result.status, "the grounded check" in result.detail, server.calls) == ("failed", True, [])


def test_a_scan_that_a_later_model_of_a_child_cannot_see_fails_its_parent_before_any_call(serve, solve, monkeypatch):
    server = serve([])
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    agents = {"writer": WRITER | {"model": "anthropic:scripted,openai:blind"}}
    result = solve(**LEAD | {"agents": agents}, sources={"scan": documents.scan(documents.INVOICE)})
    assert (result.status, "openai:blind" in result.detail, server.calls) == ("failed", True, [])


class Motto(BaseModel):
    words: int


def test_an_agents_check_may_be_a_pydantic_model(serve):
    serve([delegating("Count.", hand_over=True), '{"words": "few"}', '{"words": 3}'])
    agents = {"writer": WRITER | {"check": Motto}}
    with Client() as client:
        [result] = client.run("You lead {{ team }}.", rows=[{"team": "Sales"}], check=Motto, agents=agents)
    assert (result.value, result.attempts) == (Motto(words=3), 1)


def test_a_parent_is_listed_as_waiting_for_its_childs_approval(serve, solve, db):
    serve([delegating("Pay."), ToolUse("pay", {"amount": 1})])
    result = solve(**LEAD | {"agents": {"writer": WRITER | {"tools": "pay"}}})
    [line] = job_lists.page(db, job_lists.Filter(reason="approval")).lines
    assert (line.id, line.reason) == (result.job_id, result.reason)
    assert "is waiting for your approval" in redraft("status").stdout


def paused_in_its_children(serve, *jobs):
    """A leader delegates thrice, and a child's second try finds no key. After that, all goes well."""

    def script(call):
        if "You lead." in call.prompt:
            return "done" if has_results(call) else delegating("A.", "B.", "C.")
        return "Hi" if has_key else "far too long" if call.attempt == 1 else Error(401)

    server, has_key = serve(script), False
    write_jobs(*jobs)
    assert redraft("run", "jobs.jsonl").returncode == 3
    has_key = True
    return server


def test_a_child_keeps_the_kind_of_answer_that_it_began_with(serve):
    paused_in_its_children(serve, LEAD)
    write_jobs(LEAD | {"agents": {"writer": WRITER | {"answer": "json"}}})
    assert redraft("run", "jobs.jsonl").returncode == 0


def test_calls_that_max_steps_held_back_are_made_once_it_is_raised(serve, db):
    paused_in_its_children(serve, LEAD | {"max_steps": 2})
    write_jobs(LEAD)
    [result] = json_lines(redraft("run", "jobs.jsonl", "--json").stdout)
    assert [child.status for child in results.children(db, result["job_id"])] == ["passed"] * 3


def test_children_take_up_their_parents_new_priority(serve, either_database):
    server = paused_in_its_children(serve, LEAD)
    write_jobs(LEAD | {"priority": 100}, *({"task": f"Plain {n}.", "check": SHORT, "priority": 5} for n in range(20)))
    assert redraft("run", "jobs.jsonl", "--concurrency", "1").returncode == 0
    assert all("Plain" in call.prompt for call in server.calls[-5:])


def test_a_persons_answer_does_not_outlive_the_instructions(serve):
    serve(lambda call: delegating("Go.", hand_over=True) if "You lead." in call.prompt else "Hi")
    write_jobs(LEAD | {"id": "a"})
    redraft("run", "jobs.jsonl")
    write(".", {"mine.txt": "Dear Bob"})
    assert redraft("correct", "a", "--answer", "mine.txt").returncode == 0
    write_jobs(LEAD | {"id": "a", "agents": {"writer": WRITER | {"instructions": "Write to Cid."}}})
    assert json_lines(redraft("run", "jobs.jsonl", "--json").stdout)[0]["answer"] == "Hi"


def test_a_childs_answer_that_a_person_has_accepted_is_taken(serve, db):
    def script(call):
        if "You lead." in call.prompt:
            return "done" if has_results(call) else delegating("Fail.", "Wait.")
        return "far too long" if "Fail." in call.prompt else gate(call)

    server, gate = serve(script), Gate("Hi")
    with Client() as client:
        handle = client.submit(Job(**LEAD))
        [child] = until(lambda: [one for one in results.children(db, handle.job_id) if one.status == "unresolved"])
        refused = redraft("retry", child.job_id)
        assert (refused.returncode, "retry its parent" in refused.stderr) == (2, True)
        client.get(child.job_id).correct(accept=True, note="Fine.")
        gate.open()
        handle.wait(60)
    assert "```\nfar too long\n```" in server.calls[-1].prompt


def test_cancelling_reaches_every_descendant(serve, db):
    grandchild = Gate("late")
    lines = {"You lead.": delegating("Go."), "You are the writer.": delegating("Go on.", to="helper")}
    serve(lambda call: next((line for role, line in lines.items() if role in call.prompt), None) or grandchild(call))
    writer = WRITER | {"agents": {"helper": {"instructions": "You help.", "check": SHORT}}}
    with Client() as client:
        job = client.submit(Job(**LEAD | {"agents": {"writer": writer}}))
        grandchild.wait_for_caller()
        until(lambda: job.result().reason == "children")
        assert job.cancel()
        grandchild.open()
    [child] = results.children(db, job.job_id)
    assert [result.status for result in (child, *results.children(db, child.job_id))] == ["cancelled"] * 2


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_cancelled_parent_counts_its_descendants_unknown_costs_once(serve, db, monkeypatch, rounds):
    monkeypatch.setenv("REDRAFT_PRICES", json.dumps({"anthropic:scripted": {"input": 2, "output": 10}}))
    broken = Reply("H", stop_reason=None)
    collected = [delegating("Go."), broken, "Hi"]
    waited_for = [delegating("Go again."), delegating("Pay.", to="helper"), broken, ToolUse("pay", {"amount": 3})]
    lines = iter([*collected, *waited_for * rounds])
    serve(lambda _: next(lines))
    writer = WRITER | {"agents": {"helper": {"instructions": "You help.", "check": SHORT, "tools": "pay"}}}
    with Client() as client:
        for round_ in range(rounds):
            check = SHORT | {"timeout": 60 + round_}
            job = client.submit(Job(**LEAD | {"agents": {"writer": writer}, "check": check}), batch="b", key="k")
            assert job.wait(60).reason == "approval"
        assert job.cancel()
        unknown = batches.progress(db, batches.find(db, "b")).unknown_usd
        assert job.result().unknown_usd == pytest.approx(unknown) == build(db, None).unknown_usd != 0


def test_a_childs_effect_is_put_to_whoever_waits_for_the_parent(serve, db):
    serve([delegating("Pay.", hand_over=True), ToolUse("pay", {"amount": 3}), "paid"])
    with Client() as client:
        job = client.submit(Job(**LEAD | {"agents": {"writer": WRITER | {"tools": "pay"}}}), batch="b")
        asking = job.wait(60)
        assert (asking.reason, asking.approval.tool, asking.approval.job_id != job.job_id) == ("approval", "pay", True)
        assert batches.is_settled(db, batches.find(db, "b"))
        job.approve()
        assert (job.wait(60).answer, made()) == ("paid", ["pay 3"])


def test_approval_in_advance_covers_a_call_once_for_the_whole_family(serve, either_database):
    pay = ToolUse("pay", {"amount": 3})
    serve(lambda call: "paid" if has_results(call) else delegating("A.", "B.") if "You lead." in call.prompt else pay)
    with Client() as client:
        job = client.submit(Job(**LEAD | {"agents": {"writer": WRITER | {"tools": "pay"}}}, approved="pay"))
        assert "with these arguments before" in job.wait(60).detail
        job.reject()
        assert (job.wait(60).status, made()) == ("passed", ["pay 3"])


def test_on_a_fleet_a_missing_tool_pauses_and_children_go_to_the_workers(serve, broker, fork):
    serve([delegating("Add.", hand_over=True), ToolUse("add", {"a": 4}), ToolUse("run_python", {"code": "4"}), "4"])
    fork("worker")
    with Client(model="openai:scripted") as client:
        job = client.submit(Job(**LEAD | {"agents": {"writer": WRITER | {"tools": ["add", "run_python"]}}}))
        paused = job.wait(90)
        assert (paused.reason, "no worker has loaded the tool 'add'" in paused.detail) == ("paused", True)
        fork("worker", "--queues", "model", "--import", str(ROOT / "tests/toolbox.py"))
        until(lambda: client.resume(paused.batch) or job.wait(90).status == "passed")
    assert made() == ["add 4 0"]


def nested(depth):
    return {"a": WRITER | {"agents": nested(depth - 1)}} if depth else {}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"agents": nested(4)}, "nested 3 deep"),
        ({"agents": {"add": WRITER}, "tools": "add"}, "also the name of a tool"),
        ({"agents": {"a": WRITER | {"tools": "ad"}}}, "did you mean 'add'"),
        ({"agents": {"a": WRITER | {"model": "gpt"}}}, "needs a provider"),
    ],
)
def test_agents_that_could_not_work_are_refused(solve, fields, message):
    with pytest.raises(RedraftError, match=message):
        solve(**LEAD | fields)
