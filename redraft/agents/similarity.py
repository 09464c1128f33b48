"""How alike two texts are, going by their words alone."""

import math
import re
import unicodedata

# Chinese and Japanese have no spaces, so there each two neighbouring characters count as a word.
_WORD = re.compile(r"(?=([\u3040-\u9fff]{2}))|([^\W_\u3040-\u9fff]{2,})")
_ACCENT = re.compile("[\u0300-\u036f]")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ing|ed|ies|es|(?<!s)s|e|y)$")
_COMMON = """
    about after all also always an and any are as at be because been before but by can could did do does each for from
    had has have he her his how if in instead into is it its just may me more most must my never no not of on one only
    or other our out please she should so some such than that the their them then there these they this those to too
    up us use was we were what when where which who why will with would you your
    ao aos com como da das de dos em foi mais mas na nao nas nos os ou para pela pelo por que se sem ser seu sua um uma
"""
_COMMON_WORDS = frozenset(_COMMON.split())


def similarities(texts: list[str], passages: list[str]) -> list[float]:
    """Each text's cosine, as a set of words, with the passage that is nearest to it."""
    asked = [words for words in map(_words, passages) if words]
    return [max((_cosine(words, other) for other in asked), default=0) for words in map(_words, texts)]


def _cosine(some: set[str], others: set[str]) -> float:
    return len(some & others) / math.sqrt(len(some) * len(others) or 1)


def _words(text: str) -> set[str]:
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return {_SUFFIX.sub("", word) for word in set(map("".join, _WORD.findall(plain))) - _COMMON_WORDS}
