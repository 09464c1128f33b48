"""Whether the checks and tools that a step needs are loaded, here or on any worker."""

import shlex

from redraft.agents import mcp_sessions, tools
from redraft.checks import registry
from redraft.checks.custom import imports
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job
from redraft.schemas.moves import Backoff, Pause, Queue, Stage
from redraft.store import worker_groups
from redraft.store.claims import Claim
from redraft.store.database import Database


def loaded() -> set[str]:
    """What this worker advertises."""
    return (
        registry.versions()
        | {f"tool:{name}" for name in tools.names()}
        | {f"mcp:{label}" for label in mcp_sessions.allowed}
    )


def wait_if_missing(db: Database, group: str, claim: Claim, job: Job) -> Pause | Backoff | None:
    """Before an answer is paid for and before it is checked, someone must be able to run the checks."""
    needs_tools = {f"tool:{name}" for name in job.tool_names if claim.queue == Queue.MODEL}
    # An embedded worker runs its own user's jobs.
    if group == worker_groups.FLEET and claim.queue == Queue.MODEL:
        needs_tools |= {f"mcp:{entry.mcp.label}" for entry in job.mcp_tools}
    if claim.stage not in (Stage.ACT, Stage.CHECK) and not needs_tools:
        return None
    try:
        # A fleet's worker runs only the code that its operator named.
        for file in job.imports if group != worker_groups.FLEET else []:
            imports.load(file)
    except InputError as error:
        return Pause(claim.stage, str(error))
    code = claim.history.get("check_code", {}) if group == worker_groups.FLEET else {}
    needs_checks = {f"{spec.type}@{code[spec.type]}" if spec.type in code else spec.type for spec in job.all_checks}
    here = loaded() if needs_tools or not all(map(registry.has, needs_checks)) else needs_checks
    for queue, missing in ((Queue.CHECK, needs_checks - here), (Queue.MODEL, needs_tools - here)):
        if missing and (served := worker_groups.loaded(db, group, queue)) and (nowhere := missing - served):
            return Pause(claim.stage, _unserved(min(nowhere), served))
        if missing and claim.queue == queue:
            return Backoff(claim.stage, 0.2, "waiting for a worker that has loaded its checks and tools", queue)
    return None


def _unserved(wanted: str, served: set[str]) -> str:
    if (label := wanted.removeprefix("mcp:")) != wanted:
        return f"no worker allows the MCP server that this job needs; start one with --allow-mcp {shlex.quote(label)}"
    name = wanted.partition("@")[0]
    if "#" in name:
        return (
            f"the check {name.partition('#')[0]!r} exists only in the process that submitted it, and another runs "
            "this batch; use @redraft.check for a batch that processes share, or that outlasts a restart"
        )
    what = f"the tool {name.removeprefix('tool:')!r}" if name.startswith("tool:") else f"the check {name!r}"
    if name in served:
        remedy = "restart the workers if theirs is older, or else submit the job file again"
        return f"no worker has loaded the version of {what} that this job needs; {remedy}"
    return f"no worker has loaded {what} that this job needs; start one with --import FILE"
