"""The `schema` check: the answer is valid by a JSON Schema."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from redraft.checks import registry
from redraft.checks.context import CheckContext, CheckReport, score_findings
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.formats.text import locate, read_text
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job
from redraft.workspace.files import Workspace

MAX_SCHEMA_BYTES = 2**20

# Those that take an object, and test nothing by themselves.
_PASSIVE_KEYWORDS = ("$defs", "definitions", "$vocabulary", "default", "contentSchema", "then", "else")


class SchemaOptions(Options):
    needs_json = True

    # Pydantic has a `schema` of its own.
    given: Any = Field(alias="schema")

    @field_validator("given")
    @classmethod
    def _require_schema_or_path(cls, given: Any) -> Any:
        if not isinstance(given, dict | bool | str):
            raise ValueError("must be a JSON Schema, or the path of a file that holds one")
        return given

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        from redraft.checks.schema import validator

        try:
            schema = _load(base, self.given) if isinstance(self.given, str) else self.given
            _require_keyword(schema, validator.compiled(exact_json.dumps(schema)).VALIDATORS)
        except ValueError as error:
            raise InputError(f"check 'schema': {f'{self.given}: ' * isinstance(self.given, str)}{error}") from None
        return self.model_copy(update={"given": schema}) if isinstance(self.given, str) else self

    def files(self) -> list[str]:
        return [self.given] if isinstance(self.given, str) else []

    def answer_schema(self) -> Any:
        return self.given


@check
def schema(context: CheckContext, options: SchemaOptions) -> CheckReport:
    from redraft.checks.schema import validator

    answer = exact_json.loads(context.answer.text)
    findings = validator.findings(validator.compiled(exact_json.dumps(options.given)), answer, context.timeout)
    return score_findings(findings, answer)


def _require_keyword(schema: Any, keywords: Collection[str]) -> None:
    """JSON Schema passes over keys that it does not know, such as fields that were meant to be `properties`."""
    if isinstance(schema, dict) and not schema.keys() & keywords:
        for key, value in schema.items():
            if isinstance(value, dict) and key not in _PASSIVE_KEYWORDS:
                raise ValueError(
                    f"{key!r} is no keyword, so any answer would pass; "
                    "give the schema itself, with its fields under `properties`"
                )


def _load(base: Path, path: str) -> Any:
    file = locate(base, path)
    try:
        status = file.stat()
        if not file.is_file() or status.st_size > MAX_SCHEMA_BYTES:
            raise ValueError(f"must be a file of at most {MAX_SCHEMA_BYTES >> 20} MB")
        return _read(file, status.st_mtime_ns, status.st_size)
    except OSError as error:
        hint = f"; for the Pydantic model, write {{type: {path}}}" if path in registry.names() else ""
        raise ValueError(f"{error.strerror}{hint}") from None


@lru_cache(maxsize=64)
def _read(file: Path, *_version: int) -> Any:
    """Once for all the rows of a template."""
    text = read_text(file)
    try:
        schema = exact_json.loads(text, floats=True)
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    exact_json.check_depth(schema)
    return schema
