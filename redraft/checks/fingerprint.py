"""Telling whether two failures are the same failure."""

import re
import tempfile
from datetime import UTC, datetime, timedelta

from redraft.checks.context import CheckReport
from redraft.schemas.signal import Finding
from redraft.schemas.text import digest

_UNIT = r" ?(?:[mµnu]?s|secs?|seconds?|milliseconds?)\b"
_NOISE = re.compile(
    "|".join(
        [
            rf"\b(?:in|after|took|elapsed|duration|time)[:= ]+\d+(?:\.\d+)?(?:{_UNIT})",
            # In quotes, or compared, it is a value that the code returned.
            rf"(?<![\w.'\"])(?<!\bgot )(?<!\bfound )(?<!assert )(?<!== )\d+\.\d+{_UNIT}",
            rf"(?:{re.escape(tempfile.gettempdir())}|/tmp|/var/tmp|(?:/private)?/var/folders)/[^\s'\"),:]*",
            r"\bat 0x[0-9a-fA-F]+|\b0x[0-9a-fA-F]{9,}|\bid='\d{9,}'",
            r"\b(?:127\.0\.0\.1|localhost):\d{5}\b",
        ]
    )
)
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z| ?UTC| ?GMT| ?[-+]\d\d:?\d\d)?"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAY = rf"(?:[A-Z][a-z]{{2}},? )?(?:{_MONTH}  ?\d\d?|\d\d?[ /]{_MONTH}[ /]\d{{4}})"
# These differ from run to run in a log, but may as well be the value that is wrong.
_STAMP = re.compile(
    rf"(?<![\w:.])(?:(?P<day>\d{{4}}[-/]\d\d[-/]\d\d)[T ]|{_DAY}[ :])?(?P<clock>{_CLOCK})"
    r"|(?:\b(?i:(?:time|timestamp|ts)\"?[=:] ?|at )|^\[)1\d{9}(?:\d{3}|\.\d+)?\b"
    r"|\b(?i:p?pid|tid|(?:process|thread)[ _]id)\"?(?:[=:#] ?| )\d+"
    r"|\b\d+(?= +(?:Segmentation fault|Killed|Aborted|Bus error|Floating point exception))"
    r"|(?<!to )\b(?i:process|worker) \d{3,}\b|^==\d+==|\(node:\d+\)|\(\d+\)(?= panicked)|(?<=\w)\[\d{3,}\](?=: )",
    re.MULTILINE,
)
_COMPARED_BEFORE = re.compile(
    r"(?:\b(?:assert\w*|expected|found|got|actual|received|want(?:ed)?|left|right|but|is|was|be|not|returned)\b[\s:=('\"]*"
    r"|[=!<>]=[\s'\"]*| [<>] |\n(?:E +)?[-+] )\Z",
    re.IGNORECASE,
)
_COMPARED_AFTER = re.compile(r"['\"]? ?(?:[=!<>]=|[<>] |(?:is|should|must)\b)")
_LOG_PREFIX = re.compile(
    r"(?:\n\W*|[\[(]|\b(?:E|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL|\w*(?:Error|Exception):)[\]: ]+"
    r"|\b(?i:at|time|timestamp|ts|started|finished)[ =:\"]+)\Z"
)
# A number, a quotation or a comparison: something that this answer has and another might not.
_PARTICULAR = re.compile(r"[\d\"`=]|(?<!\w)'")


def fingerprint(check: str, report: CheckReport, answer: str) -> str:
    fingerprint_parts = report.fingerprint_parts
    if fingerprint_parts is None:
        fingerprint_parts = list(map(str, report.findings)) if any(map(_is_particular, report.findings)) else []
    # A failure without detail is a repeat only if the answer is one.
    parts = sorted(without_noise(part, answer) for part in fingerprint_parts) or [answer]
    return digest("\n".join([check, *parts]))[:16]


def without_noise(text: str, answer: str = "") -> str:
    return _NOISE.sub("…", _STAMP.sub(lambda stamp: stamp[0] if _is_value(stamp, answer) else "…", text))


def _is_value(stamp: re.Match[str], answer: str) -> bool:
    """In doubt it is: a repeat that is missed costs an attempt, but a false one ends the job."""
    start, end = stamp.span()
    before = "\n" * (start < 40) + stamp.string[max(start - 40, 0) : start]
    if _COMPARED_BEFORE.search(before) or (stamp["clock"] and _COMPARED_AFTER.match(stamp.string, end)):
        return True
    if not stamp["clock"]:
        return stamp[0] in answer
    if stamp["clock"][:8] in answer or (stamp["day"] and stamp["day"] in answer):
        return True
    is_whole_line = before.endswith("\n") and not stamp.string[end:].strip()
    is_today = stamp["day"] in _days_now() and not before.endswith(("'", '"'))
    return not (is_today or (_LOG_PREFIX.search(before) and not is_whole_line and not before.endswith("'")))


def _days_now() -> list[str]:
    """A log may be in any time zone, or from just before midnight."""
    today = datetime.now(UTC).date()
    return [str(today + timedelta(days)) for days in (-1, 0, 1)]


def _is_particular(finding: Finding) -> bool:
    return bool(finding.where or finding.expected or finding.found or _PARTICULAR.search(finding.message))
