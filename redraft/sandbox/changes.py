"""Which paths under a folder have changed or been read, as the kernel tells it through inotify.

Each file has a watch of its own. Its folder's would miss a write through a hard link from elsewhere, and comparing
times would miss one through a memory map.
"""

import os
import struct
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from redraft.sandbox.guest.linux import call

_MODIFY, _ATTRIB, _CLOSE_WRITE, _OPEN = 0x2, 0x4, 0x8, 0x20
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 0x40, 0x80, 0x100, 0x200, 0x400, 0x800
_IGNORED, _DONT_FOLLOW, _ONCE = 0x8000, 0x2000000, 0x80000000
_OF_ANY = _MODIFY | _ATTRIB | _DELETE_SELF | _MOVE_SELF | _DONT_FOLLOW
_OF_A_FILE = _OF_ANY | _CLOSE_WRITE
_OF_A_FOLDER = _OF_ANY | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")


@cache
def spare_watches() -> int:
    """Half of the user's allowance, which editors and build tools draw on too. None without inotify."""
    try:
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2
    except OSError:
        return 0


class Changes:
    """Raises OSError when the kernel has no more to give."""

    def __init__(self, root: Path):
        self._root = os.fsencode(root) + b"/"
        self._descriptor = call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        self._paths: dict[int, str] = {}

    def watch(self, path: str, *, is_folder: bool = False) -> None:
        self.watch_for(path, _OF_A_FOLDER if is_folder else _OF_A_FILE)

    def watch_for(self, path: str, events: int) -> None:
        self._paths[call("inotify_add_watch", self._descriptor, self._root + os.fsencode(path), events)] = path

    def take(self) -> set[str]:
        """The paths that changed since the last time. The root is "", and also stands for events that were lost."""
        changed = set()
        with suppress(BlockingIOError):
            while True:
                events, at = os.read(self._descriptor, 2**16), 0
                while at < len(events):
                    watch, kind, _, length = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + length
                    name = os.fsdecode(events[at - length : at].rstrip(b"\0"))
                    path = self._paths.pop(watch, "") if kind & _IGNORED else self._paths.get(watch, "")
                    changed.add(f"{path}/{name}".strip("/"))
        return changed

    def close(self) -> None:
        os.close(self._descriptor)


class ReadWatcher:
    """Which of some files get opened. Where the kernel cannot tell, all of them count."""

    def __init__(self, root: Path, paths: Collection[str]):
        self._paths, self._changes = set(paths), None
        if len(paths) < spare_watches():
            try:
                self._changes = Changes(root)
                for path in paths:
                    self._changes.watch_for(path, _OPEN | _ONCE | _DONT_FOLLOW)
            except OSError:
                self.close()

    def take(self) -> set[str]:
        opened = self._changes.take() if self._changes else {""}
        return self._paths if "" in opened else opened

    def close(self) -> None:
        if self._changes:
            self._changes.close()
        self._changes = None
