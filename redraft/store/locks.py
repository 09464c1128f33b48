"""The lock on a batch's row. Transactions that take it before their jobs' rows cannot deadlock over those."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select

from redraft.schemas.tables import batches

_BATCHES = (
    select(batches.c.id)
    .where(batches.c.id.in_(bindparam("ids")))
    .order_by(batches.c.id)
    .with_for_update(key_share=True)
)


def lock_batches(connection: Connection, batch_ids: Collection[int]) -> None:
    # On SQLite the transaction has the whole database already.
    if connection.dialect.name != "sqlite":
        connection.execute(_BATCHES, {"ids": list(batch_ids)})
