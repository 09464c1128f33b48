"""What `redraft run` costs on a file of one job."""

import json
import os
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed import job
from benchmarks.speed.processes import Child
from benchmarks.speed.tables import spread, table

_RUN = ("-m", "redraft", "run", "job.json", "--fresh")
_SDK = "import anthropic"
# In this order: the first run makes the home that the second finds.
_COMMANDS = {_SDK: ("-c", _SDK), "run, new home": _RUN, "run, existing home": _RUN}


def start_up(provider, rounds=3):
    """The CPU of a whole `redraft run`, beside that of importing the SDK."""
    seconds = {name: [] for name in _COMMANDS}
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.json").write_text(json.dumps({"task": job.task(0), "check": job.CHECK}))
            for name, args in _COMMANDS.items():
                seconds[name].append(_cpu_seconds(args, provider.env, folder))
    table(
        f"Start-up: one job, medians of {rounds}",
        ["", "CPU seconds", "range", "beyond the SDK's import"],
        [
            [name, f"{median(own):.2f}", spread(own, ".2f"), f"{median(own) - median(seconds[_SDK]):.2f}"]
            for name, own in seconds.items()
        ],
    )


def _cpu_seconds(args, env, folder):
    with Child(*args, env=env, cwd=folder) as child:
        child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise child.failure()
    return usage.ru_utime + usage.ru_stime
