"""What runs a local model, and how any engine decodes."""

import threading
from typing import Protocol

from redraft.models.base import ModelReply, Request
from redraft.schemas.errors import Blocked
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.text import one_line

_SAMPLING = {"temperature": 0.7, "top_p": 0.9}


class Engine(Protocol):
    """Making one is cheap, and raises Blocked if what it needs is not installed."""

    # One for each call that may run at once.
    slots: threading.Semaphore

    def load(self) -> None:
        """Get ready, unless it is ready. This may download the model."""

    def unload(self) -> None: ...

    def generate(self, request: Request, reply: ModelReply, spec: ModelSpec) -> None: ...


def sampling(request: Request, spec: ModelSpec) -> dict[str, float] | None:
    """None for greedy decoding, under which a small model mostly writes its last answer again, to the byte."""
    if spec.temperature is not None:
        return _SAMPLING | {"temperature": spec.temperature} if spec.temperature else None
    return _SAMPLING if request.attempt > 1 and request.stage in ("act", "fix") else None


def cannot_load(name: str, cause: str) -> Blocked:
    return Blocked(f"cannot load local:{name}: {one_line(cause, 300)}")
