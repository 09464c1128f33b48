"""The `citations` check: each citation names one of the job's sources, and quotes words that appear in it."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from redraft.checks.context import CheckContext, CheckReport, score_rules
from redraft.checks.grounded.evidence import quotation_of
from redraft.checks.grounded.nearest_text import nearest_words
from redraft.checks.grounded.source_text import SourceText
from redraft.checks.judge.opinion import Ask, ModelName, consult
from redraft.checks.normal_form import TextSpan
from redraft.checks.options import Options
from redraft.checks.registry import check
from redraft.checks.values import Place, dotted, shown, walk
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace

_STRING = {"type": "string"}
_CITATION = {
    "type": "object",
    "properties": {"claim": _STRING, "source": _STRING, "quote": _STRING},
    "required": ["claim", "source", "quote"],
}
_SCHEMA = {
    "type": "object",
    "properties": {"answer": _STRING, "citations": {"type": "array", "items": _CITATION}},
    "required": ["answer", "citations"],
}
_RUBRIC = (
    "Each quotation in the answer does appear in the source that it names; a program has made sure of that. "
    "Approve only if each quotation, read in its source, supports the claim that it is given for, "
    "and if the answer states no fact that its citations leave unsupported."
)


class CitationsOptions(Options):
    needs_json = True
    needs_text = True

    judge: ModelName | None = None

    def prepared(self, job: Job, workspace: Workspace | None, base: Path) -> Self:
        if not job.sources:
            raise InputError("the citations check needs `sources`, or there is nothing to cite")
        return self

    def describe(self) -> str:
        return (
            "Every claim needs a citation: `source` is the name of one of the sources above, and `quote` is one "
            "unbroken passage of it, word for word. Unless another form is asked for, use this one: "
            '{"answer": "...", "citations": [{"claim": "...", "source": "...", "quote": "..."}]}'
        )

    def answer_schema(self) -> Any:
        return _SCHEMA

    def models(self) -> list[NamedModel]:
        return [self.judge] if self.judge else []


@check
def citations(context: CheckContext, options: CitationsOptions, ask: Ask) -> CheckReport:
    values = list(walk(exact_json.loads(context.answer.text)))
    if blank := [dotted(place) for place, value in values if _is_blank(place, value)]:
        return CheckReport([Finding(message="This says nothing. Write it out.", where=where) for where in blank])
    cited = [found for found in values if _is_citation(*found)]
    if not cited:
        return CheckReport(
            [Finding(message="The answer cites nothing. Give citations, each with a source and a quote.")]
        )
    sources = context.job.sources
    names = {source.url: name for name, source in sources.items() if source.url} | {name: name for name in sources}
    document = cache(lambda name: SourceText.of(sources[name]))

    def find(name: str, words: str) -> TextSpan | None:
        # "No, refunds are given" is not "No refunds are given".
        return next(document(name).find_words(words, same_punctuation=True), None)

    def problem(citation: Any) -> str | None:
        context.deadline.raise_if_abandoned()
        source, quote = (citation.get(key) if isinstance(citation, dict) else None for key in ("source", "quote"))
        if (name := names.get(str(source).strip())) is None:
            said = "It names no source" if source is None else f"There is no source {shown(source)}"
            return f"{said}. Cite only these: {', '.join(sources)}."
        if not isinstance(quote, str) or not re.search(r"\w", quote):
            return f"It quotes nothing. Give words from {name!r} as its `quote`."
        words = quote.strip().strip('"\u201c\u201d')
        if find(name, words):
            return None
        refusal = f"{shown(quote)} does not appear in {name!r}."
        for other in sources:
            if span := find(other, words):
                return f"{refusal} It is in {', '.join(filter(None, [repr(other), document(other).page(span)]))}."
        if span := nearest_words(document(name), words):
            return (
                f"{refusal} If it supports the claim, copy the nearest text whole: {quotation_of(document(name), span)}"
            )
        return f"{refusal} Quote exactly."

    problems = [(place, problem(citation)) for place, citation in cited]
    report = score_rules(
        Finding(message=message, where=dotted(place)) if message else None for place, message in problems
    )
    if not options.judge:
        return report
    # The judge is the check's second half, so an answer that reaches it ranks above one that does not.
    if report.findings:
        return replace(report, score=report.score / 2)
    return replace(consult(context, ask, options.judge, _RUBRIC, {}), score=0.5)


def _is_blank(place: Place, value: Any) -> bool:
    """As when the form's own dots are copied."""
    is_of_form = place == ("answer",) or place[-3::2] == ("citations", "claim")
    return is_of_form and isinstance(value, str | None) and not (value or "").strip(". …\n")


def _is_citation(place: Place, value: Any) -> bool:
    """Wherever it stands, so that a job's own schema may put citations beside its claims."""
    listed = place[-2:-1] == ("citations",) and isinstance(place[-1], int)
    return listed or (isinstance(value, dict) and ("quote" in value or "source" in value))
