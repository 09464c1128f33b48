"""A model that runs on the worker's own machine: under llama.cpp if it is a GGUF file, else under PyTorch."""

import threading
import time
from typing import Self

from redraft.models.base import ModelReply, Provider, Request
from redraft.models.local import gguf
from redraft.models.local.engine import Engine
from redraft.models.local.llama_cpp import LlamaCpp
from redraft.models.local.pytorch import PyTorch

_DOWNLOAD_SECONDS = 4 * 3600


class Local(Provider):
    settings = frozenset(["temperature", "context_tokens"])
    usual_context_tokens = 2_500
    reply_tokens = 1_024

    def preflight(self) -> None:
        _engine(self.name)

    def connect(self) -> None:
        self._engine, self._loading = _engine(self.name), threading.Lock()

    def share_with(self, twin: Self) -> None:
        self._engine, self._loading = twin._engine, twin._loading

    def complete(self, request: Request, reply: ModelReply) -> None:
        engine, deadline, arrived_at = self._engine, request.deadline, time.monotonic()
        while not engine.slots.acquire(timeout=1):
            deadline.raise_if_stopping()
            deadline.allow(request.seconds)
        try:
            deadline.raise_if_stopping()
            deadline.allow(_DOWNLOAD_SECONDS)
            with self._loading:
                engine.load()
            deadline.waited += time.monotonic() - arrived_at
            deadline.allow(request.seconds)
            engine.generate(request, reply, self.spec)
        finally:
            engine.slots.release()

    def close(self) -> None:
        self._engine.unload()


def _engine(name: str) -> Engine:
    return LlamaCpp(name) if gguf.is_named_by(name) else PyTorch(name)
