"""What confined code can and cannot do. It is tried only on files, listeners and processes that are set up here."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from redraft import sandbox
from redraft.sandbox import process
from redraft.sandbox.landlock import version as landlock_version
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Blocked, SetupError
from redraft.settings import Settings
from tests.helpers import FIX_THE_SHOP, FIXED, ROOT, trace, whole, write
from tests.repositories import Repository, told
from tests.services import until

TRY_EACH = """\
import os, resource, socket, sys
from socket import *
for line in sys.stdin:
    try:
        exec(line)
        print("allowed:", line.strip())
    except OSError:
        print("denied:", line.strip())
"""


@pytest.fixture(params=[1, 4, None], ids=["linux-5.13", "linux-6.7", "this-kernel"])
def landlock(request, monkeypatch):
    """A ruleset that uses only an older version's rights is enforced as that version would enforce it."""
    version = min(request.param or 99, landlock_version())
    monkeypatch.setattr("redraft.sandbox.landlock.version", lambda: version)
    return version


def run(code, settings=None, seconds=60, **options):
    folder = Path(tempfile.mkdtemp(dir=".")).resolve() / "workspace"
    folder.mkdir()
    launch = process.Launch([sys.executable, "-S", "-c", code], folder, seconds, **options)
    return process.run(launch, settings or Settings.load(), Deadline())


def assert_all(outcome, lines, **options):
    output = run(TRY_EACH, stdin="\n".join(lines), **options).output
    assert output.splitlines() == [f"{outcome}: {line}" for line in lines]


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in " ".join(p.info["cmdline"] or [])]


def test_files_outside_can_be_neither_read_nor_changed(landlock):
    outside = write("outside", {"key": "s3cret"})
    key = repr(str(outside / "key"))
    before = (outside / "key").stat()
    lines = [
        f"open({key}).read()",
        f"os.listdir({str(outside)!r})",
        f"open({key}, 'a')",
        f"open({key} + '2', 'w')",
        f"os.truncate({key}, 0)",
        f"os.open({key}, os.O_RDONLY | os.O_TRUNC)",
        f"os.unlink({key})",
        f"os.rename({key}, 'mine')",
        f"os.link({key}, 'mine')",
        f"os.symlink({key}, 'link'); open('link').read()",
        f"os.chmod({key}, 0o777)",
        "os.chmod('link', 0o777)",
        f"os.utime({key}, (0, 0))",
        f"os.chown({key}, os.getuid(), -1)",
        f"os.setxattr({key}, 'user.note', b'x')",
        "open('../beside', 'w')",
    ]
    assert_all("denied", lines)
    assert (outside / "key").stat().st_ctime_ns == before.st_ctime_ns


def test_its_own_files_are_its_own(landlock):
    lines = [
        "os.makedirs('a/b'); open('a/b/f', 'w').write('x'); open('a/b/f', 'r+').truncate(0)",
        "os.chmod('a/b/f', 0o700); assert os.stat('a/b/f').st_mode & 0o777 == 0o700",
        "os.utime('a/b/f', (5, 7)); assert os.stat('a/b/f').st_mtime == 7",
        "import shutil, tempfile; shutil.copytree('a', tempfile.mkdtemp() + '/a'); shutil.rmtree('a')",
        "open('/dev/null', 'w').write('x'); open('/dev/stdout', 'w'); open('/proc/self/status').read()",
        "one, other = socketpair(); one.send(b'x'); assert other.recv(1) == b'x'",
        "import subprocess; child = subprocess.Popen(['sleep', '60']); child.kill(); assert child.wait() == -9",
        "import multiprocessing; multiprocessing.Lock().acquire()",
    ]
    assert_all("allowed", lines)


def test_the_network_is_closed_unless_the_check_opens_it(landlock, exits):
    folder = exits.enter_context(tempfile.TemporaryDirectory())
    lines = []
    for family, kind, address in [
        ("AF_INET", "SOCK_STREAM", ("127.0.0.1", 0)),
        ("AF_INET", "SOCK_DGRAM", ("127.0.0.1", 0)),
        ("AF_UNIX", "SOCK_STREAM", f"{folder}/stream"),
        ("AF_UNIX", "SOCK_STREAM", f"\0{folder}"),
        ("AF_UNIX", "SOCK_DGRAM", f"{folder}/datagram"),
    ]:
        listener = exits.enter_context(socket.socket(getattr(socket, family), getattr(socket, kind)))
        listener.bind(address)
        if kind == "SOCK_STREAM":
            listener.listen()
        lines.append(f"socket({family}, {kind}).connect({listener.getsockname()!r})")
    lines.append(f"os.symlink('{folder}/stream', 'link'); socket(AF_UNIX).connect('link')")
    lines.append(f"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '{folder}/datagram')")
    assert_all("denied", lines)
    assert_all("allowed", lines, network=True)


def test_other_processes_are_out_of_reach(landlock, exits):
    # Without capabilities, as a user's processes are, so that only the sandbox stands in the way.
    code = "from redraft.sandbox.guest import linux; linux.drop_capabilities(); print(flush=True); input()"
    other = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, start_new_session=True)
    exits.enter_context(other)
    exits.callback(other.kill)
    other.stdout.readline()
    lines = [
        f"open('/proc/{other.pid}/environ').read()",
        f"open('/proc/{other.pid}/cmdline').read()",
        f"os.kill({other.pid}, 9)",
        f"os.killpg({other.pid}, 9)",
        f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
        f"resource.prlimit({other.pid}, resource.RLIMIT_NOFILE, (0, 0))",
    ]
    assert_all("denied", lines)
    assert_all("denied", lines[:1], readable=[Path("/proc")])
    assert other.poll() is None


def test_what_is_private_stays_so_inside_a_readable_folder(monkeypatch):
    tools = write("tools", {"bin/tool": "", "home/redraft.db": "", "jobs.db": "", "app/solution.py": ""})
    monkeypatch.setenv("REDRAFT_HOME", "tools/home")
    monkeypatch.setenv("REDRAFT_DATABASE_URL", "sqlite:///tools/jobs.db")
    options = {"readable": [tools], "original": tools / "app"}
    assert_all("allowed", [f"open('{tools}/bin/tool')"], **options)
    assert_all("denied", [f"open('{tools}/{n}')" for n in ("home/redraft.db", "jobs.db", "app/solution.py")], **options)


def test_shared_memory_is_the_checks_own():
    name = f"/dev/shm/redraft-test-{os.getpid()}"
    assert_all("allowed", [f"open({name!r}, 'w+').write('x')", f"assert open({name!r}, 'r+').read() == 'x'"])
    assert_all("denied", [f"open({name!r}, 'r+')"])
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("code", "options", "limit"),
    [
        ("while True: pass", {"seconds": 0.3}, "time"),
        ("import time; x = b'x' * 150 * 2**20; time.sleep(60)", {"memory_mb": 100}, "memory"),
        ("import os; os.system('for n in $(seq 140); do sleep 60 & done; wait')", {}, "processes"),
        ("while True: print('x' * 60_000)", {}, "output"),
    ],
)
def test_a_run_is_stopped_at_a_limit(code, options, limit):
    completed = run(code, **options)
    assert completed.exceeded == limit
    assert len(completed.output) < 300_000


def test_a_file_cannot_grow_past_its_limit():
    assert_all("denied", [f"open('big', 'w').truncate({process.MAX_FILE_BYTES + 1})"])


_OWN_MEMORY = [sys.executable, "-c", "import psutil; psutil.Process().memory_info()"]


def test_a_failure_names_the_rule_behind_it():
    tests = f"""\
import os, subprocess
def test_memory(): bytearray(2**33)
def test_file(tmp_path): open(tmp_path / "big", "w").truncate(2**30)
def test_terminal(): os.openpty()
def test_child(): assert not subprocess.call({_OWN_MEMORY})
def test_own_fault(): assert MemoryError is os.openpty
"""
    findings = Repository({"test_it.py": tests}).baseline.findings
    causes = [finding.message.partition("\nThe sandbox ")[2] for finding in findings]
    for cause, words in zip(causes[:-1], ["`memory_mb`", "256 MB", "no terminals", "`readable`"], strict=True):
        assert words in cause
    assert not causes[-1]


def test_a_command_is_told_what_opens_proc_to_its_children():
    code = f"import subprocess; subprocess.check_call({_OWN_MEMORY})"
    assert "Listing `/proc` under" in run(code).output
    assert run(code, readable=[Path("/proc")]).status == 0


@pytest.mark.parametrize("mode", ["auto", "none"])
def test_no_descendant_outlives_a_run_that_hangs(tmp_path, mode):
    code = f"""\
import os, time
if not os.fork():
    os.setsid()
    if os.fork():
        os._exit(0)
    print("detached", flush=True)
time.sleep(600) # {tmp_path}
"""
    completed = run(code, Settings.load(sandbox=mode), seconds=2)
    assert (completed.output, completed.exceeded, running(f"# {tmp_path}")) == ("detached\n", "time", [])


def test_a_killed_worker_takes_its_runner_and_its_check_along(tmp_path, exits):
    code = f"import os, time; os.fork() or os.setsid(); time.sleep(600) # {tmp_path}"
    program = "import sys; from tests.sandbox.test_sandbox import run; run(sys.stdin.read(), seconds=600)"
    worker = subprocess.Popen([sys.executable, "-c", program], stdin=-1, env=os.environ | {"PYTHONPATH": str(ROOT)})
    exits.enter_context(worker)
    exits.callback(worker.kill)
    worker.stdin.write(code.encode())
    worker.stdin.close()
    until(lambda: len(running(f"# {tmp_path}")) == 2, 60)
    family = psutil.Process(worker.pid).children(recursive=True)
    assert family[0].num_threads() == 1
    worker.kill()
    until(lambda: all(_has_ended(member) for member in family), 30)
    assert not list(tmp_path.glob("*/workspace"))


def _has_ended(member):
    try:
        return member.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_warm_runner_carries_nothing_from_one_check_to_the_next():
    test = """\
import builtins, os, pathlib, random, sys, tempfile
def test_first_here():
    note = pathlib.Path(tempfile.gettempdir(), "note")
    assert not (hasattr(builtins, "seen") or "SEEN" in os.environ or note.exists() or "solution" in sys.modules)
    import solution
    builtins.seen = os.environ["SEEN"] = str(note.touch())
    raise ValueError(f"{os.getppid()} {solution.VALUE} {random.random()}")
"""
    repository = Repository({"solution.py": "VALUE = 1", "test_it.py": test})
    verdicts = repository.baseline, repository.judge({"solution.py": "VALUE = 2"})
    first, second = (verdict.findings[0].found.split() for verdict in verdicts)
    assert first[:2] == second[:2] == ["ValueError:", first[1]]
    assert (first[2], second[2]) == ("1", "2")
    assert first[3] != second[3]


def test_honest_tests_pass(landlock):
    tests = """\
import asyncio, multiprocessing, pathlib, sqlite3, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from shop import double

def test_asyncio():
    assert asyncio.run(asyncio.to_thread(double, 2)) == 4

def test_files(tmp_path):
    sqlite3.connect(tmp_path / "a.db").execute("create table t (x)")
    for file in (pathlib.Path("out.txt"), pathlib.Path(__file__).with_name("out.txt")):
        file.write_text("x")

def test_subprocess():
    assert subprocess.check_output([sys.executable, "-c", "import shop; print(shop.double(2))"]) == b"4\\n"

def test_pools():
    with multiprocessing.get_context("fork").Pool(2) as pool, ThreadPoolExecutor() as threads:
        assert pool.map(double, [1]) == list(threads.map(double, [1])) == [2]

def test_main_module():
    import __main__
    assert (__main__.__file__, __main__.__spec__.name) == (sys.argv[0], "pytest.__main__")

def test_plugins(worker_id):
    assert worker_id

def test_servers():
    with multiprocessing.get_context("forkserver").Manager() as manager:
        assert manager.list([1])[0]
"""
    files = {"src/shop/__init__.py": "def double(n): return 2 * n", "tests/test_shop.py": tests}
    verdict = Repository(files, "pytest -n 2 --timeout 50 -W error::pytest.PytestWarning").baseline
    assert (told(verdict), verdict.isolation) == ("", f"landlock {landlock}, seccomp")


def test_without_a_sandbox_nothing_runs_until_the_user_says_so(monkeypatch):
    monkeypatch.setattr("redraft.sandbox.landlock.version", lambda: 0)
    with pytest.raises(SetupError, match="--sandbox none"):
        sandbox.require(Settings.load())
    with pytest.raises(Blocked, match="--sandbox none"):
        run("")
    assert sandbox.require(Settings.load(sandbox="none")) == "none"


def test_the_trace_says_which_isolation_ran(serve, solve, shop):
    serve([whole("orders/total.py", FIXED)])
    isolations = [verdict.isolation for step in trace(solve(**FIX_THE_SHOP).job_id) for verdict in step.verdicts]
    assert isolations == [sandbox.require(Settings.load())] * 2
    assert isolations[0].startswith("landlock")
