"""A model's word that the sources lack what is asked. Without it, its only way out is an empty or invented answer."""

import re
from typing import Any

from redraft.answers.json_spans import spans_of
from redraft.schemas import exact_json
from redraft.schemas.history import Reflection
from redraft.schemas.job import Job
from redraft.schemas.step import GIVE_UP
from redraft.schemas.text import shorten, storable

OFFER = f'Only if the sources do not hold what is asked, make nothing up: reply {{"{GIVE_UP}": "what is missing"}}.'
# A small model writes every field that it is offered, so it needs a way to say nothing there.
OFFER_AS_FIELD = (
    f'Leave the field "{GIVE_UP}" null, unless the sources do not hold what is asked. Then say there what is missing.'
)

_MAX_CHARS = 1_500
# What models write in the field when they have nothing to say there.
_NOTHING = re.compile(
    r"\W*(?:false|no|none|null|n/a|not applicable|nothing(?: is)?(?: missing)?)?"
    r"\W*(?:all \w+ \w+ (?:found|present)\W*)?",
    re.IGNORECASE,
)
_MALFORMED = re.compile(rf"""\{{\s*["']{GIVE_UP}["']\s*:\s*["'](?!.*["']\s*:)(.+)["']\s*\}}""")


def with_field(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"properties": schema["properties"] | {GIVE_UP: {"type": ["string", "null"]}}}


def split(reply: str, job: Job) -> tuple[Reflection | None, str]:
    """The reason for giving up, if the reply has one; and the reply without that field."""
    found = [span for span in spans_of(reply) if isinstance(span.value, dict)] if GIVE_UP in reply else []
    if not found and (malformed := _MALFORMED.fullmatch(reply.strip())):
        return _giving_up(malformed[1]), ""
    if len(found) != 1 or GIVE_UP not in found[0].value:
        return None, reply
    [span], fields = found, dict(found[0].value)
    said = fields.pop(GIVE_UP)
    is_alone = not fields and span.text == reply.strip()
    says_nothing = not said or (_NOTHING.fullmatch(str(said)[:100]) and not is_alone)
    # Within a line of text it may be a file's content, or a quotation of the offer.
    is_content = says_nothing or job.answer == "edits" or job.answer_file or span.text in OFFER
    if is_content and not (job.answer == "json" or span.fills_line):
        return None, reply
    if says_nothing:
        return None, reply[: span.start] + exact_json.dumps(fields) + reply[span.end :]
    why = said if isinstance(said, str) else fields.get("diagnosis") or fields.get("reason") or ""
    return _giving_up(str(why)), ""


def _giving_up(why: str) -> Reflection:
    return Reflection(diagnosis=shorten(storable(why), _MAX_CHARS), give_up=True)
