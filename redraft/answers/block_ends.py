"""Where a file's block ends. Models leave fences open, and forget to lengthen one around a file with fences in it."""

import re
from itertools import chain, islice, pairwise

from redraft.answers.errors import unusable
from redraft.answers.fences import FENCE, SEARCH, BlockEnd, FenceLine, fence_lines_after
from redraft.answers.labels import Labels
from redraft.answers.outline import LINE_CHARS, is_prose, is_sentence, python_tree

UNCLEAR_END = "It is not clear where the file ends. Send all of it between two lines of four backticks."

_MAX_FENCES_IN_STRINGS = 100
_SUFFIXES = {"python": ".py", "py": ".py", "markdown": ".md", "md": ".md"}
_WORDS = re.compile(r"(?:#{2,} |[-*] |\d+\. |\*\*).*|[^\W\d_][\w ,'\u2019]*[.:]?|-{3,}")


class BlockEndFinder:
    """`default` is the file that a block is for if it names none."""

    def __init__(self, labels: Labels, default: str = ""):
        self._labels, self._default = labels, default
        self._fenced_path: str | None = None

    def __call__(self, lines: list[str], start: int, before: list[str]) -> BlockEnd:
        opening = FENCE.fullmatch(lines[start])
        assert opening is not None
        first, second = [*lines[start + 1 : start + 3], "", ""][:2]
        labelled = self._labels.path(before[-1]) if before else None
        fenced, self._fenced_path = self._fenced_path, None
        if not labelled and self._labels.file(first) and (inner := FENCE.fullmatch(second)):
            self._fenced_path = self._labels.file(first)
            # The path has a block of its own, or the whole reply has.
            return BlockEnd(start + 2, closed=not inner["info"].strip())
        mentioned = self._labels.in_sentence(before[-1]) if before else []
        path = labelled or self._labels.in_info(opening["info"].strip()) or fenced or self._labels.file(first)
        path = path or _SUFFIXES.get(opening["info"].strip().lower()) or (mentioned[0] if mentioned else self._default)
        holds_changes = any(map(SEARCH.fullmatch, (first, second)))
        return self._end(lines, start, path, holds_changes=holds_changes)

    def _end(self, lines: list[str], start: int, path: str, *, holds_changes: bool) -> BlockEnd:
        # In these a fence can be nothing but the reply's own.
        is_strict = holds_changes or path.endswith(".py")
        past_strings = _past_strings(lines, start, path)
        inner: list[FenceLine] = []
        for marks, following in pairwise(chain(fence_lines_after(lines, start), [None])):
            assert marks is not None
            if marks.at < past_strings:
                continue
            label = next(at for at in range(marks.at - 1, start - 1, -1) if lines[at].strip())
            is_labelled = label > start and not is_prose(path) and self._is_label(lines[label])
            if inner:
                # Shorter fences are that block's text.
                if marks.length >= inner[-1].length:
                    inner[-1:] = [] if marks.bare else [inner[-1], marks]
            elif is_labelled and (not marks.bare or (is_strict and _is_filled(lines, marks.at + 1))):
                return BlockEnd(label, closed=False)
            elif not marks.bare and is_strict:
                return BlockEnd(marks.at, closed=False)
            elif not marks.bare or (marks.length and following and is_prose(path) and not is_strict):
                inner.append(marks)
            elif holds_changes or not (path and following and following.bare):
                return BlockEnd(marks.at, closed=True)
            elif not is_strict and self._opens(lines, marks, following, path):
                inner.append(marks)
            elif self._closes(lines, marks, following, path):
                return BlockEnd(marks.at, closed=True)
            elif is_labelled:
                return BlockEnd(label, closed=False)
            else:
                raise unusable(UNCLEAR_END, None if path in _SUFFIXES.values() else path)
        return BlockEnd(len(lines), closed=False)

    def _is_label(self, line: str) -> bool:
        return not line.startswith((" ", "\t", "- ", "# ")) and self._labels.file(line) is not None

    def _opens(self, lines: list[str], marks: FenceLine, following: FenceLine, path: str) -> bool:
        """Whether two bare fences are laid out as a block inside the file."""
        if marks.indent > 0 and following.indent == marks.indent:
            return True
        last = lines[following.at - 1]
        is_shut = not _is_filled(lines, following.at + 1) or FENCE.fullmatch(lines[following.at + 1])
        holds_code = last.strip() and not last.rstrip().endswith(":") and not self._labels.path(last)
        return bool(is_prose(path) and _is_announced(lines, marks.at) and holds_code and is_shut)

    def _closes(self, lines: list[str], marks: FenceLine, following: FenceLine, path: str) -> bool:
        """Whether what stands between two bare fences is the reply's own text."""
        between = [line.rstrip()[:LINE_CHARS] for line in lines[marks.at + 1 : following.at] if line.strip()]
        if not between:
            return True
        if not is_prose(path):
            return bool(self._labels.path(between[-1]) or is_sentence(between[0]) or _WORDS.fullmatch(between[0]))
        if self._labels.path(between[-1]):
            return _is_filled(lines, following.at + 1) or not _is_announced(lines, marks.at)
        return between[-1].rstrip("*").endswith(":") and not _is_announced(lines, marks.at)


def _is_filled(lines: list[str], at: int) -> bool:
    return at < len(lines) and bool(lines[at].strip())


def _is_announced(lines: list[str], at: int) -> bool:
    above = lines[at - 1].strip()
    return _is_filled(lines, at + 1) and (not above or above.endswith(":") or above.startswith("#"))


def _past_strings(lines: list[str], start: int, path: str) -> int:
    """The first fence that is in no Python string."""
    quotes, counted = 0, start
    for marks in islice(fence_lines_after(lines, start), _MAX_FENCES_IN_STRINGS if path.endswith(".py") else 0):
        quotes += sum(line.count('"""') + line.count("'''") for line in lines[counted : marks.at])
        if quotes % 2 == 0:
            return marks.at if counted > start and python_tree(path, "".join(lines[start + 1 : marks.at])) else 0
        counted = marks.at
    return 0
