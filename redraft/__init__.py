"""Checked answers from language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redraft.agents.tools import tool
    from redraft.chains import celery_task
    from redraft.checks.registry import check
    from redraft.client import Client, Handle, run
    from redraft.schemas.errors import Permanent, RedraftError, Transient
    from redraft.schemas.job import Job
    from redraft.schemas.result import NotPassed, Result
    from redraft.schemas.signal import Finding

__all__ = [
    "Client",
    "Finding",
    "Handle",
    "Job",
    "NotPassed",
    "Permanent",
    "RedraftError",
    "Result",
    "Transient",
    "celery_task",
    "check",
    "run",
    "tool",
]

# Names load on first use, so that `import redraft` and `redraft --help` stay quick.
_MODULES = {
    "Client": "client",
    "Finding": "schemas.signal",
    "Handle": "client",
    "Job": "schemas.job",
    "Permanent": "schemas.errors",
    "RedraftError": "schemas.errors",
    "Result": "schemas.result",
    "Transient": "schemas.errors",
    "check": "checks.registry",
    "NotPassed": "schemas.result",
    "celery_task": "chains",
    "run": "client",
    "tool": "agents.tools",
}


# A type checker that saw it would take any misspelt name for one of ours.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'redraft' has no attribute {name!r}")
        return getattr(import_module(f"redraft.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
