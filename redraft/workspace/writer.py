"""Writing passed answers to the user's folder: the only time that Redraft writes there."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from redraft.schemas.errors import InputError
from redraft.workspace.changes import Change, Changes


def write(changes: Changes) -> Changes:
    """Make all of the changes, or none if a file has changed since. Returns those that were not yet in place."""
    try:
        found = {file: _on_disk(file) for file in changes}
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; nothing was written") from None
    pending = {file: change for file, change in changes.items() if found[file] != change.after}
    if changed := [str(file) for file, change in pending.items() if not _is_on_the_way(found[file], change)]:
        raise InputError(
            f"{', '.join(changed)} changed since the job was submitted, so nothing was written; "
            "run the job again to get an answer for the folder as it is now"
        )
    try:
        # No draft takes its file's place until all are written, so that a refusal leaves no half of a patch.
        with ExitStack() as drafts:
            for file, change in pending.items():
                _draft(file, change, drafts)
    except OSError as error:
        raise InputError(
            f"cannot write {error.filename2 or error.filename}: {error.strerror}; the answer is kept, to apply again"
        ) from None
    return pending


def _is_on_the_way(found: bytes | None, change: Change) -> bool:
    """Whether a file is as it was, or has a part of the change and nothing else, as after one job of a batch."""
    return change.merged_with(found) == change


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Give a path to write, which then takes `file`'s place in one move, so that none is ever half there."""
    draft = _beside(file)
    try:
        yield draft
        if file.exists():
            # Root would take the file from its owner. Others may not be allowed to give it back.
            with suppress(OSError):
                os.chown(draft, (status := file.stat()).st_uid, status.st_gid)
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        # Where it could not be written, this fails too, and would hide why.
        with suppress(OSError):
            draft.unlink()


def _draft(file: Path, change: Change, drafts: ExitStack) -> None:
    try:
        for parent in reversed(file.parents):
            if not parent.is_dir():
                parent.mkdir()
                drafts.callback(_remove_if_empty, parent)
        if change.after is None:
            drafts.enter_context(_deleting(file))
            return
        drafts.push(partial(_set_mode, file, change.executable))
        drafts.enter_context(replacing(file)).write_bytes(change.after)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}; nothing was written") from None


@contextmanager
def _deleting(file: Path) -> Iterator[None]:
    """It is only moved aside until all is written. The folders that it leaves empty go too, as with git."""
    aside = file.rename(_beside(file))
    try:
        yield
    except BaseException:
        aside.rename(file)
        raise
    aside.unlink()
    for folder in takewhile(lambda folder: folder != Path.cwd(), file.parents):
        _remove_if_empty(folder)


def _set_mode(file: Path, executable: bool | None, error: type[BaseException] | None, *_: object) -> None:
    if executable is not None and not error:
        mode = file.stat().st_mode
        file.chmod(mode | (mode & 0o444) >> 2 if executable else mode & ~0o111)


def _beside(file: Path) -> Path:
    return file.with_name(f".redraft-{uuid.uuid4().hex}")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _on_disk(file: Path) -> bytes | None:
    if os.path.realpath(file) != str(file) or file.is_dir():
        raise InputError(f"{file} has become a link or a folder since the job was submitted, so nothing was written")
    return file.read_bytes() if file.exists() else None
