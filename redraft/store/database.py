"""Connections, transactions and the database's clock."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Double, Engine, Table, create_engine, event, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from redraft.schemas import tables
from redraft.schemas.errors import SetupError
from redraft.schemas.text import one_line
from redraft.settings import Settings
from redraft.store.migrate import is_current, migrate

_BUSY_SECONDS = 60


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Now, "postgresql")
def _now_on_postgresql(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM statement_timestamp()) AS double precision)"


# Hosts' clocks differ, so leases and waits go by this one.
NOW = _Now()


class Database:
    def __init__(self, settings: Settings):
        self._engine = _create_engine(settings)
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        # SQLite's own wait is a sleep that favours nobody; this way a process has one writer in line.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self._is_sqlite else nullcontext()
        try:
            with self.read() as connection:
                current = is_current(connection)
            if not current:
                with self.write() as connection:
                    migrate(connection)
            with self.read() as connection:
                self.identity: str = connection.execute(select(tables.database.c.identity)).scalar_one()
        except DBAPIError as error:
            raise SetupError(f"cannot open the database {self}: {one_line(str(error.orig), 200)}") from None

    def __str__(self) -> str:
        return self._engine.url.render_as_string(hide_password=True)

    @property
    def files(self) -> list[Path]:
        """The database's own files, which no workspace may take in."""
        name = self._engine.url.database
        return [Path(f"{name}{end}").resolve() for end in ("", "-wal", "-shm")] if self._is_sqlite else []

    def read(self) -> AbstractContextManager[Connection]:
        return self._engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._writer, self._engine.begin() as connection:
            if self._is_sqlite:
                # A transaction that reads first and asks for the lock later fails at once when it is taken.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can say what to do on a conflict."""
        return sqlite.insert(table) if self._is_sqlite else postgresql.insert(table)

    def close(self) -> None:
        self._engine.dispose()


def default_file(settings: Settings) -> Path:
    return settings.home / "redraft.db"


def _create_engine(settings: Settings) -> Engine:
    if not settings.database_url:
        _make_home(settings.home)
    try:
        url = make_url(settings.database_url or "sqlite://")
    except (ArgumentError, ValueError):
        raise SetupError("REDRAFT_DATABASE_URL is not a URL such as postgresql://user@host/name") from None
    if not settings.database_url:
        url = url.set(database=str(default_file(settings)))
    if url.get_backend_name() in ("postgres", "postgresql"):
        try:
            return create_engine(
                url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, pool_timeout=_BUSY_SECONDS
            )
        except ImportError:
            raise SetupError("PostgreSQL needs the `postgres` extra: pip install '.[postgres]'") from None
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise SetupError("REDRAFT_DATABASE_URL must name a SQLite file or a PostgreSQL database")
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, pool_size=16, max_overflow=-1)
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _make_home(home: Path) -> None:
    try:
        if not home.is_dir():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SetupError(f"cannot create {home}: {error.strerror}; set REDRAFT_HOME") from None


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
    # The switch to WAL ignores the busy timeout.
    give_up_at = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > give_up_at:
                raise
            time.sleep(0.02)
