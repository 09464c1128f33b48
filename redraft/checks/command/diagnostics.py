"""What a failed command printed, as findings: errors first, and warnings only where they are all there is."""

import re
from collections.abc import Collection

from redraft.schemas.signal import Finding
from redraft.schemas.text import shorten

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PLACE = r"(?:\./)?(?P<path>[^\s:(][^:(\n]{0,300})"
_LOCATED = [
    re.compile(rf"^{_PLACE}:(?P<line>\d+)(?::\d+)?:? +(?P<message>\S.*)", re.MULTILINE),
    # As TypeScript writes it, and as ruff and rustc do. What rustc expected stands under its quotation.
    re.compile(rf"^{_PLACE}\((?P<line>\d+),\d+\): (?P<message>.+)", re.MULTILINE),
    re.compile(rf"^(?P<message>(?!error)\S.*)\n *--> {_PLACE}:(?P<line>\d+)", re.MULTILINE),
    re.compile(rf"^(?P<message>error.*\n *--> {_PLACE}:(?P<line>\d+).*(?:\n.+)*)", re.MULTILINE),
]
# Of rustc, up to the blank line; and of gcc and its like, with the lines that quote the code.
_WARNING = re.compile(
    r"^warning\b.*\n(?: *--> .*\n(?:.+\n)*)?|^\S.{0,300}?: (?:warning|note|In function)\b.*\n(?: +\d* *\|.*\n)*",
    re.MULTILINE,
)
# Lines that say nothing about the answer: the stack frames of runtimes and libraries, progress, and tests' durations.
_CHATTER = re.compile(
    r"^(?:.*\bnode:[\w/]+:\d+.*|[ #\u2139]*duration_ms:? [\d.e-]+| +(?:Compiling|Finished|Locking) \S+ .*"
    r"| +(?:at|\u276f) (?:.*/node_modules/.*:\d+\)?|\S+\.next \(<anonymous>\))"
    r"|(?:\[ERROR\] )?\t+at (?:org\.(?:junit|apache\.maven|codehaus\.plexus)|java\.base/).*"
    r"|Picked up JAVA_TOOL_OPTIONS: .*| +✓ .*|\[ *\d+%\] (?:Building|Built|Linking) .*)\n",
    re.MULTILINE,
)
_MAVEN_CHATTER = re.compile(
    r"^(?:\[INFO\].*|\[WARNING\](?!.*\.\w+:\[?\d).*"
    r"|\[ERROR\] (?:(?:-> )?\[Help|To see the full|Re-run Maven|For more information|Please refer to|$).*)\n",
    re.MULTILINE,
)
_OUTPUT_CHARS = 1_900


def without_colour(output: str) -> str:
    return _COLOUR.sub("", output)


def plain(output: str) -> str:
    """Only for what is shown: a line that names a test may look like chatter."""
    output = _CHATTER.sub("", without_colour(f"{output}\n"))
    return (_MAVEN_CHATTER.sub("", output) if "[INFO] BUILD FAILURE" in output else output).removesuffix("\n")


def gist(output: str) -> str:
    return shorten(without_warnings(output) or output.strip(), _OUTPUT_CHARS)


def without_warnings(output: str) -> str:
    return _WARNING.sub("", f"{output}\n").strip()


def located(output: str, paths: Collection[str]) -> list[Finding]:
    """A finding for each line that points into one of these files."""
    matches = sorted((match for pattern in _LOCATED for match in pattern.finditer(output)), key=re.Match.start)
    told = dict.fromkeys((f"{m['path']}:{m['line']}", m["message"].strip()) for m in matches if m["path"] in paths)
    return [Finding(where=where, message=message) for where, message in told]
