"""Which files are where, as a reply's deletions and renames leave them."""

import posixpath

from redraft.answers.errors import unusable
from redraft.answers.moves import MAX_MOVES, Move
from redraft.answers.permission import refusal_of, require_writable
from redraft.schemas.history import Answer
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard


class Layout:
    """Starts from the answer that the reply builds on."""

    def __init__(self, workspace: Workspace, guard: Guard, base: Answer):
        self._workspace, self._guard = workspace, guard
        self._texts, self._deleted, self._renamed = dict(base.files), set(base.deleted), dict(base.renamed)
        # The paths that this reply has emptied, and the moves in it that the guard refused.
        self.vacated: set[str] = set()
        self.left_out: list[Finding] = []

    @property
    def answer(self) -> Answer:
        return Answer(text="", files=self._texts, deleted=sorted(self._deleted), renamed=self._renamed)

    @property
    def paths(self) -> set[str]:
        """Hidden files are as good as absent, so that no outcome depends on them."""
        return {
            *self._workspace.manifest.keys() - self._deleted,
            *self._renamed,
            *self._texts,
        } - self._guard.hidden_files()

    def take(self, moves: list[Move]) -> None:
        count = 0
        for move in moves:
            for old, new in self._of_files(move):
                if (count := count + 1) > MAX_MOVES:
                    raise unusable(f"The reply deletes or renames more than {MAX_MOVES:,} files.")
                self._take(old, new)

    def _of_files(self, move: Move) -> list[Move]:
        """A folder's move is that of each file in it."""
        old, new = (path and self._resolve(path) for path in move)
        inside = sorted(path for path in self.paths if path.startswith(f"{old}/"))
        # It may be a sentence about the table `users`.
        if inside and not move.new and "/" not in move.old:
            raise unusable(f"To delete this folder, write `DELETE {move.old}/`. Else leave that line out.", move.old)
        if inside:
            return [Move(path, new and new + path.removeprefix(old or "")) for path in inside]
        if old and new and (move.new or "").endswith("/"):
            new = f"{new}/{posixpath.basename(old)}"
        return [Move(old or move.old, new)]

    def _resolve(self, typed: str) -> str:
        """Past links to folders, but not past its last part: deleting a link must not delete its target."""
        folder, name = posixpath.split(posixpath.normpath(typed.replace("\\", "/")))
        return posixpath.join(self._guard.resolve(folder) or folder, name)

    def _is_link(self, path: str) -> bool:
        return path in self._workspace.manifest and self._workspace.manifest[path].kind == "link"

    def _take(self, old: str, new: str | None) -> None:
        if refusal := self._refusal(old, new):
            self.left_out.append(refusal)
        elif self._is_link(old) or self._is_link(new or ""):
            raise unusable("A link cannot be deleted or renamed, or be replaced by a file.", old)
        elif not self._exists(old):
            # A repair often repeats what the attempt before it has done.
            if not (self._exists(new) if new else old in self._deleted):
                raise unusable("There is no such file to delete or rename. Write its full path.", old)
        elif new != old:
            self._move(old, new)

    def _refusal(self, old: str, new: str | None) -> Finding | None:
        if refusal := refusal_of(old, self._guard, ""):
            return refusal
        text = self._texts.get(old) or self._workspace.text(self._renamed.get(old, old))
        return refusal_of(new, self._guard, text or "") if new else None

    def _exists(self, path: str) -> bool:
        is_original = path in self._workspace.manifest and path not in self._deleted
        return is_original or path in self._renamed or path in self._texts

    def _move(self, old: str, new: str | None) -> None:
        if new and self._exists(new):
            raise unusable("A file has this path already. DELETE it first, or choose another.", new)
        origin = self._renamed.pop(old, None)
        if old in self._workspace.manifest and old not in self._deleted:
            origin = old
            self._deleted.add(old)
        text = self._texts.pop(old, None)
        self.vacated.add(old)
        if not new:
            return
        require_writable(new, self._workspace, {*self._renamed, *self._texts})
        self.vacated.discard(new)
        if origin == new:
            self._deleted.remove(new)
        elif origin:
            self._renamed[new] = origin
        if text is not None:
            self._texts[new] = text
