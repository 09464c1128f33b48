"""A workspace on disk, for one check at a time: what that check changes in it, and how to put that back."""

import os
import subprocess
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from redraft.sandbox.changes import Changes
from redraft.sandbox.guest.scratch import remove
from redraft.sandbox.process import new_folder
from redraft.schemas.text import digest
from redraft.workspace.files import File, Workspace, folders_of

# A runner clears up after a worker that dies during a check. This does so for one that dies between checks.
_JANITOR = 'read word || { chmod -R u+rwx "$0"; rm -rf "$0"; }'

_Mark = tuple[int, int, int]


class Copy:
    def __init__(self, workspace: Workspace, left_out: frozenset[str]):
        self.workspace, self.left_out = workspace, left_out
        self.folder = new_folder()
        self._folders = {""}
        self._marks: dict[str, _Mark | None] = {}
        self._changes: Changes | None = None
        self._changed: set[str] = set()
        self.edited: Collection[str] = ()
        self._janitor: subprocess.Popen[bytes] | None = None

    def fill(self, *, watched: bool) -> None:
        """Only a watched copy can be used again."""
        paths = self.workspace.manifest.keys() - self.left_out
        self._folders |= folders_of(paths)
        for folder in sorted(self._folders - {""}):
            (self.folder / folder).mkdir()
        self._write(paths)
        if watched:
            self._start_watching()

    def edit(self, changed: Mapping[str, File | None]) -> None:
        self.edited = changed.keys()
        for path, new in changed.items():
            file = self.folder / path
            if new:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(new.content)
                file.chmod(0o755 if new.executable else 0o644)
            else:
                file.unlink()
                # As git does. Python would import an empty folder.
                for folder in takewhile(lambda above: above != self.folder and not any(above.iterdir()), file.parents):
                    folder.rmdir()
        self._mark_edits()

    def date_edits(self, time: float) -> None:
        for path in filter(self._mark, self.edited):
            os.utime(self.folder / path, (time, time))
        self._mark_edits()

    def written(self, matters: Callable[[str], bool]) -> list[str]:
        """The files that matter and have been written to since the edits, even if they were then put back."""
        suspects = self._changed if self._knows_all_changes() else self._marks
        return sorted(path for path in suspects if path in self._marks and matters(path) and self._differs(path))

    def added(self, name: str, edits: Collection[str]) -> list[str]:
        """Files of this name that the check has added, in the folders of the workspace and of the edits."""
        folders = folders_of(self._changed) if self._knows_all_changes() else self.workspace.folders
        places = {f"{folder}/{name}".lstrip("/") for folder in folders | folders_of(edits)}
        return sorted(p for p in places if p not in self.workspace.manifest and p not in edits and self._mark(p))

    def restore(self) -> bool:
        """Undo the edits and all that the check did. False if that cannot be done for certain."""
        if not (self._knows_all_changes() and self._changes):
            return False
        try:
            for left in {*self.folder.parent.iterdir(), *(self.folder / path for path in self._changed)} - {
                self.folder
            }:
                _delete(left)
            self._write(files := self._changed & self._marks.keys())
            for path in files:
                self._changes.watch(path)
        except OSError:
            return False
        # Our own doing.
        self._changes.take()
        self._changed.clear()
        return True

    def is_untouched(self) -> bool:
        return self._knows_all_changes() and not self._changed

    def close(self) -> None:
        if self._changes:
            self._changes.close()
        remove(self.folder.parent)
        if self._janitor:
            self._janitor.communicate(b"\n")

    def _start_watching(self) -> None:
        try:
            self._changes = Changes(self.folder)
            for path in (*self._folders, *self._marks):
                self._changes.watch(path, is_folder=path in self._folders)
            self._janitor = subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, self.folder.parent],
                cwd="/",
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            if self._changes:
                self._changes.close()
            self._changes = None

    def _knows_all_changes(self) -> bool:
        """Not once a folder itself has changed: it may have been moved, with all that it holds."""
        self._changed |= self._changes.take() if self._changes else {""}
        return self._changed.isdisjoint(self._folders)

    def _write(self, paths: Collection[str]) -> None:
        self.workspace.write_to(self.folder, paths)
        self._marks.update((path, self._mark(path)) for path in paths)

    def _mark_edits(self) -> None:
        """So that they do not count as written by the check."""
        self._marks.update({path: self._mark(path) for path in self.edited if path in self._marks})

    def _differs(self, path: str) -> bool:
        if self._mark(path) != self._marks[path]:
            return True
        # On tmpfs, a write through a memory map may leave the change time as it was.
        file = self.folder / path
        is_as_stored = path not in self.edited and not file.is_symlink()
        return is_as_stored and digest(file.read_bytes()) != self.workspace.digest_of(path)

    def _mark(self, path: str) -> _Mark | None:
        """Only the kernel sets a file's change time, so no write can be covered up."""
        with suppress(OSError):
            status = os.lstat(f"{self.folder}/{path}")
            return status.st_ino, status.st_ctime_ns, status.st_size
        return None


def _delete(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    remove(path)
    if path.exists():
        raise OSError(f"cannot remove {path}")
