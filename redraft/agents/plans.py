"""A plan's steps: how they are kept, whether they fit together, and what each is called with."""

from collections.abc import Sequence
from typing import Any

from redraft.agents.tools import BadCall
from redraft.checks.values import children
from redraft.schemas import exact_json
from redraft.schemas.errors import unknown
from redraft.schemas.history import PlanRun
from redraft.schemas.parts import PlanStep


def dump(steps: Sequence[PlanStep]) -> str:
    return exact_json.dumps([step.model_dump() for step in steps])


def steps_of(run: PlanRun) -> list[PlanStep]:
    return [PlanStep.model_validate(step) for step in exact_json.loads(run.steps, floats=True)]


def source_of(reference: str) -> str:
    return reference.partition(".")[0]


def require_valid(steps: Sequence[PlanStep]) -> None:
    earlier: list[str] = []
    for step in steps:
        if step.name in earlier:
            raise BadCall(f"two steps are called {step.name!r}; give one a `name`")
        for reference in step.inputs.values():
            if (name := source_of(reference)) not in earlier:
                raise BadCall(f"step {step.name!r} takes an input from an {unknown('earlier step', name, earlier)}")
        earlier.append(step.name)


def arguments_for(step: PlanStep, run: PlanRun) -> str:
    outputs = {done.name: output for done, output in zip(steps_of(run), run.outputs, strict=False)}
    return exact_json.dumps(step.args | {name: _look_up(where, outputs) for name, where in step.inputs.items()})


def _look_up(reference: str, outputs: dict[str, str]) -> Any:
    name, *path = reference.split(".")
    value = exact_json.loads(outputs[name])
    for key in path:
        inside = {str(place): child for place, child in children(value)}
        if key not in inside:
            has = f"its fields are {', '.join([*inside][:30])}" if isinstance(value, dict) else "it has no such part"
            raise BadCall(f"The input {reference} does not exist: at {key!r}, {has}.")
        value = inside[key]
    return value
