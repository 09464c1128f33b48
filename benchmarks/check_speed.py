"""Checks a second, against a new pytest process for each: python -m benchmarks.check_speed [ROUNDS]

Both sides copy a two-test repository and run its tests with this interpreter and its plugins. They take turns,
so that a busy machine slows them alike.
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import psutil

from tests.helpers import FIXED, SHOP, write
from tests.repositories import Repository

EDITS = {"orders/total.py": FIXED}
WANTED_RATIO = 4


def new_process():
    folder = write("copy", SHOP | EDITS)
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(folder)


def cpu_seconds():
    """Of this process, of its runners, and of the children that either has waited for."""
    ours = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    runners = sum(sum(runner.cpu_times()[:4]) for runner in psutil.Process().children())
    return runners + sum(usage.ru_utime + usage.ru_stime for usage in ours)


def measure(work):
    cpu, started = cpu_seconds(), time.perf_counter()
    work()
    return time.perf_counter() - started, cpu_seconds() - cpu


def main(rounds=30):
    os.environ["REDRAFT_SANDBOX"] = "auto"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        repository = Repository(SHOP)

        def warm_runner():
            assert repository.judge(EDITS).ok

        start_up, _ = measure(lambda: repository.baseline)
        new_process()
        turns = [(measure(new_process), measure(warm_runner)) for _ in range(rounds)]

    print(f"{rounds} rounds; isolation: {repository.baseline.isolation}; a runner's first check took {start_up:.1f} s")
    figures = []
    for name, side in zip(("python -m pytest", "Redraft"), zip(*turns, strict=True), strict=True):
        seconds, cpu = (statistics.mean(column) for column in zip(*side, strict=True))
        print(f"{name:<17}{1 / seconds:5.1f} checks/s {seconds * 1000:6.0f} ms each {cpu * 1000:6.0f} ms of CPU")
        figures.append((seconds, cpu))
    by_clock, by_cpu = (theirs / ours for theirs, ours in zip(*figures, strict=True))
    print(f"{by_clock:.1f} times the checks a second; {by_cpu:.1f} times by CPU time")
    return 0 if by_clock >= WANTED_RATIO else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
