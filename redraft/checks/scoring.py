"""From what a check found to its score."""

from collections.abc import Iterable
from typing import Any

from redraft.checks.trial import Report
from redraft.checks.values import walk
from redraft.schemas.signal import Finding


def tally(rulings: Iterable[Finding | None]) -> Report:
    """Of rules that each give a finding, or None where they hold."""
    listed = list(rulings)
    return Report([finding for finding in listed if finding], score=listed.count(None) / len(listed))


def weigh(findings: list[Finding], answer: Any) -> Report:
    """Where rules cannot be counted, an answer's values stand in for those that hold."""
    values = sum(not isinstance(value, dict | list) for _, value in walk(answer))
    return Report(findings, score=values / max(values + len(findings), 1))
