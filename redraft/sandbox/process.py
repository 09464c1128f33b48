"""A child process with a clean environment, a time limit and bounded output."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Permanent

_OUTPUT_BYTES = 20_000


@dataclass(frozen=True)
class Ending:
    status: int
    # The end of standard output and error together.
    output: str
    timed_out: bool


def run(command: Sequence[str], folder: Path, seconds: float, deadline: Deadline) -> Ending:
    """Run a command in `folder`, whose parent is scratch space."""
    home = folder.parent / "tmp"
    home.mkdir()
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
    }
    with (folder.parent / "output").open("w+b") as output:
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise Permanent(f"cannot run {command[0]}: {error.strerror}") from None
        try:
            ends_at = time.monotonic() + seconds
            while child.poll() is None and time.monotonic() < ends_at:
                deadline.sleep(0.01)
            timed_out = child.poll() is None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
        text = output.read().decode(errors="replace").replace(f"{folder}/", "")
    return Ending(child.returncode, text, timed_out)
