"""Code jobs against a thread pool, and large workspaces against small: python -m benchmarks.code_jobs DATA

DATA is HumanEvalFix's folder. Replies are scripted and instant, so this measures the machinery and no model. Every job
is three checks (the baseline, the buggy code again, the reference fix) and three model calls. The sides take turns,
on the same problems, with the same interpreter and pytest plugins. Only Redraft has a sandbox, and saves its steps.

Problems whose bug is an endless loop are left out on both sides, which would only wait out the same timeout.

Each side warms up on two jobs a core, which is where runners start and a large workspace is first stored and copied.
Every round includes submitting its jobs, and so reading their workspaces.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import anthropic
import psutil

from benchmarks.humanevalfix import answer_to, read_problems, repository, task
from benchmarks.speed.tables import spread, table
from redraft import Client, Job
from redraft.testing import ScriptedServer
from tests.helpers import trace, write
from tests.repositories import Repository, told

CORES = len(os.sched_getaffinity(0))
ROUNDS = 5
# A bug that runs this long is taken to loop forever.
LOOP_SECONDS = 3
LARGE_FILES = 5_000
JOBS_A_WORKSPACE = 20
# LangGraph installs a plugin that is slow to import, which would slow only the side that starts pytest each time.
CHECK = ["pytest", "-p", "no:langsmith_plugin", "test_solution.py"]
WANTED_SPEED_UP = 3
TOLERATED_GROWTH = 1.25


class Cost(NamedTuple):
    """For one job, in seconds."""

    clock: float
    # This process holds the pool or the worker, and the scripted server. The others are pytest and the runners.
    own_cpu: float
    others_cpu: float

    @property
    def cpu(self):
        return self.own_cpu + self.others_cpu


def reading():
    ours = os.times()
    living = sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children())
    return time.perf_counter(), time.process_time(), living + ours.children_user + ours.children_system


@contextmanager
def measuring(costs, jobs):
    before = reading()
    yield
    costs.append(Cost(*((end - start) / jobs for start, end in zip(before, reading(), strict=True))))


def solve_in_pool(sdk, env, problem, folder):
    def check(code):
        with tempfile.TemporaryDirectory() as scratch:
            copy = write(shutil.copytree(folder, Path(scratch, "copy")), {"solution.py": code})
            return subprocess.run(
                [sys.executable, "-m", *CHECK, "-q"], cwd=copy, env=env, capture_output=True, text=True
            )

    def ask(stage, attempt, *parts):
        headers = {"X-Redraft-Stage": stage, "X-Redraft-Attempt": str(attempt)}
        messages = [{"role": "user", "content": "\n\n".join([task(problem), *parts])}]
        reply = sdk.messages.create(model="scripted", max_tokens=4096, messages=messages, extra_headers=headers)
        return reply.content[0].text

    code, attempt = (folder / "solution.py").read_text(), 0
    while (ran := check(code)).returncode and attempt < 3:
        plan = ask("reflect", attempt, code, ran.stdout) if attempt else ""
        attempt += 1
        reply = ask("fix" if plan else "act", attempt, code, ran.stdout, plan)
        code = re.search(r"```python\n(.*)```", reply, re.DOTALL)[1]
    assert (ran.returncode, attempt) == (0, 2), ran.stdout


def with_pool(pairs, costs, **variables):
    with anthropic.Anthropic() as sdk, ThreadPoolExecutor(2 * CORES) as pool, measuring(costs, len(pairs)):
        list(pool.map(lambda pair: solve_in_pool(sdk, os.environ | variables, *pair), pairs))


def with_redraft(client, pairs, costs):
    jobs = [Job(task=task(problem), workspace=folder, check=" ".join(CHECK)) for problem, folder in pairs]
    with measuring(costs, len(jobs)):
        results = list(client.map(jobs))
    for result in results:
        isolations = [verdict.isolation for step in trace(result.job_id) for verdict in step.verdicts]
        assert (result.status, result.attempts) == ("passed", 2), result
        assert [isolation.split()[0] for isolation in isolations] == ["landlock"] * 3, isolations


def take_turns(title, sides):
    """`sides` gives each name a function and its work for every round. Returns each one's costs."""
    costs, first = {name: [] for name in sides}, {name: [] for name in sides}
    for name, (solve, rounds) in sides.items():
        solve(rounds[0][: 2 * CORES], first[name])
    for number in range(ROUNDS):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            solve, rounds = sides[name]
            solve(rounds[number], costs[name])
            print(f"round {number + 1}, {name}: {costs[name][-1].cpu * 1000:,.0f} ms of CPU a job", file=sys.stderr)
    columns = ["", "jobs a second", "CPU ms a job", "in this process", "in the others", "CPU ms a job while warming up"]
    table(title, columns, [row(name, costs[name], first[name][0]) for name in sides])
    return costs.values()


def row(name, costs, first):
    cpu = [median(getattr(cost, field) for cost in costs) for field in ("cpu", "own_cpu", "others_cpu")]
    return [name, f"{1 / median(cost.clock for cost in costs):.2f}", *(f"{s * 1000:,.0f}" for s in (*cpu, first.cpu))]


def compare(subject, some, others):
    """Round by round. Returns the median ratio by the clock."""
    clock, cpu = ([getattr(a, f) / getattr(b, f) for a, b in zip(some, others, strict=True)] for f in ("clock", "cpu"))
    by_clock, by_cpu = (f"{median(ratios):.2f} ({spread(ratios, '.2f')})" for ratios in (clock, cpu))
    print(f"\n{subject} takes {by_clock} times the time and {by_cpu} times the CPU.")
    return median(clock)


def loops_forever(problem):
    checked = Repository(repository(problem), {"type": "pytest", "timeout": LOOP_SECONDS}, problem["task_id"])
    return re.search("did not finish in|MB of memory", told(checked.baseline))


def against_a_pool(client, problems):
    pairs = [(problem, write(problem["task_id"], repository(problem))) for problem in problems]
    rounds = [pairs[number::ROUNDS] for number in range(ROUNDS)]
    # For comparison only, so a sample of each round will do.
    samples = [pairs[: 2 * CORES] for pairs in rounds]
    sides = {
        "thread pool": (with_pool, rounds),
        "thread pool, pytest's plugins off": (partial(with_pool, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"), samples),
        "Redraft": (partial(with_redraft, client), rounds),
    }
    pool, bare_pool, ours = take_turns(f"{len(pairs)} problems, medians of {ROUNDS} rounds", sides)
    speed_up = compare("Against Redraft, the pool", pool, ours)
    compare("With plugins off on its side alone, it", bare_pool, ours)
    return speed_up >= WANTED_SPEED_UP


def large_against_small(client, problem):
    small = repository(problem)
    # Files of 2 kB, 20 to a folder. One in five is a test, which the guard protects and this check does not run.
    others = {
        f"{'lib' if n // 20 % 5 else 'tests'}/part{n // 500}/unit{n // 20}/file{n}.py": f"VALUE = {n:<30}\n" * 50
        for n in range(LARGE_FILES - len(small))
    }
    solve = partial(with_redraft, client)
    sides = {
        f"{len(files):,} files": (solve, [[(problem, write(name, files))] * JOBS_A_WORKSPACE] * ROUNDS)
        for name, files in (("large", small | others), ("small", small))
    }
    costs = take_turns(f"{JOBS_A_WORKSPACE} jobs on one workspace, medians of {ROUNDS} rounds", sides)
    return compare("Against the small workspace, the large one", *costs) <= TOLERATED_GROWTH


def main(folder):
    problems = read_problems(folder)
    for name in [name for name in os.environ if name.startswith(("REDRAFT_", "PYTHONDONTWRITEBYTECODE"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ScriptedServer(answer_to(problems)):
        with ThreadPoolExecutor(CORES) as pool:
            looping = dict(zip(problems, pool.map(loops_forever, problems.values()), strict=True))
        print(f"{CORES} cores. Left out, as endless loops: {', '.join(filter(looping.get, problems))}")
        ending = [problem for name, problem in problems.items() if not looping[name]]
        with Client() as client:
            return 0 if all([against_a_pool(client, ending), large_against_small(client, ending[0])]) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()) if len(sys.argv) == 2 else __doc__)
