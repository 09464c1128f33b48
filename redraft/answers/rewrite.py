"""A reply's blocks for one file, applied to its text: whole, or by search and replace."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile

from redraft.answers import open_blocks
from redraft.answers.errors import Unusable, unusable
from redraft.answers.fences import EXAMPLE_FILE, FENCE, SEARCH, Block
from redraft.answers.omissions import require_no_elision, require_no_placeholder, snippet_refusal
from redraft.answers.outline import is_copy, is_prose, python_tree, quotes, stripped_lines
from redraft.answers.search_replace import apply_changes, is_search_replace, require_no_marker
from redraft.answers.splice import spliced
from redraft.workspace.files import Workspace

_BOM = "\ufeff"
_DIFF = re.compile(r"diff --git |--- \S.*\n\+\+\+ \S|@@ .{0,200}@@")
_CHANGED_LINE = re.compile(r"^-(.*\S.*)\n\+", re.MULTILINE)
_ADDITION = re.compile(r"\b(?:add|append|insert) (?:th\w+ |to |at |it )", re.IGNORECASE)


@dataclass(frozen=True)
class Files:
    """A workspace as the prompt showed it."""

    workspace: Workspace
    # The files of the attempt that the reply builds on.
    base: Mapping[str, str]
    shown_whole: Callable[[str], bool]

    def __contains__(self, path: str) -> bool:
        return path in self.base or path in self.workspace.manifest

    def text(self, path: str) -> str:
        return self.base[path] if path in self.base else self.workspace.text(path) or ""


def is_diff(block: Block) -> bool:
    return block.info.lower() in ("diff", "patch") or bool(_DIFF.match(block.text))


def sums_up(diff: str, text: str) -> bool:
    """Whether a text has all the lines that a diff adds, but for remarks at their ends."""
    added = re.findall(r"^\+(?!\+\+)(.*)", diff, re.MULTILINE)
    return all(re.split(r" (?:#|//) ", line.strip())[0].rstrip() in text for line in added)


def rewrite(path: str, found: list[Block], files: Files, *, may_shrink: bool = False) -> str:
    """The file's new text, with the line endings and byte order mark that it has."""
    original = files.workspace.text(path)
    if original is None:
        raise unusable("The file is binary and cannot be edited.", path)
    current = files.text(path)
    bom = _BOM if current.startswith(_BOM) else ""
    newline = "\r\n" if 2 * current.count("\r\n") > current.count("\n") else "\n"
    text, original = current.removeprefix(_BOM), original.removeprefix(_BOM)

    for number, block in enumerate(_without_repeats(path, found, text)):
        if _holds_changes(path, text, block):
            text = _changed(path, text, text if number else original, block, newline)
        elif not number:
            text = _whole(path, text.replace("\r\n", "\n"), block, files, may_shrink).replace("\n", newline)
        elif not quotes(block.text, text):
            raise unusable("The reply holds two versions of this file. Send one block, with all of it.", path)
    try:
        files.workspace.encode(path, text)
    except UnicodeEncodeError as error:
        raise unusable(f"The file is not UTF-8 and cannot hold {text[error.start]!r}.", path) from None
    return bom + text


def _without_repeats(path: str, found: list[Block], text: str) -> list[Block]:
    """Models quote the file before they change it, and the lines that they changed beside all of it."""
    found = list({block.text: block for block in found}.values())
    wholes = [block for block in found if not _holds_changes(path, text, block)]
    longest = max(wholes, key=lambda block: (not is_copy(block.text, text), len(block.text)), default=None)
    return [
        block
        for block in found
        if _holds_changes(path, text, block)
        or (block is longest and (len(wholes) == len(found) or not quotes(block.text, text)))
        or not (quotes(block.text, text) or (longest and _repeats(block, longest.text)))
    ]


def _repeats(block: Block, whole: str) -> bool:
    return sums_up(block.text, whole) if is_diff(block) else quotes(block.text, whole)


def _holds_changes(path: str, text: str, block: Block) -> bool:
    """Markers may be a file's own text, as in a page or a test about this very format."""
    if not is_search_replace(block.text):
        return False
    above = list(takewhile(lambda line: not SEARCH.fullmatch(line), stripped_lines(block.text)))
    is_quoted = python_tree(path, block.text) or (is_prose(path) and (not text or any(map(FENCE.fullmatch, above))))
    return not (above and (is_quoted or is_search_replace(text)))


def _changed(path: str, text: str, original: str, block: Block, newline: str) -> str:
    """A model that repairs its attempt often quotes the file as it was before that attempt."""
    try:
        return apply_changes(path, text, block.text, newline)
    except Unusable:
        if original == text:
            raise
        with suppress(Unusable):
            anew = apply_changes(path, original, block.text, newline)
            if not _drops_a_change(original, text, anew, block):
                return anew
        raise


def _drops_a_change(original: str, attempt: str, anew: str, block: Block) -> bool:
    """Whether to start from the original again would undo a change in a place that the block leaves alone."""
    before, after, kept = stripped_lines(original), stripped_lines(attempt), set(stripped_lines(anew))
    untouched = kept.difference(stripped_lines(block.text))
    for kind, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        place = before[start:end] or before[max(start - 1, 0) : start + 1]
        is_made_again = kind != "delete" and kept.issuperset(after[first:last])
        if kind != "equal" and untouched.issuperset(place) and not is_made_again:
            return True
    return False


def _whole(path: str, old: str, block: Block, files: Files, may_shrink: bool) -> str:
    known = set(stripped_lines(old))
    has_signs = any(line.strip() in known and f"-{line}" not in old for line in _CHANGED_LINE.findall(block.text))
    if (is_diff(block) or has_signs) and not path.endswith((".diff", ".patch")):
        raise unusable("The block is a diff. Write the whole file, or SEARCH and REPLACE blocks.", path)
    is_addition = _ADDITION.search(block.label) or any(map(_ADDITION.match, block.before[-2:]))
    if known and is_addition and known.isdisjoint(stripped_lines(block.text)):
        raise unusable("The block is only what to add. Write the whole file, or SEARCH and REPLACE blocks.", path)
    new = block.text.removeprefix(_BOM) if block.closed else open_blocks.file_in(path, old, block.text)
    # An empty file too, which a plain patch could not create.
    new = new.removesuffix("\n") + "\n"
    # Copied above the real text, the example's line is a heading.
    if EXAMPLE_FILE not in old and (below := new.removeprefix(f"{EXAMPLE_FILE}\n")).strip():
        new = below
    if not is_search_replace(new) and not python_tree(path, new):
        require_no_marker(path, new, old)
    if len(new) < 0.8 * len(old) and not files.shown_whole(path):
        raise unusable("You have not seen all of this file, so change it with SEARCH blocks.", path)
    new = spliced(path, old, new) or new
    refusal = None if may_shrink else snippet_refusal(path, old, new)
    # Undoing what the last attempt added leaves nothing out.
    original = files.workspace.text(path)
    if refusal and (not original or snippet_refusal(path, original, new)):
        # A comment that says so is the plainer cause.
        require_no_placeholder(path, old[: 20 * len(new)], new)
        raise refusal
    require_no_elision(path, old, new)
    return new
