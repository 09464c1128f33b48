"""A seccomp filter for what Landlock leaves open. Only for Linux, so it is imported late."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from redraft.sandbox.guest.linux import call
from redraft.sandbox.guest.mediator import METADATA_CALLS, PROCESS_CALLS, SHARED_MEMORY_CALLS, SOCKET_CALLS
from redraft.sandbox.landlock import SIGNALS, TRUNCATION
from redraft.sandbox.syscalls import ARCHITECTURE, NUMBERS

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
# These two can also mean every process of a group or a user, unless their first argument is this.
_ONE_PROCESS = {"setpriority": 0, "ioprio_set": 1}

# What a filter can answer; an error's number is added to _FAIL.
_KILL, _FAIL, _PASS_ON, _ALLOW = 0x80000000, 0x00050000, 0x7FC00000, 0x7FFF0000
_GET_ACTION_AVAIL = 2
# Classic BPF's instructions, and the offsets of what they can load.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16


class _Argument(NamedTuple):
    """A test of an argument's lower half. The kernel ignores the upper half of an int, so a filter must too."""

    position: int
    value: int
    mask: int = _WORD


class _Rule(NamedTuple):
    """The first rule whose call and arguments match gives the answer. A call that matches none is allowed."""

    name: str
    action: int
    arguments: tuple[_Argument, ...] = ()


def is_available() -> bool:
    try:
        call("syscall", NUMBERS["seccomp"], _GET_ACTION_AVAIL, 0, struct.pack("I", _PASS_ON))
    except OSError:
        return False
    return True


@cache
def config(abi: int, *, network: str) -> dict[str, Any]:
    """What a runner needs to load the filter, and to answer the calls that it passes on."""
    rules = [*_denials(), *_sockets(network), *_for_old_kernels(abi), *_mediated()]
    return {
        "network": network,
        "filter": _assemble(rules).hex(),
        "seccomp": NUMBERS["seccomp"],
        "calls": {NUMBERS[rule.name]: rule.name for rule in rules if rule.action == _PASS_ON and NUMBERS[rule.name]},
    }


def _denials() -> Iterator[_Rule]:
    for names, code in ((_DENIED, errno.EPERM), (_ABSENT, errno.ENOSYS), (_UNSUPPORTED, errno.ENOTSUP)):
        yield from (_Rule(name, _FAIL | code) for name in names.split())
    yield _Rule("clone", _FAIL | errno.EPERM, (_Argument(0, _CLONE_NEWUSER, _CLONE_NEWUSER),))
    yield from (_Rule("ioctl", _FAIL | errno.EPERM, (_Argument(1, request),)) for request in _IOCTLS)


def _sockets(network: str) -> Iterator[_Rule]:
    if network == "open":
        return
    for family in (socket.AF_INET, socket.AF_INET6):
        if network == "loopback":
            yield _Rule("socket", _ALLOW, (_Argument(0, family),))
        elif network == "shared loopback":
            yield _Rule("socket", _ALLOW, (_Argument(0, family), _Argument(1, socket.SOCK_STREAM, 0xF)))
    if network == "loopback":
        # How a program lists the interfaces.
        yield _Rule("socket", _ALLOW, (_Argument(0, socket.AF_NETLINK), _Argument(2, socket.NETLINK_ROUTE)))
    for name in ("socket", "socketpair"):
        # Not datagram sockets, which can send to any address without connecting.
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            yield _Rule(name, _ALLOW, (_Argument(0, socket.AF_UNIX), _Argument(1, kind, 0xF)))
        yield _Rule(name, _FAIL | errno.EACCES)
    yield from (_Rule(name, _PASS_ON) for name in SOCKET_CALLS)


def _for_old_kernels(abi: int) -> Iterator[_Rule]:
    """What a newer Landlock would judge itself."""
    if abi < TRUNCATION:
        yield _Rule("truncate", _FAIL | errno.EACCES)
        for name in ("open", "openat"):
            for mode in (os.O_RDONLY, os.O_ACCMODE):
                flags = _Argument(SHARED_MEMORY_CALLS[name][0] + 1, mode | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC)
                yield _Rule(name, _FAIL | errno.EACCES, (flags,))
    if abi < SIGNALS:
        yield _Rule("pidfd_send_signal", _FAIL | errno.ENOSYS)
        for command in (_F_SETOWN, _F_SETOWN_EX):
            yield _Rule("fcntl", _FAIL | errno.EPERM, (_Argument(1, command),))


def _mediated() -> Iterator[_Rule]:
    for name, position in PROCESS_CALLS.items():
        one_process = (_Argument(0, _ONE_PROCESS[name]),) if name in _ONE_PROCESS else ()
        yield _Rule(name, _ALLOW, (*one_process, _Argument(position, 0)))
        yield _Rule(name, _PASS_ON, one_process)
    yield from (_Rule(name, _FAIL | errno.EPERM) for name in _ONE_PROCESS)
    yield from (_Rule(name, _PASS_ON) for name in METADATA_CALLS)
    for name, (path, *_) in SHARED_MEMORY_CALLS.items():
        # Only in the forms in which the C library uses /dev/shm, since each call that is passed on is slow.
        if name.startswith("open"):
            yield _Rule(name, _PASS_ON, (_Argument(path + 1, os.O_RDWR, os.O_ACCMODE),))
        else:
            yield _Rule(name, _PASS_ON, (_Argument(0, _AT_FDCWD),) if name.endswith("at") else ())


def _assemble(rules: list[_Rule]) -> bytes:
    """An instruction is its kind, how many to skip if it holds and if it does not, and a value."""
    program = [
        # Calls newer than these lists are turned away, and with them x32's second numbers for old ones.
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN_CALL),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        # Under another architecture, such as i386, the same numbers mean other calls.
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, ARCHITECTURE),
        (_RETURN, 0, 0, _KILL),
    ]
    for name, action, arguments in rules:
        if (number := NUMBERS[name]) is None:
            continue
        # From the end backwards, since a test that fails skips the rest of its rule.
        rest = [(_RETURN, 0, 0, action)]
        for position, value, mask in arguments:
            load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position)
            rest = [load, (_AND, 0, 0, mask), (_IF_EQUAL, 0, len(rest), value), *rest]
        program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(rest), number), *rest]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
