"""The `rule` check: conditions on the answer and its row, in exact decimals."""

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, field_validator

from redraft.checks.context import CheckContext, CheckReport
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError, unknown
from redraft.schemas.exact_json import exact
from redraft.schemas.fields import OneOrMore
from redraft.schemas.job import Job
from redraft.workspace.files import Workspace

if TYPE_CHECKING:
    from redraft.checks.rule.expressions import Expression


class RuleOptions(Options):
    needs_json = True

    expr: OneOrMore[str] = Field(min_length=1)
    tolerance: Decimal = Field(default=Decimal(0), ge=0, max_digits=50)

    @field_validator("expr")
    @classmethod
    def _require_expressions(cls, texts: list[str]) -> list[str]:
        _parse(texts)
        return texts

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        if missing := {column for rule in _parse(self.expr) for column in rule.columns} - job.row.keys():
            raise InputError(f"check 'rule': {unknown('column', min(missing), job.row)}")
        return self

    def describe(self) -> str:
        allowing = f", give or take {self.tolerance:f}" if self.tolerance else ""
        return f"This must hold{allowing}: {'; '.join(f'`{text.strip()}`' for text in self.expr)}"

    def reads(self) -> set[str]:
        return {field for rule in _parse(self.expr) for field in rule.fields}


@check
def rule(context: CheckContext, options: RuleOptions) -> CheckReport:
    answer, row = exact_json.loads(context.answer.text), exact(context.job.row)
    by_condition = [
        findings
        for parsed in _parse(options.expr)
        for findings in parsed.findings_by_condition(answer, row, options.tolerance)
    ]
    return CheckReport(
        [finding for findings in by_condition for finding in findings],
        score=by_condition.count([]) / len(by_condition),
    )


def _parse(texts: list[str]) -> list["Expression"]:
    from redraft.checks.rule.expressions import parse

    return list(map(parse, texts))
