"""Answers the system calls that Landlock cannot judge, and that honest code needs too much to be denied them.

A caller can change a path in its memory after it has been read here. So a call that names a path is either made here,
on the caller's behalf, or handed back to the kernel only where Landlock will judge it anyway.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import family, loopback
from .linux import call

_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_CONTINUE = _SET_FD = 1
_UTIME_OMIT = 2**30 - 2
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_SHARED_MEMORY = re.compile(r"/dev/shm/([^/]*[^/.][^/]*)")

# For each call, the position of its argument that is a process.
PROCESS_CALLS = {
    **dict.fromkeys(["kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_open", "prlimit64"], 0),
    **dict.fromkeys(["sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"], 0),
    **dict.fromkeys(["setpriority", "ioprio_set"], 1),
}
# For each call, the positions of its descriptor, its path, its first value and its flags.
METADATA_CALLS = {
    "chmod": (None, 0, 1, None),
    "fchmod": (0, None, 1, None),
    "fchmodat": (0, 1, 2, None),
    "chown": (None, 0, 1, None),
    "lchown": (None, 0, 1, None),
    "fchown": (0, None, 1, None),
    "fchownat": (0, 1, 2, 4),
    "utimensat": (0, 1, 2, 3),
}
# For each call, the positions of its paths.
SHARED_MEMORY_CALLS = {"open": [0], "openat": [1], "link": [0, 1], "linkat": [1, 3], "unlink": [0], "unlinkat": [1]}
SOCKET_CALLS = ("bind", "connect")


class Mediator:
    def __init__(self, listener: int, config: dict[str, Any]):
        self.listener, self._names, self._network = listener, config["calls"], config["network"]
        self._writable = tuple(f"{folder}/" for folder in config["writable"])
        self._shared_memory = Path(config["shared_memory"])

    def answer(self) -> None:
        notice = bytearray(80)
        # Either request fails if the caller has died meanwhile.
        with suppress(OSError):
            fcntl.ioctl(self.listener, _RECEIVE, notice)
            self._id, self._pid, _, number, _, _, *args = struct.unpack("QIIiIQ6Q", notice)
            try:
                result = self._decide(self._names[str(number)], args)
                reply = (0, 0, _CONTINUE) if result is None else (result, 0, 0)
            except (OSError, ValueError, OverflowError) as error:
                reply = (0, -(getattr(error, "errno", None) or errno.EINVAL), 0)
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self._id, *reply))

    def _decide(self, name: str, args: list[int]) -> int | None:
        """The call's result, or None to let the kernel make the call."""
        if name in PROCESS_CALLS:
            _require_family(_int(args[PROCESS_CALLS[name]]))
            return None
        if name in METADATA_CALLS:
            self._change_metadata(name, args)
            return 0
        if name in SOCKET_CALLS:
            return self._use_socket(name, args)
        return self._use_shared_memory(name, args)

    def _change_metadata(self, name: str, args: list[int]) -> None:
        at_fd, at_path, at_value, at_flags = METADATA_CALLS[name]
        descriptor = _AT_FDCWD if at_fd is None else _int(args[at_fd])
        path = self._path(args[at_path]) if at_path is not None and args[at_path] else ""
        keeps_link = path and (name == "lchown" or (at_flags and args[at_flags] & _AT_SYMLINK_NOFOLLOW))
        with self._own_file(descriptor, path, os.O_NOFOLLOW if keeps_link else 0) as file:
            if "chmod" in name:
                file.chmod(args[at_value] & 0o1777)
            elif "chown" in name:
                os.chown(file, _int(args[at_value]), _int(args[at_value + 1]))
            else:
                times = self._read(args[at_value], 32).ljust(32, b"\0") if args[at_value] else None
                call("utimensat", _AT_FDCWD, bytes(file), times and _both_times(times, file), 0)

    def _use_socket(self, name: str, args: list[int]) -> int | None:
        """A check's processes may talk through sockets in its own folders, as multiprocessing's servers do."""
        descriptor, address = _int(args[0]), self._read(args[1], min(args[2], 110))
        if (
            self._network != "closed"
            and len(address) > 2
            and int.from_bytes(address[:2], sys.byteorder) != socket.AF_UNIX
        ):
            return self._use_loopback(name, descriptor, address)
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        if not path:
            raise OSError(errno.EACCES, "an address without a file is the whole machine's")
        if name == "bind":
            return None
        about = Path(f"/proc/{self._pid}/fdinfo/{descriptor}").read_text()
        flags = int(about.partition("flags:")[2].split()[0], 8)
        with self._own_file(_AT_FDCWD, path) as file, socket.socket(socket.AF_UNIX) as connection:
            # A listener with a full backlog must not hold the runner up.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 500_000))
            connection.connect(str(file))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
            connection.setblocking(not flags & os.O_NONBLOCK)
            self._hand_over(connection.fileno(), flags, in_place_of=descriptor)
        return 0

    def _use_loopback(self, name: str, descriptor: int, address: bytes) -> int | None:
        if self._network == "shared loopback":
            # This stops only honest code, but where there are no namespaces nothing better can be had.
            if not loopback.is_local(address):
                raise OSError(errno.ENETUNREACH, "not a loopback address")
            return None
        if name == "bind":
            return None
        loopback.connect_for(self._pid, descriptor, address)
        return 0

    @contextmanager
    def _own_file(self, descriptor: int, path: str, flags: int = 0) -> Iterator[Path]:
        """The caller's path, under a name that no link or rename can turn elsewhere once it has been judged."""
        start = f"/proc/{self._pid}/" + ("cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}")
        pinned = os.open(Path(start, re.sub(r"^/proc/self/", f"/proc/{self._pid}/", path)), os.O_PATH | flags)
        try:
            file = Path(f"/proc/self/fd/{pinned}")
            if not f"{os.readlink(file)}/".startswith(self._writable):
                raise OSError(errno.EACCES, "outside the sandbox")
            yield file
        finally:
            os.close(pinned)

    def _hand_over(self, descriptor: int, flags: int, in_place_of: int | None = None) -> int:
        mode = 0 if in_place_of is None else _SET_FD
        request = struct.pack("QIIII", self._id, mode, descriptor, in_place_of or 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self.listener, _ADD_FD, bytearray(request)))

    def _use_shared_memory(self, name: str, args: list[int]) -> int | None:
        """Locks between processes are files in /dev/shm, which the whole machine shares. Each check gets its own."""
        positions = SHARED_MEMORY_CALLS[name]
        try:
            found = [_SHARED_MEMORY.fullmatch(self._path(args[position])) for position in positions]
        except OSError:
            return None
        files = [self._shared_memory / match[1] for match in found if match]
        if len(files) < len(positions):
            return None
        if name.startswith("unlink"):
            files[0].unlink()
        elif name.startswith("link"):
            os.link(files[0], files[1])
        else:
            flags = args[positions[0] + 1]
            opened = os.open(files[0], flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC), 0o600)
            try:
                return self._hand_over(opened, flags)
            finally:
                os.close(opened)
        return 0

    def _path(self, address: int) -> str:
        return os.fsdecode(self._read(address, 4096).partition(b"\0")[0])

    def _read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self._pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)


def _require_family(target: int) -> None:
    """A negative number is a process group. One that holds a member holds no stranger: the session is ours."""
    if target < -1:
        if not any(member.group == -target for member in family.members()):
            raise OSError(errno.ESRCH, "no such group")
    elif target == -1 or not family.includes(target):
        raise OSError(errno.EPERM if target == -1 or family.look_up(target) else errno.ESRCH, "not of this check")


def _int(register: int) -> int:
    return ctypes.c_int(register).value


def _both_times(times: bytes, file: Path) -> bytes:
    """inotify takes a new access time alone for a read, and a kept copy would not hear of the change."""
    accessed, modified = (struct.unpack_from("ll", times, at) for at in (0, 16))
    if modified[1] != _UTIME_OMIT or accessed[1] == _UTIME_OMIT:
        return times
    return struct.pack("llll", *accessed, *divmod(file.stat().st_mtime_ns, 10**9))
