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
    plans.require_valid(amended)
    _require_steps_in_place(amended, job.plan)
    _require_checked_data(amended, job.plan)
    for step in job.plan:
        if step.check:
            _require_gated_data(step.name, amended, job.plan)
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


def _require_gated_data(gate: str, steps: Steps, written: Steps) -> None:
    """A step may check data that later ones take from its source. They must still take what it has seen."""
    behind = _checks_behind(written)
    (later, before), (rest, now) = _vouched_for(gate, written), _vouched_for(gate, steps)
    gated = [step for step in later if gate not in behind[step.name]]
    for step in rest:
        for name, reference in step.inputs.items():
            originals = [old for old in _counterparts(step, written) if name in old.inputs]
            was_seen = originals and all(old in gated and _overlaps(old.inputs[name], before) for old in originals)
            if was_seen and not _overlaps(reference, now):
                raise BadCall(f"in step {step.name!r}, {name!r} must be the data that step {gate!r} checks")


def _vouched_for(gate: str, steps: Steps) -> tuple[Steps, list[str]]:
    """The steps after a checked one; and references to its inputs, and to all that is made from them."""
    checked, *rest = dropwhile(lambda step: step.name != gate, steps)
    references = [*checked.inputs.values(), gate]
    for step in steps:
        if any(_overlaps(reference, references) for reference in step.inputs.values()):
            references.append(step.name)
    return rest, references


def _overlaps(reference: str, others: list[str]) -> bool:
    return any(f"{reference}.".startswith(f"{other}.") or other.startswith(f"{reference}.") for other in others)


def _checks_behind(steps: Steps) -> dict[str, set[str]]:
    """For each step, the checked steps that its output has come through."""
    behind: dict[str, set[str]] = {}
    for step in steps:
        sources = (behind[plans.source_of(reference)] for reference in step.inputs.values())
        behind[step.name] = set[str]().union(*sources, [step.name] if step.check else [])
    return behind
