"""A fleet under repeated faults. All replies are scripted, so each job's right result is known."""

import json
import os
import random
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import cycle
from unittest import mock

from sqlalchemy import select

from redraft import Client
from redraft.schemas import tables
from redraft.schemas.tables import jobs
from redraft.settings import Settings
from redraft.store import batches, states, worker_groups
from redraft.store.database import Database
from redraft.testing import Error, Reply, ScriptedServer
from redraft.workers.celery.broker import Broker
from tests.helpers import REDRAFT, SHORT, write_jobs
from tests.services import Postgres, Redis, until

MODEL = "openai:scripted"
LEASE_SECONDS = 6
# Every reply uses all its room and input is cheap, so that a cap which undercounts would be caught.
REPLY_TOKENS = 100
PRICES = {MODEL: {"input": 0.1, "output": 10}}
REPLY_USD = Decimal("0.001")
# The attempt at which each of twenty jobs is answered rightly. No job gets a fourth.
RIGHT_AT = [1] * 15 + [2] * 3 + [3, 4]

FAULTS = ("kill", "freeze", "restart Redis", "restart PostgreSQL", "duplicate messages")
# What the provider does meanwhile. Four rounds of faults bring every pair.
TROUBLES = ("throttling", None, "outage", None)
STRAY_ERRORS = (Error(500), Error(529), Error(429, retry_after=0), Reply("broken o", stop_reason=None))
THROTTLED_PER_SECOND = 5
STUCK_SECONDS = 150


def right_at(number):
    return RIGHT_AT[number % len(RIGHT_AT)]


def calls_needed(number):
    return 2 * min(right_at(number), 3) - 1


def right_outcome(number):
    if right_at(number) > 3:
        return "unresolved", "max_attempts", 3, "x" * 8, calls_needed(number)
    return "passed", None, right_at(number), str(number), calls_needed(number)


def outcome(result):
    # A reply that broke off adds a few tokens.
    return result.status, result.reason, result.attempts, result.answer, result.usage.output_tokens // REPLY_TOKENS


class Bucket:
    """A rate limit that lets two seconds' worth through at once."""

    def __init__(self, per_second):
        self.per_second, self.tokens, self.filled_at = per_second, 2 * per_second, time.monotonic()

    def take(self):
        now = time.monotonic()
        self.tokens = min(self.tokens + (now - self.filled_at) * self.per_second, 2 * self.per_second)
        self.filled_at, has_one = now, self.tokens >= 1
        self.tokens -= has_one
        return has_one


class Provider:
    """The script: it answers, fails a share of its calls, and has spells of trouble."""

    def __init__(self, seed, per_minute, error_share):
        self.random, self.error_share = random.Random(seed), error_share
        self.limit, self.throttle = per_minute and Bucket(per_minute / 60), Bucket(THROTTLED_PER_SECOND)
        self.answered, self.errors, self.over_limit = Counter(), Counter(), 0
        self.spells, self.allowed, self.changed = [], 0, threading.Condition()

    def __call__(self, call):
        number = int(re.search(r"Job (\d+)", call.prompt)[1])
        with self.changed:
            self.over_limit += bool(self.limit and not self.limit.take())
            if error := self.error():
                self.errors[error[0]] += 1
                return error[1]
            self.answered[number, call.stage, call.attempt] += 1
            place = len(self.answered)
            self.changed.wait_for(lambda: place <= self.allowed, STUCK_SECONDS)
        time.sleep(0.1)
        is_right = call.attempt == right_at(number)
        return Reply(str(number) if is_right else "x" * (5 + call.attempt), output_tokens=REPLY_TOKENS)

    def error(self):
        now = time.monotonic()
        troubles = {trouble for trouble, start, end in self.spells if start <= now < end}
        if "outage" in troubles:
            return "outage", Error(503)
        if "throttling" in troubles and not self.throttle.take():
            return "throttling", Error(429, retry_after=self.random.choice([None, 1]))
        if self.random.random() < self.error_share:
            return "stray", self.random.choice(STRAY_ERRORS)
        return None

    def allow(self, calls):
        """Later calls are held until the next fault, so that it finds work in flight however short the run."""
        with self.changed:
            self.allowed = calls
            self.changed.notify_all()


class Fleet:
    def __init__(self, stack, workers, log):
        self.stack, self.log = stack, log
        self.redis, self.postgres = stack.enter_context(Redis()), stack.enter_context(Postgres())
        os.environ.update(REDRAFT_BROKER_URL=self.redis.url, REDRAFT_DATABASE_URL=self.postgres.url())
        # All at once, on an empty database.
        self.workers = [self.start_worker() for _ in range(workers)]
        self.db = stack.enter_context(closing(Database(Settings.load())))
        self.broker = stack.enter_context(closing(Broker(self.redis.url, worker_groups.FLEET)))

    def start_worker(self):
        worker = self.stack.enter_context(subprocess.Popen([*REDRAFT, "worker"], stderr=self.log))
        self.stack.callback(worker.kill)
        return worker

    def query(self, statement):
        with self.db.read() as connection:
            return connection.execute(statement).all()

    def suffer(self, fault, dice):
        """Returns the numbers of the jobs that the fault took from a worker."""
        if fault == "duplicate messages":
            sent = self.query(select(*states.MESSAGE_COLUMNS).where(states.IS_ADMITTED))
            self.broker.send(states.messages(sent) * 3)
            return []
        if fault.startswith("restart"):
            server = self.redis if "Redis" in fault else self.postgres
            # A worker that cannot reach its servers at the start says so and exits.
            until(self.all_have_started, STUCK_SECONDS)
            server.stop()
            time.sleep(dice.uniform(0.5, LEASE_SECONDS + 2))
            server.start()
            return []
        # An idle worker has nothing to lose.
        busy = [worker for worker in self.workers if self.held_by(worker)]
        victim = dice.choice(busy or self.workers)
        victim.send_signal(signal.SIGSTOP)
        caught = self.held_by(victim)
        if fault == "kill":
            victim.kill()
            self.workers[self.workers.index(victim)] = self.start_worker()
        else:
            time.sleep(LEASE_SECONDS + 2)
            victim.send_signal(signal.SIGCONT)
        return caught

    def all_have_started(self):
        return {worker.pid for worker in self.workers} <= {row.pid for row in self.query(select(tables.workers.c.pid))}

    def held_by(self, worker):
        """At any stage: a row still shows the free step before a call, until that step is saved."""
        its_own = states.IS_ADMITTED & jobs.c.worker.contains(f"-{worker.pid}-")
        return [int(row.name) for row in self.query(select(jobs.c.name).where(its_own))]


@dataclass
class Run:
    count: int
    provider: Provider
    results: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    # For each job, how often its worker was killed or frozen.
    caught: Counter = field(default_factory=Counter)
    # Each time that the batch paused: why, what the provider had billed, and the cap.
    pauses: list = field(default_factory=list)
    # Workers that ended, and were not killed.
    ended: int = 0
    bill: Decimal = Decimal(0)
    recorded: Decimal = Decimal(0)
    unknown: Decimal = Decimal(0)
    seconds: float = 0

    @property
    def rows_by_results(self):
        """How many rows have no result, one, two and so on."""
        results = Counter(result.id for result in self.results)
        return Counter(results[str(number)] for number in range(self.count))

    @property
    def wrong(self):
        return [result for result in self.results if outcome(result) != right_outcome(int(result.id))]

    @property
    def repeated_calls(self):
        """By job."""
        return Counter(number for (number, *_), times in self.provider.answered.items() for _ in range(times - 1))

    @property
    def unexplained(self):
        """The share of the bill by which the records miss it, whatever the unknown outcomes cost."""
        return max(self.recorded - self.bill, self.bill - self.recorded - self.unknown, 0) / self.bill

    @property
    def promises(self):
        at_cap = [bill <= cap and "budget" in cause for cause, bill, cap in self.pauses]
        return {
            "every row has exactly one result": self.rows_by_results == {1: self.count},
            "each result is the one that its script gives, attempts and calls too": not self.wrong,
            "recorded spending is within 1% of the bill, apart from unknown outcomes": self.unexplained <= 0.01,
            "a job repeated at most one call for each kill or freeze of its worker": self.repeated_calls <= self.caught,
            "the batch paused at its cap, not past it, and for nothing else": bool(at_cap) and all(at_cap),
            "no worker ended unless it was killed": not self.ended,
        } | ({"the rate limit was never exceeded": not self.provider.over_limit} if self.provider.limit else {})


def run(*, count, workers, rounds, seed, error_share, trouble_seconds, per_minute=None, log=None, watch=None):
    """Each round brings each fault once, spread evenly over the calls. `watch` is shown the run as it goes."""
    dice, provider = random.Random(seed), Provider(seed, per_minute, error_share)
    record, calls = Run(count, provider), sum(map(calls_needed, range(count)))
    plan = list(zip(dice.sample(FAULTS, len(FAULTS)) * rounds, cycle(TROUBLES)))
    stretch = calls / (len(plan) + 1)
    variables = {
        "REDRAFT_LEASE_SECONDS": str(LEASE_SECONDS),
        "REDRAFT_REQUESTS_PER_MINUTE": str(per_minute or ""),
        "REDRAFT_PRICES": json.dumps(PRICES),
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, variables))
        server = stack.enter_context(ScriptedServer(provider, reflection=provider))
        fleet, file = Fleet(stack, workers, log), f"{stack.enter_context(tempfile.TemporaryDirectory())}/jobs.jsonl"
        job = {"check": SHORT, "model": MODEL, "max_output_tokens": REPLY_TOKENS}
        write_jobs(*({"id": n, "task": f"Job {n}", **job} for n in range(count)), file=file)
        provider.allow(stretch)
        # The first cap is met about halfway.
        cap, started = calls // 2 * REPLY_USD, time.monotonic()
        subprocess.run([*REDRAFT, "submit", file, "--max-usd", str(cap)], check=True, capture_output=True)

        client, batch, moved_at = stack.enter_context(Client()), batches.find(fleet.db, "jobs"), time.monotonic()
        while time.monotonic() - moved_at < STUCK_SECONDS:
            time.sleep(0.2)
            if plan and len(provider.answered) > provider.allowed:
                fault, trouble = plan.pop(0)
                record.faults.update(filter(None, [fault, trouble]))
                provider.spells.append((trouble, start := time.monotonic() + dice.random(), start + trouble_seconds))
                provider.allow(provider.allowed + stretch if plan else calls)
                record.caught.update(fleet.suffer(fault, dice))
            is_settled = batches.is_settled(fleet.db, batch)
            if new := list(client.finished(after=record.results[-1].cursor if record.results else None)):
                record.results, moved_at = record.results + new, time.monotonic()
            record.seconds = time.monotonic() - started
            if watch:
                watch(record)
            if is_settled:
                if not (cause := batches.progress(fleet.db, batch).paused):
                    break
                record.pauses.append((cause, server.bill(PRICES), cap))
                client.resume("jobs", max_usd=float(cap := 4 * cap))

        progress = batches.progress(fleet.db, batch)
        record.recorded, record.unknown = Decimal(str(progress.cost_usd)), Decimal(str(progress.unknown_usd))
        record.bill, record.ended = server.bill(PRICES), sum(worker.poll() is not None for worker in fleet.workers)
    return record
