"""Connections, transactions and the database's clock."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Row,
    Table,
    create_engine,
    event,
    func,
    make_url,
    select,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from redraft.schemas import tables
from redraft.schemas.errors import SetupError
from redraft.schemas.text import one_line
from redraft.settings import Settings
from redraft.store.migrate import is_current, migrate

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

AnyRow = Row[*tuple[Any, ...]]

_BUSY_SECONDS = 60
# An error that quotes a statement's values would put prompts into logs.
_DISCREET = {"hide_parameters": True}
_AFTER_BEGIN = "redraft_after_begin"
# A read-only server and a missing privilege: what a failover or a change of credentials may bring for a while.
_WRITE_REFUSED = ("25006", "42501")
# With `extra_float_digits = 0`, as Supabase has it, PostgreSQL rounds a time that it returns to this.
ROUNDING_SECONDS = 1e-5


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


def is_same_time(column: ColumnElement[float], seen: ColumnElement[float] | float) -> ColumnElement[bool]:
    """Whether a column still holds the time that was read from it."""
    return func.abs(column - seen) < ROUNDING_SECONDS


class Database:
    def __init__(self, settings: Settings):
        self._engine = _create_engine(settings)
        self._dialect = import_module(f"sqlalchemy.dialects.{self._engine.dialect.name}")
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self.file = Path(self._engine.url.database or "").resolve() if self._is_sqlite else None
        self._inode: int | None = None
        self._reader = self._engine if self._is_sqlite else self._engine.execution_options(isolation_level="AUTOCOMMIT")
        # SQLite's own wait is a sleep that favours nobody; this way a process has one writer in line.
        self._writing = threading.Lock()
        self._writer: Connection | None = None
        try:
            with self.read() as connection:
                current = is_current(connection)
            if not current:
                migrate(self.write)
            with self.read() as connection:
                self.identity: str = connection.execute(select(tables.database.c.identity)).scalar_one()
            self._inode = self.file.stat().st_ino if self.file else None
        except DBAPIError as error:
            raise SetupError(f"cannot open the database {self}: {one_line(str(error.orig), 200)}") from None

    def __str__(self) -> str:
        # The query can hold a password too.
        return self._engine.url.set(query={}).render_as_string(hide_password=True)

    def read(self) -> AbstractContextManager[Connection]:
        self._fail_if_gone()
        return self._reader.connect()

    def write(self, *, durable: bool = False) -> AbstractContextManager[Connection]:
        """On SQLite, a power cut may undo the last few commits, but not a `durable` one."""
        self._fail_if_gone()
        return self._write_to_sqlite(durable) if self._is_sqlite else self._write_to_postgresql()

    def insert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """An INSERT that can say what to do on a conflict."""
        insert: sqlite.Insert | postgresql.Insert = self._dialect.insert(table)
        return insert

    def require_present(self) -> None:
        """For those who wait for jobs, and would otherwise take this for an outage."""
        if why := self._why_gone():
            raise SetupError(why)

    def require_writable(self) -> None:
        try:
            with self.write() as connection:
                connection.execute(tables.database.update().values(identity=tables.database.c.identity))
        except DBAPIError as error:
            raise SetupError(f"cannot write to the database {self}: {one_line(str(error.orig), 200)}") from None

    def close(self) -> None:
        with self._writing:
            if writer := self._writer:
                self._writer = None
                writer.close()
        self._engine.dispose()

    @contextmanager
    def _write_to_postgresql(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            if statement := connection.info.get(_AFTER_BEGIN):
                connection.exec_driver_sql(statement)
            yield connection

    def _fail_if_gone(self) -> None:
        """SQLite would go on with a deleted file, and workers would pay for replies that nobody can read."""
        if why := self._why_gone():
            raise OperationalError(None, None, sqlite3.OperationalError(why))

    def _why_gone(self) -> str | None:
        with suppress(OSError):
            if self._inode is None or not self.file or self.file.stat().st_ino == self._inode:
                return None
        return f"{self.file} was deleted or moved, so work has stopped; if it was moved, carry on from its new place"

    @contextmanager
    def _write_to_sqlite(self, durable: bool) -> Iterator[Connection]:
        """On the same connection each time, since a connection loses its cached pages whenever another writes."""
        with self._writing:
            connection, self._writer = self._writer or self._engine.connect(), None
            try:
                with connection.begin():
                    if durable:
                        # The setting would stay with the connection, so that is not used again.
                        connection.detach()
                        connection.exec_driver_sql("PRAGMA synchronous = FULL")
                    # A transaction that reads first and asks for the lock later fails at once when it is taken.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    yield connection
                self._writer = None if durable else connection
            finally:
                if not self._writer:
                    connection.close()


def is_outage(error: DBAPIError) -> bool:
    """Whether the same transaction may work later."""
    return isinstance(error, OperationalError) or error.connection_invalidated


def default_file(settings: Settings) -> Path:
    return settings.home / "redraft.db"


def _create_engine(settings: Settings) -> Engine:
    if not settings.database_url:
        make_home(settings.home)
    try:
        url = make_url(settings.database_url or "sqlite://")
    except (ArgumentError, ValueError):
        hint = "; name several hosts as ?host=ONE:5432&host=TWO:5432" * ("," in str(settings.database_url))
        raise SetupError(f"REDRAFT_DATABASE_URL is not a URL such as postgresql://user@host/name{hint}") from None
    if not settings.database_url:
        url = url.set(database=str(default_file(settings)))
    if url.get_backend_name() in ("postgres", "postgresql"):
        return _connect_postgresql(url, settings.lease_seconds)
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise SetupError("REDRAFT_DATABASE_URL must name a SQLite file or a PostgreSQL database")
    pool = {"pool_size": 16, "max_overflow": -1, "pool_use_lifo": True}
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, **pool, **_DISCREET)
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _connect_postgresql(url: URL, lease_seconds: float) -> Engine:
    # Of several hosts, libpq takes the first that answers, even if it has become a standby.
    if "," in ",".join(url.normalized_query.get("host", ())):
        url = url.set(query={"target_session_attrs": "read-write", **url.query})
    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 20},
            # Whatever the server's defaults are.
            client_encoding="utf8",
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_size=10,
            max_overflow=0,
            pool_timeout=None,
            **_DISCREET,
        )
    except ImportError:
        raise SetupError("PostgreSQL needs the `postgres` extra: pip install '.[postgres]'") from None

    # A process that freezes inside a transaction would otherwise hold its locks against the whole fleet.
    timeout = f"idle_in_transaction_session_timeout = {max(round(lease_seconds * 1000 / 3), 1000)}"

    event.listen(engine, "handle_error", _treat_refusal_as_outage)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, record: Any) -> None:
        # A pooler such as PgBouncer greets us with a process id that it made up.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            connection.execute(f"SET {timeout}")
        else:
            # Our next transaction may get another session, and this one may serve another program.
            connection.prepare_threshold = None
            record.info[_AFTER_BEGIN] = f"SET LOCAL {timeout}"
        connection.commit()

    return engine


def _treat_refusal_as_outage(context: ExceptionContext) -> None:
    """New connections are made, since the name that led to this server may by now lead to another."""
    if getattr(context.original_exception, "sqlstate", None) in _WRITE_REFUSED:
        context.is_disconnect = True
        raise OperationalError(None, None, context.original_exception)


def make_home(home: Path) -> None:
    try:
        if not home.is_dir():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SetupError(f"cannot create {home}: {error.strerror}; set REDRAFT_HOME") from None


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    # This holds for a new file only. A job's row takes 2 or 3 KB, and would waste up to half of a smaller page.
    connection.execute("PRAGMA page_size = 8192")
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000")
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
