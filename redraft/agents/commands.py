"""What a model may do about a plan that has failed. It changes the way there, never what is checked on the way."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from redraft.agents import plans
from redraft.agents.tools import BadCall
from redraft.answers.reading import find_json
from redraft.answers.unusable import Unusable
from redraft.schemas import exact_json
from redraft.schemas.errors import unknown
from redraft.schemas.fields import Text, explain
from redraft.schemas.history import PlanRun, Reflection
from redraft.schemas.job import Job, PlanStep
from redraft.schemas.text import one_line, shorten

MAX_DELAY_SECONDS = 600

FORMAT = f"""\
Reply with one JSON object: the likely root cause as "diagnosis", and one of these commands.

{{"diagnosis": "...", "command": "retry", "args": {{"NAME": "new value"}}, "delay_seconds": 0}}
runs the failed step again, with these arguments changed, after at most {MAX_DELAY_SECONDS} seconds. \
Add "step": NAME to go back to an earlier step instead.

{{"diagnosis": "...", "command": "replan", "steps": [{{"name": "...", "tool": "...", "args": {{}}, "inputs": {{}}}}]}}
replaces the failed step and all after it. Steps that have checks must stay, under their names, \
and an argument that comes from `inputs` cannot be written out in `args`.

{{"diagnosis": "...", "command": "ask", "question": "..."}}
asks a person for something that only they can know or decide.

{{"diagnosis": "...", "command": "stop"}}
ends the job, if nothing honest can make it pass."""


class _Command(BaseModel):
    diagnosis: Text = Field(min_length=1)

    def as_reflection(self) -> Reflection:
        rest = exact_json.dumps(self.model_dump(exclude={"diagnosis"}, exclude_defaults=True))
        plan = one_line(rest, 1_500)
        return Reflection(diagnosis=shorten(self.diagnosis, 1_500), plan=plan, give_up=isinstance(self, Stop))


class Retry(_Command):
    command: Literal["retry"]
    step: str | None = None
    args: dict[str, Any] = {}
    delay_seconds: float = Field(default=0, ge=0, le=MAX_DELAY_SECONDS)


class Replan(_Command):
    command: Literal["replan"]
    steps: list[PlanStep] = Field(min_length=1, max_length=100)


class Ask(_Command):
    command: Literal["ask"]
    question: Text = Field(min_length=1, max_length=2_000)


class Stop(_Command):
    command: Literal["stop"]


Command = Retry | Replan | Ask | Stop
_COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="command")])


def read(reply: str) -> Command:
    try:
        return _COMMAND.validate_python(exact_json.loads(find_json(reply), floats=True))
    except ValidationError as error:
        raise BadCall(explain(error)) from None
    except Unusable as error:
        raise BadCall(str(error)) from None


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
        checks = {step.name: step.check for step in steps}
        rest = [step.model_copy(update={"check": checks.get(step.name, [])}) for step in command.steps]
    amended = [*steps[:start], *rest]
    plans.require_sound(amended)
    _require_own_tools_and_data(rest, job)
    _require_checks_in_place(amended, job.plan)
    run.steps, run.outputs = plans.dump(amended), run.outputs[:start]


def _require_own_tools_and_data(steps: Sequence[PlanStep], job: Job) -> None:
    """A model that could write out what an earlier step should deliver could make the data up."""
    for step in steps:
        if step.tool not in job.tool_names:
            raise BadCall(unknown("tool", step.tool, job.tool_names))
        written = [other for other in job.plan if other.tool == step.tool or other.name == step.name]
        wired = {name for other in written for name in other.inputs} | step.inputs.keys()
        as_written = [pair for other in written for pair in other.args.items()]
        if made_up := [name for name, value in step.args.items() if name in wired and (name, value) not in as_written]:
            raise BadCall(f"step {step.name!r} must take {made_up[0]!r} from an earlier step, through `inputs`")


def _require_checks_in_place(steps: Sequence[PlanStep], written: Sequence[PlanStep]) -> None:
    names = [step.name for step in steps]
    for place, guard in enumerate(written):
        if not guard.check:
            continue
        if guard.name not in names:
            raise BadCall(f"step {guard.name!r} has checks, so it must stay")
        behind = {step.tool for step in written[place + 1 :]} - {step.tool for step in written[: place + 1]}
        if early := behind & {step.tool for step in steps[: names.index(guard.name) + 1]}:
            raise BadCall(f"{min(early)} may run only after step {guard.name!r} has passed its checks")
