"""A patch that a person has written, as an answer."""

import re
import tempfile
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.schemas.history import Answer
from redraft.schemas.text import one_line
from redraft.workspace.edits import answer_of
from redraft.workspace.files import Workspace, encoding_of, folders_of
from redraft.workspace.git import git

_STARTS = re.compile(r"\s*(?:diff --git |--- )")
# `--recount` takes the next file's `---` line for a part of the hunk above it, unless a `diff` line parts them.
_NEXT_FILE = re.compile(r"^[-+ \\].*\n(?=--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)
# It takes blank lines after a file's last hunk for a part of that too.
_GAP = re.compile(r"^([-+ \\].*\n)\n+(?=diff --git |--- .*\n\+\+\+ |\Z)", re.MULTILINE)
_MOVED = re.compile(r'^(?:rename|copy) from "?(.*?)"?\n(?:rename|copy) to "?(.*?)"?$', re.MULTILINE)
# Git writes café.py as caf\303\251.py.
_OCTAL = re.compile(rb"\\([0-3][0-7]{2})")


def answer_from_patch(workspace: Workspace, patch: str) -> Answer | None:
    """None for a text that is no patch. One that was edited by hand need not have its hunks counted right."""
    if not _STARTS.match(patch):
        return None
    spelled = _OCTAL.sub(lambda code: bytes([int(code[1], 8)]), patch.encode()).decode(errors="replace")
    named = {path for path, entry in workspace.manifest.items() if entry.kind != "link" and f"/{path}" in spelled}
    with tempfile.TemporaryDirectory() as scratch:
        for folder in folders_of(named):
            Path(scratch, folder).mkdir(parents=True, exist_ok=True)
        workspace.write_to(Path(scratch), named)
        # A patch that was read as text, or typed into a browser, has lost its files' CRs.
        crlf = {path for path in named if "\r" not in patch and _is_crlf(workspace.read(path))}
        for path in crlf:
            Path(scratch, path).write_bytes(workspace.read(path).replace(b"\r\n", b"\n"))
        _apply(Path(scratch), patch.removesuffix("\n") + "\n")
        found = (file for file in Path(scratch).rglob("*") if file.is_file() and not file.is_symlink())
        contents = {str(file.relative_to(scratch)): file.read_bytes() for file in found}
    was = {new: old for old, new in _MOVED.findall(spelled)}
    contents |= {path: new.replace(b"\n", b"\r\n") for path, new in contents.items() if was.get(path, path) in crlf}
    changed = {path: new for path, new in contents.items() if path not in named or new != workspace.read(path)}
    return answer_of(
        workspace, {path: new.decode(encoding_of(new)) for path, new in changed.items()}, named - {*contents}
    )


def _apply(folder: Path, patch: str) -> None:
    # Else git would look for a repository above, and take its paths from there.
    env = {"GIT_CEILING_DIRECTORIES": str(folder.parent)}
    # First as it is: a blank line may be context that has lost its space, and a hunk with none goes at the end.
    for reading in dict.fromkeys([patch, _GAP.sub(r"\1", patch)]):
        given = _NEXT_FILE.sub(r"\g<0>diff -u\n", reading)
        ran = git(folder, "apply", "--recount", stdin=given.encode(), env=env, may_end=(1, 128))
        if not ran.returncode:
            return
    raise InputError(f"the patch does not apply: {one_line(ran.stderr.decode(errors='replace'), 300)}")


def _is_crlf(content: bytes) -> bool:
    is_text = encoding_of(content) == "utf-8" and b"\0" not in content
    return is_text and 0 < content.count(b"\r\n") == content.count(b"\n")
