"""Errors as real libraries raise them in users' checks and tools."""

import socket
import sqlite3
import threading
import time
from contextlib import closing
from email.utils import formatdate

import httpx2
import psycopg
import pytest
import redis
import requests
from sqlalchemy import NullPool, create_engine, text

import redraft
from redraft.tasks.library_errors import as_transient
from redraft.testing import ToolUse
from tests.helpers import SHORT, stages, trace


def query(url, statement="SELECT 1"):
    with create_engine(url, poolclass=NullPool).connect() as connection:
        connection.execute(text(statement))


def error_of(call, *args):
    with pytest.raises(Exception, match=r".") as raised:
        call(*args)
    return raised.value


CLIENTS = {
    "requests": lambda address: requests.get(f"http://{address}"),
    "httpx": lambda address: httpx2.get(f"http://{address}"),
    "redis": lambda address: redis.Redis.from_url(f"redis://{address}").ping(),
    "psycopg": lambda address: psycopg.connect(f"postgresql://{address}"),
    "sqlalchemy": lambda address: query(f"postgresql+psycopg://{address}"),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_refused_connection_is_transient(client, closed_port):
    assert as_transient(error_of(CLIENTS[client], closed_port.removeprefix("http://")))


@pytest.mark.parametrize("client", ["requests", "httpx"])
@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"])
def test_a_connection_that_drops_is_transient(client, sent):
    def hang_up():
        with server.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(sent)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up, daemon=True).start()
        assert as_transient(error_of(CLIENTS[client], f"127.0.0.1:{server.getsockname()[1]}"))


@pytest.mark.parametrize(
    ("statement", "is_transient"),
    [
        ("SELECT pg_terminate_backend(pg_backend_pid())", True),
        ("SET statement_timeout = 1; SELECT pg_sleep(9)", True),
        ("SELECT * FROM missing", False),
        ("SELECT repeat('x', 2000000000)", False),
    ],
)
def test_postgresql_may_be_away_or_the_statement_wrong(postgres, statement, is_transient):
    with closing(psycopg.connect(postgres.url())) as connection:
        direct = error_of(connection.execute, statement)
    wrapped = error_of(query, postgres.url().replace("postgresql:", "postgresql+psycopg:"), statement)
    assert [bool(as_transient(error)) for error in (direct, wrapped)] == [is_transient] * 2


def test_a_locked_sqlite_file_is_transient():
    with closing(sqlite3.connect("own.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert as_transient(error_of(query, "sqlite:///own.db?timeout=0", "CREATE TABLE t (a)"))


def test_a_group_is_transient_if_all_of_it_is():
    assert as_transient(ExceptionGroup("", [TimeoutError(), ConnectionResetError()]))
    assert not as_transient(ExceptionGroup("", [TimeoutError(), ValueError()]))


urls = []


@redraft.tool
def look_up() -> None:
    query(urls.pop(0), "SELECT * FROM sqlite_master")


@redraft.check
def is_in_ledger(answer):
    look_up()


@redraft.check
def reads_a_missing_table(answer):
    query("sqlite://", "SELECT * FROM missing")


def test_a_wrong_statement_in_a_check_fails_its_job_and_names_the_users_line(serve, solve):
    serve(["Hi"])
    result = solve(check={"type": "reads_a_missing_table"})
    assert (result.reason, "no such table" in result.detail) == ("check_error", True)
    assert "(test_library_errors.py, line" in result.detail


@pytest.mark.parametrize("where", ["check", "tool"])
def test_a_users_database_that_is_away_is_waited_for_and_shows_in_the_trace(serve, solve, closed_port, where):
    urls[:] = closed_port.replace("http", "postgresql+psycopg"), "sqlite://"
    server = serve([ToolUse("look_up"), "Hi"] if where == "tool" else ["Hi"])
    result = solve(
        **{"tool": {"tools": "look_up", "check": SHORT}, "check": {"check": {"type": "is_in_ledger"}}}[where]
    )
    assert (result.status, result.attempts, urls, set(stages(server))) == ("passed", 1, [], {"act"})
    assert [step.fault.kind for step in trace(result.job_id) if step.fault] == ["transient"]


def given_up_on(cause):
    error = type("RetryError", (Exception,), {"__module__": "tenacity"})()
    error.__cause__ = cause
    return error


@redraft.tool
def keeps_trying() -> None:
    raise given_up_on(KeyError("FAN-9"))


def test_tenacity_gives_up_on_any_error(serve, solve):
    causes = ConnectionError(), redraft.Transient(), KeyError()
    assert [bool(as_transient(given_up_on(cause))) for cause in causes] == [True, True, False]
    server = serve([ToolUse("keeps_trying"), "Hi"])
    assert solve(tools="keeps_trying", check=SHORT).status == "passed"
    assert "KeyError: 'FAN-9'" in server.calls[1].prompt


def test_django_wraps_its_drivers_error(closed_port):
    wrapped = type("OperationalError", (Exception,), {"__module__": "django.db.utils"})()
    wrapped.__cause__ = error_of(CLIENTS["psycopg"], closed_port.removeprefix("http://"))
    assert as_transient(wrapped)
    wrapped.__cause__ = sqlite3.IntegrityError()
    assert not as_transient(wrapped)


def test_a_retry_after_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 3000, usegmt=True)}
    refusal = httpx2.Response(429, headers=headers, request=httpx2.Request("GET", "http://127.0.0.1/"))
    assert as_transient(error_of(refusal.raise_for_status)).retry_after == pytest.approx(3000, abs=60)
