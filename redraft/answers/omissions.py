"""Signs that a block is less than the whole file. Taken at its word it would delete the rest, unseen by tests."""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from redraft.answers.errors import Unusable, unusable
from redraft.answers.fences import EXAMPLE_FILE, EXAMPLE_REPLACEMENT
from redraft.answers.outline import (
    LINE_CHARS,
    definitions,
    is_prose,
    members,
    names_bound,
    names_used,
    python_tree,
    shape,
    shares_words,
    stripped_lines,
)
from redraft.schemas.text import one_line

_COMMENT = re.compile(r"(?:pass +)?(?:#|//|\{?/\*|<!--|--|;|%|\{#|\(\*|\"\"\"|'''|' |REM |\.\.\.|…|\.\. )")
_ASIDE = re.compile(r"[*_]*(?:<!--.*|\.\..*|….*|\[[^\]]*\]|\([^)]*\))[*_]*")
_DOTS = r"(?:\.\.\.|…)"
_PART = (
    r"(?:code|file|module|class(?:es)?|functions?|methods?|imports|implementation|logic|contents?|tests|document"
    r"|sections?|config\w*|settings|styles|body|definitions|script|component)"
)
_KEPT = r"(?:unchanged|unmodified|untouched|omitted|the same|same as|as (?:before|above|it is|they are|is)|no changes?)"
_OTHERS = r"(?:rest|remainder|remaining|existing|other|previous|original|same|keep|more|etc)"
_PLACEHOLDER = re.compile(
    rf"{_DOTS}.{{0,40}}\b(?:{_OTHERS}|{_KEPT})\b|\b(?:{_OTHERS}|{_KEPT})\b.{{0,40}}{_DOTS}\W*$"
    rf"|\b(?:rest|remainder) of (?:the |your )?{_PART}\b|\b{_PART}\b.{{0,30}}\b{_KEPT}|\bfor brevity"
    rf"|^\W*(?:pass\W+)?(?:(?:the )?rest |everything else )?(?:is |stays |remains )?{_KEPT}(?: before| above)?\W*$"
    rf"|^\W*(?:existing|previous|other|remaining) {_PART}(?: here)?\W*$",
    re.IGNORECASE,
)
# These could as well describe code, so they count only where lines have gone and none took their place.
_HINT = re.compile(rf"^\W*(?:pass\W+)?(?:the |all )?{_OTHERS}\b|\b{_KEPT}|^\W*{_DOTS}|{_DOTS}\W*$", re.IGNORECASE)
# A condition and JavaScript's spread, which may well be the code's own.
_OWN = re.compile(rf"(?i:^(?!.*(?:{_DOTS}|rest of)).*\b(?:if|when|unless|whether|returns?)\b)|^\.\.\.[\w.]+,$")
_STUB = re.compile(rf"{_DOTS},?$|\{{ *(?:/\*.*\*/|{_DOTS}) *\}}|: *(?:{_DOTS}|pass +#)")
_TOP_LEVEL = re.compile(r"^(?!(?:import|from|use|using|package)\b|.*\brequire\b)[A-Za-z_$].*", re.MULTILINE)
_STATEMENTS = (ast.For, ast.While, ast.With, ast.Try, ast.If, ast.Call)
_DELETED = re.compile(r"remov|delet|drop|no longer|not need", re.IGNORECASE)
_HOW = (
    "Send the complete file, or SEARCH and REPLACE blocks. To delete lines, search for them and replace with nothing."
)


def require_no_placeholder(path: str, old: str, new: str) -> None:
    """The plain ones alone, since what follows SEARCH text has to be able to delete it."""
    for example in (EXAMPLE_FILE, EXAMPLE_REPLACEMENT):
        if example in stripped_lines(new) and example not in old:
            raise unusable(f"{example!r} is the example's line. Put the real text in its place.", path)
    for gone, added, _ in _hunks(path, old, new):
        has_lost_code = len(gone) > sum(not _is_comment(path, line) for line in added)
        for line in added:
            if (
                gone
                and _is_comment(path, line)
                and _PLACEHOLDER.search(line)
                and (has_lost_code or not _OWN.search(line))
            ):
                raise _left_out(path, line)


def require_no_elision(path: str, old: str, new: str) -> None:
    """Refuse a comment that takes the place of lines of the file, in whatever words."""
    require_no_placeholder(path, old, new)
    for gone, added, following in _hunks(path, old, new):
        code = [line for line in added if not _is_comment(path, line)]
        shortfall = len(gone) - len(code)
        if shortfall > 0 and (stub := next(filter(_STUB.search, added), None)):
            raise _left_out(path, stub)
        last = added[-1]
        if shortfall < 1 or not _is_comment(path, last) or _DELETED.search(last) or gone[-1] in last:
            continue
        introduces_nothing = not following or following.startswith(("}", "]", ")", "</"))
        if sum([bool(_HINT.search(last)), not code, introduces_nothing]) >= 2 and (shortfall > 1 or _HINT.search(last)):
            raise _left_out(path, last)
        if shortfall > 1 and _HINT.match(last):
            raise _left_out(path, last)


def _hunks(path: str, old: str, new: str) -> Iterator[tuple[list[str], list[str], str]]:
    """Where lines were replaced: the code that went, the lines that came, and the line after those."""
    before = [line[:LINE_CHARS] for line in stripped_lines(old)]
    lines = [line.strip()[:LINE_CHARS] for line in new.split("\n")]
    places = [at for at, line in enumerate(lines) if line]
    after, known = [lines[at] for at in places], set(before)
    if not any(line not in known and (_is_comment(path, line) or _STUB.search(line)) for line in after):
        return
    for kind, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        if kind == "replace" and (added := [line for line in after[first:last] if line not in known]):
            gone = [line for line in before[start:end] if not _is_comment(path, line)]
            yield gone, added, "".join(lines[places[last - 1] + 1 : places[last - 1] + 2])


def _is_comment(path: str, line: str) -> bool:
    if is_prose(path):
        return bool(_ASIDE.fullmatch(line) or (len(line) < 80 and _PLACEHOLDER.search(line)))
    return bool(_COMMENT.match(line) or (_ASIDE.fullmatch(line) and _PLACEHOLDER.search(line)))


def _left_out(path: str, line: str) -> Unusable:
    return unusable(f"{one_line(line, 80)!r} leaves part of the file out. {_HOW}", path)


def snippet_refusal(path: str, old: str, new: str) -> Unusable | None:
    """Why a block reads as a piece of the file, if it does."""
    if not old.strip():
        return None
    old_tree, new_tree = python_tree(path, old), python_tree(path, new)
    had, has = (definitions("" if is_prose(path) else text) for text in (old, new))
    before, after = ([line for line in stripped_lines(text) if not _is_comment(path, line)] for text in (old, new))
    if old_tree and new_tree and (lost := _lost_members(old_tree, new_tree)):
        lacks = ", ".join(lost)
    elif not (old_tree and new_tree) and len(had - has) > len(has - had) and 2 * len(had - has) >= len(had):
        lacks = ", ".join(sorted(had - has))
    elif not new.strip() or (new.lstrip("\n")[0] in " \t" and old.lstrip("\r\n")[0] not in " \t" and had):
        lacks = "its start"
    elif has and has <= had and _top_level_lines(old, old_tree) > 1 and not _top_level_lines(new, new_tree):
        lacks = "its top-level code"
    elif not (had and has) and _is_excerpt(before, after) and (not old_tree or shares_words(new, old)):
        lacks = f"{len(before) - len(after):,} of its {len(before):,} lines"
    else:
        return None
    return unusable(f"The block is only a part of the file: it lacks {one_line(lacks, 120)}. {_HOW}", path)


def _top_level_lines(text: str, tree: ast.Module | None) -> int:
    """Of code that is neither a definition nor an import. Python's constants count as its members."""
    if tree:
        parts = (node.value if isinstance(node, ast.Expr) else node for node in tree.body)
        return sum((part.end_lineno or 0) - part.lineno + 1 for part in parts if isinstance(part, _STATEMENTS))
    return sum(not definitions(line) for line in _TOP_LEVEL.findall(text))


def _is_excerpt(before: list[str], after: list[str]) -> bool:
    """Half of the lines are gone, or some are and it starts further down, an opening bracket aside."""
    opening = int(before[:1] == after[:1] == ["{"])
    before, after = before[opening:], after[opening:]
    starts_late = bool(after) and after[0] in before[2:] and before[0] not in after
    return len(before) - len(after) >= (3 if starts_late else max(len(after), 3))


def _lost_members(old: ast.Module, new: ast.Module) -> list[str]:
    """A snippet holds only what it changes, whereas a file from which something was deleted retypes the rest."""
    had, has = dict(members(old.body)), dict(members(new.body))
    kept = [name for name in had if name in has]
    # A helper may go when the code that used it does without.
    freed = names_used(*(had[name] for name in kept if not isinstance(had[name], ast.ClassDef))) - names_used(new)
    lost = [name for name in had if name not in has and name not in freed]
    if needed := [name for name in lost if name in names_used(new) - names_bound(new)]:
        return needed
    if len(lost) <= len(has) - len(kept):
        return []
    # A class's other methods say nothing of what stood beside the class.
    peers = [name for name in kept if "." not in name or all("." in other for other in lost)]
    retypes = any(shape(had[name]) == shape(has[name]) for name in peers)
    return lost if 2 * len(lost) > len(had) or not retypes else []
