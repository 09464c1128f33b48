"""Reaching a job's MCP servers, before a step that needs their tools."""

from collections import Counter

from redraft.agents import toolbox
from redraft.agents.mcp_sessions import START_SECONDS, session
from redraft.agents.tools import Signature
from redraft.schemas.errors import Permanent, unknown
from redraft.schemas.moves import Queue
from redraft.schemas.parts import MAX_TOOLS
from redraft.tasks.work import Work

# As many as a job may list under `tools` and `agents` together.
_MAX_IN_ALL = 2 * MAX_TOOLS


def connect(work: Work, *built_in: Signature) -> None:
    """Not on the check queue, whose workers need not be allowed to."""
    if not work.job.mcp_tools or work.queue != Queue.MODEL:
        return
    for entry in work.job.mcp_tools:
        with work.services.calling(f"the MCP server `{entry.mcp.label}`"):
            work.deadline.allow(2 * START_SECONDS)
            (opened := session(entry.mcp)).refresh()
        listed = [one.name for one in opened.tools]
        for name in (*entry.only, *([] if isinstance(entry.effect, bool) else entry.effect)):
            if name not in listed:
                raise Permanent(f"`{entry.mcp.label}`: {unknown('tool', name, listed)}")
    names = toolbox.names(work.job)
    [(name, count)] = Counter([*names, *(tool.name for tool in built_in)]).most_common(1)
    if count > 1 or len(names) > _MAX_IN_ALL:
        why = f"two tools named {name!r}" if count > 1 else f"more than {_MAX_IN_ALL} tools"
        raise Permanent(f"the job has {why}; choose among a server's with `only`")
