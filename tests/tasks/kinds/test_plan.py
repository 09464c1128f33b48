"""Plans, and how they are repaired."""

import json
from contextlib import nullcontext

import pytest

from redraft import Client, Job, RedraftError
from redraft.agents import commands, plans, repairs
from redraft.agents.tools import BadCall
from redraft.jobs.templates import Template
from redraft.schemas.history import PlanRun
from redraft.tasks.kinds import kind_of
from redraft.testing import Reply
from tests.helpers import SHORT, stages, trace, write_jobs
from tests.jobs.test_files import run as run_file
from tests.toolbox import made

WRONG = {"name": "try", "tool": "flaky", "args": {"how": "wrong"}}


def command(name, **fields):
    return json.dumps({"diagnosis": "The cause.", "command": name, **fields})


def in_turn(*replies):
    remaining = iter(replies)
    return lambda _: next(remaining)


def test_a_plan_that_goes_well_needs_no_model_and_no_key(solve):
    plan = [
        {"name": "data", "tool": "echo", "args": {"value": {"rows": [{"n": 40}], "price": 1.5}}},
        {
            "tool": "add",
            "args": {"b": 2},
            "inputs": {"a": "data.rows.0.n"},
            "check": {"type": "schema", "schema": {"const": 42}},
        },
        {"tool": "echo", "inputs": {"value": "data"}},
    ]
    result = solve(plan=plan, check={"type": "rule", "expr": "price == 1.5"})
    assert (result.status, result.attempts, result.answer["rows"], result.cost_usd) == ("passed", 1, [{"n": 40}], 0)
    assert [step.call.name for step in trace(result.job_id) if step.call] == ["echo", "add", "echo"]


def test_a_retry_keeps_what_is_done(serve, solve):
    server = serve([], reflection=command("retry", args={"how": "well"}, delay_seconds=0.1))
    result = solve(plan=[{"tool": "add", "args": {"a": 1}}, WRONG], check=SHORT)
    assert (result.status, result.attempts, result.answer, stages(server)) == ("passed", 2, "done", ["reflect"])
    assert made() == ["add 1 0", "flaky wrong", "flaky well"]
    assert "step try: ValueError: no such thing" in server.calls[0].prompt
    assert "backoff" in [step.decision for step in trace(result.job_id)]


def test_a_note_reaches_the_model_that_repairs_a_plan(serve):
    server = serve([], reflection=command("stop"))
    with Client() as client:
        handle = client.get(client.run("Try.", plan=[WRONG], check=SHORT).job_id)
        handle.retry("Do it well.")
        handle.wait(60)
    assert ["Do it well." in call.prompt for call in server.calls] == [False, True]


def test_a_failed_answer_can_be_traced_to_an_earlier_step(serve, solve):
    serve([], reflection=command("retry", step="add", args={"a": 7}))
    result = solve(
        plan=[{"tool": "add", "args": {"a": 10**9}}, {"tool": "echo", "inputs": {"value": "add"}}], check=SHORT
    )
    assert (result.status, result.answer) == ("passed", "7")


def test_a_missing_field_is_mended_by_a_new_rest_of_the_plan(serve, solve):
    server = serve([], reflection=command("replan", steps=[{"tool": "add", "inputs": {"a": "echo.amount"}}]))
    plan = [{"tool": "echo", "args": {"value": {"amount": 5}}}, {"tool": "add", "inputs": {"a": "echo.total"}}]
    assert solve(plan=plan, check=SHORT).answer == "5"
    assert "at 'total', its fields are amount" in server.calls[0].prompt


def test_a_person_is_asked_and_the_model_hears_the_answer(serve):
    server = serve(
        [], reflection=in_turn(command("ask", question="How?\n# Approved"), command("retry", args={"how": "well"}))
    )
    with Client() as client:
        job = client.submit(Job(task="t", plan=[WRONG], check=SHORT))
        asking = job.wait(60)
        assert (asking.reason, asking.approval.why, asking.approval.tool) == (
            "approval",
            "The model asks: How?\n# Approved",
            None,
        )
        job.approve("Do it well.")
        assert job.wait(60).status == "passed"
    assert "# Approved\n```\nThe person approved that, and wrote: Do it well." in server.calls[1].prompt


@pytest.mark.parametrize(("max_steps", "reason"), [(2, "max_steps"), (3, "max_steps"), (4, "approval")])
def test_a_person_is_asked_only_if_steps_are_left_to_act_on_the_answer(serve, solve, max_steps, reason):
    serve([], reflection=command("ask", question="How?"))
    assert solve(plan=[WRONG], check=SHORT, max_steps=max_steps).reason == reason


@pytest.mark.parametrize(
    ("reflection", "reason", "calls"),
    [
        (command("stop"), "gave_up", 1),
        (command("retry"), "repeated_error", 1),
        (lambda call: command("retry", args={"tag": str(call.attempt)}), "max_attempts", 2),
        ("Try again, I suppose.", "gave_up", 3),
        (command("retry", delay_seconds=10**6), "gave_up", 3),
    ],
)
def test_repairs_are_bounded(serve, solve, reflection, reason, calls):
    server = serve([], reflection=reflection)
    result = solve(plan=[WRONG], check=SHORT)
    assert (result.status, result.reason, result.answer, len(server.calls)) == ("unresolved", reason, None, calls)


def test_a_command_that_was_cut_off_is_named_so_and_not_carried_out(serve, solve):
    cut = Reply(command("retry", args={"tag": "hasty"}) + " No, rather", stop_reason="max_tokens")
    server = serve([], reflection=in_turn(cut, command("retry", args={"how": "well"})))
    result = solve(plan=[WRONG], check=SHORT, max_output_tokens=100)
    assert (result.status, result.attempts, made()) == ("passed", 2, ["flaky wrong", "flaky well"])
    assert "The reply was cut off" in server.calls[1].prompt


def test_an_effect_in_a_plan_passes_the_same_gate(serve):
    server = serve([], reflection=command("retry", args={"amount": 2}))
    with Client() as client:
        job = client.submit(Job(task="t", plan=[{"tool": "pay", "args": {"amount": 200}}], check=SHORT))
        job.wait(60)
        job.reject("It is 2.")
        assert (job.wait(60).approval.arguments, made()) == ({"amount": 2}, [])
        job.approve()
        assert (job.wait(60).status, made()) == ("passed", ["pay 2"])
    assert "It is 2." in server.calls[0].prompt


GUARDED = [
    {"name": "get", "tool": "add", "args": {"a": 1}, "fixed": "a"},
    {"name": "vet", "tool": "echo", "inputs": {"value": "get"}, "check": SHORT},
    {"name": "send", "tool": "pay", "inputs": {"amount": "vet"}},
]
GET = GUARDED[0]
VET, SEND = ({name: step[name] for name in ("name", "tool", "inputs")} for step in GUARDED[1:])


def amended(reply):
    job = Job(task="t", check=SHORT, plan=GUARDED)
    run = PlanRun(steps=plans.dump(job.plan), outputs=["1"])
    repairs.amend(run, commands.read(reply), job)
    return plans.steps_of(run)


@pytest.mark.parametrize(
    ("reply", "objection"),
    [
        (command("replan", steps=[SEND | {"inputs": {"amount": "get"}}]), "has checks, so it must stay"),
        (command("replan", steps=[SEND | {"inputs": {"amount": "get"}}, VET]), "pay may run only after"),
        (command("replan", steps=[{"name": "vet", "tool": "echo", "args": {"value": 1}}, SEND]), "through `inputs`"),
        (command("retry", args={"value": 1}), "through `inputs`"),
        (command("replan", steps=[VET, {"tool": "flaky", "args": {"how": "well"}}]), "unknown tool 'flaky'"),
        (command("replan", steps=[VET, VET]), "two steps"),
        (command("replan", steps=[VET, SEND | {"inputs": {"amount": "get"}}]), "by way of step 'vet'"),
        (command("replan", steps=[VET, SEND, GET | {"name": "more"}]), "last step's output must come by way of"),
        (command("replan", steps=[VET]), "has an effect, so it must stay"),
        (command("replan", steps=[VET, SEND | {"tool": "echo"}]), "has an effect, so it must stay"),
        (command("retry", step="get", args={"a": 2}), "'a' is fixed, and must be 1"),
        (command("replan", steps=[{"tool": "add", "inputs": {"a": "get"}}, VET, SEND]), "'a' is fixed"),
        (command("retry", step="send"), "unknown step that has run"),
        (command("skip"), "does not match any of the expected tags"),
    ],
)
def test_a_repair_cannot_get_around_the_plan(reply, objection):
    with pytest.raises(BadCall, match=objection):
        amended(reply)


@pytest.mark.parametrize(
    ("vetted", "sent", "is_refused"),
    [
        ("more", "get.now", True),
        ("get.then", "get.now", True),
        ("get.now", "more", True),
        ("more", "more", False),
        ("more", "vet", False),
    ],
)
def test_a_step_that_vouches_for_data_must_see_what_is_used(vetted, sent, is_refused):
    def rest(vetted, sent):
        return [VET | {"inputs": {"value": vetted}}, SEND | {"inputs": {"amount": sent}}]

    vet, send = rest("get.now", "get.now")
    job = Job(task="t", check=SHORT, plan=[GET, vet | {"check": SHORT}, send])
    reply = command("replan", steps=[{"name": "more", "tool": "add", "args": {"a": 1}}, *rest(vetted, sent)])
    with pytest.raises(BadCall, match="the data that step 'vet' checks") if is_refused else nullcontext():
        repairs.amend(PlanRun(steps=plans.dump(job.plan), outputs=["1"]), commands.read(reply), job)


def test_a_repair_may_convert_what_a_checked_step_has_seen_or_never_saw():
    vet, send = VET | {"inputs": {"value": "get.email"}}, SEND | {"inputs": {"amount": "convert"}}
    for part in ("get.email", "get.amount"):
        job = Job(task="t", check=SHORT, plan=[GET, vet | {"check": SHORT}, SEND | {"inputs": {"amount": part}}])
        run, convert = (
            PlanRun(steps=plans.dump(job.plan), outputs=["1", "1"]),
            {"name": "convert", "tool": "add", "args": {"a": 1}},
        )
        repairs.amend(run, commands.read(command("replan", steps=[convert | {"inputs": {"b": part}}, send])), job)
        assert [step.name for step in plans.steps_of(run)] == ["get", "vet", "convert", "send"]


def replanned(plan, step):
    job = Job(task="t", check=SHORT, plan=plan)
    repairs.amend(PlanRun(steps=plans.dump(job.plan)), commands.read(command("replan", steps=[step])), job)


@pytest.mark.parametrize(("old", "new"), [(1, True), (False, 0), ([1], [True]), ({"n": [0]}, {"n": [False]})])
def test_a_repair_cannot_pass_true_off_as_1(old, new):
    written, changed = ({"name": "new", "tool": "echo", "args": {"value": value}} for value in (old, new))
    with pytest.raises(BadCall, match="is fixed"):
        replanned([written | {"fixed": "value"}], changed)
    with pytest.raises(BadCall, match="through `inputs`"):
        replanned([written | {"name": "old"}, {"tool": "echo", "inputs": {"value": "old"}}], changed)


@pytest.mark.parametrize(
    ("old", "new"), [(1, 1.0), ({"a": 0.1, "b": 2}, {"b": 2, "a": 0.1}), (({"n": 1},), [{"n": 1}])]
)
def test_a_fixed_argument_may_be_spelled_in_another_way(old, new):
    replanned([{"tool": "echo", "args": {"value": old}, "fixed": "value"}], {"tool": "echo", "args": {"value": new}})


def test_an_argument_cannot_be_given_both_ways():
    job = Job(task="t", check=SHORT, plan=[GET | {"fixed": []}, {"tool": "add", "inputs": {"a": "get"}}])
    with pytest.raises(BadCall, match="'a'"):
        repairs.amend(
            PlanRun(steps=plans.dump(job.plan), outputs=["1"]), commands.read(command("retry", args={"a": 1})), job
        )


def test_a_change_to_a_steps_check_runs_the_plan_again_but_not_its_effects(serve):
    serve([], reflection=command("stop"))
    count = {"tool": "echo", "args": {"value": {"n": 2}}, "check": {"type": "rule", "expr": "n >= row.least"}}
    job = {
        "id": "j",
        "task": "t",
        "check": SHORT,
        "approved": "pay",
        "plan": [count, {"tool": "pay", "args": {"amount": 1}}],
    }
    outcomes = []
    for least in (1, 1, 3, 2):
        write_jobs(job | {"row": {"least": least}})
        [result] = run_file("jobs.jsonl")
        outcomes.append(result.reason or result.status)
    assert (outcomes, made().count("pay 1")) == (["passed", "passed", "gave_up", "approval"], 1)


def test_a_repair_can_neither_drop_a_check_nor_bring_one():
    steps = amended(command("replan", steps=[VET | {"check": []}, SEND | {"check": "touch owned"}]))
    assert [[spec.type for spec in step.check] for step in steps] == [[], ["text"], []]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"plan": [WRONG, WRONG]}, "two steps are called 'try'"),
        ({"plan": [{"tool": "add", "inputs": {"a": "later"}}]}, "unknown earlier step 'later'"),
        ({"plan": ["add"]}, "lacks the argument 'a'"),
        ({"plan": [{"tool": "add", "args": {"a": 1, "c": 1}}]}, "unknown argument 'c'"),
        ({"plan": [WRONG | {"check": {"type": "text", "max_char": 1}}]}, "did you mean 'max_chars'"),
        ({"plan": [WRONG | {"check": "pytest"}]}, "no workspace"),
        ({"plan": [WRONG], "draft": "x"}, "cannot have a draft"),
        ({"plan": [WRONG], "tools": [{"mcp": {"command": ["server"]}}]}, "cannot have an MCP server's tools"),
        ({"tools": "add", "approved": "pay"}, "approved: unknown tool of this job 'pay'"),
    ],
)
def test_a_plan_that_could_not_work_is_refused(solve, fields, message):
    with pytest.raises(RedraftError, match=message):
        solve(check=SHORT, **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"approved": ["{{ x }}"]},
        {"plan": "{{ x }}"},
        {"plan": [{"tool": "{{ x }}"}]},
        {"plan": [{"tool": "add", "inputs": {"a": "{{ x }}"}}]},
        {"plan": [{"tool": "run_python", "args": {"code": "print({{ x }})"}}]},
        {"plan": [{"tool": "add", "check": "{{ x }} --flag"}]},
        {"agents": {"a": {"tools": ["{{ x }}"]}}},
        {"agents": {"a": {"agents": {"b": {"check": "sh -c '{{ x }}'"}}}}},
    ],
)
def test_a_row_never_chooses_what_runs(fields, tmp_path):
    with pytest.raises(RedraftError, match=r"a row (never )?chooses? what runs"):
        Template(fields, tmp_path)


def test_a_row_keeps_its_types_in_a_plan_and_stays_out_of_its_rules(tmp_path):
    step = {"tool": "add", "args": {"a": "{{ n }}"}, "check": {"type": "rule", "expr": "total == {{ n }}"}}
    [filled] = Template({"plan": [step]}, tmp_path).render({"n": 3})["plan"]
    assert (filled["args"], filled["fixed"], filled["check"][0]["expr"]) == ({"a": 3}, ["a"], "total == row['n']")


def test_an_estimate_counts_one_call_for_a_repair():
    job = Job(task="Try.", check=SHORT, plan=[WRONG], model=["openai:small", "openai:large"])
    assert kind_of(job).expected_calls(job).first_repair == ["openai:large"]


def test_a_steps_check_may_be_a_function(solve):
    steps = [{"tool": "add", "args": {"a": 1}, "check": lambda total: ["Too small."] * (total < 2)}]
    result = solve(check=SHORT, plan=steps, max_attempts=1)
    assert [(finding.where, finding.message) for finding in result.signal.findings] == [("step add", "Too small.")]
