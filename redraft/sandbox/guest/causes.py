"""Names the rule of the sandbox behind an error that would look like a fault in the code."""

from __future__ import annotations

import re

_SEARCHED_CHARS = 200_000

NO_TERMINAL = r"(?:open|fork)pty\(.*\n(?:[ ~^]+\n)?(?:E +)?PermissionError|OSError: out of pty devices"
CLOSED_PROC = r"Permission denied: b?'/(?:proc|dev/fd)\b"

_LIMITS = {
    r"^(?:E +)?[\w.]*MemoryError\b|can't start new thread$": (
        "The sandbox limits what a process reserves, threads' stacks included, according to the check's `memory_mb`."
    ),
    r"\[Errno 27\] File too large|Signals\.SIGXFSZ: |File size limit exceeded": (
        "The sandbox limits a file to {file_mb:,} MB."
    ),
}
_CONFINEMENT = {
    rf"^(?:E +)?psutil\.AccessDenied\b|{CLOSED_PROC}": (
        "The sandbox closes most of /proc. Listing `/proc` under the check's `readable` opens it, "
        "other processes' command lines included."
    ),
    NO_TERMINAL: "The sandbox has no terminals, so a test that opens one cannot pass in it.",
}


def known(file_bytes: int, *, confined: bool) -> dict[str, str]:
    """For each pattern of an error, its cause."""
    causes = {**_LIMITS, **(_CONFINEMENT if confined else {})}
    return {pattern: cause.format(file_mb=file_bytes >> 20) for pattern, cause in causes.items()}


def of(printed: str, causes: dict[str, str]) -> str:
    """Lines to add to a failure."""
    end = printed[-_SEARCHED_CHARS:]
    return "".join(f"\n{cause}" for pattern, cause in causes.items() if re.search(pattern, end, re.MULTILINE))
