"""The report as one file to send around."""

import base64
import hashlib
import time

from redraft.dashboard import rendering
from redraft.report.figures import Report


def render(report: Report) -> str:
    """It has no script and loads nothing, and its own policy holds it to that."""
    style = "".join((rendering.STATIC / name).read_text("utf-8") for name in ("base.css", "report.css"))
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    return rendering.render("standalone.html", report=report, style=style, style_hash=style_hash, now=time.time())
