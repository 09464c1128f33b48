"""The `schema` check: the answer is valid by a JSON Schema."""

import logging
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from redraft.checks import registry
from redraft.checks.context import CheckContext, CheckReport, score_findings
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.checks.schema import mistakes
from redraft.formats.text import locate, read_text
from redraft.formats.yaml import YAML, read_yaml
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job
from redraft.workspace.files import Workspace

log = logging.getLogger("redraft")

MAX_SCHEMA_BYTES = 2**20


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
        try:
            schema = _load(base, self.given) if isinstance(self.given, str) else self.given
            _require_sound(exact_json.dumps(schema))
        except ValueError as error:
            raise InputError(f"check 'schema': {f'{self.given}: ' * isinstance(self.given, str)}{error}") from None
        return self.model_copy(update={"given": schema}) if isinstance(self.given, str) else self

    def files(self) -> list[str]:
        return [self.given] if isinstance(self.given, str) else []

    def answer_schema(self) -> Any:
        return mistakes.with_nulls(self.given)


@check
def schema(context: CheckContext, options: SchemaOptions) -> CheckReport:
    from redraft.checks.schema import validator

    answer = exact_json.loads(context.answer.text)
    findings = validator.findings(validator.compiled(exact_json.dumps(options.given)), answer, context.timeout)
    return score_findings(findings, answer)


@lru_cache(maxsize=64)
def _require_sound(schema_json: str) -> None:
    from redraft.checks.schema import validator

    schema, compiled = exact_json.loads(schema_json), validator.compiled(schema_json)
    mistakes.require_assertion(schema, compiled.VALIDATORS.keys())
    keywords = compiled.VALIDATORS.keys() | validator.compiled("{}").VALIDATORS.keys()
    mistakes.require_no_stray_field(schema, keywords)
    for key, keyword in mistakes.misspellings(validator.applicable_parts(compiled.schema, compiled), keywords):
        _warn_of_misspelling(key, keyword)


@lru_cache(maxsize=64)
def _warn_of_misspelling(key: str, keyword: str) -> None:
    """Once. It is no error, since such a schema is valid."""
    log.warning("A schema has %r, which is no keyword and checks nothing; did you mean %r?", key, keyword)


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
    if file.suffix.lower() in YAML:
        return next((record.fields for record in read_yaml(file, None)), None)
    text = read_text(file)
    try:
        schema = exact_json.loads(text, floats=True)
    except ValueError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    exact_json.check_depth(schema)
    return schema
