"""The JSON value that a reply means. Where it could mean two, or part of it is missing, there is none."""

import re
from typing import Any

from redraft.answers.errors import Unusable, unusable
from redraft.answers.json_spans import Span, spans_of
from redraft.schemas import exact_json

_WHAT_TO_SEND = "Send the whole answer as one JSON value, with nothing before or after it."

_FENCE = re.compile(r"(?:`{3,}|~{3,})\w*")
_NUMBERS = re.compile(r"[\[{][-\d\s,.]*[\]}]")
_FOOTNOTE = re.compile(r"\[\d{1,3}\]")
_REFERENCE = re.compile(r"\b(?:sources?|references?|see)\W*\Z", re.I)
_INTRODUCTION = re.compile(r"(?:[:\uff1a=]|\b(?:is|are|be))[\s`*]*\Z")
_EXAMPLE = re.compile(
    r"\b(?:example|e\.g\.|such as|like|template|schema|draft|(?:form|format|shape|structure)(?: is)?\W*\Z)", re.I
)
_PLACEHOLDER = re.compile(r":\s*(?:<|\.\.\.|…|(?:number|string|integer|boolean|float|int|str|bool)\b)")
_BLANK = re.compile(r"|\.\.\.|…|<.*>|string|number")
_ANSWER = re.compile(r"\W*(?:here(?: is|'s) )?(?:(?:the|my) )?(?:answer|result|output|json)(?: is)?\W*", re.I)
_NO_ANSWER = re.compile(r"^\W*(?:(?:for )?example|draft|format|(?:the )?schema(?: is)?)\W*\Z|would look like", re.I)
# What takes back the value above it, or says that it goes on.
_RETRACTION = re.compile(
    r"^[^\w\n]*+(?:(?:no, |but )?wait[,.!]|oops\b|(?:or rather|actually|corrected):\s*+`"
    r"|correction:.*\bshould\b|actually,.*\bshould be\b)"
    r"|\bthat(?: is|'s| was) wrong\b|^(?:\.\.\.|…).*\bmore\b",
    re.I | re.MULTILINE,
)
_MENDED = re.compile(r"\b(?:the|an?|one) (?:\S+ ){1,3}that was wrong\b", re.I)
_RESULT = re.compile(r"\b(?:answer|result) is\W*\Z", re.I)
_CORRECTION = re.compile(
    r"\W*(?:(?:so|here is|here's|below is)\W+)?(?:(?:the|my) )?"
    r"(?:corrected|correction|final(?= (?:answer|json)|:))"
    r"(?: (?:answer|json|version|output|object|response))*(?: is)?\W*",
    re.I,
)


def find_json(reply: str, *, having: str | None = None) -> str:
    """The text of a reply's JSON: bare, fenced, or with prose around it. Raises Unusable.

    `having` is a key that the wanted object is known to have, so that other values are only quotations.
    """
    found = spans_of(reply)
    spans = [span for span in found if not _is_aside(span)]
    if spans and all(_is_working(span) and not (span.ends_line or _RESULT.search(span.lead)) for span in spans):
        # Of several lists of figures in the middle of sentences, none stands out.
        spans = [span for span in found if not _is_aside(span) or (_is_working(span) and "," in span.text)]
    spans = [span for span in spans if f'"{having}"' in span.text] or spans if having else spans
    if any(span.is_bracketed for span in spans):
        spans = [span for span in spans if not _is_quotation(span)]
    if any(span.fills_line and span.text.startswith("{") for span in spans):
        spans = [span for span in spans if not _is_working(span)]
    if not spans:
        raise _invalid("it holds no JSON value")

    *earlier, last = spans
    meant = [span for span in earlier if not _gives_way(span, last)] + [last]
    if error := next((span.error for span in meant if span.error), None):
        raise _invalid(error)
    if len({exact_json.dumps(span.value, sort_keys=True) for span in meant}) > 1:
        raise unusable(f"The reply holds more than one JSON value, and they differ. {_WHAT_TO_SEND}")
    rest = "" if having else _MENDED.sub("", reply[last.end :])
    if _RETRACTION.search(rest) or (_NO_ANSWER.search(_label(last)) and re.search(r"\w", rest)):
        raise unusable(f"The reply's words say that its JSON is not the final answer. {_WHAT_TO_SEND}")
    return last.text


def _invalid(why: str) -> Unusable:
    return unusable(f"The reply is not valid JSON: {why}. {_WHAT_TO_SEND}")


def _is_aside(span: Span) -> bool:
    """Valid by chance: "as [1] says", "I wrote [] for none", or a number that prose has on a line of its own."""
    is_introduced = _INTRODUCTION.search(span.lead)
    if not span.is_bracketed:
        return bool(_label(span)) and not (is_introduced or _is_fenced(span))
    if not _NUMBERS.fullmatch(span.text) or span.fills_line or (span.begins_line and span.error):
        return False
    if _FOOTNOTE.fullmatch(span.text):
        return not is_introduced or bool(_REFERENCE.search(span.lead))
    return not (is_introduced or span.ends_line)


def _is_quotation(span: Span) -> bool:
    """A bare string or number beside an object or a list, such as a line of the source."""
    return not (span.is_bracketed or _is_fenced(span) or _ANSWER.fullmatch(_label(span)))


def _is_working(span: Span) -> bool:
    """Figures in a sentence, beside an object that stands alone: "I added [3, 4]."."""
    is_figures = _NUMBERS.fullmatch(span.text) and span.value and not span.begins_line
    return bool(is_figures) and not (_ANSWER.fullmatch(_label(span)) or _CORRECTION.fullmatch(_label(span)))


def _gives_way(span: Span, last: Span) -> bool:
    """Whether the reply itself says that an earlier value is not its answer. Coming first is not enough."""
    label, last_label = _label(span), _label(last)
    if _CORRECTION.fullmatch(last_label):
        return not _CORRECTION.fullmatch(label)
    if not span.closed or _EXAMPLE.search(last_label):
        return False
    if _EXAMPLE.search(label):
        return bool(_ANSWER.fullmatch(last_label) or (last_label and _is_form(span)))
    return bool(span.error) and not span.fills_line and _is_form(span)


def _is_form(span: Span) -> bool:
    return bool(_PLACEHOLDER.search(span.text)) if span.error else _is_blank(span.value)


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return bool(_BLANK.fullmatch(value)) if isinstance(value, str) else not value


def _label(span: Span) -> str:
    """The last sentence before it."""
    return re.split(r"\n|(?<!e\.g)[.!?] ", _FENCE.sub("", span.lead).strip("\ufeff` \t\r\n"))[-1]


def _is_fenced(span: Span) -> bool:
    return bool(_FENCE.search(span.lead.rstrip().rpartition("\n")[2]))
