"""A contender's process: python -m benchmarks.speed.contender MODULE CONCURRENCY

For each count that it reads, it runs that many jobs and prints the seconds that they took.
"""

import gc
import sys
import time
from importlib import import_module

from benchmarks.speed import job


def main(module, concurrency):
    with import_module(f"benchmarks.speed.{module}").start(int(concurrency)) as (solve_all, durability):
        print(durability, flush=True)
        done = 0
        for count in map(int, sys.stdin):
            started = time.perf_counter()
            answers = list(solve_all(map(job.task, range(done, done + count))))
            seconds = time.perf_counter() - started
            assert answers == [job.ANSWER] * count, f"not every job was repaired: {set(answers)}"
            # The first jobs import the SDK. The full collection that this calls for belongs to the import.
            if not done:
                gc.collect()
            done += count
            print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
