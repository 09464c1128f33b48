"""A thread pool around the SDK."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.speed import calls, job


def solve(task):
    answer = calls.act(task)
    for _ in range(calls.MAX_ATTEMPTS - 1):
        if not (findings := job.findings(answer)):
            break
        answer = calls.fix(task, answer, findings, calls.reflect(task, answer, findings))
    return answer


@contextmanager
def start(concurrency):
    with ThreadPoolExecutor(concurrency) as pool:
        yield lambda tasks: pool.map(solve, tasks), "nothing is saved"
