"""Where a word starts and ends, in scripts with spaces and without, and with what a language attaches to it."""

import regex

from redraft.checks.normal_form import JOINS

_LETTER = rf"[{JOINS}--\p{{N}}]"
_INSIDE = regex.compile(
    "|".join(
        [
            r"\p{M}",
            # A name in Latin letters ends where its Korean particle starts.
            rf"(?<=\p{{Hangul}})\p{{Hangul}}|(?<=[{_LETTER}--\p{{Hangul}}])[{_LETTER}--\p{{Hangul}}]",
            # Between a letter and a digit is not inside: RM14 holds 14.
            r"(?<=\d)[.,]?\d|(?<=\d[.,])\d",
            # Without its negation a word says the opposite.
            r"(?<=\bnon-)\p{L}|(?<=\p{L}n)'t\b",
            # A word that a line's end divides.
            rf"(?<={_LETTER})- ?\n[ \t]*{_LETTER}|(?<={_LETTER}- ?\n[ \t]*){_LETTER}",
        ]
    ),
    regex.V1,
)
_KOREAN_PARTICLES = (
    "은 는 이 가 을 를 의 에 에서 에게 에게서 한테 께 께서 와 과 랑 도 만 로 으로 로서 으로서 부터 까지 보다 처럼 "
    "마다 나 님 씨 귀하 다 입니다 였다 었다 였습니다 었습니다 며 고 라 라고 라는 란 인 임 예요 에요"
)
# Arabic and Hebrew write "and", "the" and short prepositions as part of the next word.
_AFTER_PREFIX = regex.compile(
    r"(?<=(?<!\p{L})(?:[وف]?(?:[بك]?ال|لل|[بكل])?|\u05d5?ש?[בכלמ]?ה?))[\p{Arabic}\p{Hebrew}]",
)
_SUFFIX = regex.compile(rf"(?:(?:{'|'.join(_KOREAN_PARTICLES.split())}){{1,3}}|ه[امن]|هما|كم|نا)(?!\p{{L}})")  # noqa: RUF001


def starts_word(text: str, at: int) -> bool:
    return not _INSIDE.match(text, at) or bool(_AFTER_PREFIX.match(text, at))


def ends_word(text: str, at: int) -> bool:
    return not _INSIDE.match(text, at) or bool(_SUFFIX.match(text, at))


def forms_of(words: str) -> list[str]:
    """Arabic's article loses its first letter after the preposition "to"."""
    return [words, f"ل{words[1:]}"] if words.startswith("ال") else [words]
