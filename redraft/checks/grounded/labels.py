"""What appears beside a label: after it on its line, on the next line, or in its column."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import islice, takewhile

from redraft.checks.grounded import tables
from redraft.checks.grounded.list_markers import markers_in
from redraft.checks.grounded.source_text import SourceText, ValueType
from redraft.checks.normal_form import TextSpan
from redraft.checks.spellings.signs import CURRENCY

# How far a value may be from its label.
MAX_CHARS = 200
MAX_LINES = 24

# With these a label names something else: Sub-total, Total tax.
_PREFIX = re.compile(r"(?:\bsub[ .-]{0,3}|\b(?:pre|sous)-)\Z")
_SUFFIX = re.compile(
    r" +(?:(?:qty|quantity|includes)\b|(?:items?|tax|vat|gst|discounts?|savings?)(?:\(\w\))?"
    rf"(?![ .(]*(?!{CURRENCY})[a-z]))"
)
# What may stand between a label and its value, or between two values, without being another label.
_FILLER = re.compile(rf"(?<![a-z])(?:{CURRENCY}|to)(?![a-z])|[\d.,]{{1,8}} ?%|[\W_]")
# A rate or a count within a label: Total incl. 6% tax (3 items).
_RATE = re.compile(r" ?%")
_COUNT = re.compile(r" ?(?:items?|pcs|units?)\b|:(?!\d)| [a-z ]{2,20}\)")
# Or a term: Amount due within 30 days.
_TERM = re.compile(
    rf"(?:(?<= by )|(?<= in )|(?<= on )|(?<= for )|(?<= within ))\d+(?:st|nd|rd|th)? (?!{CURRENCY}(?![a-z]))[a-z]"
)
# A line that starts with a quantity: 2 large teas.
_ITEM = re.compile(r" *\d\d? [a-z]+ [a-z]")
# Between a table's cells.
_GAP = re.compile(r"\S(?:\t|  )")
# The rest of a label up to its colon, and then a text up to the next cell or label.
_TEXT = re.compile(
    r"(?:(?: [^\W\d]+){0,3}\.? ?:)?[\s:|=#.*-]*+(?P<text>.*?)(?:$|\t|\||  |(?<=\S) [^\W\d]+ ?:(?!\S))",
)


class FieldLabels:
    """The values of one kind that appear beside a field's labels, which are not part of a longer one of `others`."""

    def __init__(self, document: SourceText, labels: Iterable[str], others: Iterable[str], kind: ValueType):
        self._document, self._kind = document, kind
        # Neighbouring labels look at the same lines.
        self._first_values, self._is_filler = cache(self._read_values), cache(self._has_no_words)
        own = {span for label in labels for span in document.passages.find(label)}
        taken = {span for label in others for span in document.passages.find(label)} - own
        longest = {at: span for span in sorted(taken | own, key=lambda s: s.end - s.start) for at in range(*span)}
        self.pairs = [
            (label, value)
            for label in sorted(own)
            if longest[label.start] == label and not self._names_another(label)
            for value in self._beside(label)
        ]
        self._values = sorted(value for _, value in self.pairs)

    def cover(self, span: TextSpan) -> bool:
        """Whether what starts there appears beside a label."""
        at = bisect_right(self._values, span.start, key=lambda value: value.start)
        return at > 0 and span.start < self._values[at - 1].end

    @cached_property
    def _markers(self) -> dict[int, int]:
        return markers_in(self._document.folded, before_numbers=self._kind == "number")

    def _item(self, span: TextSpan) -> TextSpan:
        """Without the marker that it starts with."""
        return TextSpan(min(self._markers.get(span.start, span.start), span.end), span.end)

    def _names_another(self, label: TextSpan) -> bool:
        before = self._document[TextSpan(max(label.start - 8, 0), label.start)]
        return bool(_PREFIX.search(before) or _SUFFIX.match(self._document[self._rest(label)]))

    def _beside(self, label: TextSpan) -> list[TextSpan]:
        rest = self._rest(label)
        after = self._first_values(rest)
        if self._kind == "text":
            # Whether Name | City is a header or a label and its value, nothing tells.
            is_answered = after and ":" in self._document[TextSpan(label.end - 1, after[0].start)]
            return after if is_answered else (after + self._in_column(label) or self._below(label))
        return after or self._in_column(label) or self._before(label) or self._below(label) or self._last_rates(rest)

    def _rest(self, label: TextSpan) -> TextSpan:
        return TextSpan(label.end, min(self._document.line(label.end).end, label.end + MAX_CHARS))

    def _read_values(self, within: TextSpan, is_cell: bool = False) -> list[TextSpan]:
        """The first, and those that follow it with no word between."""
        document = self._document
        if self._kind == "text":
            text = _TEXT.match(document.folded, *within)
            return [TextSpan(*text.span("text"))] if text and text["text"] and not text["text"].endswith(":") else []
        run: list[TextSpan] = []
        # What fills a table's cell is its value, though it looks like a marker.
        is_whole = is_cell and self._item(within).start == within.end
        start = within.start if is_whole else self._item(within).start
        for value in document.values(self._kind, within):
            if run and not self._is_filler(TextSpan(run[-1].end, value.start)):
                break
            is_count = document[value].isdigit() and _COUNT.match(document.folded, value.end)
            is_marker = self._kind == "number" and value.start < start
            is_other = is_marker or _TERM.match(document.folded, value.start)
            if not (is_count or is_other or _RATE.match(document.folded, value.end)):
                run.append(value)
        # VAT 6% 2.40 gives the rate as well as the amount.
        rates = [rate for rate in self._rates(within) if self._is_filler(TextSpan(within.start, rate.start))]
        return rates + run if run else []

    def _rates(self, within: TextSpan) -> list[TextSpan]:
        return [v for v in self._document.values(self._kind, within) if _RATE.match(self._document.folded, v.end)]

    def _in_column(self, label: TextSpan) -> list[TextSpan]:
        header = self._document.line(label.start)
        has_cells = bool(_GAP.search(self._document.folded, self._item(header).start, header.end))
        # A clause's heading and its text are no table.
        is_heading = header.start in self._markers and not has_cells
        cells = () if is_heading else tables.column(self._document, label)
        return [value for cell in cells for value in self._first_values(cell, has_cells) or self._last_rates(cell)]

    def _last_rates(self, within: TextSpan) -> list[TextSpan]:
        """Where there is nothing else, a rate is the value, unless a colon shows it to be part of the label."""
        rates = [] if self._kind == "text" else self._rates(within)
        return [] if self._document[within].rstrip().endswith(":") else rates

    def _before(self, label: TextSpan) -> list[TextSpan]:
        """As in 42.40 Total."""
        start = self._document.line(label.start).start
        values = self._leading(TextSpan(start, label.start)) if label.start - start < MAX_CHARS else []
        is_beside = values and self._is_filler(TextSpan(values[-1].end, label.start))
        # A bare figure there numbers the line.
        return values if is_beside and not self._document[values[0]].isdigit() else []

    def _below(self, label: TextSpan) -> list[TextSpan]:
        """On the next line. Where several labels come before their values, as OCR reads columns, in its turn."""
        line = self._document.line(label.end)
        below = self._with_content(self._document.lines_after(line))
        if self._kind == "text":
            if not below or re.match(r"[^\d:]{1,30}:", self._document[self._item(below[0])]):
                return []
            # A tab may part a marker from its text, and either may be the value.
            return list(dict.fromkeys(self._first_values(below[0]) + self._first_values(self._item(below[0]))))
        later = len(list(takewhile(self._is_label, below)))
        rows = list(takewhile(bool, map(self._leading, below[later:])))
        earlier = len(list(takewhile(self._is_label, self._with_content(self._document.lines_before(line)))))
        turns = {min(earlier, len(rows) - 1 - later)}
        # A line or two above the label may be no labels at all.
        if not later and not len(rows) == earlier + 1 >= 3:
            turns.add(0)
        return [value for turn in sorted(turns) if 0 <= turn < len(rows) for value in rows[turn]]

    def _with_content(self, lines: Iterable[TextSpan]) -> list[TextSpan]:
        starts = (TextSpan(line.start, min(line.end, line.start + MAX_CHARS)) for line in islice(lines, MAX_LINES))
        return [line for line in starts if not self._is_filler(line)]

    def _is_label(self, line: TextSpan) -> bool:
        return not self._first_values(line)

    def _leading(self, line: TextSpan) -> list[TextSpan]:
        """The values that a line starts with."""
        values = self._first_values(line)
        is_first = values and self._is_filler(TextSpan(self._item(line).start, values[0].start))
        return values if is_first and not _ITEM.match(self._document[line]) else []

    def _has_no_words(self, span: TextSpan) -> bool:
        return not _FILLER.sub("", self._document[span])
