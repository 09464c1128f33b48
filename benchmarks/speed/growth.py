"""Whether a job costs more in a long batch, or in a full database."""

import json
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from subprocess import DEVNULL
from typing import NamedTuple

from benchmarks.speed import job
from benchmarks.speed.processes import Child, cpu_seconds
from benchmarks.speed.tables import table

# The jobs in the batch, and the finished ones that are stored before it starts.
SETTINGS = [(2_000, 0), (20_000, 0), (2_000, 100_000)]
# Jobs that finish before the clock starts, with the imports behind them.
_WARM_UP = 50
_FILL = """\
import sys
from benchmarks.stored_jobs import fill
from redraft.settings import Settings
from redraft.store.database import Database

db = Database(Settings.load())
fill(db, int(sys.argv[1]))
db.close()
"""


class Sample(NamedTuple):
    finished: int
    at: float
    cpu_seconds: float
    server_seconds: float
    megabytes: float


def growth(provider, jobs=500, rounds=1):
    """`redraft run` on 2,000 jobs, on 20,000, and on 2,000 after 100,000. Each is stopped after --jobs of them."""
    figures = {setting: [] for setting in SETTINGS}
    for _ in range(rounds):
        for size, stored in SETTINGS:
            with tempfile.TemporaryDirectory() as folder:
                if stored:
                    _store(Path(folder), stored)
                figures[size, stored].append(_measure(provider, Path(folder), size, min(_WARM_UP + jobs, size)))
    medians = {setting: [*map(median, zip(*own, strict=True))] for setting, own in figures.items()}
    first = medians[SETTINGS[0]][1:-2]
    table(
        "Growth: `redraft run`, instant replies, 16 calls at once. In brackets, the ratio to the first row",
        ["batch", "stored before", "jobs timed", "ms a job", "CPU ms a job", "CPU to the server's", "MB, start to end"],
        [
            [
                *(f"{count:,.0f}" for count in (*setting, timed)),
                *(f"{cost:.1f} ({cost / base:.2f})" for cost, base in zip(costs, first, strict=True)),
                f"{before:.0f} to {after:.0f}",
            ]
            for setting, (timed, *costs, before, after) in medians.items()
        ],
    )


def _measure(provider, folder, size, stop_at):
    with _run(provider, folder, size) as run:
        earlier = _finished(folder)
        # A run that ends is gone before its last sample can be taken.
        counts = _WARM_UP, min(stop_at, size - _WARM_UP)
        start, end = (_sample(run, provider, folder, earlier + count) for count in counts)
    timed, cpu = end.finished - start.finished, end.cpu_seconds - start.cpu_seconds
    # A machine's speed drifts over runs this long. The server does the same for every job, so it is a yardstick.
    to_server = cpu / (end.server_seconds - start.server_seconds)
    return timed, (end.at - start.at) / timed * 1000, cpu / timed * 1000, to_server, start.megabytes, end.megabytes


def _run(provider, folder, size):
    with (folder / "jobs.jsonl").open("w") as file:
        file.writelines(json.dumps({"task": job.task(number), "check": job.CHECK}) + "\n" for number in range(size))
    args = "-m", "redraft", "run", file.name, "--concurrency", 16
    return Child(*args, env=provider.env, cwd=folder, stdout=DEVNULL)


def _sample(run, provider, folder, finished):
    while (seen := _finished(folder)) < finished:
        if run.poll() is not None:
            raise run.failure()
        time.sleep(0.1)
    return Sample(seen, time.perf_counter(), cpu_seconds(run), cpu_seconds(provider), run.memory_info().rss / 2**20)


def _finished(folder):
    file = folder / ".redraft/redraft.db"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db:
        return db.execute("SELECT last_cursor FROM redraft_database").fetchone()[0]
    return 0


def _store(folder, count):
    with Child("-c", _FILL, count, cwd=folder) as filling:
        if filling.wait():
            raise filling.failure()
