"""Whether a value appears in the sources, and if not, what to tell the model."""

import json
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, cached_property

from redraft.checks.grounded.labels import FieldLabels
from redraft.checks.grounded.nearest_text import nearest
from redraft.checks.grounded.source_text import SourceText, Value, ValueType, value_type
from redraft.checks.grounded.tables import by_column
from redraft.checks.normal_form import TextSpan, fold
from redraft.checks.values import shown
from redraft.schemas.source import Source

MAX_QUOTATIONS = 5


class Evidence:
    def __init__(self, sources: Sequence[Source], title: str, all_labels: Sequence[str]):
        self._sources, self._documents, self._title = sources, list(map(SourceText.of, sources)), title

        @cache
        def beside(document: SourceText, labels: tuple[str, ...], kind: ValueType) -> FieldLabels:
            return FieldLabels(document, labels, all_labels, kind)

        self._beside = beside

    def holds(self, value: Value, labels: tuple[str, ...], *, unsigned: bool) -> bool:
        if any(self._places(value, labels, unsigned)):
            return True
        return value_type(value) == "text" and any(self._places(value, labels, unsigned, self._by_column))

    def refusal(self, value: Value, labels: tuple[str, ...]) -> str:
        where = f"beside {' or '.join(map(shown, labels))} in" if labels else "in"
        return f"{shown(value)} does not appear {where} {self._title}."

    def advice(self, value: Value, labels: tuple[str, ...], name: str) -> str:
        """It ends on the text to copy, and offers no other way out: a small model takes the easiest."""
        kind = value_type(value)
        for document, span in self._places(value, labels, unsigned=True):
            return f"There it is negative: {quotation_of(document, _in_context(document, span))}. Keep the minus sign."
        if (kind == "text" or not labels) and (quotation := self._nearest(value, labels)):
            if kind == "number":
                return f"Copy the right number from there. The nearest is in {quotation}."
            return f"Replace it with the nearest text there, copied whole, from its first word to its last: {quotation}"
        if pairs := self._pairs(labels or (name.replace("_", " "),), kind):
            return f"Copy the right value from what is written there: {'; '.join(pairs)}"
        return f"No {kind} appears beside such a label." if labels else "Copy the value exactly as it is written there."

    @cached_property
    def _by_column(self) -> list[SourceText]:
        return [
            SourceText.of(source, by_column)
            for source in self._sources
            if source.reading and source.reading.attachments
        ]

    def _places(
        self, value: Value, labels: tuple[str, ...], unsigned: bool, documents: list[SourceText] | None = None
    ) -> Iterator[tuple[SourceText, TextSpan]]:
        for document in self._documents if documents is None else documents:
            for kind, span in document.find(value, unsigned=unsigned):
                if not labels or self._beside(document, labels, kind).cover(span):
                    yield document, span

    def _nearest(self, value: Value, labels: tuple[str, ...]) -> str | None:
        kind = value_type(value)
        found = [
            (document, _in_context(document, span) if kind == "number" else span)
            for document in self._documents + (self._by_column if kind == "text" else [])
            if (span := nearest(document, value)) and (not labels or self._beside(document, labels, "text").cover(span))
        ]

        def likeness(place: tuple[SourceText, TextSpan]) -> float:
            return SequenceMatcher(a=fold(place[0].quote(place[1])), b=fold(str(value))).quick_ratio()

        return quotation_of(*max(found, key=likeness)) if found else None

    def _pairs(self, labels: tuple[str, ...], kind: ValueType) -> list[str]:
        """Each label with its value. The last ones, because a sum comes after its parts."""
        pairs = [
            quoted(_pair(document, label, value), document.page(value))
            for document in self._documents
            for label, value in self._beside(document, labels, kind).pairs[-4 * MAX_QUOTATIONS :]
        ]
        return list(dict.fromkeys(pairs))[-MAX_QUOTATIONS:]


def quoted(text: str, page: str = "") -> str:
    return json.dumps(text, ensure_ascii=False) + (f" ({page})" if page else "")


def quotation_of(document: SourceText, span: TextSpan) -> str:
    return quoted(document.quote(span), document.page(span))


def _pair(document: SourceText, label: TextSpan, value: TextSpan) -> str:
    label, value = _in_context(document, label), _in_context(document, value)
    if label.start < value.end and value.start < label.end:
        return document.quote(TextSpan(min(label.start, value.start), max(label.end, value.end)))
    return f"{document.quote(label)} {document.quote(value)}"


def _in_context(document: SourceText, span: TextSpan) -> TextSpan:
    """Its line if that is short and no row of a table, or else out to the spaces around it, for a sign or a unit."""
    line = document.line(span.start)
    if line.end - line.start <= 60 and len(document.values("number", line)) <= 2 and "|" not in document[line]:
        return TextSpan(line.start, max(line.end, span.end))
    start, end = span
    while start > max(span.start - 8, line.start) and document.folded[start - 1] not in " \t|,;":
        start -= 1
    while end < min(span.end + 8, line.end) and document.folded[end] not in " \t|,;":
        end += 1
    return TextSpan(start, end)
