"""A source, and the places in it where a value stands."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache, cached_property
from itertools import accumulate, chain
from typing import Literal, TypeVar

from redraft.checks import spellings
from redraft.checks.grounded.comma_separated import is_csv, with_cells_apart
from redraft.checks.grounded.passages import Passages
from redraft.checks.grounded.words import ends_word, starts_word
from redraft.checks.normal_form import TextSpan, fold, plain, plain_character
from redraft.checks.spellings.signs import CURRENCY, signs_of
from redraft.checks.spellings.times import Time, times_in
from redraft.schemas.caches import sized_cache
from redraft.schemas.source import Source

T = TypeVar("T")
Value = str | int | Decimal
ValueType = Literal["number", "date", "text"]

# A tax number, a postcode or a key, which documents print with and without marks between its parts.
_CODE = re.compile(r"(?=(?:\D*\d){6})[a-z\d]{8,60}")
_MARK = r"(?:[\s/-]|\.(?=\w{3}))"
_TO_DIGITS = re.compile(rf"(?:{CURRENCY} ?)?(?=\d)")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?(?:Z|[+-]\d\d:\d\d)?")
# How far along its line a date's time is looked for.
_TIME_CHARS = 1_000


class SourceText:
    """Every span is one of `folded`. What a search needs is worked out once, and only if it is asked for."""

    def __init__(self, text: str, pages: Sequence[tuple[int, str]] = ()):
        """`pages` has the number of each page's first line, and its label."""
        self._pages = pages
        self._written = unicodedata.normalize("NFC", "\n".join(text.splitlines()))
        self._plain, self.folded = plain(self._written), fold(self._written)
        self._times_of = cache(self._read_times)

    @staticmethod
    def of(source: Source, rewrite: Callable[[str], str] = str) -> "SourceText":
        """`rewrite` is for each page of a document."""
        if not source.reading:
            return _source_text(source.text or "", ())
        texts = [rewrite(text).splitlines() for text in source.reading.page_texts]
        starts = accumulate(map(len, texts), initial=0)
        labels = [page.label for page in source.reading.pages]
        return _source_text("\n".join(chain(*texts)), tuple(zip(starts, labels, strict=False)))

    def page(self, span: TextSpan) -> str:
        """Its page's label, if it has one."""
        line = bisect_right(self._line_starts, span.start) - 1
        return next((label for start, label in reversed(self._pages) if start <= line), "")

    def find(self, value: Value, *, unsigned: bool = False) -> Iterator[tuple[ValueType, TextSpan]]:
        """Where the value stands, and as what. With `unsigned` it may have dropped a minus."""
        if days := days_of(value):
            spans = (span for day in days for span in self.dates.get(day, []))
            moment = _MOMENT.fullmatch(str(value))
            time = moment and (int(moment[2]), int(moment[3]), int(moment[4] or 0))
            yield from (("date", span) for span in spans if not time or time in self._times_of(span))
            return
        numbers = numbers_of(value)
        for number in numbers:
            for span in self.numbers.get(number.copy_abs(), []):
                if not number or (unsigned and number > 0) or (1 if number > 0 else -1) in self.signs(span):
                    yield "number", span
        if not numbers:
            yield from (("text", span) for span in self.find_words(str(value), unsigned=unsigned))
        if not numbers or (str(value).isdigit() and not isinstance(value, Decimal)):
            yield from (("text", span) for span in self._find_code(str(value)) if unsigned or not self._is_signed(span))

    def find_words(self, words: str, *, unsigned: bool = False, same_punctuation: bool = False) -> Iterator[TextSpan]:
        spans = self.passages.find(words, same_punctuation=same_punctuation)
        may_be_cut = not unsigned and not fold(words).lstrip().startswith("-")
        return (span for span in spans if not (may_be_cut and self._is_signed(span)))

    def signs(self, number: TextSpan) -> tuple[int, ...]:
        return signs_of(self._plain, number)

    def values(self, kind: ValueType, within: TextSpan) -> list[TextSpan]:
        """The numbers or dates that start there."""
        spans = self._number_spans if kind == "number" else self._date_spans
        return spans[bisect_left(spans, (within.start,)) : bisect_left(spans, (within.end,))]

    def line(self, at: int) -> TextSpan:
        number = bisect_right(self._line_starts, at) - 1
        return TextSpan(self._line_starts[number], self._line_starts[number + 1] - 1)

    def lines_after(self, line: TextSpan) -> Iterator[TextSpan]:
        while line.end < len(self.folded):
            yield (line := self.line(line.end + 1))

    def lines_before(self, line: TextSpan) -> Iterator[TextSpan]:
        while line.start:
            yield (line := self.line(line.start - 1))

    def __getitem__(self, span: TextSpan) -> str:
        return self.folded[span.start : span.end]

    def quote(self, span: TextSpan) -> str:
        """As it is written, on one line."""
        start, end = bisect_right(self._ends, span.start), bisect_right(self._ends, span.end - 1) + 1
        while end < len(self._written) and not plain_character(self._written[end]):
            end += 1
        return " ".join(self._written[start:end].replace("\xad\n", "").split())

    @cached_property
    def passages(self) -> Passages:
        return Passages(self.folded)

    @cached_property
    def numbers(self) -> dict[Decimal, list[TextSpan]]:
        """By their size."""
        return _places(spellings.numbers_in(self._with_cells_apart(self._plain)))

    @cached_property
    def dates(self) -> dict[date, list[TextSpan]]:
        return _places(spellings.dates_in(self._with_cells_apart(self.folded)))

    def _with_cells_apart(self, text: str) -> str:
        return with_cells_apart(text) if self._is_csv else text

    @cached_property
    def _is_csv(self) -> bool:
        return is_csv(self._written)

    @cached_property
    def _times(self) -> set[Time]:
        return times_in(self.folded)

    @cached_property
    def _number_spans(self) -> list[TextSpan]:
        return sorted({span for spans in self.numbers.values() for span in spans})

    @cached_property
    def _date_spans(self) -> list[TextSpan]:
        return sorted({span for spans in self.dates.values() for span in spans})

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.folded.split("\n"))]

    @cached_property
    def _ends(self) -> list[int]:
        """For each character as written, where it ends in the folded text."""
        return list(accumulate(map(len, map(plain_character, self._written))))

    def _is_signed(self, words: TextSpan) -> bool:
        """Whether they start with a number and leave its minus behind, as "5 °C" does in "-5 °C"."""
        digits = self.folded.endswith("-", 0, words.start) and _TO_DIGITS.match(self.folded, *words)
        return bool(digits and self.signs(TextSpan(digits.end(), words.end)) == (-1,))

    def _read_times(self, day: TextSpan) -> set[Time]:
        """Those near a date on its line. If there are none, all: a receipt gives the time a line of its own."""
        line = self.line(day.start)
        near = TextSpan(max(line.start, day.start - _TIME_CHARS), min(line.end, day.end + _TIME_CHARS))
        return times_in(self[near]) or self._times

    def _find_code(self, value: str) -> Iterator[TextSpan]:
        code = re.sub(_MARK, "", fold(value))
        if _CODE.fullmatch(code):
            for match in re.finditer(rf"(?<!\d){f'{_MARK}?'.join(code)}(?!\d)", self.folded):
                if starts_word(self.folded, match.start()) and ends_word(self.folded, match.end()):
                    yield TextSpan(*match.span())


def _size_of(source: SourceText) -> int:
    return len(source.folded)


# For the next attempt, and for other jobs that have the source. It takes about 60 bytes a character.
@sized_cache(2**20, _size_of, entries=32)
def _source_text(text: str, pages: tuple[tuple[int, str], ...]) -> SourceText:
    return SourceText(text, pages)


def days_of(value: Value) -> set[date]:
    if not isinstance(value, str):
        return set()
    moment = _MOMENT.fullmatch(value)
    return spellings.as_dates(moment[1] if moment else value)


def numbers_of(value: Value) -> set[Decimal]:
    if not isinstance(value, str):
        return {Decimal(value)}
    # Leading zeros make it a code, which another number of zeros would change.
    return set() if re.match(r"0\d", plain(value[:2])) else spellings.as_numbers(value)


def value_type(value: Value) -> ValueType:
    return "date" if days_of(value) else "number" if numbers_of(value) else "text"


def _places(readings: dict[TextSpan, set[T]]) -> dict[T, list[TextSpan]]:
    places = defaultdict(list)
    for span, meanings in readings.items():
        for meaning in meanings:
            places[meaning].append(span)
    return dict(places)
