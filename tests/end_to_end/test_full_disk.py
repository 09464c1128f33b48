"""Disks that are full, and folders that cannot be written."""

import errno
import os
import shlex
import subprocess
from pathlib import Path

import pytest

import redraft as package
from tests.helpers import BUGGY, FIX_THE_SHOP, FIXED, REDRAFT, SHORT, json_lines, redraft, stages, whole, write_jobs

QUICK = "openai:scripted"


def with_own_mounts(script):
    """Run a shell script whose mounts no other process sees."""
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("this needs user namespaces")
    script = f'redraft() {{ {shlex.join(REDRAFT)} "$@"; }}; {script}'
    ran = subprocess.run(["unshare", "-Urm", "sh", "-ec", script], capture_output=True, text=True, timeout=150)
    assert "Traceback" not in ran.stderr, ran.stderr
    return ran


@pytest.mark.parametrize("filler", ["copy", "run"])
def test_a_full_temporary_folder_pauses_the_batch_and_costs_no_attempt(serve, shop, filler):
    if filler == "copy":
        (shop / "data.bin").write_bytes(bytes(2**21))
    else:
        (shop / "tests/test_data.py").write_text("def test(tmp_path): (tmp_path / 'a').write_bytes(bytes(2**21))")
    server = serve([whole("orders/total.py", FIXED)])
    write_jobs(FIX_THE_SHOP | {"model": QUICK, "check": "pytest"})
    ran = with_own_mounts("mkdir t; mount -t tmpfs -o size=1m none t; TMPDIR=$PWD/t redraft run jobs.jsonl")
    assert (ran.returncode, "Paused: a disk is full" in ran.stderr, server.calls) == (3, True, [])
    resumed = redraft("resume", "jobs")
    assert (resumed.returncode, stages(server), "redraft apply" in resumed.stdout) == (0, ["act"], True)


@pytest.mark.parametrize("advisory", [False, True])
def test_a_users_check_that_meets_a_full_disk_pauses(serve, solve, advisory):
    @package.check
    def keeps_a_copy(answer):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT), "copy.txt")

    serve(["Hi"])
    result = solve(check=[SHORT, {"type": "keeps_a_copy", "advisory": advisory}], model=QUICK)
    assert (result.reason, "a disk is full" in result.detail) == ("paused", True)


def test_a_full_standard_output_is_one_line_and_loses_nothing(serve):
    server = serve(lambda _: "Hi")
    write_jobs(*[{"task": "Greet.", "check": SHORT, "model": QUICK}] * 2)
    for args in (["run", "jobs.jsonl", "--json"], ["status"]):
        with Path("/dev/full").open("w") as full:
            ran = subprocess.run([*REDRAFT, *args], stdout=full, stderr=subprocess.PIPE, text=True, timeout=150)
        assert (ran.returncode, "Traceback" in ran.stderr) == (2, False)
        assert ran.stderr.splitlines()[-1].startswith("error: cannot write to standard output: No space left")
    told = redraft("results", "jobs")
    assert (told.returncode, len(server.calls), "redraft apply" in told.stdout) == (0, 2, False)


@pytest.mark.parametrize(
    ("shell", "said"), [("{} >&-", "it is closed"), ("mkdir gone; cd gone; rmdir ../gone; {}", "folder was deleted")]
)
def test_a_closed_output_or_a_deleted_folder_is_one_line(serve, shell, said):
    server = serve(lambda _: "Hi")
    write_jobs({"task": "Greet.", "check": SHORT, "model": QUICK})
    command = shlex.join([*REDRAFT, "run", "jobs.jsonl", "--json"])
    ran = subprocess.run(shell.format(command), shell=True, capture_output=True, text=True, timeout=150)
    assert (ran.returncode, said in ran.stderr, ran.stderr.count("\n"), server.calls) == (2, True, 1, [])


def test_a_read_only_folder_gets_no_part_of_a_patch(serve, shop):
    serve([whole("new/a.py", "a = 1\n") + whole("orders/total.py", FIXED)])
    write_jobs(FIX_THE_SHOP | {"model": QUICK, "check": {"type": "text", "required": ["a = 1"]}})
    [result] = json_lines(redraft("run", "jobs.jsonl", "--json").stdout)
    ran = with_own_mounts(f"mount --bind -o ro shop/orders shop/orders; redraft apply {result['job_id']}")
    assert (ran.returncode, "total.py: Read-only file system; nothing was written" in ran.stderr) == (2, True)
    assert ((shop / "new").exists(), (shop / "orders/total.py").read_text()) == (False, BUGGY)
