"""Refusing a job that could not work, before it costs anything."""

from difflib import get_close_matches
from pathlib import Path

from pydantic import ValidationError

from redraft.agents import toolbox, tools
from redraft.agents.tools import KEEP_NOTE, READ_RESULT
from redraft.schemas.check_spec import CheckSpec, has_pytest, split_command
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.fields import explain
from redraft.schemas.job import Job
from redraft.schemas.mcp_server import McpTools
from redraft.schemas.parts import Agent
from redraft.tasks.kinds import kind_of
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard
from redraft.workspace.patterns import matches_any, patterns_in, tidy, within

PATH_RULES = ("editable", "forbidden", "hidden", "unprotect")
AGENT_FIELDS = ("tools", "approved", "plan", "agents", "reflect", "on_repeat", "max_steps")
MAX_DEPTH = 3

_INHERITED_BY_STEPS = ("model", "sources", "row", "max_usd")


def fit_to(job: Job, folder: Path, workspace: Workspace) -> Job:
    """Turn the job's phrases and typed paths into patterns, and refuse those that cannot mean what they say."""
    paths = workspace.manifest
    rules = {name: list(map(tidy, getattr(job, name))) for name in PATH_RULES}
    rules["forbidden"] = [pattern for entry in job.forbidden for pattern in patterns_in(entry, paths)]
    rules = {name: [within(folder, pattern, paths) for pattern in patterns] for name, patterns in rules.items()}
    for pattern in rules["hidden"]:
        if not pattern.startswith("!") and not matches_any(pattern, paths):
            raise InputError(f"hidden: {pattern!r} matches no file in {job.workspace}, so it would hide nothing")
    for pattern in job.include:
        if not pattern.startswith("!") and not matches_any(tidy(pattern), paths):
            raise InputError(
                f"include: {pattern!r} matches no file in {job.workspace} that can come along; "
                "generate the file first, or have `setup` do so"
            )
    job = job.model_copy(update=rules)
    guard = Guard(job, workspace)
    if not job.answer_file:
        return job
    path = guard.resolve(job.answer_file)
    if not path or guard.hides(path) or workspace.text(path) is None or matches_any(f"/{path}/", paths):
        raise InputError(f"answer_file: {job.answer_file!r} must be a text file inside the workspace, and not hidden")
    if objection := guard.objection(path):
        raise InputError(f"answer_file: {path} may not change, since {objection}; see `unprotect`")
    return job.model_copy(update={"answer_file": path})


def require_consistency(job: Job) -> None:
    if not job.workspace:
        needy = [name for name in ("answer_file", "include", "setup", *PATH_RULES) if getattr(job, name)]
        if needy or job.answer == "edits":
            hint = "; to forbid words, use a text check's `banned`" if job.forbidden else ""
            raise InputError(f"{needy[0] if needy else 'answer: edits'} needs a workspace{hint}")
    if job.setup and not any(spec.type in ("pytest", "command") for spec in job.check):
        raise InputError("setup is for pytest and command checks, and this job has neither")
    for command in job.setup:
        try:
            split_command(command, "command")
        except ValueError as error:
            raise InputError(f"setup: {error}") from None
    if job.answer == "edits" and job.answer_file:
        raise InputError("with answer_file the answer is that file's text, so leave `answer: edits` out")
    if job.answer == "edits" and job.draft is not None:
        raise InputError("a draft in a workspace needs answer_file, to say which file it is")
    if job.answer != "edits" and not job.answer_file and has_pytest(job.check):
        raise InputError(f"the tests would never see a {job.answer} answer; name the file it goes to in answer_file")


def require_valid_tools(job: Job, *, on_fleet: bool) -> None:
    known = tools.names()
    for name in job.tool_names:
        # A fleet's workers may have tools that this process lacks. A slip of the pen is still caught.
        if not on_fleet or get_close_matches(name, known, cutoff=0.9):
            toolbox.signature_of(name)
    if taken := job.agents.keys() & {*job.tool_names, KEEP_NOTE, READ_RESULT}:
        raise InputError(f"agents: {min(taken)!r} is also the name of a tool")
    if _depth(job) > MAX_DEPTH:
        raise InputError(f"agents: they may be nested {MAX_DEPTH} deep")
    listed = [*job.tool_names, *job.mcp_tools, *_tools_below(job)]
    callable_tools = {name for tool in listed for name in ([tool] if isinstance(tool, str) else tool.only)}
    # Which tools a server has is known only once it runs.
    are_known = all(isinstance(tool, str) or tool.only for tool in listed)
    if are_known and (unknown_names := [name for name in job.approved if name not in callable_tools]):
        raise InputError(f"approved: {unknown('tool of this job', unknown_names[0], callable_tools)}")
    kind_of(job).require_valid(job)


def parts_of(job: Job) -> dict[str, Job]:
    """Its agents, and its steps that have checks, each as a job."""
    checks = {step.name: step.check for step in job.plan} | {name: agent.check for name, agent in job.agents.items()}
    return {name: _as_job(job, name, its_checks) for name, its_checks in checks.items() if its_checks}


def _as_job(job: Job, name: str, checks: list[CheckSpec]) -> Job:
    if has_pytest(checks):
        raise InputError(f"{name}: a step or an agent has no workspace, so it cannot have a pytest check")
    try:
        if name not in job.agents:
            return Job(task=job.task, check=checks, **{field: getattr(job, field) for field in _INHERITED_BY_STEPS})
        # What is approved has been held to the whole family's tools, of which this agent may have only some.
        # If its own model has no batch API, that is called at once.
        return job.child(name, job.task).model_copy(update={"approved": [], "batch_api": False})
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from None


def _depth(job: Job | Agent) -> int:
    return max((1 + _depth(agent) for agent in job.agents.values()), default=0)


def _tools_below(job: Job | Agent) -> list[str | McpTools]:
    return [name for agent in job.agents.values() for name in (*agent.tools, *_tools_below(agent))]
