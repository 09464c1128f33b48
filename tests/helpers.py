"""What many tests say."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

from redraft.settings import Settings
from redraft.store import results
from redraft.store.database import Database
from tests.processes import run_module

ROOT = Path(__file__).parent.parent
SOURCE_FOLDERS = ("redraft", "schemas", "tasks", "workers")
REDRAFT = [sys.executable, "-m", "redraft"]

SHORT = {"type": "text", "max_chars": 5}

BUGGY = "def total(price):\n    return price * 9 // 10 * 9 // 10\n"
FIXED = "def total(price):\n    return price * 9 // 10\n"
TESTS = """\
from orders.total import total

def test_discount():
    assert total(100) == 90

def test_nothing():
    assert total(0) == 0
"""
SHOP = {"orders/total.py": BUGGY, "tests/test_total.py": TESTS}
FIX_THE_SHOP = {"task": "Fix orders/total.py.", "workspace": "shop", "check": "pytest tests/test_total.py"}


def write(folder, files):
    for path, content in files.items():
        file = Path(folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder).resolve()


def write_jobs(*jobs, file="jobs.jsonl"):
    write(".", {file: "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in jobs)})


def whole(path, text):
    return f"{path}\n```python\n{text}```\n"


def replace(path, search, replacement):
    return f"{path}\n```\n<<<<<<< SEARCH\n{search}=======\n{replacement}>>>>>>> REPLACE\n```\n"


def redraft(*args, env=None):
    """Run the command line, which must never show a traceback. Only a new interpreter heeds all of an `env`."""
    if env:
        ran = subprocess.run([*REDRAFT, *args], capture_output=True, text=True, timeout=150, env=env)
    else:
        ran = run_module("redraft", args, timeout=150)
    assert "Traceback" not in ran.stderr, ran.stderr
    return ran


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def trace(job_id):
    with closing(Database(Settings.load())) as db:
        return results.trace(db, job_id)


def stages(server):
    return [call.stage for call in server.calls]


def git_apply(folder, patch):
    """A copy of the folder with the patch applied."""
    copy = Path(shutil.copytree(folder, f"{folder}-patched", symlinks=True))
    subprocess.run(["git", "apply"], cwd=copy, input=patch.encode(), check=True)
    return copy


class Gate:
    """A script's line that holds its callers until it is opened."""

    def __init__(self, line):
        self.line, self.arrived, self.opened = line, threading.Semaphore(0), threading.Event()

    def __call__(self, call):
        self.arrived.release()
        self.opened.wait(120)
        return self.line

    def wait_for_caller(self):
        assert self.arrived.acquire(timeout=60)

    def open(self):
        self.opened.set()
