"""Finding a passage in a text, however the two are spaced and broken into lines."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from redraft.checks.grounded.words import ends_word, forms_of, starts_word
from redraft.checks.normal_form import TextSpan, fold

_JOINT = re.compile(r"([\s.,;、-]+)")
_COMMAS = str.maketrans(";、", ",,")
_DIVIDES = re.compile(r"- ?\n[ \t]*")


class Passages:
    """Searches a folded text with its joints (spaces, stops, commas, hyphens) squeezed out, and then compares those."""

    def __init__(self, text: str):
        parts = _JOINT.split(text)
        self._text = text
        self.squeezed = "".join(parts[::2])
        self._squeezed_starts = [0, *accumulate(map(len, parts[::2]))]
        self._starts = [0, *accumulate(map(len, parts))][::2]

    def find(self, words: str, *, same_punctuation: bool = False) -> Iterator[TextSpan]:
        """Where the words stand, neither starting nor ending in the middle of one of the text's own."""
        for form in forms_of(fold(words).strip()):
            if squeeze(form):
                yield from self._find(form, same_punctuation)
            elif form and (at := self._text.find(form)) >= 0:
                # A table's dash for "none" is all joint.
                yield TextSpan(at, at + len(form))

    def span(self, start: int, end: int) -> TextSpan:
        """The place in the text of a part of the squeezed one."""
        return TextSpan(self._offset(start), self._offset(end - 1) + 1)

    def _offset(self, at: int) -> int:
        word = bisect_right(self._squeezed_starts, at) - 1
        return self._starts[word] + at - self._squeezed_starts[word]

    def _find(self, form: str, same_punctuation: bool) -> Iterator[TextSpan]:
        wanted, joints = squeeze(form), _joints(form)
        # What comes before the first character counts where it is a sign or a decimal point.
        lead = joints.get(0, "")[-1:].strip(",;、").strip() if wanted[0].isdigit() else ""
        # So does a minus after the last, as in the grade AA-.
        tails = ("-", " -") if joints.get(len(wanted), "").startswith("-") else ("",)

        # A text that repeats itself has the same candidate thousands of times.
        @cache
        def is_joined_alike(candidate: str) -> bool:
            written = _joints(candidate)
            return all(
                _agree(joints.get(at, ""), written.get(at, ""), wanted[at - 1 : at + 1], same_punctuation)
                for at in (joints.keys() | written.keys()) - {0, len(wanted)}
            )

        at = -1
        while (at := self.squeezed.find(wanted, at + 1)) >= 0:
            start, end = span = self.span(at, at + len(wanted))
            is_whole = starts_word(self._text, start) and ends_word(self._text, end)
            has_marks = self._text.endswith(lead, 0, start) and self._text.startswith(tails, end)
            if is_whole and has_marks and is_joined_alike(self._text[start:end]):
                yield span


def squeeze(folded: str) -> str:
    return _JOINT.sub("", folded)


def _joints(folded: str) -> dict[int, str]:
    """By their places in the squeezed text."""
    parts = _JOINT.split(folded)
    return dict(zip(accumulate(map(len, parts[::2])), parts[1::2], strict=False))


def _agree(given: str, written: str, neighbours: str, same_punctuation: bool) -> bool:
    if ("-" in given) != ("-" in written):
        return not given and not any(map(str.isdigit, neighbours)) and bool(_DIVIDES.fullmatch(written))
    if {*given.translate(_COMMAS)} & {*".,"} == {*written.translate(_COMMAS)} & {*".,"}:
        return True
    # 1,5 is neither 15 nor 1 5.
    if neighbours.isdigit() and {given, written} & {"", ",", "."}:
        return False
    return "\n" in written or not same_punctuation
