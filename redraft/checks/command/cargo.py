"""The output of `cargo test`."""

import re
from collections.abc import Iterator

from redraft.checks.command.cases import Case, Outcome, RunnerReport
from redraft.workspace.files import Workspace

_BINARY = re.compile(r"^(?: +(?:Running (?:unittests )?(\S+) .*|Doc-tests .*)\n+)?running \d+ tests?$", re.MULTILINE)
# One with `harness = false` names no tests.
_FAILED_WHOLE = re.compile(
    r"^ +Running (?:unittests )?(\S+) .*\n"
    r"((?:(?! +Running | +Doc-tests |running \d+ tests?$).*\n)*?)error: test failed",
    re.MULTILINE,
)
# The list of failures names a test without its mode.
_TEST = re.compile(r"^test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (ignored)?", re.MULTILINE)
_SUMMARY = re.compile(r"^(?:failures:\n((?:    .+\n)+)\n)?test result: ", re.MULTILINE)
_PRINTED = re.compile(r"^---- (.+) stdout ----\n((?:(?!---- |failures:\n).*\n)*)", re.MULTILINE)
_HINT = re.compile(r"^note: run with `RUST_BACKTRACE.*\n", re.MULTILINE)
# A doctest is named for its line, which an edit above it changes.
_LINE = re.compile(r" ?\(line \d+\).*")


def with_report(command: list[str]) -> list[str] | None:
    """Cargo stops at the first binary that fails, and when it is quiet it names no test that passes."""
    if "test" not in command[1:3]:
        return None
    at = command.index("test") + 1
    rest = [word for word in command[at:] if word not in ("-q", "--quiet", "--no-fail-fast")]
    return [*(word for word in command[:at] if word not in ("-q", "--quiet")), "--no-fail-fast", *rest]


def read(output: str, workspace: Workspace) -> RunnerReport | None:
    _, *pieces = _BINARY.split(output)
    binaries = list(zip(pieces[::2], pieces[1::2], strict=True))
    finished = all(_SUMMARY.search(text) for _, text in binaries)
    cases = [case for file, text in binaries for case in _cases(file, text)]
    cases += [Case(file, "failed", text.strip(), file, is_group=True) for file, text in _FAILED_WHOLE.findall(output)]
    return RunnerReport(cases, finished) if cases or not finished else None


def filters_all_out(output: str) -> bool:
    return bool(re.search(r"; [1-9]\d* filtered out", output)) and not re.search(r"^running [1-9]", output, re.M)


def _cases(file: str | None, text: str) -> Iterator[Case]:
    if not (summary := _SUMMARY.search(text)):
        return
    failed, printed = {line.strip() for line in (summary[1] or "").splitlines()}, dict(_PRINTED.findall(text))
    # Tests run side by side, and end in any order.
    for name, ignored in sorted(_TEST.findall(text), key=lambda test: _with_numbers_aligned(test[0])):
        title = f"{file}::{name}" if file else _LINE.sub("", name)
        outcome: Outcome = "skipped" if ignored else "failed" if name in failed else "passed"
        yield Case(title, outcome, _HINT.sub("", printed.get(name, "")).strip(), file)


def _with_numbers_aligned(name: str) -> str:
    """An item's doctests are told apart by their order, so line 9 has to sort before line 10."""
    return re.sub(r"(?<=\(line )\d+", lambda number: number[0].zfill(9), name)
