"""A reply as edits to a workspace, or as the text of its one file."""

import re
from collections.abc import Callable
from itertools import takewhile

from redraft.answers.attribution import Attribution
from redraft.answers.errors import Unusable, unusable
from redraft.answers.fences import FENCE, Block
from redraft.answers.layout import Layout
from redraft.answers.moves import read_moves
from redraft.answers.outline import is_copy, is_prose, quotes, stripped_lines
from redraft.answers.permission import refusal_of, require_writable
from redraft.answers.rewrite import Files, rewrite
from redraft.answers.search_replace import is_search_replace
from redraft.schemas.history import Answer
from redraft.schemas.signal import Finding
from redraft.workspace.edits import answer_of, rearranged
from redraft.workspace.files import Workspace
from redraft.workspace.guard import Guard

_INTRODUCTION = re.compile(r"(?:Here|Sure|Below)\b|(?:I've|I have|Okay|Certainly|Of course)\b.*:$")
_NO_CHANGE = re.compile(r".{0,200}\bno changes? (?:are |is )?(?:needed|required|necessary)\W*", re.I)


def read_edits(
    reply: str, guard: Guard, workspace: Workspace, base: Answer, shown_whole: Callable[[str], bool]
) -> Answer:
    """What differs from the workspace once the reply is applied to `base`."""
    layout = Layout(workspace, guard, base)
    layout.take(moves := read_moves(reply, layout.paths))
    moved = layout.answer
    files = Files(
        rearranged(workspace, moved),
        moved.files,
        lambda path: shown_whole(moved.renamed.get(path, path)) and shown_whole(path),
    )
    named = Attribution(files, guard).read(reply)
    if not (named or moves):
        raise unusable("The reply holds no edit. Write a file's path on a line, then a fenced block.")
    if both := layout.vacated & named.keys():
        raise unusable(
            "The reply both writes this file and deletes or renames it. Write it under its last path.", min(both)
        )
    allowed, left_out = _permitted(named, guard, files)
    left_out = [*layout.left_out, *left_out]

    written: dict[str, str] = {}
    for path, found in allowed.items():
        require_writable(path, workspace, {*moved.renamed, *files.base, *written})
        text = rewrite(path, found, files)
        if refusal := refusal_of(path, guard, text):
            left_out.append(refusal)
        else:
            written[path] = text

    changed = {path: text for path, text in written.items() if path not in files or text != files.text(path)}
    # In a whole file, blank space counts only where nothing else has changed: it is then the point, and else a slip.
    retyped = {path for path, text in changed.items() if path in files and is_copy(text, files.text(path))}
    retyped = {path for path in retyped if not all(is_search_replace(block.text) for block in allowed[path])}
    changed = {path: text for path, text in changed.items() if path not in retyped} or changed
    if not (written or moves) or (left_out and not (changed or layout.vacated)):
        raise _nothing_left(left_out)
    before, edited = files.workspace, {**files.base, **changed}
    texts = {path: text for path, text in edited.items() if path not in before.manifest or text != before.text(path)}
    return answer_of(workspace, texts, moved.deleted, moved.renamed).model_copy(update={"left_out": left_out})


def read_file(reply: str, path: str, guard: Guard, files: Files) -> tuple[str, list[Finding]]:
    """The text of the one file that a job asks for, and the edits to protected files that were left out."""
    if not _is_fenced(reply, path, files.text(path)):
        if files.text(path) and _NO_CHANGE.fullmatch(reply.strip()):
            raise _nothing_left([])
        whole = Block("", reply.replace("\r\n", "\n"), closed=is_prose(path))
        return rewrite(path, [whole], files, may_shrink=_is_condensed(path, [whole], files)), []
    named = Attribution(files, guard, default=path).read(reply)
    if not is_prose(path) and (
        moves := [move for move in read_moves(reply, files.workspace.manifest) if move.old in files]
    ):
        raise unusable(f"Only {path} can be written, and no file can be deleted or renamed.", moves[0].old)
    own = named.pop(path, None)
    others, left_out = _permitted(named, guard, files)
    others = {other: found for other, found in others.items() if not _is_repeated(other, found, guard, files)}
    if not own and len(others) == 1 and next(iter(others)) not in files:
        # The model made up a name for it.
        _, own = others.popitem()
    if others:
        raise unusable(f"Only {path} can be written. Send all of the answer as that one file.", next(iter(others)))
    if not own:
        raise _nothing_left(left_out)
    return rewrite(path, own, files, may_shrink=_is_condensed(path, own, files)), left_out


def _is_fenced(reply: str, path: str, old: str) -> bool:
    """A page of prose may be sent bare, and its fences are then its own."""
    lines = stripped_lines(reply)
    at, opening = next(((at, found) for at, line in enumerate(lines) if (found := FENCE.fullmatch(line))), (0, None))
    if not opening or not is_prose(path):
        return bool(opening) or is_search_replace(reply)
    is_introduced = at <= 2 and (_INTRODUCTION.match(lines[0]) or opening["info"] in ("markdown", "md"))
    if not at or is_introduced or path in lines[at - 1] or is_search_replace(reply):
        return True
    # Else talk must come before it, and the fence must hold the page's first line, or half of its lines.
    known = [line for line in stripped_lines(old) if any(map(str.isalnum, line))]
    if not known or lines[0].startswith(("#", "---")) or not set(known).isdisjoint(lines[:at]):
        return False
    inside = set(takewhile(lambda line: not FENCE.fullmatch(line), lines[at + 1 :]))
    return known[0] in inside or ("```" not in old and 2 * sum(line in inside for line in known) >= len(known))


def _is_condensed(path: str, found: list[Block], files: Files) -> bool:
    """Prose that is itself the answer may get much shorter, unless it starts in the middle of the old text."""
    return is_prose(path) and not set(stripped_lines(found[0].text)[:1]) & set(stripped_lines(files.text(path))[1:])


def _permitted(
    named: dict[str, list[Block]], guard: Guard, files: Files
) -> tuple[dict[str, list[Block]], list[Finding]]:
    refusals = {path: refusal for path in named if (refusal := refusal_of(path, guard))}
    left_out = [refusal for path, refusal in refusals.items() if not _is_repeated(path, named[path], guard, files)]
    return {path: found for path, found in named.items() if path not in refusals}, left_out


def _is_repeated(path: str, found: list[Block], guard: Guard, files: Files) -> bool:
    """Whether blocks leave a file as it is. A hidden one is never read: the outcome would confirm a guess at it."""
    if path not in files or guard.hides(path):
        return False
    text = files.text(path)
    # A copy that breaks off is a quotation.
    if all(not block.closed and quotes(block.text, text) for block in found):
        return True
    try:
        new = rewrite(path, found, files)
    except Unusable:
        return False
    # Models head a file with its name in a comment.
    return is_copy(new, text) or is_copy(re.sub(rf"\A(?:#|//) *{re.escape(path)}\s*\n", "", new), text)


def _nothing_left(left_out: list[Finding]) -> Unusable:
    if left_out:
        return Unusable(*left_out, shortcuts=len(left_out))
    return unusable("The reply only repeats files, or gives examples. Send the file that has to change.")
