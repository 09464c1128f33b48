"""Real servers on free loopback ports, for the tests and the benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

import psycopg
import redis


def until(condition, seconds=60):
    """Wait for a condition, and return its value."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"still false after {seconds} s: {condition.__code__}")
        time.sleep(0.02)
    return value


def start(exits, server):
    """Run an HTTP server on a thread until the test ends."""
    exits.enter_context(server)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    exits.callback(server.shutdown)
    return server


def url_of(exits, handler):
    """Of a new HTTP server with this handler."""
    return f"http://127.0.0.1:{start(exits, ThreadingHTTPServer(('127.0.0.1', 0), handler)).server_port}"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def self_signed(name):
    """The files of a certificate for 127.0.0.1, and of its key."""
    certificate, key = Path(f"{name}.crt"), Path(f"{name}.key")
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    command = [*request.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class Server:
    stop_signal = signal.SIGKILL
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="redraft-test-"))

    def start(self):
        self.process = subprocess.Popen(
            self.command(), cwd=self.folder, user=self.user, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        until(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, f"{self.command()} did not start"

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Redis(Server):
    def __init__(self, *options, **client):
        """`options` are the server's, and `client` is what a client then needs."""
        super().__init__()
        self.options, self.client = options, client

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--save", "", *self.arguments()]

    def arguments(self):
        ports = ["--port", 0, "--tls-port", self.port] if self.client.get("ssl") else ["--port", self.port]
        return map(str, ["--bind", "127.0.0.1", *ports, *self.options])

    def connect(self):
        return redis.Redis("127.0.0.1", self.port, retry=None, **self.client)

    def answers(self):
        try:
            with self.connect() as client:
                return client.ping()
        except redis.RedisError:
            return False


class Sentinel(Redis):
    """Watches a master under the name `main`, and alone decides that it is down."""

    def __init__(self, master, *options, **client):
        super().__init__(*options, **client)
        lines = [f"monitor main 127.0.0.1 {master.port} 1", "down-after-milliseconds main 1000"]
        lines += ["failover-timeout main 3000", f"auth-pass main {master.client['password']}"]
        (self.folder / "sentinel.conf").write_text("".join(f"sentinel {line}\n" for line in lines))

    def command(self):
        return ["redis-sentinel", "sentinel.conf", *self.arguments()]


class Postgres(Server):
    stop_signal = signal.SIGQUIT
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self):
        super().__init__()
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = (installed[-1] if installed else Path(shutil.which("initdb"))).parent
        self.databases = 0
        if self.user:
            shutil.chown(self.folder, self.user)
        initdb = [self.programs / "initdb", "-D", "data", "-U", "redraft", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--no-locale"], cwd=self.folder, user=self.user, check=True, capture_output=True)

    def url(self, database="postgres"):
        return f"postgresql://redraft@127.0.0.1:{self.port}/{database}"

    def command(self):
        listen = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        # As on Supabase, a time that is read back is not quite the one that is stored.
        return [self.programs / "postgres", "-D", "data", *listen, "-F", "-c", "extra_float_digits=0"]

    def answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        self.databases += 1
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE test_{self.databases}")
        return self.url(f"test_{self.databases}")


class PgBouncer(Server):
    """In transaction mode, with few connections, which it hands out in turn."""

    user, url, answers = Postgres.user, Postgres.url, Postgres.answers

    def __init__(self, postgres, connections):
        super().__init__()
        if self.user:
            shutil.chown(self.folder, self.user)
        settings = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_type": "any"}
        settings |= {"pool_mode": "transaction", "default_pool_size": connections, "server_round_robin": 1}
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=redraft", "[pgbouncer]"]
        lines += ["server_login_retry = 1", *(f"{name} = {value}" for name, value in settings.items())]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def command(self):
        return [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "pgbouncer.ini"]


def waits_for_a_lock(db):
    with db.read() as connection:
        return connection.exec_driver_sql("SELECT count(*) FROM pg_locks WHERE NOT granted").scalar()
