"""Reading what a model says about a failure."""

import re
from typing import Any

from redraft.answers.errors import Unusable, unusable
from redraft.answers.json_spans import Span, spans_of
from redraft.schemas import exact_json
from redraft.schemas.history import Reflection
from redraft.schemas.job import Job
from redraft.schemas.text import shorten, storable

# What the prompt's example holds. A copy of it says nothing, and must not become a lesson.
EXAMPLE_DIAGNOSIS = "the defect in the answer that makes the check fail"
EXAMPLE_PLAN = "the change that will mend it"

_MAX_CHARS = 1_500
_MAX_PREAMBLE_CHARS = 300
_FIELDS = {"diagnosis", "plan", "give_up"}
_ANSWER_KEY = re.compile(r"(?:(?:corrected|final|new|fixed|revised)[_ ]?)?answer", re.IGNORECASE)
_FIRST_KEY = re.compile(r"""\{\s*["']?diagnosis["']?\s*:""")
_FENCE = re.compile(r"^ *```", re.MULTILINE)
_OPENING_FENCE = re.compile(r"(?<!`)`{3,}+\w*+\s*+\Z")
_CLOSING_FENCE = re.compile(r"\s*+`{3,}+[ \t\r]*+$", re.MULTILINE)
_PATH = re.compile(r"\w[./]\w")
_ANSWER_LABEL = r"[#* ]*+(?:here(?: is|'s) the )?(?:corrected|final|revised|new|fixed) answer\**+(?::\**+|(?=\r?\n))"
_IN_WORDS = re.compile(r"[#*\s]*+diagnosis\**+:\**+(.*?)\n[#* ]*+plan\**+:\**+(.*)", re.IGNORECASE | re.DOTALL)
_HEADING = re.compile(r"""[#*\s{"]*+diagnosis[*"]*+(?::|\r?\n)""", re.IGNORECASE)
_RULE = re.compile(r"\A-{3,}(?:\r?\n){2,}")


def read_reflection(reply: str) -> Reflection:
    """A reflection's JSON, or else the whole reply as its diagnosis."""
    found = [span.value for span in spans_of(reply) if not span.error and _fields_of(span)]
    # Of two, either could be a quotation, and a `give_up` in it would end the job.
    return _reflection(found[0] if found and found.count(found[0]) == len(found) else {"diagnosis": reply})


def split_reflection(reply: str, job: Job, known: str) -> tuple[Reflection | None, str]:
    """An inline reply's reflection, and the rest, which holds the answer. Raises Unusable.

    An answer may have a "plan" or a "diagnosis" of its own: `known` is the text that would name such a field.
    """
    foreign = {name for name in _FIELDS if not re.search(rf"\b{name}\b", known, re.IGNORECASE)}
    spans = [span for span in spans_of(reply) if _fields_of(span)]
    spans = spans if job.answer == "json" else [span for span in [*spans[:1], *spans[-1:]] if _is_apart(reply, span)]
    if apart := [span for span in spans if span.error or span.value.keys() <= _FIELDS]:
        span = max(apart, key=lambda span: len(_fields_of(span) & foreign))
        before, after = _around(reply, span)
        reflection = _reflection({"diagnosis": span.text} if span.error else span.value)
        if reflection.give_up:
            return reflection, ""
        if job.answer == "json" and not (_fields_of(span) & foreign or spans_of(before + after)):
            return None, reply
        if not span.closed:
            raise _inseparable()
        return reflection, _text_answer(before, after) if _is_prose(job) else f"{before}\n{after}".strip("\n")
    if merged := [span for span in spans if _fields_of(span) & foreign - {"plan"}]:
        return _unmerged(reply, merged[0], job, foreign, known)
    if _is_prose(job) and "diagnosis" in foreign and _HEADING.match(reply):
        if not (words := _IN_WORDS.match(reply)):
            raise _inseparable()
        plan, *answer = re.split(rf"\n{_ANSWER_LABEL}", words[2], maxsplit=1, flags=re.IGNORECASE)
        if not answer:
            raise _inseparable()
        return _reflection({"diagnosis": words[1], "plan": plan}), answer[0].lstrip()
    return None, reply


def _is_prose(job: Job) -> bool:
    """Whether all that is left of the reply will be the answer, so that stray words would damage it."""
    return job.answer == "text" and not job.answer_file


def _fields_of(span: Span) -> set[str]:
    if span.error:
        # Small models leave the quotes in their diagnosis unescaped.
        return {"diagnosis"} if _FIRST_KEY.match(span.text) else set()
    return _FIELDS & _flat(span.value).keys() if isinstance(span.value, dict) else set()


def _flat(value: dict[str, Any]) -> dict[str, Any]:
    inner = value.get("reflection")
    if isinstance(inner, dict) and inner.keys() <= _FIELDS - value.keys():
        return inner | {name: item for name, item in value.items() if name != "reflection"}
    return value


def _is_apart(reply: str, span: Span) -> bool:
    """Not a file's content, nor an object that a text speaks of."""
    before = reply[: span.start]
    outside = _without_opening_fence(before)
    names_a_file = outside != before and _PATH.search(outside.rstrip().rpartition("\n")[2])
    if names_a_file or _has_odd_fence(outside):
        return False
    is_first = len(outside) <= _MAX_PREAMBLE_CHARS and not _FENCE.search(outside)
    if "diagnosis" in _fields_of(span):
        return is_first or span.ends_line
    return is_first and (span.begins_line or span.ends_line)


def _around(reply: str, span: Span) -> tuple[str, str]:
    """The text on each side of a span and its fence."""
    before, after = reply[: span.start], reply[span.end :]
    if (outside := _without_opening_fence(before)) == before:
        return before, after
    if closing := _CLOSING_FENCE.match(after):
        return outside, after[closing.end() :]
    # The answer shares the fence.
    return outside, after.rstrip().removesuffix("```").rstrip() if _has_odd_fence(after) else after


def _without_opening_fence(text: str) -> str:
    outside = _OPENING_FENCE.sub("", text)
    return text if _has_odd_fence(outside) else outside


def _has_odd_fence(text: str) -> bool:
    return len(_FENCE.findall(text)) % 2 == 1


def _text_answer(before: str, after: str) -> str:
    before, after = before.strip(), _RULE.sub("", after.lstrip())
    above, _, heading = before.rpartition("\n")
    if heading.rstrip("*").endswith(":") or heading.strip("#* ").lower() == "reflection":
        before = above.rstrip()
    answer = re.sub(rf"\A{_ANSWER_LABEL}\s*", "", after or before, flags=re.IGNORECASE)
    # A few words may come first. More, with no label to settle it, may be the answer or its first part.
    if after and answer == after and (len(before) > min(len(after), _MAX_PREAMBLE_CHARS) or "\n" in before):
        raise _inseparable()
    return answer


def _unmerged(reply: str, span: Span, job: Job, foreign: set[str], known: str) -> tuple[Reflection, str]:
    """One object holds the reflection's fields, and the answer or the answer's fields."""
    fields = _flat(span.value)
    reflection, rest = _reflection(fields), {name: item for name, item in fields.items() if name not in _FIELDS}
    if reflection.give_up:
        return reflection, ""
    before, after = _around(reply, span)
    name = next(iter(rest), "")
    is_wrapped = len(rest) == 1 and _ANSWER_KEY.fullmatch(name) and f'"{name}"' not in known
    if job.answer != "json":
        if not (is_wrapped and isinstance(rest[name], str)) or after.strip():
            raise _inseparable()
        return reflection, rest[name]
    if not is_wrapped and not _fields_of(span) <= foreign:
        raise _inseparable()
    answer = exact_json.unquoted(exact_json.dumps(rest[name] if is_wrapped else rest)) if rest else ""
    return reflection, f"{before}\n```json\n{answer}\n```\n{after}"


def _inseparable() -> Unusable:
    return unusable(
        "The answer cannot be told from the diagnosis and the plan. "
        "Send those first, as one line of JSON with no other field, and then the answer alone."
    )


def _reflection(fields: dict[str, Any]) -> Reflection:
    fields = _flat(fields)
    return Reflection(
        diagnosis=_text(fields.get("diagnosis")), plan=_text(fields.get("plan")), give_up=fields.get("give_up") is True
    )


def _text(value: Any) -> str:
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return "" if text in (EXAMPLE_DIAGNOSIS, EXAMPLE_PLAN) else shorten(storable(text.strip()), _MAX_CHARS)
