"""A JSON answer as a form: a field for each value, with the findings that point at it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from redraft.checks.values import dotted, walk
from redraft.schemas import exact_json
from redraft.schemas.signal import Finding
from redraft.schemas.text import storable

# A larger answer is edited as its text.
MAX_FIELDS = 300

_MISSING = object()
_REQUIRED = re.compile(r"'(\w+)' is a required property|Field required")
_WRONG_TYPE = re.compile(r"(?:is not of type |should be a valid (?=string|number|integer|boolean))((?:'\w+', )*'?\w+)")


class AnswerField(NamedTuple):
    place: tuple[Any, ...]
    value: Any
    findings: list[Finding]

    @property
    def label(self) -> str:
        return dotted(self.place) or ""

    @property
    def wants_text(self) -> bool:
        """A text stays a text, whatever it looks like, unless a finding says that its type is wrong."""
        wanted = [found[1] for finding in self.findings if (found := _WRONG_TYPE.search(finding.message))]
        return "string" in wanted[0] if wanted else isinstance(self.value, str)

    @property
    def text(self) -> str:
        if self.value is _MISSING:
            return ""
        return self.value if isinstance(self.value, str) else exact_json.dumps(self.value)


def fields_of(answer: Any, findings: list[Finding]) -> list[AnswerField]:
    """With an empty one for each field at the top that a finding misses."""
    if not isinstance(answer, dict | list):
        return []
    values = {place: value for place, value in walk(answer) if place and not (isinstance(value, dict | list) and value)}
    missed = {
        (name,): finding for finding in findings if isinstance(answer, dict) and (name := _missed(finding, answer))
    }
    fields = [AnswerField(place, _MISSING, [finding]) for place, finding in missed.items()]
    fields += [
        AnswerField(place, value, [f for f in findings if f.where == dotted(place)]) for place, value in values.items()
    ]
    return fields if len(fields) <= MAX_FIELDS else []


def edited(answer: Any, fields: list[AnswerField], form: Mapping[str, str]) -> Any:
    """The answer with the form's changes."""
    answer = exact_json.loads(exact_json.dumps(answer))
    for field, typed, is_changed in _entries(fields, form):
        # 12 may be meant as "12", but null is never meant as "null".
        is_mistyped = isinstance(field.value, str) != field.wants_text and field.text not in ("", "null", "[]", "{}")
        if is_changed or is_mistyped:
            with suppress(ValueError, RecursionError):
                typed = typed if field.wants_text else exact_json.loads(typed or "null")
            reduce(getitem, field.place[:-1], answer)[field.place[-1]] = typed
    return answer


def is_edited(fields: list[AnswerField], form: Mapping[str, str]) -> bool:
    return any(is_changed for *_, is_changed in _entries(fields, form))


def as_typed(text: str) -> str:
    """As a browser's text box holds it, which has one kind of line break and no NUL."""
    return storable(re.sub("\r\n?", "\n", text))


def _entries(fields: list[AnswerField], form: Mapping[str, str]) -> Iterator[tuple[AnswerField, Any, bool]]:
    """Each field, its text in the form, and whether that is new."""
    for number, field in enumerate(fields):
        typed = as_typed(form.get(f"field-{number}", ""))
        yield field, typed, typed != as_typed(field.text)


def _missed(finding: Finding, answer: dict[str, Any]) -> str | None:
    found = _REQUIRED.search(finding.message)
    name = found and (finding.where or found[1])
    return name if name and name.isidentifier() and name not in answer else None
