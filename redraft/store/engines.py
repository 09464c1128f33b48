"""SQLAlchemy's engines, as SQLite and PostgreSQL need them set up."""

import re
import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, OperationalError

from redraft.schemas.errors import SetupError
from redraft.settings import Settings

_BUSY_SECONDS = 60
# An error that quotes a statement's values would put prompts into logs.
_DISCREET = {"hide_parameters": True}
AFTER_BEGIN = "redraft_after_begin"
# A read-only server and a missing privilege: what a failover or a change of credentials may bring for a while.
_WRITE_REFUSED = ("25006", "42501")
_HOSTS_HINT = "; name several hosts as ?host=ONE:5432&host=TWO:5432"


def default_file(settings: Settings) -> Path:
    return settings.home / "redraft.db"


def engine_for(settings: Settings) -> Engine:
    if not settings.database_url:
        make_home(settings.home)
    try:
        url = make_url(settings.database_url or "sqlite://")
    except (ArgumentError, ValueError):
        hint = _HOSTS_HINT * ("," in str(settings.database_url))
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
    # A password ends at its first @, and errors would show the rest of it as the host.
    if re.search("@.*/", f"{url.host}/{url.database}"):
        raise SetupError("REDRAFT_DATABASE_URL: its password must be percent-encoded, with %40 for @")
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
    except ArgumentError:
        raise SetupError(f"REDRAFT_DATABASE_URL has hosts and ports that do not pair up{_HOSTS_HINT}") from None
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
            record.info[AFTER_BEGIN] = f"SET LOCAL {timeout}"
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
