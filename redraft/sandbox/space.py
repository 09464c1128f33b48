"""Whether a run failed for want of disk space, and so says nothing about its code."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from redraft.schemas.disk import FULL

_NO_ROOM_BYTES = 64 * 2**10


def require_disk_space(scratch: Path, printed: str, allowed_bytes: int) -> None:
    """Raises as a write to a full disk does, unless the run had `allowed_bytes`: then it filled the disk itself."""
    disk = os.statvfs(scratch)
    free = 0 if disk.f_files and not disk.f_favail else disk.f_bavail * disk.f_frsize
    is_full = free < _NO_ROOM_BYTES or any(os.strerror(number) in printed for number in FULL)
    if disk.f_blocks and is_full and free < allowed_bytes and free + _size(scratch) < allowed_bytes:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch.parent))


def _size(folder: Path) -> int:
    total = 0
    with suppress(OSError, RecursionError):
        for parent, _, names in os.walk(folder):
            total += sum(os.lstat(f"{parent}/{name}").st_blocks * 512 for name in names)
    return total
