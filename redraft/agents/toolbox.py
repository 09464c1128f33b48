"""What a job may call: its tools, those of its MCP servers, and its agents."""

from pydantic import Field

from redraft.agents import tools
from redraft.agents.mcp_tools import McpTool, tools_of
from redraft.agents.tools import RUN_PYTHON, Arguments, BadCall, Signature
from redraft.schemas.errors import unknown
from redraft.schemas.job import Job
from redraft.schemas.parts import Agent
from redraft.schemas.text import one_line


class _Code(Arguments):
    code: str


class _Delegation(Arguments):
    task: str = Field(min_length=1, description="All that the agent needs to know. It sees nothing else of your work.")
    hand_over: bool = Field(default=False, description="If true, the agent's answer becomes your final answer.")


_RUN_PYTHON = Signature(
    RUN_PYTHON,
    "Run Python in a sandbox, with no network and no lasting files, and get what it prints and its last expression. "
    "The functions, classes and imports that it defines are still there in later calls.",
    _Code,
)


def signature_of(tool: str) -> Signature:
    return _RUN_PYTHON if tool == RUN_PYTHON else tools.find(tool)


def offered(job: Job) -> list[Signature]:
    return [find(job, name) for name in names(job)]


def find(job: Job, name: str, *built_in: Signature) -> Signature:
    """Only what the job lists can be called, whatever else this process has loaded."""
    own = {tool.name: tool for tool in built_in}
    if name in own:
        return own[name]
    if name not in names(job):
        raise BadCall(f"That is an {unknown('tool', name, [*names(job), *own])}")
    if name in job.agents:
        return _of_agent(name, job.agents[name])
    if served := next((tool for tool in _served(job) if tool.name == name), None):
        return served
    return signature_of(name)


def names(job: Job) -> list[str]:
    return [*job.tool_names, *(tool.name for tool in _served(job)), *job.agents]


def _served(job: Job) -> list[McpTool]:
    return [tool for entry in job.mcp_tools for tool in tools_of(entry)]


def _of_agent(name: str, agent: Agent) -> Signature:
    about = agent.description or one_line(agent.instructions, 300)
    return Signature(name, f"Give a task to another agent, and get its checked answer. About it: {about}", _Delegation)
