"""Starting the processes that are measured, and counting their CPU."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import psutil

from tests.helpers import ROOT

# Settings of the user's own would change what is measured, or send it somewhere.
_FOREIGN = ("ANTHROPIC_", "OPENAI_", "REDRAFT_", "CELERY_", "LANGCHAIN_", "LANGSMITH_", "DBOS_", "OTEL_")


class Child(psutil.Popen):
    """A Python process that ends with its `with` block, and answers a line with a line."""

    def __init__(self, *args, env=None, **options):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
        env = inherited | {"PYTHONPATH": str(ROOT)} | (env or {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        super().__init__([sys.executable, *map(str, args)], env=env, stderr=self.log, **pipes | options)

    def hear(self):
        if not (line := self.stdout.readline()):
            raise self.failure()
        return line.strip()

    def ask(self, line):
        print(line, file=self.stdin, flush=True)
        return self.hear()

    def failure(self):
        self.log.seek(0)
        return RuntimeError(f"{' '.join(self.args)} failed:\n{self.log.read()[-3000:]}")

    def __exit__(self, *error):
        if self.poll() is None:
            self.kill()
        self.log.close()
        return super().__exit__(*error)


class Provider(Child):
    def __init__(self):
        super().__init__("-m", "benchmarks.speed.provider")
        self.env = json.loads(self.hear())

    @contextmanager
    def serving(self, **settings):
        """Yields the server's counts, which are filled in at the end."""
        counts = {}
        self.ask(json.dumps(settings))
        yield counts
        counts.update(json.loads(self.ask("{}")))


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)
