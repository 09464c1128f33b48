"""A new branch for a fix. The working tree, the index and HEAD stay as they are."""

import tempfile
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.schemas.text import one_line
from redraft.workspace.changes import Change, Changes
from redraft.workspace.files import folders_of
from redraft.workspace.git import git

_FAILED = (1, 128)
_SUBMODULE = "160000"
# For a repository whose user has not told git who they are.
_NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Redraft"), ("EMAIL", "redraft@localhost"))
}


class Branch:
    def __init__(self, folder: Path, name: str):
        """Refuses a branch that could not be made, before anything is paid for."""
        self.name, self._folder = name, folder
        if (head := git(folder, "rev-parse", "--verify", "--quiet", "HEAD", may_end=_FAILED)).returncode:
            why = one_line(head.stderr.decode(errors="replace"), 300) or "it has no commit"
            raise InputError(f"--branch needs a git repository with a commit in {folder}: {why}")
        if not name or self._says("check-ref-format", "--branch", name) != name:
            raise InputError(f"--branch: {name!r} cannot be the name of a branch")
        for other in self._says("for-each-ref", "--format=%(refname:strip=2)", "refs/heads").splitlines():
            if f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/"):
                raise InputError(f"--branch: the repository has a branch {other!r} already; give another name")

    def has_uncommitted_work(self) -> bool:
        return bool(self._says("--no-optional-locks", "status", "--porcelain", "."))

    def commit(self, changes: Changes, message: str) -> str:
        """One commit on top of HEAD, with these changes and no other. Returns its short id."""
        head = self._says("rev-parse", "HEAD")
        entries = b"".join(self._entry(head, file, change) for file, change in changes.items())
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git(self._folder, "read-tree", head, env=index)
            git(self._folder, "update-index", "-z", "--index-info", stdin=entries, env=index)
            tree = git(self._folder, "write-tree", env=index).stdout.decode().strip()
        is_known = self._says("var", "GIT_AUTHOR_IDENT") and self._says("var", "GIT_COMMITTER_IDENT")
        made = git(
            self._folder, "commit-tree", "-p", head, tree, stdin=message.encode(), env={} if is_known else _NOBODY
        )
        git(self._folder, "branch", self.name, commit := made.stdout.decode().strip())
        return self._says("rev-parse", "--short", commit)

    def _entry(self, head: str, file: Path, change: Change) -> bytes:
        """A file's line for the index. It is compared as it would be checked out, with git's line endings."""
        path = file.relative_to(self._folder).as_posix()
        from_top = self._says("rev-parse", "--show-prefix") + path
        if any(self._mode(head, folder) == _SUBMODULE for folder in folders_of([path]) - {""}):
            raise InputError(f"the fix to {path} is inside a submodule, so no branch was made; use --apply")
        mode = self._mode(head, path)
        committed = git(self._folder, "cat-file", "--filters", f"{head}:{from_top}").stdout if mode else None
        if not (merged := change.merged_with(committed)):
            raise InputError(
                f"the fix to {path} rests on work that is not committed, so no branch was made; "
                "commit that and run this again, which calls no model, or use --apply"
            )
        if merged.after is None:
            return f"0 {'0' * len(head)}\t{from_top}\0".encode()
        blob = git(self._folder, "hash-object", "-w", "--stdin", f"--path={path}", stdin=merged.after).stdout.decode()
        mode = {True: "100755", False: "100644", None: mode or "100644"}[change.executable]
        return f"{mode} {blob.strip()}\t{from_top}\0".encode()

    def _mode(self, head: str, path: str) -> str:
        return self._says("--literal-pathspecs", "ls-tree", head, "--", path)[:6]

    def _says(self, *args: str) -> str:
        """Nothing, where git refuses."""
        ran = git(self._folder, *args, may_end=_FAILED)
        return "" if ran.returncode else ran.stdout.decode(errors="replace").removesuffix("\n")
