"""The templates, and the filters that they word things with."""

import base64
import hashlib
import shlex
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from redraft.dashboard import diffs, timeline, visible_text
from redraft.report.figures import ReportFigures, percent
from redraft.schemas.history import attempt_name
from redraft.schemas.text import digest, dollars, one_line, plural, shorten
from redraft.store.approvals import MAX_NOTE_CHARS
from redraft.store.job_lists import PAGE
from redraft.store.results import SHORT_ID
from redraft.store.worker_groups import FLEET

STATIC = Path(__file__).with_name("static")

_UNITS = {"d": 86_400, "h": 3_600, "min": 60}


def render(template: str, **shown: Any) -> str:
    return _TEMPLATES.get_template(template).render(shown)


def standalone(report: ReportFigures) -> str:
    """The report as one file to send around. Its own policy holds it to running and loading nothing."""
    style = "".join((STATIC / name).read_text("utf-8") for name in ("base.css", "report.css"))
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return render("standalone.html", report=report, style=style, style_hash=style_hash, now=time.time())


def link(path: str, /, **query: Any) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".removesuffix("?")


def _duration(seconds: float) -> str:
    for unit, length in _UNITS.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return f"{_duration(seconds)} ago" if seconds >= 120 else "just now"


def _argument(word: str) -> str:
    return f"{'-- ' if word.startswith('-') else ''}{shlex.quote(word)}"


_TEMPLATES = Environment(
    loader=PackageLoader("redraft.dashboard"),
    autoescape=True,
    finalize=visible_text.plain,
    undefined=StrictUndefined,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "link": link,
    "FLEET": FLEET,
    "MAX_NOTE_CHARS": MAX_NOTE_CHARS,
    "PAGE": PAGE,
    "assets": {file.name: f"/static/{file.name}?{digest(file.read_bytes())[:8]}" for file in STATIC.iterdir()},
}
_TEMPLATES.filters |= {
    "ago": _ago,
    "argument": _argument,
    "attempt_name": attempt_name,
    "dollars": dollars,
    "duration": _duration,
    "exact": visible_text.exact,
    "excerpt": lambda text: shorten(text, timeline.MAX_CHARS),
    "label": lambda name, job_id: name or job_id[:SHORT_ID],
    "moment": lambda moment: f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC",
    "number": lambda count: f"{count:,}",
    "one_line": one_line,
    "patch": diffs.of_patch,
    "percent": lambda share: "n/a" if share is None else percent(share),
    "plural": plural,
    "words": lambda name: name.replace("_", " "),
}
