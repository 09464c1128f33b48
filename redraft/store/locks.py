"""The lock on a batch's row. Transactions that take it before its jobs' and files' rows cannot deadlock over those."""

from collections.abc import Collection

from sqlalchemy import Connection, Executable, bindparam, select

from redraft.schemas.tables import batches, jobs

_IN_ORDER = select(batches.c.id).order_by(batches.c.id).with_for_update(key_share=True)
_BATCHES = _IN_ORDER.where(batches.c.id.in_(bindparam("ids")))
_OF_JOBS = _IN_ORDER.where(batches.c.id.in_(select(jobs.c.batch_id).where(jobs.c.id.in_(bindparam("ids")))))


def lock_batches(connection: Connection, batch_ids: Collection[int]) -> None:
    _lock(connection, _BATCHES, batch_ids)


def lock_batches_of(connection: Connection, job_ids: Collection[str]) -> None:
    _lock(connection, _OF_JOBS, job_ids)


def _lock(connection: Connection, statement: Executable, ids: Collection[object]) -> None:
    # On SQLite the transaction has the whole database already.
    if connection.dialect.name != "sqlite":
        connection.execute(statement, {"ids": list(ids)})
