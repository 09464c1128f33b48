"""Whether an answer may change a file."""

from collections.abc import Collection, Mapping

from redraft.answers.errors import Unusable, unusable
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace, folders_of
from redraft.workspace.guard import Guard

MAX_PATH_BYTES = 250


def require_permission(files: Mapping[str, str], guard: Guard) -> None:
    """For an answer that stands or falls whole."""
    if refusals := [refusal for path, text in files.items() if (refusal := _objection(path, guard, text))]:
        raise Unusable(*refusals, shortcuts=len(refusals))


def refusal_of(typed: str, guard: Guard, text: str | None = None) -> Finding | None:
    """Why an edit is left out, if it is."""
    found = _objection(typed, guard, text)
    return found and found.model_copy(update={"message": f"{found.message} Your edit to it was left out."})


def _objection(typed: str, guard: Guard, text: str | None) -> Finding | None:
    """Why a file may not change, if it may not. Given its new text as well, it also judges what has changed in it."""
    path = guard.resolve(typed)
    objection = guard.objection(path) if path else "it is not a path inside the workspace"
    rule = "You may not edit this file" if objection else "You may edit only the rest of this file"
    if path and not objection and text is not None:
        try:
            objection = guard.why_text_is_refused(path, text)
        except (ValueError, RecursionError) as error:
            raise unusable(f"The file is malformed: {error}", path) from None
    if not objection:
        return None
    return Finding(check="guard", where=path or typed, message=f"{rule}: {objection}.")


def require_writable(path: str, workspace: Workspace, added: Collection[str]) -> None:
    """`added` are the paths that the answer has written so far."""

    def is_file(other: str) -> bool:
        return other in workspace.manifest or other in added

    if len(path.encode()) > MAX_PATH_BYTES and not is_file(path):
        raise unusable(f"A new file's path is at most {MAX_PATH_BYTES} bytes long.", path[:80])
    if path in workspace.folders or path in folders_of(added) or any(map(is_file, folders_of([path]))):
        raise unusable("This path would make a folder a file, or a file a folder.", path)
