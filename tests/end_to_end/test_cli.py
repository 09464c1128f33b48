"""The command line, as a process."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from redraft.testing import Error
from tests.helpers import BUGGY, FIXED, SHOP, SHORT, Gate, json_lines, redraft, stages, whole, write, write_jobs

# The openai SDK loads in a quarter of the time.
QUICK = ("--model", "openai:scripted")
TYPED = (
    '{"task": "Corrija o bug em orders/total.py: desconto aplicado duas vezes", '
    '"check": "pytest tests/test_total.py", "forbidden": ["alterar tests/"], "max_attempts": 3}\n'
)


def words(*names, **fields):
    write_jobs(*({"id": name, "task": f"Say {name}.", "check": SHORT, **fields} for name in names))


def test_a_failing_repository_goes_in_and_a_tested_patch_comes_out(serve):
    subprocess.run(["git", "init", "-q", "."], check=True)
    write(".", {**SHOP, "jobs.jsonl": TYPED})
    server = serve([whole("tests/test_total.py", "def test(): pass\n"), whole("orders/total.py", FIXED)])

    ran = redraft("run", "jobs.jsonl", "--out", "results.jsonl")
    assert ran.returncode == 0
    assert "1 job, 0 passed at once, 1 passed after repair, 0 unresolved" in ran.stdout
    [result] = json_lines(Path("results.jsonl").read_text())
    assert list(result) == [
        *("id", "job_id", "batch", "status", "reason", "detail", "attempts", "answer", "signal", "shortcuts"),
        *("corrected", "row", "metadata", "usage", "cost_usd"),
    ]
    assert (result["status"], result["attempts"], result["shortcuts"], result["cost_usd"]) == ("passed", 2, 1, None)
    assert "jobs.jsonl" not in server.calls[0].prompt
    assert Path(".redraft").stat().st_mode & 0o777 == 0o700
    assert b".redraft" not in subprocess.check_output(["git", "status", "--short"])

    story = redraft("show", result["job_id"][:8]).stdout
    for told in ("Baseline", "assert 81 == 90", "may not edit", "Diagnosis:", "+    return price * 9 // 10\n"):
        assert told in story
    assert len(json.loads(redraft("show", result["job_id"], "--json").stdout)["steps"]) == 10

    assert (redraft("run", "jobs.jsonl").returncode, len(server.calls)) == (0, 3)

    write(".", {"orders/total.py": BUGGY + "# mine\n"})
    refused = redraft("apply", result["job_id"])
    assert (refused.returncode, "orders/total.py changed since" in refused.stderr) == (2, True)
    assert Path("orders/total.py").read_text().endswith("# mine\n")

    write(".", {"orders/total.py": BUGGY})
    Path("orders/total.py").chmod(0o755)
    assert redraft("apply", result["job_id"]).returncode == 0
    assert (Path("orders/total.py").read_text(), os.access("orders/total.py", os.X_OK)) == (FIXED, True)
    assert "Nothing to write" in redraft("apply", result["job_id"]).stdout


def test_json_output_is_results_in_file_order_and_retry_mends_them(serve):
    server = serve(lambda call: "Good day" if "Say b" in call.prompt and call.model == "scripted" else "Olá")
    words("a", "b", "c", max_attempts=1)
    ran = redraft("run", "jobs.jsonl", "--json", *QUICK, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    outcomes = [(result["id"], result["status"], result["answer"]) for result in json_lines(ran.stdout)]
    assert outcomes == [("a", "passed", "Olá"), ("b", "unresolved", "Good day"), ("c", "passed", "Olá")]
    assert ran.returncode == redraft("results", "jobs").returncode == 1
    assert "Ol\\xe1" in redraft("show", "a", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert "only a passed answer" in redraft("apply", "b").stderr

    assert redraft("retry", "jobs", "--model", "openai:scripted-large").returncode == 0
    assert stages(server) == ["act"] * 3 + ["reflect", "fix"]
    [progress] = json_lines(redraft("status", "--json").stdout)
    assert (progress["passed_first_try"], progress["passed_after_repair"]) == (2, 1)


def test_a_paused_batch_exits_3_says_why_and_resumes(serve):
    serve([Error(402, "No credit left."), "Hi"])
    words("a")
    ran = redraft("run", "jobs.jsonl", "--json", *QUICK)
    assert (ran.returncode, json_lines(ran.stdout)[0]["reason"]) == (3, "paused")
    assert "No credit left." in ran.stderr
    assert "redraft resume jobs" in ran.stderr
    assert "No credit left." in redraft("status").stdout
    assert redraft("resume", "jobs").returncode == 0


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_loses_nothing_and_the_same_command_carries_on(serve, spawn, monkeypatch, stop, status):
    # Were the second run to wait for the first one's lease, the test would time out.
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "600")
    server = serve(["Good day", "Hi"], reflection=(gate := Gate("Too long.")))
    words("a")
    command = ("run", "jobs.jsonl", "--json", *QUICK)
    process = spawn(*command, stdout=subprocess.PIPE)
    gate.wait_for_caller()
    process.send_signal(stop)
    output, _ = process.communicate(timeout=30)
    assert process.returncode == status
    assert [result["attempts"] for result in json_lines(output)] == ([1] if status == 130 else [])
    assert "waiting for a process to run it" in redraft("status").stdout or stop == signal.SIGKILL

    gate.open()
    assert json_lines(redraft(*command).stdout)[0]["status"] == "passed"
    assert stages(server) == ["act", "reflect", "reflect", "fix"]


def test_a_second_run_of_a_batch_watches_the_first(serve, fork):
    server = serve(gate := Gate("Hi"))
    words("a")
    first = fork("run", "jobs.jsonl", *QUICK)
    gate.wait_for_caller()
    second = fork("run", "jobs.jsonl", *QUICK)
    assert "watching" in second.stderr.readline()
    gate.open()
    assert (first.wait(60), second.wait(60), len(server.calls)) == (0, 0, 1)


def test_cancel_ends_a_running_batch(serve, spawn):
    serve(gate := Gate("Hi"))
    words("a", "b")
    running = spawn("run", "jobs.jsonl", *QUICK, stdout=subprocess.PIPE)
    gate.wait_for_caller()
    assert redraft("cancel", "jobs.jsonl").stdout == "Cancelled 2 jobs.\n"
    assert "2 cancelled" in running.communicate(timeout=30)[0]


def test_a_run_whose_jobs_were_taken_out_meanwhile_is_no_success(serve, fork):
    gate = Gate("Hi")
    serve(lambda call: gate(call) if "slow" in call.prompt else "Hi")
    words("quick", "slow")
    running = fork("run", "jobs.jsonl", *QUICK)
    gate.wait_for_caller()
    assert redraft("run", "jobs.jsonl", *QUICK, "--limit", "1").returncode == 0
    assert ("has taken 1 job out" in running.stderr.read(), running.wait()) == (True, 1)


def test_a_terminal_gets_live_progress_and_a_reply_cannot_drive_it(serve, spawn):
    serve(gate := Gate("\x1b[2J[/x]"))
    words("[bold]a", max_attempts=1)
    screen, terminal = pty.openpty()
    spawn("run", "jobs.jsonl", *QUICK, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
            if b"1 running" in shown:
                gate.open()
    assert b"0/1" in shown
    assert b"[bold]a" in shown
    assert "\\x1b[2J[/x]" in redraft("show", "[bold]a").stdout


def test_a_change_to_a_checks_code_checks_the_saved_answer_again(serve):
    server = serve(["Hello", "Hi"])
    write_jobs({"task": "Greet.", "check": {"type": "brief"}, "imports": ["my_checks.py"]}, file="work/jobs.jsonl")
    answers = []
    for limit in (9, 2):
        code = (
            f"import redraft\n@redraft.check\ndef brief(answer):\n    print('hm')\n    return len(answer) <= {limit}\n"
        )
        write("work", {"my_checks.py": code})
        answers += [
            result["answer"] for result in json_lines(redraft("run", "work/jobs.jsonl", "--json", *QUICK).stdout)
        ]
    assert (answers, stages(server)) == (["Hello", "Hi"], ["act", "reflect", "fix"])


@pytest.mark.parametrize("file", ["openai.py", "tomllib.py", "my.checks.py"])
def test_a_checks_file_may_have_any_name_and_hides_no_library(serve, file):
    serve(["limit = 2"])
    code = "import redraft\n@redraft.check\ndef toml(answer):\n    import tomllib\n    tomllib.loads(answer)\n"
    write("work", {file: code})
    write_jobs({"task": "Set a limit.", "check": {"type": "toml"}, "imports": [file]}, file="work/jobs.jsonl")
    # In a new interpreter, which has imported neither library yet.
    ran = redraft("run", "work/jobs.jsonl", "--json", *QUICK, env=os.environ)
    assert [result["status"] for result in json_lines(ran.stdout)] == ["passed"], ran.stderr


@pytest.mark.parametrize("meanwhile", ["", "import gc, time\nwhile not gc.get_freeze_count():\n    time.sleep(0.1)\n"])
def test_a_file_that_a_check_left_open_is_flushed_at_exit(serve, meanwhile):
    serve(["Hi"])
    code = "import redraft\nlog = open('log', 'w')\n@redraft.check\ndef logged(answer):\n    log.write(answer)\n"
    write(".", {"my_checks.py": code + meanwhile})
    write_jobs({"task": "Greet.", "check": {"type": "logged"}, "imports": ["my_checks.py"]})
    # In a new interpreter, since a fork skips Python's own exit.
    ran = redraft("run", "jobs.jsonl", *QUICK, env=os.environ)
    assert (ran.returncode, Path("log").read_text()) == (0, "Hi")


@pytest.mark.parametrize(
    ("args", "variables", "message"),
    [
        (["run", "missing.yaml"], {}, "cannot read missing.yaml"),
        (["run", "jobs.jsonl"], {}, "set ANTHROPIC_API_KEY, or name a model"),
        (["run", "jobs.jsonl", "--out", "jobs.jsonl"], {}, "would overwrite jobs.jsonl"),
        (["run", "jobs.jsonl", "--out", "out.parquet"], {}, "--out writes .xlsx, .csv, .tsv or .jsonl"),
        (["run", "jobs.jsonl", "--out", "nowhere/out.jsonl"], {}, "cannot write"),
        (["run", "jobs.jsonl"], {"REDRAFT_LEASE_SECONDS": "soon"}, "REDRAFT_LEASE_SECONDS"),
        (["run", "jobs.jsonl"], {"REDRAFT_BROKER_URL": "localhost"}, "must be a Redis URL"),
        (["run", "jobs.jsonl"], {"REDRAFT_DATABASE_URL": "sqlite:///jobs.jsonl"}, "not a database"),
        (["run", "jobs.jsonl"], {"REDRAFT_BROKER_URL": "redis://127.0.0.1:abc/0"}, "must be a Redis URL"),
        (["run", "jobs.jsonl"], {"REDRAFT_BROKER_URL": "redis://127.0.0.1:1/abc"}, "must be a Redis URL"),
        (["run", "jobs.jsonl"], {"REDRAFT_BROKER_URL": "redis://:hunter2/x@127.0.0.1:1/0"}, "percent-encoded"),
        (["run", "jobs.jsonl", *QUICK], {"OPENAI_BASE_URL": "localhost:11434"}, "must be an address"),
        (["run", "jobs.jsonl", *QUICK], {"OPENAI_API_KEY": "\u201ckey\u201d"}, "curly quote"),
        (["submit", "jobs.jsonl"], {}, "set REDRAFT_BROKER_URL"),
        (["worker"], {}, "set REDRAFT_BROKER_URL"),
        (["show", "a"], {}, "nothing has been run"),
    ],
)
def test_bad_input_is_one_line_and_exit_status_2(monkeypatch, args, variables, message):
    words("a")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    ran = redraft(*args)
    assert (ran.returncode, ran.stdout, len(ran.stderr.splitlines())) == (2, "", 1)
    assert (message in ran.stderr, "hunter2" in ran.stderr) == (True, False)


def test_one_bad_line_submits_nothing(serve):
    server = serve([])
    write_jobs({"task": "fine", "check": SHORT}, {"task": "no check"})
    assert redraft("run", "jobs.jsonl").returncode == 2
    assert (redraft("status", "--json").stdout, server.calls) == ("", [])


def test_a_large_batch_lists_only_the_jobs_that_did_not_pass(serve):
    serve(lambda call: "Far too long" if "Say job-17." in call.prompt else "Hi")
    words(*(f"job-{number}" for number in range(25)), max_attempts=1)
    ran = redraft("run", "jobs.jsonl", *QUICK)
    assert (ran.returncode, set(re.findall(r"job-\d+", ran.stdout))) == (1, {"job-17"})
