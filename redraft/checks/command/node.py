"""The output of `node --test`: TAP until Node 22, and since then the `spec` reporter's."""

import re
import textwrap
from collections.abc import Collection, Iterator
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from redraft.checks.command.cases import Case, Outcome, RunnerReport
from redraft.workspace.files import Workspace

_TAP = re.compile(
    r"^(?P<indent> *)(?:# Subtest: (?P<opened>.*)"
    r"|(?P<mark>ok|not ok) \d+ - (?P<name>.*?)(?P<skip> # (?:SKIP|TODO).*)?(?P<text>\n +---\n(?:.*\n)*? +\.\.\.)?)$",
    re.MULTILINE,
)
_SPEC = re.compile(
    r"^(?P<indent> *)(?:▶ (?P<opened>(?!.* \([\d.]+ms\)$).*)"
    r"|(?P<mark>[✔✖﹣▶⚠]) (?P<name>.*?)(?: \([\d.]+ms\))?(?P<skip>(?<=ms\)) # .*| # (?:SKIP|TODO))?(?P<text>))$",
    re.MULTILINE,
)
_SPEC_FAILURE = re.compile(r"^test at (.*):\d+:\d+\n✖ (.*?)(?: \([\d.]+ms\))?\n((?:(?:  .*)?\n)*)", re.MULTILINE)
_SPEC_SUMMARY = re.compile(r"^\u2139 tests \d+\n\u2139 suites ", re.MULTILINE)
# It follows a run's summary, and names that run's failures once more.
_SPEC_RECAP = re.compile(r"^✖ failing tests:\n(?:test at .*\n[✖⚠] .*\n|(?:  .*)?\n)*", re.MULTILINE)
_UNTIMED = re.compile(r"^[✖⚠] (?!.*\dms\))(.*)\n", re.MULTILINE)
# pnpm and its like begin each line with its package, and mix the lines of those that run at once.
_PREFIXED = re.compile(r"^([^\s#]\S*(?: \S+)??): (.*)", re.MULTILINE)
_SUITES = re.compile(r"[#\u2139] suites \d+")
_LOCATION = re.compile(r"location: '(.*):\d+:\d+'")
_FILLER = re.compile(r"^ *(?:---|\.\.\.|(?:location|failureType|type|code|name|operator): .*)$\n?", re.MULTILINE)


class _TestLine(NamedTuple):
    """One that tells of a test's end, within suites that are still open."""

    suites: list[str]
    name: str
    outcome: Outcome
    text: str


def with_report(command: list[str]) -> list[str] | None:
    """The `dot` reporter names no test that passes, and only two of the others can be read."""
    if "--test" not in command:
        return None
    line = re.sub(r"(?<=\0--test-reporter[=\0])dot(?![^\0])", "spec", "\0".join(command))
    reporters = re.findall(r"\0--test-reporter[=\0]([^\0]*)", line)
    return line.split("\0") if not reporters or {"spec", "tap"}.intersection(reporters) else None


def read(output: str, workspace: Workspace) -> RunnerReport | None:
    """Of every run, since `npm test --workspaces` makes one for each package."""
    output = "\n".join([output, *(of_packages := _unprefixed(output))])
    is_tap = re.search(r"^TAP version \d+\n(?s:.*)^# tests \d+\n# suites ", output, re.MULTILINE)
    cases = [_case(line, {}) for line in _lines(_TAP, output)] if is_tap else []
    pieces = _SPEC_SUMMARY.split(output + "\n")
    for run, after in pairwise(pieces):
        details = {name: (file, text) for file, name, text in _SPEC_FAILURE.findall(after)}
        cases += [_case(line, details) for line in _lines(_SPEC, _of_the_tests(run, details))]
    return RunnerReport(cases, is_prefixed=bool(of_packages)) if is_tap or pieces[1:] else None


def filters_all_out(output: str) -> bool:
    return "test name does not match pattern" in output and not re.search(r"^[#\u2139] pass [1-9]", output, re.M)


def _unprefixed(output: str) -> list[str]:
    """The lines of each package in turn, if Node has summed up a run there."""
    lines = _PREFIXED.findall(output)
    packages = {package for package, line in lines if _SUITES.fullmatch(line)}
    return [line for _, line in sorted((one for one in lines if one[0] in packages), key=itemgetter(0))]


def _of_the_tests(run: str, failed: Collection[str]) -> str:
    """Without the last run's recap, or a linter's lines that have a failure's mark but no duration."""
    return _UNTIMED.sub(lambda line: line[0] * (line[1] in failed), _SPEC_RECAP.sub("", run))


def _lines(pattern: re.Pattern[str], output: str) -> Iterator[_TestLine]:
    """Not those of suites, unless one fails or is skipped though none of its tests is."""
    opened: dict[int, str] = {}
    # By depth, the outcomes since the last suite that ended above it.
    seen: dict[int, set[Outcome]] = {}
    for match in pattern.finditer(output):
        depth = len(match["indent"])
        if match["opened"] is not None:
            opened[depth] = _unescaped(match["opened"])
            continue
        is_skipped, is_failed = match["skip"] or match["mark"] == "﹣", match["mark"] in ("not ok", "✖")
        outcome: Outcome = "skipped" if is_skipped else "failed" if is_failed else "passed"
        within = {one for deeper in list(seen) if deeper > depth for one in seen.pop(deeper)}
        seen.setdefault(depth, set()).add(outcome)
        opened = {above: name for above, name in opened.items() if above < depth}
        if not within or outcome not in {"passed", *within}:
            yield _TestLine(list(opened.values()), _unescaped(match["name"]), outcome, match["text"] or "")


def _case(line: _TestLine, details: dict[str, tuple[str, str]]) -> Case:
    name = " > ".join([*line.suites, line.name])
    location = _LOCATION.search(line.text)
    file, text = details.get(line.name, (location and location[1], line.text))
    return Case(name, line.outcome, textwrap.dedent(_FILLER.sub("", text)).strip(), file)


def _unescaped(name: str) -> str:
    return re.sub(r"\\([#\\])", r"\1", name)
