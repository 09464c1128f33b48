"""Which paths an answer may read and change."""

import posixpath
import unicodedata

from redraft.schemas.job import Job
from redraft.workspace.files import Workspace
from redraft.workspace.patterns import compile_patterns

_PROTECTED = compile_patterns(["test_*.py", "*_test.py", "tests/", "test/", "conftest.py"])


class Guard:
    def __init__(self, job: Job, workspace: Workspace):
        self._workspace = workspace
        self._editable = compile_patterns(job.editable) if job.editable else None
        self._unprotected = compile_patterns(job.unprotect)
        self._hidden = compile_patterns(map(_fold, job.hidden))
        self._forbidden = compile_patterns([".git", *map(_fold, job.forbidden)])

    def resolve(self, path: str) -> str | None:
        """The file that a path really means, past `..` and links; None if it lies outside the workspace."""
        path = posixpath.normpath(path.replace("\\", "/"))
        if path.startswith("/") or path[1:3] == ":/":
            return None
        resolved = ""
        for part in path.split("/"):
            resolved = posixpath.join(resolved, part)
            entry = self._workspace.manifest.get(resolved)
            if entry and entry.kind == "link":
                target = self._workspace.read(resolved).decode()
                resolved = posixpath.normpath(posixpath.join(posixpath.dirname(resolved), target))
        resolved = posixpath.normpath(resolved)
        return None if resolved.split("/")[0] in (".", "..") else resolved

    def hides(self, path: str) -> bool:
        return self._hidden.match_file(_fold(path))

    def objection(self, path: str) -> str | None:
        """Why a resolved path may not change, if it may not."""
        if self.hides(path) or self._forbidden.match_file(_fold(path)):
            return "the job forbids changing it"
        if _PROTECTED.match_file(_fold(path)) and not self._unprotected.match_file(path):
            return "it belongs to the checks"
        if self._editable and not self._editable.match_file(path):
            return "it is not among the files that the job lets you edit"
        return None


def _fold(path: str) -> str:
    """On some file systems Tests/ is tests/, so a ban holds in any letter case."""
    return unicodedata.normalize("NFC", path).casefold()
