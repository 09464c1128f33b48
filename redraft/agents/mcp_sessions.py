"""This process's connections to MCP servers, through the official SDK. Each is made once, and shared by all jobs."""

import asyncio
import math
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from pydantic import ValidationError

from redraft.models import credentials
from redraft.models.http_client import new_http_client, why_unreachable
from redraft.schemas.errors import Abandoned, Blocked, Transient
from redraft.schemas.fields import explain
from redraft.schemas.mcp_server import McpServer
from redraft.schemas.text import one_line

START_SECONDS = 60
MAX_TOOLS = 1_000
MAX_EVENT_BYTES = 100_000_000

_FIRST_START_SECONDS = 5
_EFFECT_SECONDS = 2 * 86_400
# The HTTP statuses that a call has got, which the SDK's errors leave out.
_STATUSES: ContextVar[list[int]] = ContextVar("statuses")
# The SDK's own errors, by their words, since their codes are those that servers use too.
_UNREADABLE = ("Failed to parse JSON response", "Failed to parse SSE", "SSE stream failed", "server answered a request")
_WEB_PAGE = "Unexpected content type"
_BARE_STATUS = {(-32601, "Not Found"), (-32600, "Session terminated"), (-32603, "Server returned an error response")}


class Session:
    def __init__(self, server: McpServer):
        self._server, self._lock = server, threading.Lock()
        self._client: Any = None
        self._portal: Any = None
        # The status is that of the last response, for a server behind a URL.
        self._exits, self._is_open, self._status = ExitStack(), False, 0
        self._has_ended = False
        # Infinite once it has answered.
        self._must_start_by = time.monotonic() + _FIRST_START_SECONDS
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        # When each call under way is overdue, and whether it is an effect.
        self._calls: dict[object, tuple[float, bool]] = {}
        # Whether a call has had no reply since it last listed its tools.
        self._is_in_doubt = False
        # As the server listed them last.
        self.tools: list[Any] = []

    def refresh(self) -> None:
        """List its tools, which also shows that it is up. Raises Transient or Blocked."""
        credentials.require_extra("a tool from an MCP server", "mcp", "mcp")
        with self._lock:
            # One that does a thing at a time would not answer, and be closed in the middle of another job's call.
            spared = [due for due, is_effect in self._calls.copy().values() if is_effect or not self._is_in_doubt]
            if self._is_open and time.monotonic() < max(spared, default=0):
                return None
            # One that has restarted since is not down.
            if self._is_open:
                with suppress(Exception):
                    return self._list()
            self.close()
            try:
                self._open()
                return self._list()
            except (Exception, asyncio.CancelledError) as error:
                self.close()
                raise Abandoned if self._has_ended else self._why_down(error) from None

    def call(self, name: str, arguments: dict[str, Any], seconds: float, *, is_effect: bool) -> Any:
        """Raises ConnectionError if no reply came. The caller stops waiting after `seconds`."""
        # At its own timeout the SDK has the server cancel the call.
        patience = _EFFECT_SECONDS if is_effect else seconds + 1
        self._calls[call := object()] = time.monotonic() + seconds, is_effect
        _STATUSES.set(statuses := list[int]())
        try:
            return self._portal.call(partial(self._client.call_tool, name, arguments, read_timeout_seconds=patience))
        except Exception as error:
            if isinstance(error, ValidationError) and not is_effect:
                raise ValueError(f"the server's reply is not valid MCP: {explain(error)}") from None
            if _is_for_the_model(error, statuses, is_effect=is_effect):
                raise
            self._is_in_doubt = True
            raise ConnectionError(str(self._why_down(error))) from None
        finally:
            del self._calls[call]

    def end(self) -> None:
        """For good. A step that is still waiting for it must not start it again."""
        self._has_ended = True
        self.close()

    def close(self) -> None:
        self._is_open = False
        with suppress(Exception):
            self._exits.close()

    def _open(self) -> None:
        from anyio.from_thread import start_blocking_portal
        from mcp import Client

        self._portal = self._exits.enter_context(start_blocking_portal())
        # Else the portal waits for ever for a client that was still connecting.
        self._exits.callback(self._portal.call, self._portal.stop, True)
        if self._has_ended:
            raise Abandoned
        client = Client(self._transport(), cache=None, validate_tool_results=False, read_timeout_seconds=START_SECONDS)
        self._client = self._exits.enter_context(self._portal.wrap_async_context_manager(client))
        self._is_open, self._must_start_by = True, math.inf

    def _transport(self) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        if server.command:
            # The SDK adds PATH, HOME and the like, and no key.
            env = {name: os.environ[name] for name in server.env if name in os.environ}
            program, *args = server.command
            self._log.seek(0)
            self._log.truncate()
            return stdio_client(StdioServerParameters(command=program, args=args, env=env, cwd=server.cwd), self._log)
        timeout = httpx2.Timeout(None, connect=10)
        http = new_http_client(httpx2.AsyncClient, timeout=timeout, event_hooks={"response": [self._note]})
        http.headers.update(credentials.expanded(server.label, server.headers))
        self._exits.enter_context(self._portal.wrap_async_context_manager(http))
        # By default, one request's network error breaks off the calls of all jobs, and a result over 1 MB is an error.
        return streamable_http_client(
            server.label, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MAX_EVENT_BYTES
        )

    async def _note(self, response: Any) -> None:
        self._status = response.status_code
        _STATUSES.get([]).append(response.status_code)

    def _list(self) -> None:
        tools, cursor = list[Any](), None
        while len(tools) < MAX_TOOLS:
            page = self._portal.call(partial(self._client.list_tools, cursor=cursor))
            tools += page.tools
            if not (page.tools and (cursor := page.next_cursor)):
                break
        self.tools, self._is_in_doubt = tools, False

    def _last_words(self) -> str:
        """They are stored, so without the variables that it was given. A short value is no secret."""
        self._log.seek(0)
        said = self._log.read()
        for name in self._server.env:
            if len(value := os.environ.get(name, "")) >= 8:
                said = said.replace(value, f"${name}")
        return said[-300:]

    def _why_down(self, error: BaseException) -> Exception:
        from mcp.shared.exceptions import ConnectionClosedError
        from mcp.types import METHOD_NOT_FOUND

        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError):
            error = error.__cause__ or error
        if isinstance(error, Blocked):
            return error
        if isinstance(error, OSError) and error.filename:
            return Blocked(f"the MCP server `{self._server.label}` cannot be started: {error}")
        if self._status in (401, 403):
            return Blocked(f"the MCP server {self._server.label} answered {self._status}; see its `headers`")
        if isinstance(error, ValidationError):
            return Blocked(f"the MCP server `{self._server.label}` sent what is not valid MCP: {explain(error)}")
        # The SDK gives that code to a bare 404 too, which a gateway sends while the server is away.
        if getattr(error, "code", None) == METHOD_NOT_FOUND and str(error) != "Not Found":
            return Blocked(f"the MCP server `{self._server.label}` offers no tools")
        said = one_line(f"{why_unreachable(error)} {self._last_words()}", 400)
        # One that has never worked here lacks a package or a setting, which no waiting will cure.
        if self._server.command and time.monotonic() > self._must_start_by:
            return Blocked(f"the MCP server `{self._server.label}` cannot be started: {said}")
        return Transient(f"the MCP server `{self._server.label}` is down: {said}")


def _is_for_the_model(error: Exception, statuses: list[int], *, is_effect: bool) -> bool:
    """Else the server is away, or the outcome of an effect is unknown."""
    from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
    from mcp.types import INVALID_REQUEST

    has_no_reply = isinstance(error, ConnectionClosedError | RequestTimeoutError | SessionNotFoundError)
    if not isinstance(error, MCPError) or has_no_reply:
        return False
    if error.code == INVALID_REQUEST and str(error).startswith(_WEB_PAGE):
        return False
    if is_effect and (500 in statuses or str(error).startswith(_UNREADABLE)):
        return False
    # Servers send a tool's own errors with these too.
    if (error.code, str(error)) not in _BARE_STATUS and {404, 500}.intersection(statuses):
        return True
    return not any(status >= 500 or status in (401, 404, 408, 429) for status in statuses)


_SESSIONS: dict[str, Session] = {}
_LOCK = threading.Lock()
_holders = 0

# On a fleet, the labels of the servers that this worker may start or call.
allowed: set[str] = set()


def session(server: McpServer) -> Session:
    with _LOCK:
        if (key := server.model_dump_json()) not in _SESSIONS:
            _SESSIONS[key] = Session(server)
        return _SESSIONS[key]


@contextmanager
def held() -> Iterator[None]:
    """Around a worker's life. The servers end with the last of this process's workers."""
    global _holders
    with _LOCK:
        _holders += 1
    try:
        yield
    finally:
        with _LOCK:
            _holders -= 1
            while _SESSIONS and not _holders:
                _SESSIONS.popitem()[1].end()
