"""Bringing a database to the schema that this version uses."""

import threading
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import Connection, func, insert, inspect, select, text

from redraft.schemas import tables
from redraft.schemas.errors import SetupError
from redraft.store.clock import NOW

# Named here so that opening a current database does not have to import Alembic.
HEAD = "0010"
VERSION_TABLE = "redraft_version"
SCRIPTS = Path(__file__).with_name("migrations")

_ADVISORY_LOCK = int.from_bytes(b"redraft")
# Alembic keeps the running migration in module globals.
_ONE_AT_A_TIME = threading.Lock()

_VERSION = (
    f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY)",
    f"INSERT INTO {VERSION_TABLE} VALUES ('{HEAD}')",
)
# Notes when a job file changes a finished job. Workers set neither column, so their claims and saves never run it.
_TRIGGER = """
    CREATE TRIGGER redraft_note_amendment AFTER UPDATE OF spec, position ON redraft_jobs FOR EACH ROW
    WHEN (NEW.cursor IS NOT NULL AND (NEW.spec <> OLD.spec OR (NEW.position IS NULL) <> (OLD.position IS NULL)))
"""
_NOTE = """
    INSERT INTO redraft_amendments (cursor, times) VALUES (NEW.cursor, 1)
    ON CONFLICT (cursor) DO UPDATE SET times = redraft_amendments.times + 1;
"""
_AMENDMENT_TRIGGER = {
    "sqlite": [f"{_TRIGGER} BEGIN {_NOTE} END"],
    "postgresql": [
        "CREATE FUNCTION redraft_note_amendment() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN {_NOTE} RETURN NULL; END $$",
        f"{_TRIGGER} EXECUTE FUNCTION redraft_note_amendment()",
    ],
}


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    version = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) or ""
    if version > HEAD:
        raise SetupError(f"the database has format {version}, and this Redraft knows up to {HEAD}; upgrade it")
    return version == HEAD


def migrate(write: Callable[[], AbstractContextManager[Connection]]) -> None:
    """Under a lock of ours, since Alembic takes none and many processes may start at once."""
    with _ONE_AT_A_TIME, write() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '10min'"))
            connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        if not inspect(connection).has_table(VERSION_TABLE):
            _create(connection)
        elif not is_current(connection):
            _require_no_worker(connection)
            upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, HEAD)


def _require_no_worker(connection: Connection) -> None:
    """An older one would fail every job that it takes. A lease of over an hour comes from a clock that was set back."""
    alive = select(tables.workers.c.id).where(tables.workers.c.alive_until.between(NOW, NOW + 3600))
    if worker := connection.scalar(alive):
        raise SetupError(
            f"the database needs a migration, which would break the older Redraft that is working on it ({worker}); "
            "stop its workers and runs first. One that was killed counts until its lease ends, by default 30 s"
        )


def _create(connection: Connection) -> None:
    """What all migrations would make, in a fraction of their time."""
    used = connection.scalar(text("SHOW server_encoding")) if connection.dialect.name == "postgresql" else "UTF8"
    # SQL_ASCII keeps whatever bytes it is given.
    if used not in ("UTF8", "SQL_ASCII"):
        raise SetupError(f"the database is in {used}, which cannot hold every reply; use one made with ENCODING 'UTF8'")
    tables.metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(tables.database).values(identity=uuid.uuid4().hex, last_cursor=0))
    for statement in (*_AMENDMENT_TRIGGER[connection.dialect.name], *_VERSION):
        connection.exec_driver_sql(statement)
