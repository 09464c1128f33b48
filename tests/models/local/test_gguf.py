"""GGUF models under `local:`, with mocks for llama.cpp's server and for the hub."""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import psutil
import pytest

from redraft import Client, Job
from redraft.models.local import gguf
from redraft.models.repetition import loops
from redraft.schemas.errors import Blocked, RedraftError
from tests.helpers import ROOT, SHORT, json_lines, trace, write, write_jobs
from tests.services import until, url_of


@pytest.fixture
def calls(monkeypatch):
    folder = write(
        "bin", {"llama-server": f'#!/bin/sh\nexec {sys.executable} {ROOT}/tests/models/local/llama_server.py "$@"\n'}
    )
    (folder / "llama-server").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return lambda: json_lines(Path("llama.jsonl").read_text()) if Path("llama.jsonl").exists() else []


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_first_attempt_is_greedy_and_a_repair_is_sampled(calls, solve, monkeypatch):
    write(".", {"my models/a.gguf": "GGUF Too long."})
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "4096")
    result = solve(check=SHORT, model="local:my models/a.gguf", reflect="separate", max_attempts=2)
    assert (result.answer, result.cost_usd, result.usage.output_tokens) == ("Too long.", 0, 27)
    assert [(call["temperature"], call.get("seed")) for call in calls()] == [(0, None), (0, None), (0.7, 2)]
    assert len({(call["pid"], call["context"]) for call in calls()}) == 1
    assert calls()[0]["context"] == "4096"
    until(lambda: has_ended(calls()[0]["pid"]))


def test_one_server_runs_a_model_at_every_temperature(calls, solve):
    write(".", {"a.gguf": "GGUF Too long."})
    ladder = [{"name": "local:a.gguf", "temperature": temperature} for temperature in (0.2, 0.9)]
    solve(check=SHORT, model=ladder, reflect="separate", max_attempts=2)
    assert {(call["temperature"], call["pid"]) for call in calls()} == {(t, calls()[0]["pid"]) for t in (0.2, 0.9)}
    until(lambda: has_ended(calls()[0]["pid"]))


def test_the_server_ends_with_the_client_whoever_still_holds_it(calls):
    write(".", {"a.gguf": "GGUF Hi"})
    with Client() as client:
        client.run("Greet.", check=SHORT, model="local:a.gguf")
        held = client._submitter._worker._executor.models["local:a.gguf"]
    assert (held.name, has_ended(calls()[0]["pid"])) == ("a.gguf", True)


def test_a_reply_that_loops_is_stopped_and_its_tokens_count(calls, solve):
    write(".", {"a.gguf": "GGUF And so on..."})
    result = solve(check=SHORT, model="local:a.gguf", max_attempts=1)
    [call] = (step for step in trace(result.job_id) if step.model)
    assert (result.reason, "cut off" in result.detail, len(calls())) == ("max_attempts", True, 1)
    assert (call.usage.input_tokens, call.usage.output_tokens) == (10, len(call.reply))


def test_a_list_of_equal_items_is_no_loop_until_it_is_three_passages_long():
    assert [loops([*"0, " * items]) for items in (31, 79, 90)] == [False, False, True]


def test_a_server_that_died_is_started_again(calls):
    write(".", {"a.gguf": "GGUF Fan"})
    with Client() as client:
        for task in ("One.", "Two."):
            assert client.submit(Job(task=task, check=SHORT, model="local:a.gguf")).wait(60).answer == "Fan"
            os.kill(calls()[-1]["pid"], signal.SIGKILL)
    assert len({call["pid"] for call in calls()}) == 2


def test_the_server_ends_with_a_worker_that_is_killed(calls, fork):
    write(".", {"a.gguf": "GGUF Fan"})
    write_jobs({"task": "Write.", "check": "sleep 20", "model": "local:a.gguf"})
    worker = fork("run", "jobs.jsonl")
    until(calls)
    assert not has_ended(calls()[0]["pid"])
    worker.kill()
    until(lambda: has_ended(calls()[0]["pid"]))


def test_a_file_that_is_no_model_pauses_with_the_servers_words(calls, solve):
    write(".", {"a.gguf": "<html>"})
    result = solve(check=SHORT, model="local:a.gguf")
    assert (result.reason, "invalid magic" in result.detail) == ("paused", True)


def test_a_prompt_that_is_too_long_names_the_variable_to_raise(calls, solve, monkeypatch):
    write(".", {"a.gguf": "GGUF Hi"})
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "8")
    result = solve(check=SHORT, model="local:a.gguf")
    assert (result.reason, "set LLAMA_ARG_CTX_SIZE" in result.detail) == ("invalid_request", True)


def test_a_missing_file_or_program_is_refused_at_submission(calls, solve, monkeypatch):
    with pytest.raises(RedraftError, match=r"there is no file .*a\.gguf"):
        solve(check=SHORT, model="local:models/a.gguf")
    monkeypatch.setenv("PATH", "nowhere")
    with pytest.raises(RedraftError, match="llama-server on PATH: install it"):
        solve(check=SHORT, model="local:acme/tiny-GGUF")


def test_which_names_are_gguf():
    write(".", {"from/gguf-weights/config.json": "{}"})
    names = ["a.GGUF", "~/b/a.gguf", "acme/tiny-GGUF", "acme/tiny:Q8_0", "acme/tiny", "from/gguf-weights", "/a/gguf"]
    assert list(filter(gguf.is_named_by, names)) == names[:4]


@pytest.fixture
def hub(exits, monkeypatch, tmp_path):
    """A hub with one repository, each of whose files holds its own name."""
    from huggingface_hub import constants, hf_api

    files, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            name = self.path.partition("/resolve/")[2].partition("/")[2]
            body = name or json.dumps([{"type": "file", "path": file, "size": 1, "oid": "0"} for file in files])
            self.send_response(200)
            self.send_header("x-repo-commit", "a" * 40)
            self.send_header("etag", f'"{name.encode().hex()}"')
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD().encode())

    url = url_of(exits, Handler)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    # Its telemetry would keep an answer of this hub's in the user's own cache.
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return files, requests


SEVERAL = ["README.md", "mmproj-Q8_0.gguf", "t-Q4_0.gguf", "t-Q4_0_4_4.gguf", "t-Q4_K_M.gguf", "t.q8_0.gguf"]
PARTS = ["F16/t-F16-00001-of-00002.gguf", "F16/t-F16-00002-of-00002.gguf"]


@pytest.mark.parametrize(
    ("offered", "ending", "downloaded"),
    [
        (SEVERAL, "", ["t-Q4_K_M.gguf"]),
        (SEVERAL, ":Q4_0", ["t-Q4_0.gguf"]),
        (SEVERAL, ":Q8_0", ["t.q8_0.gguf"]),
        (SEVERAL, ":t-Q4_0.gguf", ["t-Q4_0.gguf"]),
        (["t-Q8_0.gguf"], "", ["t-Q8_0.gguf"]),
        (SEVERAL + PARTS, ":F16", PARTS),
    ],
)
def test_one_model_of_a_repository_is_downloaded_once(hub, offered, ending, downloaded):
    files, requests = hub
    files += offered
    assert gguf.locate(f"acme/t-GGUF{ending}").read_text() == downloaded[0]
    assert sorted(path.read_text() for path in Path("hub").rglob("*.gguf")) == downloaded
    if len(offered) > 1:
        requests.clear()
        assert (gguf.locate(f"acme/t-GGUF{ending}").read_text(), requests) == (downloaded[0], [])


@pytest.mark.parametrize(
    ("offered", "ending", "said"),
    [(SEVERAL, ":Q2_K", "t-Q4_0, t-Q4_0_4_4"), (["a.gguf", "b.gguf"], "", "a, b"), (["README.md"], "", "no GGUF")],
)
def test_a_repository_with_no_clear_choice_lists_its_models(hub, offered, ending, said):
    hub[0].extend(offered)
    with pytest.raises(Blocked, match=said):
        gguf.locate(f"acme/t-GGUF{ending}")
