"""Running pytest in an interpreter of its own, where a fork of the runner will not do."""

from __future__ import annotations

import json
import os
import sys


def main() -> None:
    task, path = json.loads(sys.argv[1]), list(sys.path)
    # Last, for a library that pytest needs and that is installed from the workspace, whose original is out of reach.
    sys.path[:] = [entry for entry in path if entry not in task["originals"]] + task["roots"]
    from . import pytest_run

    sys.path[:] = path
    pytest_run.prepare()
    os._exit(pytest_run.run(task))
