"""What a model gets for `READ`, `OUTLINE` and `GREP`."""

import re
from itertools import accumulate

from redraft.schemas.text import one_line, plural
from redraft.tasks.prompts.passages import outline
from redraft.tasks.prompts.selection import Selection
from redraft.tasks.prompts.visible_files import tree
from redraft.workspace.guard import Guard

_LINES = re.compile(r"(.*?)(?::(\d{1,7})(?:-(\d{1,7}))?)?")
_MATCHES_SHOWN = 40
_MATCH_CHARS = 160


def look_up(request: str, selection: Selection, guard: Guard) -> None:
    """Each leaves some of the budget to those that follow."""
    verb, _, argument = request.partition(" ")
    if verb == "GREP":
        _grep(argument, selection, guard)
        return
    parts, files = _LINES.fullmatch(argument if verb == "OUTLINE" else request), selection.files
    assert parts is not None
    name, first, last = parts.groups()
    path = guard.resolve(name) or ""
    if inside := [other.removeprefix(f"{path}/") for other in files.paths if other.startswith(f"{path}/")]:
        selection.note(f"Files in {path}/:", [tree(inside, selection.chars_left // 4)])
    elif not (found := files.named(path)):
        selection.note(f"You asked for {one_line(name, 200)!r}: there is no such file.")
    elif verb == "OUTLINE":
        _outline(found[0], selection)
    else:
        _read(found[0], int(first or 1), int(last) if last else None, selection)


def _read(path: str, first: int, last: int | None, selection: Selection) -> None:
    budget, length = selection.chars_left * 2 // 3, len(selection.files.lines(path))
    if selection.files.text(path) is None:
        selection.note(f"You asked for {path}: it is not text.")
    elif first > min(last or length, length):
        selection.note(f"You asked for lines of {path} that it does not have: it has {plural(length, 'line')}.")
    elif last or not selection.add_whole(path, budget):
        selection.add_from(path, first, last or length, budget)


def _outline(path: str, selection: Selection) -> None:
    if entries := outline(path, selection.files.text(path) or ""):
        selection.note(f"{path} (outline)", _fitting([*entries.values()], selection))
    else:
        selection.note(f"You asked for an outline of {path}: no definition can be made out in it.")


def _grep(wanted: str, selection: Selection, guard: Guard) -> None:
    found = selection.files.grep(wanted)
    tests = {path for path in {path for path, _, _ in found} if guard.protection(path)}
    found.sort(key=lambda match: match[0] in tests)
    lines = [f"{path}:{number}: {_around(line, wanted)}" for path, number, line in found[:_MATCHES_SHOWN]]
    lines += ["... and more; ask for a longer text"] * (len(found) > len(lines))
    selection.note(f"{'Lines' if found else 'There are no lines'} that hold {wanted!r}.", _fitting(lines, selection))


def _around(line: str, wanted: str) -> str:
    start = max(line.lower().find(wanted.lower()) - _MATCH_CHARS // 2, 0) if len(line) > _MATCH_CHARS else 0
    return one_line(line[start : start + 2 * _MATCH_CHARS], _MATCH_CHARS)


def _fitting(lines: list[str], selection: Selection) -> list[str]:
    count = sum(total <= selection.chars_left // 2 for total in accumulate(len(line) + 1 for line in lines))
    return lines[:count] + ["..."] * (count < len(lines))
