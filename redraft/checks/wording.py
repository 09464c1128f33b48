"""Finding words in a text, whatever their case, accents and spacing."""

import unicodedata
from itertools import accumulate

import regex

# Letters and digits join a word; an underscore does not, being Markdown's emphasis.
# Nor do scripts that write no spaces between words.
JOINS = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u2010\u2012\u2013\u2014\u2212", '\'\'"""-----')
# A place inside a word or a number. Between a letter and a digit is not one: RM14 holds 14.
_INSIDE = regex.compile(rf"(?<=[{JOINS}--\d])[{JOINS}--\d]|(?<=\d)[.,]?\d|(?<=\d[.,])\d", regex.V1)


def fold(words: str) -> str:
    """Without letter case, accents, invisible characters, or a typesetter's quotation marks and dashes."""
    return regex.sub(r"[\p{Mn}\p{Cf}]", "", unicodedata.normalize("NFKD", words).casefold()).translate(_TYPOGRAPHY)


class Wording:
    def __init__(self, text: str):
        words = fold(text).split()
        self._squeezed = "".join(words)
        self._gaps = set(accumulate(map(len, words)))

    def holds(self, words: str) -> bool:
        """Whether the words stand in the text, neither starting nor ending in the middle of one of its own."""
        wanted = "".join(fold(words).split())
        start = self._squeezed.find(wanted) if wanted else -1
        while start >= 0 and (self._is_inside(start) or self._is_inside(start + len(wanted))):
            start = self._squeezed.find(wanted, start + 1)
        return start >= 0

    def _is_inside(self, at: int) -> bool:
        if at in self._gaps or not (joint := _INSIDE.match(self._squeezed, at)):
            return False
        # "No. 5, 40400" has lost its spaces, and is two numbers all the same.
        if self._squeezed[at] in ".,":
            return joint.end() - 1 not in self._gaps
        return not (self._squeezed[at - 1] in ".," and at - 1 in self._gaps)
