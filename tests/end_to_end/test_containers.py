"""What a container or a service manager may give a worker: low limits, no home, and secrets from files."""

import errno
import os
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import DEFAULT, Mock

from redraft.settings import Settings
from redraft.store import worker_groups
from redraft.store.database import Database
from redraft.tasks.kinds import answer
from tests.helpers import FIX_THE_SHOP, FIXED, REDRAFT, SHORT, TESTS, whole, write, write_jobs


def test_a_reply_is_kept_while_no_file_can_be_opened(serve, solve, monkeypatch):
    server = serve(["Hi"])
    read = Mock(wraps=answer.read_answer, side_effect=[OSError(errno.EMFILE, "Too many open files"), DEFAULT])
    monkeypatch.setattr(answer, "read_answer", read)
    assert (solve(check=SHORT).answer, len(server.calls), read.call_count) == ("Hi", 1, 2)


def test_the_command_raises_a_low_limit_on_open_files(serve):
    serve(["Hi"])
    check = "@redraft.check\ndef roomy(answer):\n    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 256\n"
    write(".", {"mine.py": f"import resource, redraft\n{check}"})
    write_jobs({"task": "Greet.", "imports": ["mine.py"], "check": {"type": "roomy"}, "max_attempts": 1})
    subprocess.run(["sh", "-c", 'ulimit -Sn 256; "$@"', "-", *REDRAFT, "run", "jobs.jsonl"], check=True)


def test_a_worker_without_a_home_pauses_the_batch(serve, solve, shop, monkeypatch):
    serve([])
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", Mock(side_effect=KeyError))
    result = solve(**FIX_THE_SHOP | {"check": "true"})
    assert (result.reason, "set HOME" in result.detail) == ("paused", True)


def test_a_cache_that_cannot_be_made_pauses_the_batch(serve, solve, shop, monkeypatch):
    serve([])
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    result = solve(**FIX_THE_SHOP | {"setup": "true"})
    assert (result.reason, "set XDG_CACHE_HOME" in result.detail) == ("paused", True)


def test_a_noexec_folder_is_not_the_models_fault(serve, solve, shop, monkeypatch):
    server = serve([])
    disk = {name: getattr(os.statvfs("."), name) for name in dir(os.statvfs_result) if name.startswith("f_")}
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(**disk | {"f_flag": os.ST_NOEXEC}))
    write(shop, {"check.sh": "exit 0"})
    result = solve(**FIX_THE_SHOP | {"check": "sh -c ./check.sh"})
    assert ("is mounted noexec" in result.detail, server.calls) == (True, [])

    serve([whole("orders/total.py", FIXED)])
    write(shop, {"orders/total.py": "raise ValueError('Permission denied for this user')"})
    assert solve(**FIX_THE_SHOP).status == "passed"


def test_tests_know_the_users_name(serve, solve, shop, monkeypatch):
    serve([whole("orders/total.py", FIXED)])
    monkeypatch.setenv("LOGNAME", "app")
    write(shop, {"tests/test_total.py": f"import getpass\nassert getpass.getuser() == 'app'\n{TESTS}"})
    assert solve(**FIX_THE_SHOP).status == "passed"


def test_a_secret_may_end_in_a_line_break(serve, solve, monkeypatch):
    serve(["Hi"])
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{os.environ['ANTHROPIC_BASE_URL']}\n")
    monkeypatch.setenv("REDRAFT_DATABASE_URL", "sqlite:///jobs.db\n")
    monkeypatch.setenv("REDRAFT_FLOWER_PASSWORD", "hunter2 \r\n")
    assert (solve(check=SHORT).answer, Path("jobs.db").exists()) == ("Hi", True)
    assert Settings.load().flower_password.get_secret_value() == "hunter2 "


def test_a_namesakes_process_is_not_looked_for_among_ours(monkeypatch):
    with closing(Database(Settings.load())) as db:
        with monkeypatch.context() as elsewhere:
            elsewhere.setattr(os, "getpid", lambda: 2**22 + 1)
            worker_groups.announce(db, "killed", "here", {}, [], 60)
            elsewhere.setattr(Path, "readlink", lambda _: "pid:[1]")
            worker_groups.announce(db, "unseen", "there", {}, [], 60)
        with db.read() as connection:
            assert [worker_groups.is_alive(connection, group) for group in ("here", "there")] == [False, True]
