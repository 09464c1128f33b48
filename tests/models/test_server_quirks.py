"""Replies and errors of servers that speak OpenAI's protocols in their own way, which the scripted one does not."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from redraft.testing import Error, Reply
from tests.helpers import SHORT

KEY = "AIzaSyExampleExampleExample"


@pytest.fixture
def answer_with(exits, monkeypatch):
    """Each answer is a status and a JSON body, or a stream's events. Returns the requests' bodies."""

    def answer_with(*answers):
        bodies = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                match answers[len(bodies) - 1]:
                    case int(status), body:
                        kind, content = "application/json", json.dumps(body)
                    case events:
                        status, kind = 200, "text/event-stream"
                        content = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
                self.send_response(status)
                self.send_header("content-type", kind)
                self.end_headers()
                self.wfile.write(content.encode())

        server = exits.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        exits.callback(server.shutdown)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        return bodies

    return answer_with


@pytest.mark.parametrize(
    ("answer", "reason", "told"),
    [
        ((400, [{"error": {"message": "Please pass a valid API key"}}]), "paused", "valid API key"),
        ((403, [{"error": {"message": f"Consumer {KEY} is suspended"}}]), "paused", "Consumer [key] is"),
        ((200, {"error": "Unexpected endpoint or method."}), "paused", "Unexpected endpoint"),
        ((422, {"error": "No such input"}), "invalid_request", "No such input"),
        ((400, {"error": {"error": "Bad Request", "message": "No such input"}}), "invalid_request", "No such input"),
        ((400, {"detail": "No such input"}), "invalid_request", "No such input"),
        ([{"error": {"code": 400, "message": "No such input"}}], "invalid_request", "No such input"),
        ([{"error": {"code": "bio_policy", "message": "No."}}], "refused", "declined"),
    ],
)
def test_an_error_is_read_in_any_shape(answer_with, solve, answer, reason, told):
    bodies = answer_with(answer)
    result = solve(check=SHORT, model="openai:own")
    assert (result.reason, told in result.detail, len(bodies)) == (reason, True, 1), result.detail


def test_a_filter_that_gives_its_cause_is_a_refusal(serve, solve):
    server = serve([Reply("", stop_reason="content_filter: RECITATION")])
    assert (solve(check=SHORT, model="openai:scripted").reason, len(server.calls)) == ("refused", 1)


def test_a_field_named_for_billing_is_no_state_of_the_account(serve, solve):
    serve([Error(400, "invalid JSON schema for response_format: /billing_address"), '{"billing_address": "a"}'])
    schema = {"type": "object", "properties": {"billing_address": {"type": "string"}}, "required": ["billing_address"]}
    assert solve(check={"type": "schema", "schema": schema}, model="openai:scripted").status == "passed"


def response(*output):
    return [{"type": "response.completed", "response": {"status": "completed", "output": output}}]


def message(text, phase):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def test_commentary_goes_back_as_such_and_is_no_part_of_the_answer(answer_with, solve):
    call = {"type": "function_call", "call_id": "a", "name": "run_python", "arguments": "{}"}
    bodies = answer_with(
        response(message("I will look.", "commentary"), call),
        response(message("Now I know.", "commentary"), message("Hi", "final_answer")),
    )
    assert solve(check=SHORT, model="openai:gpt-5.6", tools="run_python").answer == "Hi"
    assert [item["phase"] for item in bodies[1]["input"] if item.get("role") == "assistant"] == ["commentary"]
