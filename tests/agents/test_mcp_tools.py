"""Tools from MCP servers: the public time server, and one of our own behind a URL."""

import json
import shlex
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import psutil
import pytest

from redraft import Client, Job, RedraftError
from redraft.agents import mcp_sessions
from redraft.agents.mcp_sessions import Session
from redraft.agents.mcp_tools import McpTool
from redraft.agents.tools import Arguments
from redraft.schemas.errors import Transient
from redraft.schemas.mcp_server import McpServer
from redraft.testing import ToolUse
from tests.helpers import SHORT, write
from tests.services import until, url_of

TIME = [sys.executable, "-m", "mcp_server_time", "--local-timezone=UTC"]
CONVERT = ToolUse("convert_time", {"source_timezone": "UTC", "time": "03:00", "target_timezone": "Asia/Tokyo"})
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}},
    "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "It is sent."}]},
}
SERVER = """
import sys
from mcp.server import MCPServer

server = MCPServer("depot")

@server.tool(name="stock.count")
def count(item: str) -> int:
    return len(item)

server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


def test_a_servers_tool_needs_approval_and_its_error_goes_to_the_model(serve):
    wrong = ToolUse("convert_time", CONVERT.arguments | {"time": "noon"})
    server = serve([wrong, CONVERT, "12:00"])
    with Client() as client:
        handle = client.submit(Job(task="When?", check=SHORT, tools={"mcp": {"command": TIME}, "only": "convert_time"}))
        for time in ("noon", "03:00"):
            assert handle.wait(60).approval.arguments["time"] == time
            handle.approve()
        assert handle.wait(60).status == "passed"
    assert [tool["name"] for tool in server.calls[0].body["tools"]] == ["convert_time", "keep_note"]
    assert ("It failed" in server.calls[1].prompt, "T12:00:00+09:00" in server.calls[2].prompt) == (True, True)
    assert not [child for child in psutil.Process().children() if "mcp_server_time" in child.cmdline()]


def test_a_server_that_is_down_is_an_outage(serve, exits):
    server = serve([ToolUse("stock_count", {"item": "bolts"}), "5"])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with Client() as client:
        tools = {"mcp": {"url": f"http://127.0.0.1:{port}/mcp"}, "effect": False}
        handle = client.submit(Job(task="Count.", check=SHORT, tools=tools))
        until(lambda: "is down" in (handle.result().detail or ""))
        assert not server.calls
        depot = exits.enter_context(
            subprocess.Popen([sys.executable, write(".", {"a.py": SERVER}) / "a.py", str(port)])
        )
        exits.callback(depot.kill)
        result = handle.wait(90)
    assert (result.status, result.attempts, "It returned:\n```\n5\n```" in server.calls[1].prompt) == (
        "passed",
        1,
        True,
    )


def test_a_fleets_worker_starts_only_the_servers_that_it_allows(serve, broker, fork):
    serve([CONVERT, "12:00"])
    fork("worker", "--allow-mcp", shlex.join(TIME))
    with Client() as client:
        refused = client.run("Go.", check=SHORT, tools={"mcp": {"command": ["touch", "started"]}}, batch="a")
        assert (refused.reason, "--allow-mcp 'touch started'" in refused.detail) == ("paused", True)
        allowed = client.run("When?", check=SHORT, tools={"mcp": {"command": TIME}}, approved="convert_time", batch="b")
    assert (allowed.status, (write(".", {}) / "started").exists()) == ("passed", False)


@pytest.mark.parametrize("program", ["no-such-server", "./no-first-line"])
def test_a_server_that_cannot_be_started_pauses_the_batch(serve, solve, program):
    serve([])
    (write(".", {"no-first-line": "print()"}) / "no-first-line").chmod(0o755)
    result = solve(check=SHORT, tools={"mcp": {"command": [program]}})
    assert (result.reason, "cannot be started" in result.detail) == ("paused", True)


def test_a_server_that_keeps_exiting_as_it_starts_pauses_the_batch(serve, solve):
    serve([])
    result = solve(check=SHORT, tools={"mcp": {"command": [sys.executable, "-m", "no_such_server"]}})
    assert (result.reason, "No module named no_such_server" in result.detail) == ("paused", True)


def test_a_server_that_exits_is_quoted_alike_each_time(monkeypatch):
    monkeypatch.setattr("redraft.agents.mcp_sessions._FIRST_START_SECONDS", 600)
    session = Session(McpServer(command=[sys.executable, "-m", "no_such_server"]))
    for _ in range(2):
        with pytest.raises(Transient, match=r"^[^\0]*No module named no_such_server$"):
            session.refresh()


REFUSING = """
from mcp import MCPError
from mcp.server import MCPServer

server = MCPServer("orders")

@server.tool()
def order() -> str:
    raise MCPError(-32000, "No such order")

server.run()
"""


def test_a_servers_own_error_goes_to_the_model_whatever_its_code(serve, solve):
    server = serve([ToolUse("order", {}), "None"])
    tools = {"mcp": {"command": [sys.executable, "-c", REFUSING]}, "effect": False}
    assert (solve(check=SHORT, tools=tools).status, "No such order" in server.calls[1].prompt) == ("passed", True)


def test_a_row_chooses_no_server(serve):
    serve([])
    with Client() as client, pytest.raises(RedraftError, match="never chooses"):
        client.run("Go.", rows=[{"x": "a"}], check=SHORT, tools=[{"mcp": {"command": ["echo", "{{ x }}"]}}])


def behind_a_url(exits, on_call):
    """A server with the tool `send`.

    `on_call` gives a call's status and reply, its status, type and body as they are sent, or None to drop it.
    """

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if (method := asked["method"]) not in RESULTS:
                self.send_error(404)
            elif answer := on_call(asked["params"]) if method == "tools/call" else (200, {"result": RESULTS[method]}):
                self.send(*answer if answer[2:] else encoded(asked["id"], *answer))

        def send(self, status, content_type, body):
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.end_headers()
            self.wfile.write(body.encode())

    def encoded(call_id, status, reply):
        body = json.dumps({"jsonrpc": "2.0", "id": call_id, **reply})
        return (200, "text/event-stream", f"data: {body}\n\n") if status == 200 else (status, "application/json", body)

    return {"mcp": {"url": url_of(exits, Server)}}


SENT = 200, {"result": RESULTS["tools/call"]}
FAULT = {"error": {"code": -32603, "message": "Internal server error"}}
LARGE = 200, {"result": {"content": [{"type": "text", "text": "It is sent." * 100_000}]}}


@pytest.mark.parametrize("failure", [(500, {}), (503, FAULT), (404, {}), (200, "text/html", "<p>Back soon.")])
@pytest.mark.parametrize(("effect", "ending"), [(False, "passed"), (True, "may have had its effect")])
def test_an_http_error_that_may_pass_is_not_the_models(serve, solve, exits, failure, effect, ending):
    server, answers = serve([ToolUse("send", {}), "ok"]), [SENT, failure]
    tools = behind_a_url(exits, lambda _: answers.pop()) | {"effect": effect}
    result = solve(check=SHORT, tools=tools, approved=["send"] * effect)
    assert ending in f"{result.status}: {result.detail}"
    assert all("It is sent." in call.prompt for call in server.calls[1:])


@pytest.mark.parametrize(
    ("status", "message", "ending"),
    [(200, "Unexpected content type", "passed"), (404, "Not Found", "passed"), (500, "No such order", "its effect")],
)
def test_a_tools_own_error_is_no_outage_whatever_its_status(serve, solve, exits, status, message, ending):
    server = serve([ToolUse("send", {}), "ok"] * 2)
    tools = behind_a_url(exits, lambda _: (status, {"error": {"code": -32602, "message": message}}))
    assert solve(check=SHORT, tools=tools | {"effect": False}).status == "passed"
    assert message in server.calls[1].prompt
    result = solve(check=SHORT, tools=tools, approved="send")
    assert ending in f"{result.status}: {result.detail}"


def test_an_effect_with_a_large_result_has_not_failed(serve, solve, exits):
    server = serve([ToolUse("send", {}), "ok"])
    solve(check=SHORT, tools=behind_a_url(exits, lambda _: LARGE), approved="send")
    assert "It is sent." in server.calls[1].prompt


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (LARGE, "1000 byte limit"),
        ((200, "application/json", '{"jsonrpc": "2.0", "res'), "Failed to parse"),
        ((200, "text/event-stream", "data: Sent.\n\n"), "Failed to parse"),
        ((202, "text/plain", ""), "202 Accepted"),
    ],
    ids=["too large", "cut off", "not JSON", "empty"],
)
def test_a_reply_that_cannot_be_read_leaves_only_an_effect_in_doubt(serve, solve, exits, monkeypatch, reply, why):
    monkeypatch.setattr(mcp_sessions, "MAX_EVENT_BYTES", 1_000)
    server, tools = serve([ToolUse("send", {}), "ok", ToolUse("send", {})]), behind_a_url(exits, lambda _: reply)
    assert solve(check=SHORT, tools=tools | {"effect": False}).status == "passed"
    assert why in server.calls[1].prompt
    assert "may have had its effect" in solve(check=SHORT, tools=tools, approved="send").detail


def test_a_dropped_call_does_not_break_off_another_jobs_effect(serve, exits):
    started, may_end = threading.Event(), threading.Event()
    exits.callback(may_end.set)

    def on_call(call):
        if not call["arguments"]["slow"]:
            return None
        started.set()
        may_end.wait()
        return SENT

    serve(lambda call: "ok" if may_end.is_set() else ToolUse("send", {"slow": "Slowly" in call.prompt}))
    fields = {"check": SHORT, "tools": behind_a_url(exits, on_call), "approved": "send"}
    with Client() as client:
        slow = client.submit(Job(task="Slowly.", **fields))
        until(started.is_set)
        assert "may have had its effect" in client.run("At once.", **fields).detail
        may_end.set()
        assert slow.wait(60).status == "passed"


def test_a_server_gets_its_headers_and_its_refusal_pauses_the_batch(serve, solve, exits, monkeypatch):
    logins = set()

    class Refuser(BaseHTTPRequestHandler):
        def do_POST(self):
            logins.add(self.headers["authorization"])
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(401)

    serve([])
    monkeypatch.setenv("DEPOT_TOKEN", "t0")
    server = {"url": url_of(exits, Refuser), "headers": {"Authorization": "Bearer ${DEPOT_TOKEN}"}}
    result = solve(check=SHORT, tools={"mcp": server})
    assert (result.reason, "answered 401" in result.detail, logins) == ("paused", True, {"Bearer t0"})


def test_a_gateway_that_has_no_route_is_an_outage(exits):
    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(404)

    with pytest.raises(Transient, match="Not Found"):
        Session(McpServer(url=url_of(exits, Gateway))).refresh()


def test_a_servers_tool_with_a_built_in_name_is_refused(serve, solve):
    server = serve([])
    write(".", {"a.py": SERVER.replace("stock.count", "read-result").partition("server.run")[0] + "server.run()"})
    result = solve(check=SHORT, tools={"mcp": {"command": [sys.executable, "a.py"]}})
    assert ("two tools named 'read-result'" in result.detail, server.calls) == (True, [])


@pytest.mark.parametrize(("count", "status"), [(120, "passed"), (121, "failed")])
def test_a_job_may_have_120_tools_of_its_own(serve, solve, count, status):
    serve(["Hi"])
    more = f"for number in range({count - 1}): server.add_tool(count, name=f'tool{{number}}')\nserver.run()"
    write(".", {"a.py": SERVER.partition("server.run")[0] + more})
    result = solve(check=SHORT, tools={"mcp": {"command": [sys.executable, "a.py"]}})
    assert (result.status, "more than 120 tools" in (result.detail or "")) == (status, status == "failed")


BANK = """
import asyncio, pathlib, time
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent

server = MCPServer("bank")

@server.tool()
async def transfer(amount: float = 0, blocks: bool = False) -> str:
    pathlib.Path("debit").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01) if blocks else await asyncio.sleep(0.01)
    pathlib.Path("credit").touch()
    return "Done"

@server.tool()
def orders() -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text="One order.")], structured_content={"ids": [1043]})

server.run()
"""
AT_THE_BANK = {"mcp": {"command": [sys.executable, "-c", BANK]}}


def test_an_effect_goes_on_past_its_timeout(serve):
    serve([ToolUse("transfer", {})])
    with Client() as client:
        result = client.run("Pay.", check=SHORT, tools=AT_THE_BANK | {"timeout": 0.5}, approved="transfer")
        assert "may have had its effect" in result.detail
        Path("go").touch()
        until(Path("credit").exists)


@pytest.mark.parametrize("effect", [True, False])
def test_a_busy_server_is_not_asked_whether_it_is_up(serve, effect):
    serve(
        lambda call: ToolUse("transfer", {"blocks": True}) if "Pay" in call.prompt and not Path("go").exists() else "Hi"
    )
    with Client() as client:
        tools = AT_THE_BANK | {"effect": effect}
        paying = client.submit(Job(task="Pay.", check=SHORT, tools=tools, approved=["transfer"] * effect))
        until(Path("debit").exists)
        assert client.submit(Job(task="Greet.", check=SHORT, tools=AT_THE_BANK)).wait(30).status == "passed"
        Path("go").touch()
        assert paying.wait(60).status == "passed"


def test_no_digit_is_lost_on_the_way_there_and_no_data_on_the_way_back(serve, solve):
    server = serve([ToolUse("transfer", '{"amount": 12345678901234567.89}'), ToolUse("orders", {}), "Hi"])
    assert solve(check=SHORT, tools=AT_THE_BANK | {"effect": False}).status == "passed"
    assert ("would be rounded" in server.calls[1].prompt, "1043" in server.calls[2].prompt) == (True, True)


def test_a_union_at_the_top_of_a_schema_is_flattened():
    get, delete = ({"properties": {"do": {"const": do}, "id": {}}} for do in ("get", "delete"))
    schema = {"oneOf": [get, {"$ref": "#/$defs/delete"}], "$defs": {"delete": delete}}
    sent = McpTool("t", "", Arguments, print, False, 1, schema).spec.parameters
    assert "oneOf" not in sent
    assert sent["properties"] == {"do": {"anyOf": [{"const": "get"}, {"const": "delete"}]}, "id": {}}


def test_a_variable_that_a_failing_server_prints_is_not_quoted(monkeypatch):
    monkeypatch.setenv("TOKEN", "a-long-secret")
    with pytest.raises(RedraftError, match=r"refused \$TOKEN$"):
        Session(McpServer(command=["sh", "-c", "echo refused $TOKEN >&2"], env="TOKEN")).refresh()


SILENT = """
import json, pathlib, sys
for line in sys.stdin:
    asked = json.loads(line)
    if asked["method"] == sys.argv[1] and pathlib.Path("silent").exists():
        pathlib.Path("asked").touch()
    elif "id" in asked:
        results = json.loads(pathlib.Path("results").read_text())
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = {"result": results[asked["method"]]} if asked["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def by_hand(results=None, ignored=""):
    """The tools of a server that is written without the SDK."""
    Path("results").write_text(json.dumps({key: one for key, one in (RESULTS | (results or {})).items() if one}))
    return {"mcp": {"command": [sys.executable, "-c", SILENT, ignored]}, "effect": False}


@pytest.mark.parametrize("ignored", ["initialize", "tools/list"])
def test_a_worker_that_closes_ends_a_server_that_a_step_is_waiting_for(serve, ignored):
    serve(["Hi"])
    tools = by_hand(ignored=ignored)
    with Client() as client:
        if ignored == "tools/list":
            client.run("Open it.", check=SHORT, tools=tools)
        Path("silent").touch()
        client.submit(Job(task="Wait.", check=SHORT, tools=tools))
        until(Path("asked").exists)
        [opened] = mcp_sessions._SESSIONS.values()
    until(lambda: not opened._lock.locked(), 10)
    assert not [child for child in psutil.Process().children() if SILENT in child.cmdline()]


@pytest.mark.parametrize(
    ("listing", "why"), [({"tools": [{"name": "send", "inputSchema": {}}]}, "not valid MCP"), (None, "offers no tools")]
)
def test_a_list_of_tools_that_no_waiting_will_cure_pauses_the_batch(serve, solve, listing, why):
    serve([])
    result = solve(check=SHORT, tools=by_hand({"tools/list": listing}))
    assert (result.reason, why in result.detail) == ("paused", True)


def test_a_result_that_cannot_be_read_is_no_outage(serve, solve):
    server = serve([ToolUse("send", {}), "Hi"])
    result = solve(check=SHORT, tools=by_hand({"tools/call": {"content": None}}))
    assert (result.status, "not valid MCP" in server.calls[1].prompt) == ("passed", True)


def test_a_null_in_a_schema_counts_as_left_out(serve, solve):
    server = serve([ToolUse("send", {}), "Hi"])
    send = {"name": "send", "inputSchema": {"type": "object", "properties": None, "required": None}}
    assert solve(check=SHORT, tools=by_hand({"tools/list": {"tools": [send]}})).status == "passed"
    assert "It is sent." in server.calls[1].prompt


def test_a_flag_that_a_results_text_leaves_out_reaches_the_model(serve, solve):
    server = serve([ToolUse("send", {}), "Hi"])
    result = {"content": [{"type": "text", "text": "Checked."}], "structuredContent": {"in_stock": False}}
    solve(check=SHORT, tools=by_hand({"tools/call": result}))
    assert '"in_stock": false' in server.calls[1].prompt
