"""The `grounded` check: what was extracted stands in the source, so no sum is closed with an invented figure."""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from redraft.checks import registry, spellings
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.checks.scoring import tally
from redraft.checks.trial import Report, Trial
from redraft.checks.values import Place, children, dotted, is_number, shown, walk
from redraft.checks.wording import Wording, fold
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.fields import OneOrMore
from redraft.schemas.job import Job
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace

_ABSENT = object()
# A tax number, a postcode or a key, which documents print with and without marks between its parts.
_CODE = re.compile(r"(?=(?:\D*\d){6})[a-z\d]{8,60}")
_MARK = r"(?:[\s/-]|\.(?=\w{3}))"
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]0?(\d\d?:\d\d)(?::00|(:\d\d))?(?:Z|[+-]\d\d:\d\d)?")


class GroundedOptions(Options):
    needs_json = True

    source: str | None = None
    fields: OneOrMore[str] = Field(default=["*"], min_length=1)

    @field_validator("fields")
    @classmethod
    def _require_paths(cls, paths: list[str]) -> list[str]:
        if broken := [path for path in paths if "" in _keys(path)]:
            raise ValueError(f"{broken[0]!r} is not a path such as total or items.*.amount")
        return paths

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        if not job.sources:
            raise InputError("the grounded check needs the document under the job's `sources`")
        if self.source is not None and self.source not in job.sources:
            raise InputError(f"check 'grounded': {unknown('source', self.source, job.sources)}")
        return self

    def describe(self) -> str:
        which = "Every value" if self.fields == ["*"] else f"The values of {', '.join(self.fields)}"
        return f"{which} must stand in {self.label}. Do not work one out or make one up."

    def reads(self) -> set[str]:
        return {key for path in self.fields for key in _keys(path) if key != "*" and not key.isdigit()}

    @property
    def label(self) -> str:
        return "the sources" if self.source is None else f"the source {self.source!r}"


@check
def grounded(trial: Trial, options: GroundedOptions) -> Report:
    answer = exact_json.loads(trial.answer.text)
    sources = [source for name, source in trial.job.sources.items() if options.source in (None, name)]
    document = _Document("\n|\n".join(source.text or "" for source in sources))
    values = {place: value for path in options.fields for place, value in _select(answer, _keys(path), ())}
    # Where a schema lists a field, it is for the schema to say whether it may be left out.
    declared = {name for spec in trial.job.check for name in registry.built_in_options(spec).declares()}

    rulings: list[Finding | None] = []
    for place, value in values.items():
        trial.deadline.raise_if_abandoned()
        if value is _ABSENT and place[-1] not in declared:
            message = f"This field is missing. Take it from {options.label}, or give null if it is not there."
            rulings.append(Finding(message=message, where=dotted(place)))
        elif is_number(value) or (isinstance(value, str) and value.strip()):
            message = f"{shown(value)} does not stand in {options.label}. Give only what is written there."
            finding = Finding(message=message, where=dotted(place), found=shown(value))
            rulings.append(None if document.holds(value) else finding)
    if not rulings:
        return Report([Finding(message=f"The answer has no value for {', '.join(options.fields)}.")])
    return tally(rulings)


def _keys(path: str) -> list[str]:
    return re.sub(r"\[(\*|\d+)\]", r".\1", path).lstrip(".").split(".")


def _select(value: Any, keys: list[str], place: Place) -> Iterator[tuple[Place, Any]]:
    """Everything at a path and below it."""
    if not keys:
        yield from walk(value, place)
        return
    matching = [(key, child) for key, child in children(value) if keys[0] in ("*", str(key))]
    for key, child in matching:
        yield from _select(child, keys[1:], (*place, key))
    if not matching and value is not None and not (keys[0] == "*" and isinstance(value, dict | list)):
        yield (*place, keys[0]), _ABSENT


class _Document:
    def __init__(self, text: str):
        self._text, self._folded, self._wording = text, fold(text), Wording(text)

    def holds(self, value: str | int | Decimal) -> bool:
        if not isinstance(value, str):
            return value in self._numbers or (isinstance(value, int) and self._holds_code(str(value)))
        if dates := spellings.as_dates(value):
            return bool(dates & self._dates)
        if (moment := _MOMENT.fullmatch(value)) and self.holds(moment[1]):
            return bool(re.search(rf"(?<![\d:])0?{moment[2]}{moment[3] or ''}", self._folded))
        # Leading zeros make it a code, which another number of zeros would change.
        if not re.match(r"0\d", value) and (numbers := spellings.as_numbers(value)):
            return bool(numbers & self._numbers) or (value.isdigit() and self._holds_code(value))
        return self._wording.holds(value) or self._holds_code(value)

    def _holds_code(self, value: str) -> bool:
        code = re.sub(_MARK, "", fold(value))
        if not _CODE.fullmatch(code):
            return False
        return bool(re.search(rf"(?<!\d){f'{_MARK}?'.join(code)}(?!\d)", self._folded))

    @cached_property
    def _numbers(self) -> set[Decimal]:
        return spellings.numbers_in(self._text)

    @cached_property
    def _dates(self) -> set[date]:
        return spellings.dates_in(self._text)
