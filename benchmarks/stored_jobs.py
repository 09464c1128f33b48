"""A database full of finished jobs, made by cloning the rows of a small real run against a scripted server."""

import json
import re
import uuid
from itertools import count

from sqlalchemy import column, select, table, text, update

from redraft import Client, Job
from redraft.schemas.tables import batches, database, jobs, steps
from redraft.store import batches as batch_store
from redraft.store import states
from redraft.store.chunks import chunks
from redraft.testing import Error, Reply, ScriptedServer

MODELS = ["anthropic:claude-haiku-4-5", "anthropic:claude-sonnet-5-6"]
# The attempt at which each job of the real run gets its sum right. It has three.
RIGHT_AT = [1] * 8 + [2] * 8 + [3] * 2 + [4] * 2
FILLER = "Thank you for shopping with us. " * 20

# Without the columns' types, so that JSON is copied as the text that it is.
_JOBS, _STEPS = (table(source.name, *map(column, source.c.keys())) for source in (jobs, steps))


def fill(db, total, *, batch="stored", queued=0):
    """Give a new batch `total` finished jobs, of 7 to 8 steps on average, and `queued` that have yet to start.

    `db` is the database that the environment names. Returns the batch.
    """
    _run(batch, min(total, len(RIGHT_AT)))
    found = batch_store.find(db, batch)
    grow(db, found, max(total - len(RIGHT_AT), 0))
    grow(db, found, queued, finished=False)
    with db.write() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(text("ANALYZE"))
    return found


def grow(db, batch, more, *, finished=True):
    """Add clones of a filled batch's first jobs, as if a worker had just finished them."""
    with db.read() as connection:
        first = select(_JOBS).where(_JOBS.c.batch_id == batch.id, _JOBS.c.position <= len(RIGHT_AT))
        originals = [dict(row) for row in connection.execute(first.order_by(_JOBS.c.position)).mappings()]
        traces = {job["id"]: _trace(connection, job["id"]) for job in originals}
        last = connection.scalar(select(jobs.c.position).where(jobs.c.batch_id == batch.id).order_by(_LAST).limit(1))
    for positions in chunks(range(last + 1, last + more + 1), 2000):
        sources = [originals[(position - 1) % len(originals)] for position in positions]
        clones = [_clone(job, position, finished) for job, position in zip(sources, positions, strict=True)]
        with db.write() as connection:
            if finished:
                _enter_in_feed(connection, batch, clones)
            _insert(connection, _JOBS, clones)
            if finished:
                pairs = zip(sources, clones, strict=True)
                _insert(
                    connection, _STEPS, [s | {"job_id": new["id"]} for old, new in pairs for s in traces[old["id"]]]
                )


_LAST = jobs.c.position.desc().nulls_last()


def _run(batch, total):
    outages = {3}

    def reply(call):
        number = int(re.search(r"Receipt (\d+)", call.prompt)[1])
        if number in outages:
            outages.remove(number)
            return Error(529, "Overloaded", retry_after=0)
        off = 0 if call.attempt >= RIGHT_AT[number] else call.attempt
        answer = {"net": 100 + number, "tax": 10, "total": 110 + number + off}
        return Reply(json.dumps(answer), input_tokens=300, cache_read_tokens=900, output_tokens=40)

    check = {"type": "rule", "expr": "total == net + tax"}
    with ScriptedServer(reply), Client() as client:
        handles = [
            client.submit(
                Job(
                    id=f"receipt-{number + 1}",
                    task=f"Receipt {number}: give its net, tax and total. {FILLER}",
                    check=check,
                    model=MODELS,
                    row={"expected.total": f"{110 + number + (number == 5)}.00"},
                ),
                batch=batch,
            )
            for number in range(total)
        ]
        for handle in handles:
            handle.wait(timeout=120)


def _trace(connection, job_id):
    return [dict(row) for row in connection.execute(select(_STEPS).where(_STEPS.c.job_id == job_id)).mappings()]


def _clone(job, position, finished):
    identity = uuid.uuid4().hex
    clone = job | {"id": identity, "match": identity, "name": f"receipt-{position}", "position": position}
    if finished:
        return clone
    unspent = {name: 0 for name in clone if name.endswith(("_tokens", "_usd"))}
    unstarted = {"history": "{}", "attempts": 0, "step": 1, "cursor": None, "finished_at": None}
    return clone | unspent | states.queued() | unstarted


def _enter_in_feed(connection, batch, clones):
    spent = column("spent_usd") + sum(clone["spent_usd"] for clone in clones)
    connection.execute(update(batches).where(batches.c.id == batch.id).values(spent_usd=spent))
    advance = update(database).values(last_cursor=database.c.last_cursor + len(clones))
    last = connection.execute(advance.returning(database.c.last_cursor)).scalar_one()
    for clone, cursor in zip(clones, count(last - len(clones) + 1)):
        clone["cursor"] = cursor


def _insert(connection, into, rows):
    """Through the driver, which is several times as quick."""
    names = ", ".join(f'"{name}"' for name in rows[0])
    values = [tuple(row.values()) for row in rows]
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(rows[0]))
        connection.exec_driver_sql(f"INSERT INTO {into.name} ({names}) VALUES ({marks})", values)
        return
    with connection.connection.cursor().copy(f"COPY {into.name} ({names}) FROM STDIN") as copy:
        for row in values:
            copy.write_row(row)
