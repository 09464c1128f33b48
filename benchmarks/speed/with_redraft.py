"""Redraft's client: embedded, or with REDRAFT_BROKER_URL set, on the worker there."""

from contextlib import closing, contextmanager

from benchmarks.speed import job
from benchmarks.speed.durability import sqlite_settings
from redraft import Client, Job
from redraft.settings import Settings
from redraft.store.database import Database


@contextmanager
def start(concurrency):
    with closing(Database(Settings.load())) as db, db.read() as connection:
        saved = "each reply is saved at once, with its prompt and cost, other steps with the next, and a job once taken"
        durability = f"{saved}; {sqlite_settings(connection.exec_driver_sql)}"

    with Client(concurrency=concurrency) as client:

        def solve_all(tasks):
            return (result.answer for result in client.map([Job(task=task, check=job.CHECK) for task in tasks]))

        yield solve_all, durability
