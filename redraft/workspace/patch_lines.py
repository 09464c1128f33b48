"""A patch's lines, told apart for people to read."""

import re
from collections.abc import Iterator
from itertools import takewhile

_KINDS = {"+": "added", "-": "removed"}
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


def read_patch(patch: str) -> Iterator[tuple[str, str]]:
    """Each line's kind and text. Only a hunk's length tells a file's header from lines that look like one."""
    lines, left = patch.replace("\r\n", "\n").removesuffix("\n").split("\n"), 0
    for at, line in enumerate(lines):
        if line.startswith("\\"):
            yield "hunk", line[2:]
        elif left > 0:
            kind = _KINDS.get(line[:1], "same")
            left -= 2 if kind == "same" else 1
            yield kind, line[1:]
        elif hunk := _HUNK.match(line):
            left = sum(int(length or 1) for length in hunk.groups())
            yield "hunk", line
        elif line == "+++ /dev/null":
            yield "file", f"{lines[at - 1][4:].removeprefix('a/').rstrip()} (deleted)"
        elif line.startswith("+++ "):
            yield "file", line[4:].removeprefix("b/").rstrip()
        elif line.startswith("diff --git ") and (remark := _remark(lines[at + 1 : at + 4])):
            yield "file", f"{line.rpartition(' b/')[2]} ({remark})"


def _remark(following: list[str]) -> str:
    """For a file that has a header and no lines to show."""
    header = list(takewhile(lambda line: not line.startswith("diff --git "), following))
    if any(line.startswith("--- ") for line in header):
        return ""
    if header and header[0].startswith("deleted"):
        return "deleted"
    return "not in UTF-8, so its change is not shown" if "GIT binary patch" in header else "no line has changed"
