"""The `nfe` check: a Brazilian invoice adds up, and its tax numbers and access key are valid."""

from decimal import Decimal
from typing import Any

from pydantic import Field, ValidationError

from redraft.checks.context import CheckContext, CheckReport, score_rules
from redraft.checks.options import Options
from redraft.checks.pydantic.pydantic_models import findings_of, schema_of
from redraft.checks.registry import check
from redraft.schemas import exact_json


class NfeOptions(Options):
    needs_json = True

    tolerance: Decimal = Field(default=Decimal("0.01"), ge=0, max_digits=50)

    def describe(self) -> str:
        return (
            "The invoice (NF-e) must add up by the official rules. Copy its figures as they stand, and leave out "
            f"those that it lacks. Never invent or change a figure to make a sum close. {super().describe()}"
        )

    def answer_schema(self) -> Any:
        from redraft.checks.nfe.invoice import Invoice

        return schema_of(Invoice)


@check
def nfe(context: CheckContext, options: NfeOptions) -> CheckReport:
    from redraft.checks.nfe import rules
    from redraft.checks.nfe.invoice import Invoice

    try:
        invoice = Invoice.model_validate(exact_json.loads(context.answer.text))
    except ValidationError as error:
        return CheckReport(findings_of(error))
    document = "\n".join(source.text or "" for source in context.job.sources.values())
    return score_rules(rules.findings_by_rule(invoice, options.tolerance, document))
