"""A GGUF model under llama.cpp's server, which the worker starts on loopback and which ends with it."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from pathlib import Path
from typing import Any

from redraft.models.base import ModelReply, Request, TooLong
from redraft.models.connections import EVENT_HOOKS
from redraft.models.local import gguf
from redraft.models.local.engine import cannot_load, sampling
from redraft.models.openai.dialect import Dialect
from redraft.models.openai.provider import stream
from redraft.models.repetition import until_it_loops
from redraft.schemas.errors import Blocked, Transient
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.result import Usage

_PROGRAM = "llama-server"
# As variables and not as flags, so that a user's own win.
_DEFAULTS = {"LLAMA_ARG_N_PARALLEL": "1", "LLAMA_ARG_CTX_SIZE": "16384", "LLAMA_ARG_CACHE_RAM": "2048"}
# Standard input closes however the worker ends, by SIGKILL too. A subshell waits for that, and kills the group.
_UNTIL_INPUT_CLOSES = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"'


class LlamaCpp:
    def __init__(self, name: str):
        if not shutil.which(_PROGRAM):
            raise Blocked(
                f"local:{name} needs llama.cpp's {_PROGRAM} on PATH: install it from Homebrew or conda-forge, "
                "or run scripts/llama in Redraft's folder and add that folder's .venv/bin to PATH"
            )
        gguf.require(name)
        self._name = name
        self._settings = _DEFAULTS | dict(os.environ)
        parallel = self._settings["LLAMA_ARG_N_PARALLEL"]
        # Calls wait here and not in the server, where the wait would count against their time.
        self.slots = threading.Semaphore(max(int(parallel), 1) if parallel.isdecimal() else 1)
        self._server: _Server | None = None

    def load(self) -> None:
        if not (self._server and self._server.is_running):
            self._server = _Server(self._name, gguf.locate(self._name), self._settings)

    def unload(self) -> None:
        if self._server:
            self._server.stop()

    def generate(self, request: Request, reply: ModelReply, spec: ModelSpec) -> None:
        assert self._server is not None
        sampled, dialect = sampling(request, spec), Dialect(spec, is_llama_cpp=True)
        decoding: dict[str, Any] = {**sampled, "seed": request.attempt} if sampled else {"temperature": 0}
        ends_at = time.monotonic() + request.seconds
        chunks = stream(self._server.client, self._name, dialect, request, reply, timings_per_token=True, **decoding)
        try:
            for chunk in until_it_loops(chunks, reply):
                if not reply.stop:
                    reply.usage = _used(chunk.get("timings", {}))
        except TooLong as refusal:
            raise TooLong(f"{refusal} (set LLAMA_ARG_CTX_SIZE)") from None
        except Transient:
            # Asked again, the model would be no faster, so what it has written by its deadline is its reply.
            if not reply.text or time.monotonic() < ends_at:
                raise
            reply.stop = "full"
        reply.served_by = self._name


class _Server:
    def __init__(self, name: str, model: Path, environment: dict[str, str]):
        import openai

        # Other users of the machine, and web pages, can reach loopback too.
        key, port = secrets.token_hex(16), _free_port()
        command = [_PROGRAM, "--model", str(model), "--host", "127.0.0.1", "--port", str(port), "--jinja"]
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1",
            api_key=key,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False, event_hooks=EVENT_HOOKS),
        )
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                ["sh", "-c", _UNTIL_INPUT_CLOSES, "sh", *command],
                env=environment | {"LLAMA_API_KEY": key},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            weakref.finalize(self, self._process.communicate)
            while not self._is_ready():
                if not self.is_running:
                    log.seek(0)
                    raise cannot_load(name, f"{_PROGRAM} stopped: {_cause(log.read().decode(errors='replace'))}")
                time.sleep(0.2)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        """By a line, since a fork of this process may keep the pipe open."""
        if self._process.stdin and not self._process.stdin.closed:
            self._process.communicate(b"\n")

    def _is_ready(self) -> bool:
        import openai

        try:
            self.client.models.list(timeout=5)
        except openai.APIError:
            return False
        return True


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _cause(log: str) -> str:
    lines = log.strip().splitlines() or ["it wrote nothing"]
    return next((line for line in lines if "error" in line.lower() or " E " in line), lines[-1])


def _used(timings: dict[str, int]) -> Usage:
    """The tokens so far. The server never gets to send the usage of a reply that is stopped here."""
    cached = timings.get("cache_n", 0)
    return Usage(
        input_tokens=cached + timings.get("prompt_n", 0),
        cache_read_tokens=cached,
        output_tokens=timings.get("predicted_n", 0),
    )
