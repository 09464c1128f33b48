"""A model can page through a result that was too long to show."""

import re

from redraft.testing import ToolUse
from tests import toolbox  # noqa: F401
from tests.helpers import SHORT

TEXT = "".join(f"line {number}\n" for number in range(3_000))


def test_every_part_can_be_reached(serve, solve):
    seen = []

    def script(call):
        if "read-result with result=1" not in call.prompt and not seen:
            assert "read-result" not in str(call.body["tools"])
            return ToolUse("echo", {"value": TEXT})
        pages = re.findall(
            r"Characters \d+ to \d+ of \d+(?:; go on with start=(\d+))?:\n(.*?)\n?```", call.prompt, re.S
        )
        seen.extend(page for _, page in pages[-1:])
        if pages and not pages[-1][0]:
            return "done"
        return ToolUse("read-result", {"result": 1, "start": int(pages[-1][0]) if pages else 0})

    serve(script)
    assert solve(check=SHORT, tools="echo").status == "passed"
    assert "".join(seen).replace("\n", "") == TEXT.replace("\n", "")


def test_a_text_can_be_looked_for(serve, solve):
    calls = [ToolUse("read-result", {"result": number, "find": "line 1500\n"}) for number in (1, 2)]
    server = serve([ToolUse("echo", '{"value": "line 1500\\n.", "times": 1000}'), *calls, "done"])
    solve(check=SHORT, tools="echo")
    assert "Characters 0 to 7920 of 11000" in server.calls[2].prompt
    assert "There is no result 2" in server.calls[3].prompt


def test_a_slip_in_its_name_gets_a_hint_once_it_is_offered(serve, solve):
    slip = ToolUse("read_result", {"result": 1})
    server = serve([slip, ToolUse("echo", {"value": TEXT}), slip, "done"])
    solve(check=SHORT, tools="echo")
    assert "read-result" not in server.calls[1].prompt
    assert "'read-result'" in server.calls[3].prompt.rpartition("unknown tool 'read_result'")[2]


def test_a_page_that_fails_twice_is_a_repeat_however_it_is_asked_for(serve, solve):
    server = serve([ToolUse("read-result", {"result": 3}), ToolUse("read-result", {"result": 3, "start": 0}), "done"])
    assert (solve(check=SHORT, tools="echo").reason, len(server.calls)) == ("repeated_error", 2)
