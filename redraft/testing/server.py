"""The scripted server. It speaks both providers' protocols, so the real SDKs run against it unchanged."""

import os
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from decimal import Decimal
from typing import Any, Self

from redraft.testing.batches import ScriptedBatches
from redraft.testing.bill import Charge, Rates
from redraft.testing.http_server import KEY, HttpServer
from redraft.testing.script import SERVED_BY, Call, Error, Reply, ToolUse, counted, prompt_of

Line = str | ToolUse | Reply | Error

_ASKS_TO_REFLECT = "Do not write the new answer yet."
_REFLECTION = '{"diagnosis": "A scripted diagnosis.", "plan": "A scripted plan."}'


class ScriptedServer:
    """Answers model calls from a script. Inside `with`, this process's SDK variables point at it.

    The script gives a line for each call that asks for an answer: a list, taken in order,
    or a function of the Call. `reflection` is one line, or such a function, for the reflect stage.
    """

    def __init__(
        self,
        script: Line | Iterable[Line] | Callable[[Call], Line],
        *,
        reflection: Line | Callable[[Call], Line] = _REFLECTION,
    ):
        self.calls: list[Call] = []
        self._lines = iter(() if callable(script) else [script] if isinstance(script, Line) else script)
        self._script = script if callable(script) else self._next_line
        self._reflection = reflection if callable(reflection) else lambda _: reflection
        self._lock = threading.Lock()
        self._exits = ExitStack()
        self.batches = ScriptedBatches(self._respond, charges := list[Charge]())
        self._http = HttpServer(self._respond, charges, self.batches)
        # What it lists at /v1/models.
        self.models = self._http.models
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a process at this server."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "AZURE_OPENAI_ENDPOINT": self.url,
            "AZURE_OPENAI_API_KEY": KEY,
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "AWS_BEARER_TOKEN_BEDROCK": KEY,
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "REDRAFT_MODEL": f"anthropic:{SERVED_BY}",
        }

    def bill(self, prices: Mapping[str, Rates]) -> Decimal:
        """The dollars that a provider would charge for the calls so far, at `prices` in the form of REDRAFT_PRICES."""
        return sum((charge.usd(prices[charge.model]) for charge in list(self._http.charges)), Decimal(0))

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

    def _respond(
        self, path: str, headers: dict[str, str], body: dict[str, Any], custom_id: str | None
    ) -> Reply | Error:
        stage, attempt = headers.get("x-redraft-stage", ""), int(headers.get("x-redraft-attempt", 0))
        call = Call(stage, attempt, body["model"], prompt_of(body), body, path, headers, custom_id)
        self.calls.append(call)
        try:
            is_reflection = stage == "reflect" or (custom_id and _ASKS_TO_REFLECT in call.prompt)
            line = (self._reflection if is_reflection else self._script)(call)
            if not isinstance(line, Line):
                return Error(400, f"the script gave {line!r}, which is no string, ToolUse, Reply or Error")
            line = Reply(line) if isinstance(line, str) else Reply(tools=[line]) if isinstance(line, ToolUse) else line
            # Counting reads all of a reply, so one that cannot be sent fails here.
            return counted(line, body) if isinstance(line, Reply) else line
        # Also pytest's `fail` and `skip`. A dropped connection would be waited out as an outage.
        except BaseException as error:
            traceback.print_exc()
            return Error(400, f"the script raised {error!r}")


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
