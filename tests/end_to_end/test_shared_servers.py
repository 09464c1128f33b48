"""A fleet on servers that are not its own: a shared Redis, TLS, Sentinel and PgBouncer."""

import asyncio
import tempfile
from contextlib import closing

import psycopg
import pytest
from celery import Celery
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from redraft import Client, Job
from redraft.schemas.errors import SetupError
from redraft.schemas.moves import Queue
from redraft.settings import Settings
from redraft.store import worker_groups
from redraft.store.database import Database, is_outage
from redraft.store.engines import engine_for
from redraft.workers import health
from redraft.workers.celery import broker as brokers
from redraft.workers.celery import flower
from redraft.workers.celery.app import consumer_name
from redraft.workers.worker import Worker
from tests.helpers import SHORT, Gate, redraft, write_jobs
from tests.services import PgBouncer, Redis, Sentinel, free_port, self_signed, until

WORD = Job(task="Write a word.", check=SHORT, model="openai:scripted")


def complaint():
    """What the health check has against this host's workers, if anything."""
    with closing(Database(settings := Settings.load())) as db:
        try:
            return health.require_consumers(settings, db, worker_groups.this_host())
        except SetupError as error:
            return str(error)


@pytest.fixture
def start_worker(exits, monkeypatch):
    monkeypatch.setattr(brokers, "_REPLY_SECONDS", 0.5)

    def start(**options):
        worker = Worker(Settings.load(), exits.enter_context(closing(Database(Settings.load()))), **options)
        exits.callback(worker.close)
        until(lambda: not complaint())
        return worker

    return start


def passes():
    with Client() as client:
        return client.submit(WORD).wait(60).status == "passed"


def consumers(worker):
    return [consumer_name(worker.name, queue) for queue in worker.slots]


def length_in_flower(queue):
    from flower.utils.broker import Broker

    app = flower.celery_app(Settings.load())
    options = {"broker_options": app.conf.broker_transport_options, "broker_use_ssl": app.conf.broker_use_ssl}
    [counted] = asyncio.run(Broker(app.connection().as_uri(include_password=True), **options).queues([queue]))
    return counted["messages"]


def test_a_login_that_may_touch_only_our_keys_and_channels_is_enough(serve, broker, start_worker, exits, monkeypatch):
    serve(["Good day", "Hi"])
    redis = exits.enter_context(broker.connect())
    # Redis matches the patterns of subscriptions literally, so these have to be listed.
    channels = "&redraft:*", "&redraft:/0.celery.pidbox", "&redraft:/0.celeryev/*"
    redis.execute_command("ACL", "SETUSER", "ours", "on", ">hunter2", "+@all", "~redraft:*", *channels)
    monkeypatch.setenv("REDRAFT_BROKER_URL", broker.url.replace("//", "//ours:hunter2@"))
    start_worker()
    assert passes()
    app = flower.celery_app(Settings.load())
    list(app.events.Receiver(exits.enter_context(app.connection())).itercapture(limit=1, timeout=30))
    assert redis.acl_log() == []


@pytest.mark.parametrize(
    ("rights", "cause"),
    [("~other:* &* +@all", "key"), ("~* resetchannels +@all", "channel"), ("~* &* +@all -@scripting", "evalsha")],
)
def test_a_worker_does_not_start_with_a_login_that_lacks_a_right(broker, exits, monkeypatch, rights, cause):
    exits.enter_context(broker.connect()).execute_command("ACL", "SETUSER", "ours", "on", ">hunter2", *rights.split())
    monkeypatch.setenv("REDRAFT_BROKER_URL", broker.url.replace("//", "//ours:hunter2@"))
    db = exits.enter_context(closing(Database(Settings.load())))
    with pytest.raises(SetupError, match=f"(?i)refuses REDRAFT_BROKER_URL: .*no permissions .*{cause}"):
        Worker(Settings.load(), db)


def test_a_url_without_a_host_is_still_one_of_redis():
    connection = flower.celery_app(Settings.load(broker_url="redis:///1")).connection()
    assert (connection.transport_cls, connection.virtual_host) == ("redis", "1")


def test_a_socket_takes_its_database_as_redis_py_names_it(exits):
    socket = f"{exits.enter_context(tempfile.TemporaryDirectory())}/redis.sock"
    server = exits.enter_context(Redis("--unixsocket", socket))
    ours = exits.enter_context(closing(brokers.Broker(f"redis+socket://{socket}?db=4", "fleet")))
    assert ours.pair_with(exits.enter_context(closing(Database(Settings.load()))), as_worker=True)
    assert list(server.connect().info("keyspace")) == ["db4"]


def test_flower_is_not_told_a_sockets_password():
    app = flower.celery_app(Settings.load(broker_url="redis+socket://:hunter2@/nowhere/redis.sock"))
    assert "redis.sock" in (info := str(app.connection().info()))
    assert "hunter2" not in info


def test_no_message_is_acknowledged(serve, broker, start_worker, exits):
    serve(["Hi"])
    start_worker(concurrency=1)
    assert passes()
    commands = exits.enter_context(broker.connect()).info("commandstats")
    assert ("cmdstat_lpush" in commands, "cmdstat_hdel" in commands) == (True, False)


def test_a_neighbours_messages_and_remote_commands_are_left_to_it(serve, broker, start_worker, exits):
    serve(["Hi"])
    theirs, redis = exits.enter_context(Celery(broker=broker.url, set_as_current=False)), broker.connect()
    theirs.send_task("their.long_task")
    connection = exits.enter_context(theirs.connection())
    message = connection.default_channel.basic_get("celery")
    # Their task has run for longer than Celery's default allows.
    redis.zadd("unacked_index", {message.delivery_tag: 1})

    start_worker()
    assert (redis.llen("celery"), redis.hlen("unacked")) == (0, 1)
    assert theirs.control.ping(timeout=0.5) == []
    theirs.control.shutdown()
    assert passes()
    message.ack()


def test_after_an_upgrade_steps_that_wait_under_the_old_keys_are_sent_again(serve, broker, start_worker):
    server = serve(["Hi"])
    start_worker(queues=[Queue.CONTROL, Queue.CHECK])
    with Client() as client, broker.connect() as redis:
        handle = client.submit(WORD)
        until(lambda: redis.llen("redraft:redraft.model"))
        for key in redis.keys("redraft:redraft.*"):
            redis.rename(key, key.removeprefix(b"redraft:"))
        # This key had the prefix already.
        assert redis.get("redraft:database").decode() == client._submitter.db.identity
        start_worker(queues=[Queue.MODEL])
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


def test_health_is_that_every_consumer_takes_messages(serve, broker, start_worker, caplog):
    serve(["Hi"])
    assert "no live worker" in complaint()
    worker = start_worker()
    control, model = worker.broker._app.control, consumer_name(worker.name, Queue.MODEL)
    control.cancel_consumer("redraft.model", [model], reply=True, timeout=30)
    until(lambda: f"by {model};" in (complaint() or ""))

    control.shutdown()
    until(lambda: caplog.text.count("stopped, and starts again") == 3 and not complaint())
    assert passes()

    broker.stop()
    assert all(consumer in complaint() for consumer in consumers(worker))
    broker.start()
    until(lambda: not complaint())


def test_a_worker_whose_slots_are_all_taken_is_healthy(serve, broker, start_worker):
    serve(gate := Gate("Hi"))
    start_worker(concurrency=1)
    with Client() as client:
        client.submit(WORD)
        gate.wait_for_caller()
        until(lambda: not complaint())
        gate.open()


@pytest.fixture
def tls(tmp_path):
    """A server's options, and its clients', for a self-signed certificate."""
    certificate, key = self_signed(tmp_path / "redis")
    options = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate]
    return [*options, "--tls-auth-clients", "no", "--tls-replication", "yes"], {"ssl": True, "ssl_cert_reqs": "none"}


def test_tls_verifies_the_certificate_unless_told_otherwise(serve, tls, start_worker, exits, monkeypatch):
    serve(["Hi"])
    port = exits.enter_context(Redis(*tls[0], **tls[1])).port
    remedies = {f"127.0.0.1:{port}": "ca_certs=FILE", f"localhost:{port}?ssl_ca_certs=redis.crt": "check_hostname"}
    for untrusted, remedy in remedies.items():
        with pytest.raises(SetupError, match=f"certificate .* is not trusted .*ssl_{remedy}"):
            Client(broker_url=f"rediss://{untrusted}")
    for option in ("ssl_cert_reqs=none", "ssl_cert_reqs=CERT_NONE", "ssl_ca_certs=redis.crt&ssl_check_hostname=false"):
        with Client(broker_url=f"rediss://localhost:{port}/0?{option}") as client:
            assert client._submitter.broker_outage is None

    monkeypatch.setenv("REDRAFT_BROKER_URL", f"rediss://127.0.0.1:{port}/0?ssl_ca_certs=redis.crt")
    start_worker()
    assert (passes(), length_in_flower("redraft.model")) == (True, 0)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("rediss://{}?ssl_ca_cert=ca.crt", "did you mean 'ssl_ca_certs'"),
        ("rediss://{}?ssl_ca_certs=ca.crt", "ca.crt, which does not exist"),
        ("rediss://{}?ssl_keyfile=.", "needs ssl_certfile"),
        ("rediss://{}?ssl_cert_reqs=no", "one of required, optional, none"),
        ("redis://{}?master_name=main", "unknown option 'master_name'"),
        ("redis://{}?heartbeat=x", "heartbeat is a number"),
        ("redis+socket:///nowhere/redis.sock?socket_timeout=3", "unknown option 'socket_timeout'"),
        ("sentinel://{}/0", "master_name=NAME"),
        ("sentinel://{0};{0}?master_name=main", "must be a Redis URL"),
    ],
)
def test_a_broker_url_that_cannot_work_says_why(url, cause, closed_port):
    with pytest.raises(SetupError, match=f"REDRAFT_BROKER_URL: .*{cause}"):
        Client(broker_url=url.format(closed_port.removeprefix("http://")))


@pytest.mark.parametrize("url", ["redis://{}/0", "redis://:wrong@{}/0", "redis://:hunter2@{}/99"])
def test_a_login_that_redis_refuses_is_no_outage(exits, url):
    server = exits.enter_context(Redis("--requirepass", "hunter2", password="hunter2"))
    with pytest.raises(SetupError, match="refuses REDRAFT_BROKER_URL"):
        Client(broker_url=url.format(f"127.0.0.1:{server.port}"))


def test_a_new_database_must_hold_any_text(serve, postgres):
    serve(["日本"])
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        for encoding in ("latin1", "sql_ascii"):
            connection.execute(f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    with pytest.raises(SetupError, match="is in LATIN1"):
        Client(database_url=postgres.url("latin1"))
    with Client(database_url=postgres.url("sql_ascii")) as client:
        assert client.run("Où?", id="é", check=SHORT).answer == "日本"


def test_the_servers_default_isolation_is_not_taken(postgres):
    url = f"{postgres.new_database()}?options=-cdefault_transaction_isolation%3Dserializable"
    with closing(Database(Settings.load(database_url=url))) as db, db.write() as connection:
        assert connection.scalar(text("SHOW transaction_isolation")) == "read committed"


def set_read_only(postgres, url, value):
    """For every session, as after a failover."""
    name = url.rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        if value:
            connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])


def test_a_paid_reply_waits_for_a_database_that_is_read_only(serve, postgres, monkeypatch, caplog):
    server = serve(gate := Gate("Hi"))
    monkeypatch.setenv("REDRAFT_DATABASE_URL", url := postgres.new_database())
    monkeypatch.setenv("REDRAFT_LEASE_SECONDS", "3")
    with Client() as client:
        handle = client.submit(WORD)
        gate.wait_for_caller()
        set_read_only(postgres, url, True)
        gate.open()
        until(lambda: "read-only transaction" in caplog.text)
        assert "error   database  cannot write to" in redraft("doctor").stdout
        set_read_only(postgres, url, False)
        assert (handle.wait(60).status, len(server.calls)) == ("passed", 1)


def test_a_role_that_may_only_read_is_told_so(serve, postgres, monkeypatch):
    serve([])
    Database(Settings.load(database_url=(url := postgres.new_database()))).close()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    monkeypatch.setenv("REDRAFT_DATABASE_URL", url.replace("redraft@", "reader@"))
    write_jobs({"task": "Write a word.", "check": SHORT})
    ran = redraft("run", "jobs.jsonl")
    assert (ran.returncode, "the database failed: permission denied" in ran.stderr) == (2, True)


@pytest.mark.parametrize("right", ["SELECT", "INSERT", "UPDATE", "DELETE"])
def test_a_right_that_is_missing_on_one_table_is_found(postgres, right):
    Database(Settings.load(database_url=(url := postgres.new_database()))).close()
    role = f"without_{right.lower()}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
        with closing(Database(Settings.load(database_url=url.replace("redraft@", f"{role}@")))) as db:
            db.require_writable()
            connection.execute(f"REVOKE {right} ON redraft_steps FROM {role}")
            with pytest.raises(SetupError, match="permission denied for table redraft_steps"):
                db.require_writable()


@pytest.mark.parametrize("password", ["hunter@two", "hunter@t/wo"])
def test_a_password_that_would_be_taken_for_the_host_is_refused(password):
    with pytest.raises(SetupError, match="percent-encoded"):
        engine_for(Settings.load(database_url=f"postgresql://redraft:{password}@127.0.0.1/jobs"))


def test_of_several_hosts_only_one_that_takes_writes_is_used(postgres):
    set_read_only(postgres, url := postgres.new_database(), True)
    host, name = f"127.0.0.1:{postgres.port}", url.rpartition("/")[2]
    for wrong in (f"{host},{host}/{name}", f"/{name}?host=127.0.0.1,127.0.0.1&port={postgres.port}"):
        with pytest.raises(SetupError, match="name several hosts as"):
            Database(Settings.load(database_url=f"postgresql://redraft@{wrong}"))
    with pytest.raises(SetupError, match="session is read-only"):
        Database(Settings.load(database_url=f"postgresql://redraft@/{name}?host={host}&host={host}"))


def test_a_fleet_follows_sentinel_to_the_new_master(serve, start_worker, exits, monkeypatch):
    server = serve(gate := Gate("Hi"))
    login = ["--requirepass", "hunter2", "--masterauth", "hunter2", "--repl-diskless-sync-delay", 0]
    master = exits.enter_context(Redis(*login, password="hunter2"))
    replica = exits.enter_context(Redis(*login, "--replicaof", "127.0.0.1", master.port, password="hunter2"))
    until(lambda: replica.connect().info("replication")["master_link_status"] == "up")
    sentinel = exits.enter_context(Sentinel(master, "--requirepass", "hunter3", password="hunter3"))
    until(lambda: [each for each in sentinel.connect().sentinel_slaves("main") if each["master-link-status"] == "ok"])
    away, there = f"sentinel://:hunter2@127.0.0.1:{free_port()}", f"sentinel://127.0.0.1:{sentinel.port}"
    monkeypatch.setenv("REDRAFT_BROKER_URL", f"{away};{there}/1?master_name=main&sentinel_password=hunter3")

    with pytest.raises(SetupError, match=r"refuses REDRAFT_BROKER_URL: .*invalid username-password pair"):
        Client(broker_url=f"{away};{there}/1?master_name=main&sentinel_password=wrong")

    worker = start_worker()
    with Client() as client:
        running = client.submit(WORD)
        gate.wait_for_caller()
        master.stop()
        accepted_meanwhile = client.submit(WORD)
        gate.open()
        until(lambda: not complaint())
        assert [handle.wait(60).status for handle in (running, accepted_meanwhile)] == ["passed"] * 2
    assert (passes(), len(server.calls), list(replica.connect().info("keyspace"))) == (True, 3, ["db1"])
    stats = worker.broker._app.control.inspect(consumers(worker), timeout=30).stats()
    assert (len(stats), "hunter" in f"{stats} {worker.broker}") == (3, False)


def test_sentinel_and_its_master_are_verified_too(serve, tls, start_worker, exits, monkeypatch):
    serve([])
    master = exits.enter_context(Redis(*tls[0], "--requirepass", "hunter2", password="hunter2", **tls[1]))
    sentinel = exits.enter_context(Sentinel(master, *tls[0], **tls[1]))
    url = f"sentinel://:hunter2@127.0.0.1:{sentinel.port}/0?master_name=main"
    with pytest.raises(SetupError, match="is not trusted"):
        Client(broker_url=f"{url}&ssl_cert_reqs=required")
    monkeypatch.setenv("REDRAFT_BROKER_URL", f"{url}&ssl_ca_certs=redis.crt")
    start_worker(queues=[Queue.CONTROL, Queue.CHECK])
    with Client() as client:
        client.submit(WORD)
        until(lambda: length_in_flower("redraft.model"))


@pytest.fixture
def pooled_url(postgres, exits, monkeypatch):
    """Of a new database behind PgBouncer, which has two connections to it."""
    url = exits.enter_context(PgBouncer(postgres, connections=2)).url(postgres.new_database().rpartition("/")[2])
    monkeypatch.setenv("REDRAFT_DATABASE_URL", url)
    return url


def test_a_fleet_behind_pgbouncer_leaves_nothing_in_its_sessions(serve, pooled_url, broker, start_worker, caplog):
    server = serve(lambda call: "Hi" if call.attempt == 2 else "Good day")
    start_worker(), start_worker()
    with Client() as client:
        jobs = [WORD.model_copy(update={"task": f"Word {n}"}) for n in range(20)]
        assert [result.attempts for result in client.map(jobs)] == [2] * 20
    assert (len(server.calls), caplog.text) == (60, "")

    left = "SELECT current_setting('idle_in_transaction_session_timeout'), count(*) FROM pg_prepared_statements"
    with psycopg.connect(pooled_url) as one, psycopg.connect(pooled_url) as other:
        assert [neighbour.execute(left).fetchone() for neighbour in (one, other)] == [("0", 0)] * 2


def test_behind_pgbouncer_a_frozen_transaction_still_loses_its_locks(pooled_url, exits):
    db = exits.enter_context(closing(Database(Settings.load(lease_seconds=1))))
    with pytest.raises(DBAPIError) as ended, db.write() as frozen:  # noqa: PT012
        frozen.execute(text("LOCK TABLE redraft_workers"))
        worker_groups.leave(db, "another")
    assert is_outage(ended.value)


def test_a_session_of_our_own_keeps_its_prepared_statements(postgres):
    with closing(Database(Settings.load(database_url=postgres.new_database()))) as db, db.write() as connection:
        assert [connection.scalar(text("SELECT count(*) FROM pg_prepared_statements")) for _ in range(9)][-1]
