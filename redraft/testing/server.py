"""The scripted server. It speaks both providers' protocols, so the real SDKs run against it unchanged."""

import json
import os
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import ModuleType
from typing import Any, Self

from redraft.testing import anthropic_wire, openai_wire
from redraft.testing.script import SERVED_BY, Call, Error, Reply, ToolUse

Line = str | ToolUse | Reply | Error

_KEY = "scripted-key"
_WIRES: dict[str, ModuleType] = {wire.PATH: wire for wire in (anthropic_wire, openai_wire)}
_REFLECTION = '{"diagnosis": "A scripted diagnosis.", "plan": "A scripted plan."}'


class ScriptedServer:
    """Answers model calls from a script. Inside `with`, this process's SDK variables point at it.

    The script gives a line for each call that asks for an answer: a list, taken in order,
    or a function of the Call. `reflection` does the same for the reflect stage.
    """

    def __init__(
        self,
        script: Iterable[Line] | Callable[[Call], Line],
        *,
        reflection: Line | Callable[[Call], Line] = _REFLECTION,
    ):
        self.calls: list[Call] = []
        self._lines = iter(() if callable(script) else [script] if isinstance(script, str) else script)
        self._script = script if callable(script) else self._next_line
        self._reflection = reflection if callable(reflection) else lambda _: reflection
        self._lock = threading.Lock()
        self._exits = ExitStack()
        self._http = _Server(self._respond)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a process at this server."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": _KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": _KEY,
            "REDRAFT_MODEL": f"anthropic:{SERVED_BY}",
        }

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=[0.02], name="scripted-server", daemon=True).start()
        self._exits.callback(self._http.server_close)
        self._exits.callback(self._http.shutdown)
        for name, value in self.env.items():
            self._exits.callback(_restore, name, os.environ.get(name))
            os.environ[name] = value
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _next_line(self, call: Call) -> Line:
        with self._lock:
            return next(self._lines, Error(400, f"the script has no line left for attempt {call.attempt}"))

    def _respond(self, headers: dict[str, str], body: dict[str, Any]) -> Reply | Error:
        prompt = "\n".join(_text(message["content"]) for message in body["messages"] if message["role"] != "system")
        stage, attempt = headers.get("x-redraft-stage", ""), int(headers.get("x-redraft-attempt", 0))
        call = Call(stage, attempt, body["model"], prompt, body)
        self.calls.append(call)
        try:
            line = (self._reflection if stage == "reflect" else self._script)(call)
        except Exception as error:
            traceback.print_exc()
            return Error(400, f"the script raised {error!r}")
        if isinstance(line, Error):
            return line
        reply = Reply(line) if isinstance(line, str) else Reply(tools=[line]) if isinstance(line, ToolUse) else line
        return replace(
            reply,
            input_tokens=len(prompt) // 4 + 1 if reply.input_tokens is None else reply.input_tokens,
            output_tokens=len(reply.text) // 4 + 1 if reply.output_tokens is None else reply.output_tokens,
        )


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(block.get("text") or _text(block.get("content")) for block in content or [])


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False

    def __init__(self, respond: Callable[[dict[str, str], dict[str, Any]], Reply | Error]):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client that was interrupted or killed is part of many tests.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        wire = _WIRES.get(self.path.partition("?")[0])
        if wire is None:
            return self._send_error(anthropic_wire, Error(404, f"no such path: {self.path}"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            body = json.loads(content)
            # The real APIs refuse a lone surrogate, which JSON can spell and UTF-8 cannot.
            json.dumps(body, ensure_ascii=False).encode()
            refusal = wire.refusal(headers, body, _KEY)
        except (ValueError, TypeError, AttributeError):
            refusal = Error(400, "the request's body is not valid JSON of the right shape")
        outcome = refusal or self.server.respond(headers, body)

        if isinstance(outcome, Error) and not outcome.in_stream:
            return self._send_error(wire, outcome)
        if isinstance(outcome, Error):
            opening = next(wire.events(Reply(input_tokens=1, output_tokens=1), body))
            return self._send_events([opening, wire.error_body(outcome)])
        if body.get("stream"):
            return self._send_events(wire.events(outcome, body))
        return self._send(200, "application/json", json.dumps(wire.whole(outcome, body)))

    def _send_error(self, wire: ModuleType, error: Error) -> None:
        self._send(error.status, "application/json", json.dumps(wire.error_body(error)), error.retry_after)

    def _send_events(self, events: Iterable[dict[str, Any] | str]) -> None:
        frames = [
            f"data: {event}\n\n"
            if isinstance(event, str)
            else (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        ]
        self._send(200, "text/event-stream", "".join(frames))

    def _send(self, status: int, content_type: str, text: str, retry_after: float | None = None) -> None:
        content = text.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(content)))
        if retry_after is not None:
            self.send_header("retry-after", f"{retry_after:g}")
        self.end_headers()
        self.wfile.write(content)
