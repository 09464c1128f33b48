"""What the kernel is told: a Landlock ruleset for files, and a seccomp filter for what Landlock leaves open.

Only for Linux, so it is imported late.
"""

import errno
import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import landlockpy
import seccompy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope
from landlockpy.flags import fs_for_abi, scope_for_abi
from seccompy import CmpOp

from redraft.sandbox.guest.mediator import METADATA_CALLS, PROCESS_CALLS, SHARED_MEMORY_CALLS, SOCKET_CALLS

# The versions of Landlock that first judged each of these.
MOVES, TRUNCATION, SIGNALS = 2, 3, 6
CAVEATS = {
    MOVES: "on this kernel a check cannot rename or link a file into another folder",
    TRUNCATION: "on this kernel a check can truncate a file only once it has opened it",
}

_READ = AccessFS.READ_FILE | AccessFS.EXECUTE
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_DENIED = """
    ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp migrate_pages move_pages
    unshare setns mount umount2 pivot_root chroot fsopen fspick open_tree move_mount mount_setattr open_by_handle_at
    bpf perf_event_open userfaultfd fanotify_init syslog add_key request_key keyctl
    shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink
    utime utimes futimesat
"""
# Their arguments lie where a filter cannot look. Programs fall back on the older calls.
_ABSENT = "clone3 openat2 io_uring_setup io_uring_enter io_uring_register"
_UNSUPPORTED = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
_FIRST_UNKNOWN_CALL = 451
_WORD = 0xFFFFFFFF
_AT_FDCWD = -100 & _WORD
_CLONE_NEWUSER = 0x10000000
_F_SETOWN, _F_SETOWN_EX = 8, 15
# Typing into a terminal, naming a process to be signalled, and setting a file's attributes or verity.
_IOCTLS = (0x5412, 0x8901, 0x8902, 0x40086602, 0x401C5820, 0x40806685)


def version() -> int:
    """The kernel's version of Landlock. Raises OSError where there can be no sandbox."""
    abi = landlockpy.abi_version()
    if not abi or not seccompy.supported():
        raise OSError(errno.ENOSYS, f"this kernel, or the container, offers no {'seccomp' if abi else 'Landlock'}")
    return abi


def ruleset(
    abi: int, *, readable: Iterable[Path], listable: Iterable[Path], writable: Iterable[Path], network: bool
) -> Ruleset:
    rules = Ruleset(
        handled_fs=fs_for_abi(abi) & ~(AccessFS.RESOLVE_UNIX if network else AccessFS.NONE),
        handled_net=AccessNet.NONE,
        scoped=scope_for_abi(abi) & ~(Scope.ABSTRACT_UNIX_SOCKET if network else Scope.NONE),
    )
    grants = [
        *((path, _READ | AccessFS.READ_DIR if path.is_dir() else _READ) for path in readable),
        *((path, AccessFS.READ_DIR) for path in listable),
        *((Path(device), AccessFS.READ_FILE | AccessFS.WRITE_FILE) for device in _DEVICES),
    ]
    for path, access in grants:
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            rules.allow_path(path, access)
    for folder in writable:
        rules.allow_path(folder, fs_for_abi(abi) & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
    return rules


@cache
def filter_orders(abi: int, *, network: bool) -> dict[str, Any]:
    """What a runner needs to load the filter, and to answer the calls that it passes on."""
    calls = seccompy.Filter()
    for names, code in ((_DENIED, errno.EPERM), (_ABSENT, errno.ENOSYS), (_UNSUPPORTED, errno.ENOTSUP)):
        for name in _existing(names.split()):
            calls.errno(name, code)
    calls.errno("clone", errno.EPERM, args=[_bits(0, _CLONE_NEWUSER, _CLONE_NEWUSER)])
    for request in _IOCTLS:
        calls.errno("ioctl", errno.EPERM, args=[_bits(1, request)])
    if not network:
        _close_sockets(calls)
    _make_up_for_age(calls, abi)
    _pass_on(calls)
    mediated = _existing([*PROCESS_CALLS, *METADATA_CALLS, *SHARED_MEMORY_CALLS, *SOCKET_CALLS])
    return {
        "filter": (_refuse_unknown_calls() + calls.program).hex(),
        "seccomp": seccompy.syscall_nr("seccomp"),
        "calls": {seccompy.syscall_nr(name): name for name in mediated},
    }


def _close_sockets(calls: seccompy.Filter) -> None:
    for name in ("socket", "socketpair"):
        # Not datagram sockets, which can send to any address without connecting.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            calls.allow(name, args=[_bits(0, socket.AF_UNIX), _bits(1, kind, 0xF)])
        calls.errno(name, errno.EACCES)
    for name in SOCKET_CALLS:
        calls.notify(name)


def _make_up_for_age(calls: seccompy.Filter, abi: int) -> None:
    if abi < TRUNCATION:
        calls.errno("truncate", errno.EACCES)
        for name in _existing(["open", "openat"]):
            for mode in (os.O_RDONLY, os.O_ACCMODE):
                flags = _bits(SHARED_MEMORY_CALLS[name][0] + 1, mode | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC)
                calls.errno(name, errno.EACCES, args=[flags])
    if abi < SIGNALS:
        calls.errno("pidfd_send_signal", errno.ENOSYS)
        for command in (_F_SETOWN, _F_SETOWN_EX):
            calls.errno("fcntl", errno.EPERM, args=[_bits(1, command)])


def _pass_on(calls: seccompy.Filter) -> None:
    # These two can also mean every process of a group or a user.
    for name, one_process in (("setpriority", 0), ("ioprio_set", 1)):
        calls.errno(name, errno.EPERM, args=[(0, CmpOp.NE, one_process)])
    for name, position in PROCESS_CALLS.items():
        calls.allow(name, args=[_bits(position, 0)])
        calls.notify(name)
    for name in _existing(METADATA_CALLS):
        calls.notify(name)
    for name in _existing(SHARED_MEMORY_CALLS):
        # Only in the forms in which the C library uses /dev/shm, since each call that is passed on is slow.
        if name.startswith("open"):
            flags = SHARED_MEMORY_CALLS[name][0] + 1
            calls.notify(name, args=[_bits(flags, os.O_RDWR, os.O_ACCMODE)])
        else:
            calls.notify(name, args=[_bits(0, _AT_FDCWD)] if name.endswith("at") else None)


def _refuse_unknown_calls() -> bytes:
    """Instructions to go first. They turn away calls newer than these lists, and x32's second numbers for old ones."""
    load_number, jump_if_at_least, give = 0x20, 0x35, 0x06
    instructions = [
        (load_number, 0, 0, 0),
        (jump_if_at_least, 0, 1, _FIRST_UNKNOWN_CALL),
        (give, 0, 0, seccompy.Action.ERRNO | errno.ENOSYS),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)


def _bits(position: int, value: int, mask: int = _WORD) -> seccompy.ArgCmp:
    """The kernel ignores the upper half of an int's register, so a filter must too."""
    return seccompy.ArgCmp(position, CmpOp.MASKED_EQ, value, mask)


def _existing(names: Iterable[str]) -> list[str]:
    """ARM lacks the oldest calls."""
    older = {"open", "link", "unlink", "chmod", "chown", "lchown", "utime", "utimes", "futimesat"}
    return [name for name in names if os.uname().machine == "x86_64" or name not in older]
