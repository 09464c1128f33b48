"""Telling whether two failures are the same failure."""

import re
import tempfile

from redraft.checks.trial import Report
from redraft.schemas.signal import Finding
from redraft.schemas.text import digest

_UNIT = r" ?(?:[mµnu]?s|secs?|seconds?|milliseconds?)\b"
_NOISE = re.compile(
    "|".join(
        [
            rf"\b(?:in|after|took|elapsed|duration|time)[:= ]+\d+(?:\.\d+)?(?:{_UNIT})",
            # In quotes it is a value that the code returned.
            rf"(?<![\w.'\"])\d+\.\d+{_UNIT}",
            rf"(?:{re.escape(tempfile.gettempdir())}|/tmp|/var/tmp|(?:/private)?/var/folders)/[^\s'\"),:]*",
            r"\bat 0x[0-9a-fA-F]+|\b0x[0-9a-fA-F]{9,}|\bid='\d{9,}'",
            r"\b(?:127\.0\.0\.1|localhost):\d{5}\b",
        ]
    )
)
# A number, a quotation or a comparison: something that this answer has and another might not.
_PARTICULAR = re.compile(r"[\d\"`=]|(?<!\w)'")


def fingerprint(check: str, report: Report, answer: str) -> str:
    essence = report.essence
    if essence is None:
        essence = list(map(str, report.findings)) if any(map(_is_particular, report.findings)) else []
    # A failure without detail is a repeat only if the answer is one.
    parts = sorted(map(without_noise, essence)) or [answer]
    return digest("\n".join([check, *parts]))[:16]


def without_noise(text: str) -> str:
    return _NOISE.sub("…", text)


def _is_particular(finding: Finding) -> bool:
    return bool(finding.where or finding.expected or finding.found or _PARTICULAR.search(finding.message))
