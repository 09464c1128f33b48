"""A Pydantic model as a check."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PydanticUserError, ValidationError

from redraft.answers.errors import Unusable
from redraft.answers.json_reply import find_json
from redraft.checks.context import CheckReport, score_findings
from redraft.checks.custom.users_code import finding_of
from redraft.checks.options import Options
from redraft.checks.pydantic.instances import has_unrun_validator, validate_rest
from redraft.checks.pydantic.json_validation import SLIPS, instance_of
from redraft.checks.pydantic.model_schemas import LenientGenerator, json_schema
from redraft.checks.values import dotted, shown
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, Permanent, unknown
from redraft.schemas.exact_json import exact
from redraft.schemas.job import Job
from redraft.schemas.reading import needs_ocr
from redraft.schemas.signal import Finding
from redraft.schemas.source import Source
from redraft.workspace.files import Workspace


def options_for(model: type[BaseModel]) -> type[Options]:
    class ModelOptions(Options):
        needs_json = True

        def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
            if model.model_rebuild(raise_errors=False) is False:
                raise InputError(f"{model.__name__} names an undefined type; define it, and call model_rebuild()")
            return self

        def answer_schema(self) -> Any:
            return schema_of(model)

    return ModelOptions


@cache
def schema_of(model: type[BaseModel]) -> dict[str, Any] | None:
    try:
        return json_schema(model, LenientGenerator)
    except PydanticUserError:
        return None


def validate(model: type[BaseModel], text: str, job: Job | None = None) -> CheckReport:
    try:
        # Whoever submits to a fleet may lack the model, and then cannot know that the answer is JSON.
        text = find_json(text)
    except Unusable as refusal:
        return CheckReport(refusal.findings)
    answer = exact_json.loads(text)
    try:
        made: object = instance_of(model, text, context := context_of(job) if job else None)
        validate_rest(made, context)
    except ValidationError as error:
        return score_findings(findings_of(error), answer)
    except SLIPS as error:
        return score_findings([finding_of(error)], answer)
    if isinstance(made, str) or made is False or has_unrun_validator(made):
        raise Permanent(
            f"a validator of {model.__name__} returns text or False, yields or is async, "
            "and Pydantic takes that for a pass; make it a plain function that raises ValueError"
        )
    return CheckReport([])


def context_of(job: Job) -> dict[str, Any]:
    """What validators find in `info.context`."""
    return {"sources": _Texts(job.sources), "row": exact(job.row)}


@cache
def takes_context(model: type[BaseModel]) -> bool:
    """Whether any of its validators has the argument `info`."""
    return "'type': 'with-info'" in repr(model.__pydantic_core_schema__)


@dataclass(frozen=True, eq=False)
class _Texts(Mapping[str, str]):
    """A scan that nothing has read must not look like a page on which the answer is missing."""

    _sources: dict[str, Source]

    def __getitem__(self, name: str) -> str:
        if name not in self._sources:
            raise Permanent(f"a validator reads an {unknown('source', name, self._sources)}")
        source = self._sources[name]
        if source.reading and (pages := source.reading.unread()):
            raise Permanent(needs_ocr("a validator", name, pages))
        return source.text or ""

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._sources else default

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def findings_of(error: ValidationError) -> list[Finding]:
    return [
        Finding(
            message=item["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, "),
            where=dotted(item["loc"]),
            found=shown(item["input"]) if isinstance(item["input"], str | int | float | Decimal) else None,
        )
        for item in error.errors()
    ]
