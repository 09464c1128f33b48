"""HumanEvalFix through Redis and two worker processes: python -m benchmarks.humanevalfix FOLDER

This measures the machinery, not a model. A scripted server answers each problem
first with its buggy code and then with its reference fix, so every job should pass at attempt 2.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from redraft.testing import ScriptedServer
from tests.helpers import REDRAFT, json_lines, whole, write, write_jobs
from tests.services import Redis

# Some of the bugs are endless loops, and each costs this much twice.
CHECK_SECONDS = 10


def read_problems(folder):
    return {problem["task_id"]: problem for problem in json_lines((folder / "problems.jsonl").read_text())}


def repository(problem):
    # The data's tests end by calling check() themselves, and some use helpers from the solution's file.
    checks = re.sub(r"^check\(\w+\)\s*$", "", problem["test"], flags=re.MULTILINE)
    test = f"from solution import *\n{checks}\n\ndef test_solution():\n    check({problem['entry_point']})\n"
    return {"solution.py": problem["prompt"] + problem["buggy_solution"], "test_solution.py": test}


def task(problem):
    return f"Problem {problem['task_id']}: fix the bug in solution.py."


def job(problem):
    folder = write(problem["task_id"], repository(problem))
    return {
        "id": problem["task_id"],
        "task": task(problem),
        "workspace": str(folder),
        "check": {"type": "pytest", "timeout": CHECK_SECONDS},
    }


def answer_to(problems):
    def answer(call):
        problem = problems[re.search(r"Problem (\S+):", call.prompt)[1]]
        body = problem["buggy_solution" if call.attempt == 1 else "canonical_solution"]
        return whole("solution.py", problem["prompt"] + body)

    return answer


def main(folder):
    problems = read_problems(folder)
    with ExitStack() as stack:
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(ScriptedServer(answer_to(problems)))
        os.environ.pop("REDRAFT_DATABASE_URL", None)
        os.environ.update(REDRAFT_BROKER_URL=stack.enter_context(Redis()).url, REDRAFT_HOME="home")
        for _ in range(2):
            worker = stack.enter_context(subprocess.Popen([*REDRAFT, "worker"], stderr=subprocess.DEVNULL))
            stack.callback(worker.terminate)
        write_jobs(*map(job, problems.values()))

        started = time.monotonic()
        subprocess.run([*REDRAFT, "submit", "jobs.jsonl"], check=True, stdout=subprocess.DEVNULL)
        waited = subprocess.run([*REDRAFT, "wait", "jobs", "--json"], stdout=subprocess.PIPE, text=True)
        seconds = time.monotonic() - started

    results = json_lines(waited.stdout)
    outcomes = Counter((result["status"], result["attempts"], result["shortcuts"]) for result in results)
    print("Scripted replies: this measures the machinery, not a model.")
    for (status, attempts, shortcuts), count in outcomes.most_common():
        print(f"{count} of {len(problems)} {status} at attempt {attempts}, with {shortcuts} shortcuts")
    print(f"{len(server.calls)} model calls, {seconds:.0f} s")
    for result in results:
        if (result["status"], result["attempts"]) != ("passed", 2):
            print(json.dumps({name: result[name] for name in ("id", "status", "reason", "detail")}))
    return 0 if outcomes == {("passed", 2, 0): len(problems)} else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)
