"""Changing a plan on a model's command. A repair may change the way, but not the question, the data or the checks."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

from pydantic import ValidationError

from redraft.agents import plans, toolbox
from redraft.agents.commands import Replan, Retry
from redraft.agents.tools import BadCall, Tool
from redraft.schemas.errors import unknown
from redraft.schemas.exact_json import exact, hashable
from redraft.schemas.fields import explain
from redraft.schemas.history import PlanRun
from redraft.schemas.job import Job
from redraft.schemas.parts import PlanStep

Steps = Sequence[PlanStep]


def amend(run: PlanRun, command: Retry | Replan, job: Job) -> None:
    """Change the plan, and forget the outputs from the first changed step on."""
    steps = plans.steps_of(run)
    # When the job's own check has failed, every step has an output.
    failed = min(len(run.outputs), len(steps) - 1)
    start, rest = _retried(steps, failed, command) if isinstance(command, Retry) else (failed, command.steps)
    for step in rest:
        if step.tool not in job.tool_names:
            raise BadCall(unknown("tool", step.tool, job.tool_names))
        _require_inputs_kept(step, job.plan)
        _require_fixed_kept(step, job.plan)
    amended = [*steps[:start], *(_with_own_rules(step, job.plan) for step in rest)]
    plans.require_sound(amended)
    _require_steps_in_place(amended, job.plan)
    _require_checked_data(amended, job.plan)
    for gate in job.plan:
        if gate.check:
            _require_gated_data(gate, amended, job.plan)
    run.steps, run.outputs = plans.dump(amended), run.outputs[:start]


def _retried(steps: Steps, failed: int, command: Retry) -> tuple[int, Steps]:
    """The place of the step to run again, and the steps from there on."""
    names = [step.name for step in steps[: failed + 1]]
    if command.step is not None and command.step not in names:
        raise BadCall(unknown("step that has run", command.step, names))
    start = names.index(command.step or names[-1])
    return start, [steps[start].model_copy(update={"args": steps[start].args | command.args}), *steps[start + 1 :]]


def _with_own_rules(step: PlanStep, written: Steps) -> PlanStep:
    """A step has the checks that the job gives to its name, whatever the model has brought along."""
    namesake = next((other for other in written if other.name == step.name), None)
    fixed = [name for name in (namesake.fixed if namesake else []) if name in step.args]
    try:
        return PlanStep.model_validate(dict(step) | {"check": namesake.check if namesake else [], "fixed": fixed})
    except ValidationError as error:
        raise BadCall(explain(error)) from None


def _counterparts(step: PlanStep, written: Steps) -> list[PlanStep]:
    """The written steps that it may stand for: its namesake if that has its tool, or else all that have."""
    same_tool = [other for other in written if other.tool == step.tool]
    return [other for other in same_tool if other.name == step.name] or same_tool


def _require_inputs_kept(step: PlanStep, written: Steps) -> None:
    """A model that could write out what an earlier step should deliver could make the data up."""
    originals = [*_counterparts(step, written), *(other for other in written if other.name == step.name)]
    inputs = {name for original in originals for name in original.inputs}
    if made_up := [name for name in step.args if name in inputs and not _is_as_written(name, step, originals)]:
        raise BadCall(f"step {step.name!r} must take {made_up[0]!r} from an earlier step, through `inputs`")


def _require_fixed_kept(step: PlanStep, written: Steps) -> None:
    counterparts = _counterparts(step, written)
    # A tool that the plan does not use may be another way to the same thing, and is held to all that is fixed.
    originals = counterparts or written
    for name in {name for original in originals for name in original.fixed}:
        is_due = counterparts or name in step.args or name in step.inputs
        if is_due and not (name in step.args and _is_as_written(name, step, originals)):
            raise BadCall(f"in step {step.name!r}, {name!r} is fixed, and must be {_values_of(name, originals)[0]!r}")


def _is_as_written(name: str, step: PlanStep, originals: Steps) -> bool:
    return hashable(exact(step.args[name])) in map(hashable, exact(_values_of(name, originals)))


def _values_of(name: str, steps: Steps) -> list[Any]:
    return [step.args[name] for step in steps if name in step.args]


def _require_steps_in_place(steps: Steps, written: Steps) -> None:
    for place, original in enumerate(written):
        tool = toolbox.signature_of(original.tool)
        stays = any(step.name == original.name and step.tool == original.tool for step in steps)
        if isinstance(tool, Tool) and tool.effect and not stays:
            raise BadCall(f"step {original.name!r} has an effect, so it must stay")
        if original.check:
            guarded = _tools_of(written[place + 1 :]) - _tools_of(written[: place + 1])
            _require_ahead_of(guarded, original.name, steps)


def _require_ahead_of(tools: set[str], checked_step: str, steps: Steps) -> None:
    names = [step.name for step in steps]
    if checked_step not in names:
        raise BadCall(f"step {checked_step!r} has checks, so it must stay")
    if early := tools & _tools_of(steps[: names.index(checked_step) + 1]):
        raise BadCall(f"{min(early)} may run only after step {checked_step!r} has passed its checks")


def _tools_of(steps: Steps) -> set[str]:
    return {step.tool for step in steps}


def _require_checked_data(steps: Steps, written: Steps) -> None:
    """What came through a checked step must still do so, or that step would be a decoy."""
    before, now = _checks_behind(written), _checks_behind(steps)
    for step in steps:
        for name, reference in step.inputs.items():
            as_written = [other.inputs[name] for other in _counterparts(step, written) if name in other.inputs]
            # It need only match one of the steps that it may stand for.
            gaps = [before[plans.source_of(old)] - now[plans.source_of(reference)] for old in as_written]
            if skipped := min(gaps, key=len, default=None):
                raise BadCall(f"in step {step.name!r}, {name!r} must come by way of step {min(skipped)!r}")
    if skipped := before[written[-1].name] - now[steps[-1].name]:
        raise BadCall(f"the last step's output must come by way of step {min(skipped)!r}")


def _require_gated_data(gate: PlanStep, steps: Steps, written: Steps) -> None:
    """Where a checked step only vouches for data that later steps take too, they must still take what it saw."""
    before, now = _checks_behind(written), _checks_behind(steps)
    later = [step for step in written[written.index(gate) + 1 :] if gate.name not in before[step.name]]
    new_gate, *rest = dropwhile(lambda step: step.name != gate.name, steps)
    for step in rest:
        originals = _counterparts(step, written)
        for name, reference in step.inputs.items():
            shared = [_shared(old.inputs[name], gate) if old in later else 0 for old in originals if name in old.inputs]
            if (
                min(shared, default=0) > _shared(reference, new_gate)
                and gate.name not in now[plans.source_of(reference)]
            ):
                raise BadCall(f"in step {step.name!r}, {name!r} must be the data that step {gate.name!r} checks")


def _shared(reference: str, step: PlanStep) -> int:
    """2 if the step takes that very input, 1 if another part of the same output, else 0."""
    taken = step.inputs.values()
    return (reference in taken) + (plans.source_of(reference) in map(plans.source_of, taken))


def _checks_behind(steps: Steps) -> dict[str, set[str]]:
    """For each step, the checked steps that its output has come through."""
    behind: dict[str, set[str]] = {}
    for step in steps:
        sources = (behind[plans.source_of(reference)] for reference in step.inputs.values())
        behind[step.name] = set[str]().union(*sources, [step.name] if step.check else [])
    return behind
