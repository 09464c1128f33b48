"""The processes that a check has started. The runner adopts orphans, so all of them descend from it."""

from __future__ import annotations

import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Member(NamedTuple):
    pid: int
    parent: int
    group: int
    threads: int
    resident_bytes: int


def look_up(pid: int) -> Member | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return Member(pid, int(fields[1]), int(fields[2]), int(fields[17]), int(fields[21]) * os.sysconf("SC_PAGESIZE"))
    except (OSError, IndexError):
        return None


def members() -> list[Member]:
    children: dict[int, list[Member]] = {}
    with suppress(FileNotFoundError):
        for entry in Path("/proc").iterdir():
            if entry.name.isdigit() and (process := look_up(int(entry.name))):
                children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for member in found:
        found.extend(children.pop(member.pid, []))
    return found


def includes(pid: int) -> bool:
    process = look_up(pid)
    while process and process.parent != os.getpid():
        process = look_up(process.parent)
    return process is not None


def exceeded(processes: int, memory_bytes: int) -> str | None:
    """The limit that the family as a whole is past, if any."""
    family = members()
    if len(family) > processes or sum(member.threads for member in family) > processes * 8:
        return "processes"
    # The first sum is cheap, but counts a page again for each fork that shares it.
    if sum(member.resident_bytes for member in family) > memory_bytes and sum(map(_share, family)) > memory_bytes:
        return "memory"
    return None


def _share(member: Member) -> int:
    with suppress(OSError):
        if found := re.search(r"^Pss: +(\d+)", Path(f"/proc/{member.pid}/smaps_rollup").read_text(), re.MULTILINE):
            return int(found[1]) * 1024
    return member.resident_bytes


def end(leader: int) -> None:
    """Kill them all, and return when none is left."""
    _kill(-leader)
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                family = members()
                # A group dies at one stroke, however fast its processes fork.
                for group in {member.group for member in family} - {0, os.getpgrp()}:
                    _kill(-group)
                for member in family:
                    _kill(member.pid)


def _kill(target: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(target, signal.SIGKILL)
