"""What the model is told of a plan that has failed."""

from redraft.agents import commands, plans, toolbox, window
from redraft.answers.fences import fence
from redraft.checks import registry
from redraft.checks.sections import section
from redraft.schemas import exact_json
from redraft.schemas.history import PlanRun
from redraft.schemas.parts import PlanStep
from redraft.schemas.step import Prompt
from redraft.schemas.text import shorten
from redraft.tasks.prompts.answer import approaches, compose, findings_of
from redraft.tasks.work import Work

_OUTPUT_CHARS = 1_500
_OUTPUTS = 5
_ANSWERS = 10


def for_repair(work: Work, run: PlanRun) -> Prompt:
    steps, (*earlier, last) = plans.steps_of(run), work.history.attempts
    tools = "\n".join(exact_json.dumps(signature.spec.model_dump()) for signature in toolbox.offered(work.job))
    outputs = [
        f"{step.name}:\n{fence(shorten(output, _OUTPUT_CHARS))}"
        for step, output in zip(steps, run.outputs, strict=False)
    ]
    told = work.history.inputs.hint, *run.asked[-_ANSWERS:]
    sections = [
        section("Tools", fence(tools)),
        section("The plan, whose last step's output is the answer", fence("\n".join(map(_describe, steps)))),
        section("Outputs so far", "\n".join(outputs[-_OUTPUTS:])),
        section("Earlier runs", approaches(work.history.attempts, last) if earlier else ""),
        section("The call that failed", window.describe(run.failed, _OUTPUT_CHARS) if run.failed else ""),
        section("Why the plan failed", findings_of(last.signal.findings)),
        section("From the person in charge", "\n\n".join(filter(None, told))),
        section("Why your last command could not be used", fence(run.objection) if run.objection else ""),
        section("Your reply", commands.FORMAT),
    ]
    return compose(work, [], sections, repeats=True)


def _describe(step: PlanStep) -> str:
    checks = registry.describe(step.check)
    described = shorten(exact_json.dumps(step.model_dump(exclude={"check"}, exclude_defaults=True)), _OUTPUT_CHARS)
    return f"{described}\n  checks: {shorten(' '.join(checks), _OUTPUT_CHARS)}" if checks else described
