"""How long the dashboard's pages take: python -m benchmarks.dashboard [JOBS] [--postgresql]

Most jobs are in one batch. A tenth are still queued. Another tenth are in batches of five, like a client's.
"""

import argparse
import html
import os
import re
import statistics
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing, suppress

import psutil
from sqlalchemy import bindparam, insert, select, text, update

from benchmarks.stored_jobs import fill
from redraft.schemas.conversation import Consent
from redraft.schemas.history import CurrentAttempt, History
from redraft.schemas.result import Reason, Status
from redraft.schemas.tables import batches, jobs
from redraft.settings import Settings
from redraft.store import states
from redraft.store.database import Database
from tests.helpers import REDRAFT
from tests.services import Postgres, free_port, until

LIMIT_MS = 300
REPEATS = 7
SMALL = 5
ASKING = 100


def prepare(db, total):
    """Returns the large batch, and the id of a job from its middle."""
    large = fill(db, total - total // 10, queued=total // 10)
    with db.write() as connection:
        in_order = list(connection.scalars(select(jobs.c.id).order_by(jobs.c.position)))
        _split_off(connection, in_order[total // 10 : total // 5], large.id + 1)
        consent = Consent(state="asked", why="It has an effect.", tool="pay", arguments='{"amount": 12.50}')
        asking = states.waiting(Reason.APPROVAL, consent.why) | {
            "history": History(current=CurrentAttempt(consent=consent)).as_stored()
        }
        connection.execute(
            update(jobs).where(jobs.c.id.in_(in_order[-ASKING:]), jobs.c.status == Status.QUEUED).values(asking)
        )
    with db.read() as connection:
        if connection.dialect.name == "postgresql":
            # As autovacuum would have by now.
            connection.execute(text("VACUUM ANALYZE"))
    return large, in_order[total // 2]


def _split_off(connection, job_ids, first_id):
    ids = [first_id + number // SMALL for number in range(len(job_ids))]
    rows = [
        {"id": id, "name": f"small-{id}", "worker_group": "fleet", "sealed": True, "created_at": 0} for id in set(ids)
    ]
    connection.execute(insert(batches), rows)
    moved = update(jobs).where(jobs.c.id == bindparam("job")).values(batch_id=bindparam("to"))
    connection.execute(moved, [{"job": job_id, "to": id} for job_id, id in zip(job_ids, ids, strict=True)])


def pages(large, job_id):
    return {
        "Batches": "/",
        "Batches, the page with the large one": "/?q=stored",
        "The large batch's report": f"/batches/{large.id}",
        "A small batch's report": f"/batches/{large.id + 1}",
        "The report of all batches": "/report",
        "Jobs": "/jobs",
        "Jobs, from the middle": f"/jobs?after={job_id}",
        "Jobs, by status": f"/jobs?status=passed&after={job_id}",
        "Jobs, by batch and status": f"/jobs?batch={large.id}&status=passed&repeated=1",
        "Jobs, by a status that none has": "/jobs?status=failed",
        "A search for an id": "/jobs?q=receipt-77",
        "A search that finds nothing, each request": "/jobs?q=nowhere",
        "A job": f"/jobs/{job_id}",
        "Approvals": "/approvals",
    }


class Dashboard:
    """The command, in a process of its own."""

    def __init__(self, stack):
        self._port = free_port()
        self._process = stack.enter_context(psutil.Popen([*REDRAFT, "dashboard", f"--port={self._port}"]))
        stack.callback(self._process.terminate)
        until(self._answers, 120)

    def load(self, path):
        """The page, and the milliseconds that it took."""
        started = time.perf_counter()
        with urllib.request.urlopen(f"http://127.0.0.1:{self._port}{path}") as response:
            return response.read().decode(), 1000 * (time.perf_counter() - started)

    def cpu_ms(self):
        """Without PostgreSQL's."""
        return 1000 * sum(self._process.cpu_times()[:2])

    def _answers(self):
        with suppress(OSError):
            return self.load("/healthcheck")


def wait_for_count(dashboard, name, path):
    """A report is counted in the background the first time. Meanwhile, how do its page and another fare?"""
    started, meanwhile = time.perf_counter(), []
    while "Counting the jobs" in (loaded := dashboard.load(path))[0]:
        meanwhile.append((loaded[1], dashboard.load("/jobs")[1]))
        time.sleep(2)
    if meanwhile:
        own, other = map(statistics.median, zip(*meanwhile, strict=True))
        seconds = time.perf_counter() - started
        print(f"{name}: counted in {seconds:.0f} s, while its page took {own:.0f} ms and the job list {other:.0f} ms.")


def time_page(dashboard, name, path):
    cpu_before = dashboard.cpu_ms()
    shown, times = zip(*(dashboard.load(path) for _ in range(REPEATS)), strict=True)
    cpu = (dashboard.cpu_ms() - cpu_before) / REPEATS
    late = sum("from the last count" in page for page in shown)
    note = f" ({late} of {REPEATS} times with the count before)" if late else ""
    print(f"| {name}{note} | {statistics.median(times):,.0f} | {cpu:,.0f} |", flush=True)
    return statistics.median(times)


def search_to_the_end(dashboard):
    path, requests, started = "/jobs?q=nowhere", 0, time.perf_counter()
    while path:
        following = re.search(r'rel="next" href="(.*?)"', dashboard.load(path)[0])
        path, requests = following and html.unescape(following[1]), requests + 1
    print(f"\nA search through every job: {requests} requests, {time.perf_counter() - started:.1f} s.")


def measure(dashboard, paths):
    for name, path in paths.items():
        wait_for_count(dashboard, name, path)
    print("\n| page | median, ms | CPU, ms |\n|---|--:|--:|")
    slowest = max(time_page(dashboard, name, path) for name, path in paths.items())
    search_to_the_end(dashboard)
    return slowest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int, nargs="?", default=100_000, help="at least 200")
    parser.add_argument("--postgresql", action="store_true")
    args = parser.parse_args()
    with ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith("REDRAFT_")]:
            del os.environ[name]
        os.environ["REDRAFT_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        if args.postgresql:
            os.environ["REDRAFT_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
        with closing(Database(Settings.load())) as db:
            paths = pages(*prepare(db, max(args.jobs, 200)))
        slowest = measure(Dashboard(stack), paths)
    raise SystemExit(f"A page took over {LIMIT_MS} ms." if slowest > LIMIT_MS else 0)


if __name__ == "__main__":
    main()
