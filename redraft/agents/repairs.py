"""Changing a plan on a model's command. A repair may change the way, but not the question, the data or the checks."""

from collections.abc import Sequence

from pydantic import ValidationError

from redraft.agents import plans, toolbox
from redraft.agents.commands import Replan, Retry
from redraft.agents.tools import BadCall, Tool
from redraft.schemas.errors import unknown
from redraft.schemas.fields import explain
from redraft.schemas.history import PlanRun
from redraft.schemas.job import Job
from redraft.schemas.parts import PlanStep

Steps = Sequence[PlanStep]


def amend(run: PlanRun, command: Retry | Replan, job: Job) -> None:
    """Change the plan, and forget the outputs from the first changed step on."""
    steps = plans.steps_of(run)
    # When the job's own check has failed, every step has an output.
    start = min(len(run.outputs), len(steps) - 1)
    if isinstance(command, Retry):
        names = [step.name for step in steps[: start + 1]]
        if command.step is not None and command.step not in names:
            raise BadCall(unknown("step that has run", command.step, names))
        start = names.index(command.step or names[-1])
        rest = [steps[start].model_copy(update={"args": steps[start].args | command.args}), *steps[start + 1 :]]
    else:
        rest = command.steps
    for step in rest:
        _require_own_tools_and_data(step, job)
    amended = [*steps[:start], *(_with_own_rules(step, job.plan) for step in rest)]
    plans.require_sound(amended)
    _require_steps_in_place(amended, job.plan)
    _require_checked_data(amended, job.plan)
    run.steps, run.outputs = plans.dump(amended), run.outputs[:start]


def _with_own_rules(step: PlanStep, written: Steps) -> PlanStep:
    """A step has the checks that the job gives to its name, whatever the model has brought along."""
    namesake = next((other for other in written if other.name == step.name), None)
    fixed = [name for name in (namesake.fixed if namesake else []) if name in step.args]
    try:
        return PlanStep.model_validate(dict(step) | {"check": namesake.check if namesake else [], "fixed": fixed})
    except ValidationError as error:
        raise BadCall(explain(error)) from None


def _counterparts(step: PlanStep, written: Steps) -> list[PlanStep]:
    same_tool = [other for other in written if other.tool == step.tool]
    return [other for other in same_tool if other.name == step.name] or same_tool


def _require_own_tools_and_data(step: PlanStep, job: Job) -> None:
    """A model that could write out what an earlier step should deliver could make the data up."""
    if step.tool not in job.tool_names:
        raise BadCall(unknown("tool", step.tool, job.tool_names))
    models = [*_counterparts(step, job.plan), *(other for other in job.plan if other.name == step.name)]
    as_written = [pair for other in models for pair in other.args.items()]
    wired = {name for other in models for name in other.inputs}
    if made_up := [name for name, value in step.args.items() if name in wired and (name, value) not in as_written]:
        raise BadCall(f"step {step.name!r} must take {made_up[0]!r} from an earlier step, through `inputs`")

    # A tool that the plan does not use may be another way to the same thing, and is held to all that is fixed.
    models = _counterparts(step, job.plan) or job.plan
    for name in {name for other in models for name in other.fixed}:
        values = [other.args[name] for other in models if name in other.args]
        is_due = name in step.args or name in step.inputs or any(other.tool == step.tool for other in models)
        if is_due and not (name in step.args and step.args[name] in values):
            raise BadCall(f"in step {step.name!r}, {name!r} is fixed, and must be {values[0]!r}")


def _require_steps_in_place(steps: Steps, written: Steps) -> None:
    names = [step.name for step in steps]
    for place, own in enumerate(written):
        tool = toolbox.signature_of(own.tool)
        if isinstance(tool, Tool) and tool.effect and (own.name, own.tool) not in [(s.name, s.tool) for s in steps]:
            raise BadCall(f"step {own.name!r} has an effect, so it must stay")
        if not own.check:
            continue
        if own.name not in names:
            raise BadCall(f"step {own.name!r} has checks, so it must stay")
        behind = {step.tool for step in written[place + 1 :]} - {step.tool for step in written[: place + 1]}
        if early := behind & {step.tool for step in steps[: names.index(own.name) + 1]}:
            raise BadCall(f"{min(early)} may run only after step {own.name!r} has passed its checks")


def _require_checked_data(steps: Steps, written: Steps) -> None:
    """What came through a checked step must still do so, or that step would be a decoy."""
    had, has = _checks_behind(written), _checks_behind(steps)
    for step in steps:
        for name, reference in step.inputs.items():
            due = [had[plans.source_of(o.inputs[name])] for o in _counterparts(step, written) if name in o.inputs]
            if due and (skipped := min((checks - has[plans.source_of(reference)] for checks in due), key=len)):
                raise BadCall(f"in step {step.name!r}, {name!r} must come by way of step {min(skipped)!r}")
    if skipped := had[written[-1].name] - has[steps[-1].name]:
        raise BadCall(f"the last step's output must come by way of step {min(skipped)!r}")


def _checks_behind(steps: Steps) -> dict[str, set[str]]:
    """For each step, the checked steps that its output has come through."""
    behind: dict[str, set[str]] = {}
    for step in steps:
        sources = (behind[plans.source_of(reference)] for reference in step.inputs.values())
        behind[step.name] = set[str]().union(*sources, [step.name] if step.check else [])
    return behind
