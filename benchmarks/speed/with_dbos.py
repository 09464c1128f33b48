"""A DBOS workflow with a step for each stage, on SQLite."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from dbos import DBOS
from sqlalchemy import create_engine, event

from benchmarks.speed import calls, job
from benchmarks.speed.durability import sqlite_settings

act, check, reflect, fix = (DBOS.step()(step) for step in (calls.act, job.findings, calls.reflect, calls.fix))


@DBOS.workflow()
def solve(task):
    answer = act(task)
    for _ in range(calls.MAX_ATTEMPTS - 1):
        if not (findings := check(answer)):
            break
        answer = fix(task, answer, findings, reflect(task, answer, findings))
    return answer


def _prepare(connection, _):
    # DBOS's own settings, and then Redraft's journal. The default would wait for the disk at every step.
    connection.isolation_level = "IMMEDIATE"
    for pragma in ("busy_timeout = 30000", "foreign_keys = ON", "journal_mode = WAL", "synchronous = NORMAL"):
        connection.execute(f"PRAGMA {pragma}")


@contextmanager
def start(concurrency):
    url = "sqlite:///dbos.db"
    engine = create_engine(url, pool_size=20, max_overflow=0)
    event.listen(engine, "connect", _prepare)
    DBOS(config={"name": "posts", "system_database_url": url, "system_database_engine": engine, "log_level": "ERROR"})
    DBOS.launch()
    with engine.connect() as connection:
        saved = "each step is saved before the next, and a job from when it starts"
        durability = f"{saved}; {sqlite_settings(connection.exec_driver_sql)}"
    # Workflows are called directly: one of DBOS's queues would be polled, and add its interval to every job.
    with ThreadPoolExecutor(concurrency) as pool:
        yield lambda tasks: pool.map(solve, tasks), durability
    DBOS.destroy()
