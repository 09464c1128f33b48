"""What `doctor` finds."""

import json
from pathlib import Path

from tests.helpers import redraft


def examine():
    ran = redraft("doctor", "--json")
    assert not ran.stderr
    remarks = map(json.loads, reversed(ran.stdout.splitlines()))
    return ran.returncode, {remark["subject"]: f"{remark['status']}: {remark['detail']}" for remark in remarks}


def test_a_sound_set_up_is_told_without_a_call_or_a_new_folder(serve):
    server = serve([])
    status, remarks = examine()
    assert (status, server.calls, Path(".redraft").exists()) == (0, [], False)
    assert remarks["sandbox"].startswith("ok: landlock")


def test_each_fault_is_named(broker, monkeypatch):
    monkeypatch.setenv("REDRAFT_SANDBOX", "none")
    monkeypatch.setenv("REDRAFT_MODEL", "antropic:x")
    status, remarks = examine()
    assert status == 2
    assert remarks["sandbox"].startswith("warning: none")
    assert remarks["broker"].startswith("ok")
    assert remarks["workers"].startswith("error: no live worker")
    assert "did you mean 'anthropic'" in remarks["model"]


def test_doctor_leaves_a_new_redis_free_for_any_database(broker):
    assert "ok      broker" in redraft("doctor").stdout
    assert not broker.connect().exists("redraft:database")
