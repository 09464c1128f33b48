"""A job with a plan. An attempt is one run of it, to its end or to the step that fails."""

from redraft.agents import plans, toolbox, tools
from redraft.agents.tools import BadCall
from redraft.agents.window import RESULT_CHARS
from redraft.answers.errors import Unusable
from redraft.answers.json_reply import find_json
from redraft.checks import registry
from redraft.checks.context import CheckReport
from redraft.checks.fingerprint import fingerprint
from redraft.models.base import ModelReply
from redraft.schemas.check_spec import has_pytest
from redraft.schemas.conversation import ToolCall
from redraft.schemas.errors import InputError, ToolFailed, unknown
from redraft.schemas.history import Answer, Attempt, History, PlanRun
from redraft.schemas.job import Job
from redraft.schemas.moves import Move, Run, Stage
from redraft.schemas.parts import PlanStep
from redraft.schemas.signal import Finding, Verdict
from redraft.schemas.step import Prompt
from redraft.schemas.text import shorten, storable
from redraft.tasks.kinds import plan_repair, tool_calls
from redraft.tasks.kinds.answer import AnswerJob, ExpectedCalls
from redraft.tasks.kinds.call_identity import identity
from redraft.tasks.work import Work

# Outputs are saved with every step that follows.
MAX_OUTPUT_CHARS = 5_000_000


class PlanJob(AnswerJob):
    has_effects = True

    def expected_calls(self, job: Job) -> ExpectedCalls:
        repairs = [job.model_for(made) for made in range(1, job.max_attempts)]
        return ExpectedCalls([], repairs, repairs[:1])

    def require_valid(self, job: Job) -> None:
        conflicts = {
            "a workspace": job.workspace or has_pytest(job.check),
            "a draft": job.draft is not None,
            "agents": job.agents,
            "an MCP server's tools": job.mcp_tools,
            f"reflect: {job.reflect}": job.reflect != "separate",
            "on_repeat: restart": job.on_repeat == "restart",
        }
        if conflict := next((name for name, present in conflicts.items() if present), None):
            raise InputError(f"a job with a plan cannot have {conflict}")
        if len(job.plan) > job.max_steps:
            raise InputError(f"the plan has {len(job.plan)} steps, and max_steps is {job.max_steps}")
        try:
            plans.require_valid(job.plan)
        except BadCall as error:
            raise InputError(f"plan: {error}") from None
        for step in job.plan:
            if step.tool in tools.names():
                _require_arguments(step)

    def call_tool(self, work: Work, improving: Attempt | None) -> Move:
        """It is never the model's turn: a model only repairs the plan."""
        work.history.current.stage = work.step.stage
        run = work.history.agent.plan = work.history.agent.plan or PlanRun(steps=plans.dump(work.job.plan))
        step = _next_step(run)
        call = ToolCall(name=step.tool)
        try:
            call.arguments = plans.arguments_for(step, run)
        except BadCall as error:
            call.result, call.failed = storable(str(error)), True
            return _fail(work, run, call, [Finding(check="plan", message=call.result)])
        return tool_calls.prerequisite(work, call) or _take_output(work, run, call, tool_calls.make(work, call))

    def to_check(self, work: Work) -> tuple[Job, Attempt]:
        """A step's output is judged as if it were the answer to a job with that step's checks."""
        if not (run := work.history.agent.plan) or not run.unchecked:
            return super().to_check(work)
        checks, output = _next_step(run).check, run.output
        is_text = output.startswith('"') and not any(registry.built_in_options(spec).needs_json for spec in checks)
        run.unchecked.answer = Answer(text=tool_calls.as_text(output) if is_text else output)
        return work.job.model_copy(update={"check": checks, "answer": "text" if is_text else "json"}), run.unchecked

    def take_verdicts(self, work: Work, checked: Attempt) -> Move:
        if not (run := work.history.agent.plan) or not run.unchecked:
            return super().take_verdicts(work, checked)
        step, output = _next_step(run), run.output
        # The attempt's own signal is still to come.
        run.output, run.unchecked, work.step.signal = "", None, None
        if checked.passed:
            return _accept(work, run, output)
        work.step.verdicts = []
        call = ToolCall(name=step.tool, arguments=plans.arguments_for(step, run), result=tool_calls.as_text(output))
        return _fail(work, run, call, checked.signal.findings)

    def unanswered(self, job: Job, history: History) -> Attempt:
        """The first run is no model's."""
        attempt = super().unanswered(job, history)
        return Attempt(number=attempt.number, model=attempt.model if history.attempts else None)

    def can_repair(self, history: History) -> bool:
        """An answer from an earlier round has no run of the plan behind it."""
        return bool(history.attempts)

    def reflection_prompt(self, work: Work) -> Prompt:
        return plan_repair.ask_for_command(work)

    def take_reflection(self, work: Work, reply: ModelReply) -> Move:
        return plan_repair.take_command(work, reply)


def _require_arguments(step: PlanStep) -> None:
    fields = toolbox.signature_of(step.tool).arguments.model_fields
    required = {field.alias or name: field.is_required() for name, field in fields.items()}
    given = [*step.args, *step.inputs]
    if unknown_names := [name for name in given if name not in required]:
        raise InputError(f"plan: step {step.name!r} has an {unknown('argument', unknown_names[0], required)}")
    if missing := [name for name in required if required[name] and name not in given]:
        raise InputError(f"plan: step {step.name!r} lacks the argument {missing[0]!r}")


def _take_output(work: Work, run: PlanRun, call: ToolCall, output: str) -> Move:
    step = _next_step(run)
    if call.note:
        run.asked.append(f"About {call.name}, a person wrote: {call.note}")
    if call.failed:
        return _fail(work, run, call, [Finding(check="plan", message=call.result or "")])
    if len(output) > MAX_OUTPUT_CHARS:
        raise ToolFailed(
            f"{step.tool} returned more than {MAX_OUTPUT_CHARS:,} characters; have it return a path or a key"
        )
    if not step.check:
        return _accept(work, run, output)
    run.output, run.unchecked = output, Attempt(number=work.step.attempt)
    return Run(Stage.CHECK, f"step {step.name} has checks")


def _next_step(run: PlanRun) -> PlanStep:
    return plans.steps_of(run)[len(run.outputs)]


def _accept(work: Work, run: PlanRun, output: str) -> Move:
    done = f"step {_next_step(run).name} is done"
    run.outputs.append(output)
    if len(run.outputs) < len(plans.steps_of(run)):
        return Run(Stage.SUPERVISE, done)
    text, run.failed = tool_calls.as_text(output), None
    if work.job.answer == "json":
        try:
            text = find_json(text)
        except Unusable:
            text = output
    work.step.answer = text
    return _end_attempt(work, Answer(text=text), [], done)


def _fail(work: Work, run: PlanRun, call: ToolCall, findings: list[Finding]) -> Move:
    name = _next_step(run).name
    findings = [_in_step(name, finding) for finding in findings]
    # With other arguments it is another call, even if the error's words are the same.
    report = CheckReport(findings, fingerprint_parts=[identity(work, call), *map(str, findings)])
    score = len(run.outputs) / len(plans.steps_of(run))
    verdict = Verdict(check="plan", score=score, findings=findings, fingerprint=fingerprint("plan", report, ""))
    cut = {field: shorten(getattr(call, field), RESULT_CHARS) for field in ("arguments", "result")}
    run.failed = call.model_copy(update=cut | {"note": ""})
    return _end_attempt(work, None, [verdict], f"step {name} failed")


def _in_step(name: str, finding: Finding) -> Finding:
    where = f"step {name}, {finding.where}" if finding.where else f"step {name}"
    return finding.model_copy(update={"where": where}).shortened()


def _end_attempt(work: Work, answer: Answer | None, verdicts: list[Verdict], why: str) -> Move:
    model = str(work.model) if work.history.current.reflection else None
    work.history.finish(Attempt(number=work.step.attempt, model=model, answer=answer, verdicts=verdicts))
    return Run(Stage.CHECK, why)
