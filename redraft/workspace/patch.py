"""Changed files as a patch that `git apply` takes."""

import base64
import difflib
import hashlib
import string
import zlib
from collections.abc import Mapping

from redraft.schemas.text import lines_of
from redraft.workspace.files import File, Workspace, encoding_of


def make_patch(workspace: Workspace, changed: Mapping[str, File | None], base: Mapping[str, File | None] = {}) -> str:
    """From the workspace, with the files of `base` in it."""
    versions: dict[str, tuple[File | None, File | None]] = {}
    for path in sorted({*changed, *base}):
        entry = workspace.manifest.get(path)
        original = File(workspace.read(path), entry.kind == "executable") if entry else None
        if (before := base.get(path, original)) != (after := changed.get(path, original)):
            versions[path] = before, after
    # A `diff --git` line only where it must be: with one, git skips the file when run below a repository's top.
    headed = {path for path, pair in versions.items() if not _is_plain(*pair)}
    # So no file is deleted there while the one that takes its place is skipped.
    headed |= {path for path, (_, after) in versions.items() if headed and not after}
    # Last, since git would take a plain diff that follows a bare header for a part of it.
    in_order = sorted(versions, key=headed.__contains__)
    return "".join((_git_diff if path in headed else _lines_diff)(path, *versions[path]) for path in in_order)


def _is_plain(before: File | None, after: File | None) -> bool:
    """Whether lines alone can say what has changed."""
    if before and after:
        return before.executable == after.executable and _is_text(before) and _is_text(after)
    only = before or after
    return bool(only and only.content and _is_text(only) and not (after and after.executable))


def _is_text(file: File | None) -> bool:
    return not file or (encoding_of(file.content) == "utf-8" and b"\0" not in file.content)


def _lines_diff(path: str, before: File | None, after: File | None) -> str:
    tab = "\t" if " " in path else ""
    old, new = (file.content.decode() if file else "" for file in (before, after))
    return _text_diff(old, new, f"a/{path}{tab}" if before else "/dev/null", f"b/{path}{tab}" if after else "/dev/null")


def _text_diff(before: str, after: str, old_name: str, new_name: str) -> str:
    lines = difflib.unified_diff(lines_of(before), lines_of(after), old_name, new_name)
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)


def answer_diff(before: str, after: str) -> str:
    """For reading, where a missing last newline would be noise."""
    return _text_diff(before.removesuffix("\n") + "\n", after.removesuffix("\n") + "\n", "before", "after")


def _git_diff(path: str, before: File | None, after: File | None) -> str:
    old, new = ("100755" if file and file.executable else "100644" for file in (before, after))
    if before and after:
        modes = f"old mode {old}\nnew mode {new}\n" if old != new else ""
    else:
        modes = f"deleted file mode {old}\n" if before else f"new file mode {new}\n"
    body = _lines_diff(path, before, after) if _is_text(before) and _is_text(after) else _binary_diff(before, after)
    return f"diff --git a/{path} b/{path}\n{modes}{body}"


def _binary_diff(before: File | None, after: File | None) -> str:
    """Git's binary form: the only way for a UTF-8 patch to carry a file in another encoding."""
    old, new = (
        hashlib.sha1(b"blob %d\0" % len(file.content) + file.content).hexdigest() if file else "0" * 40
        for file in (before, after)
    )
    content = after.content if after else b""
    packed = zlib.compress(content)
    chunks = [packed[at : at + 52] for at in range(0, len(packed), 52)]
    lengths = string.ascii_uppercase + string.ascii_lowercase
    body = "".join(f"{lengths[len(c) - 1]}{base64.b85encode(c, pad=True).decode()}\n" for c in chunks)
    return f"index {old}..{new}\nGIT binary patch\nliteral {len(content)}\n{body}\n"
