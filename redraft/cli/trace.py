"""A job's trace, as `show` prints it; and in brief, as `fix` does."""

from collections.abc import Iterator

from rich.text import Text

from redraft.agents.tools import KEEP_NOTE
from redraft.cli.summary import how_to_answer, outcome, unknown_cost
from redraft.cli.terminal import STYLES, label, plain
from redraft.report.lineage import origins
from redraft.schemas.history import attempt_name
from redraft.schemas.moves import Stage
from redraft.schemas.signal import Finding, Verdict
from redraft.schemas.step import Step
from redraft.schemas.text import dollars, one_line, plural, shorten
from redraft.store.results import SHORT_ID, StoredJob
from redraft.tasks.policy import GOES_ON
from redraft.workspace.patch import answer_diff
from redraft.workspace.patch_lines import read_patch

_DIFF_STYLES = {"+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}
_FINDINGS_IN_BRIEF = 3
_FAULTS = {"transient": "transient error", "account": "account error", "job": "error", "incomplete": "again"}


def render(stored: StoredJob, steps: list[Step], *, full: bool) -> Iterator[Text]:
    result = stored.result
    yield Text.assemble(plain(label(result), "bold"), plain(f"  job {result.job_id}, batch {result.batch}", "dim"))
    yield from _indented(stored.job.task if full else shorten(stored.job.task, 600))
    for name, reading in stored.history.inputs.readings.items():
        source = stored.job.sources[name]
        yield from _indented(f"Source {name}: {source.name or source.url or 'a file'}, {reading.summary}", "dim")

    if result.attempts and not (steps and steps[0].number == 1):
        yield Text(f"\n{'The start of its' if steps else 'Its'} trace has been pruned.", "dim")
    made_from = origins(stored.history.baseline, steps)
    attempt = None
    for step in steps:
        # The supervisor's first word comes before any attempt, and needs no heading.
        if step.attempt != attempt and step.stage != Stage.SUPERVISE:
            attempt = step.attempt
            yield Text(f"\n{attempt_name(attempt).capitalize()}", "bold")
        # Between an agent's steps, the supervisor has nothing to say as a rule.
        is_routine = step.why == GOES_ON or (attempt is None and step.decision in (Stage.ACT, Stage.CHECK))
        if not is_routine:
            yield from _render_step(step, full=full)
        if step.answer is not None:
            origin, before = made_from.get(step.number, (0, ""))
            if 0 < origin < step.attempt - 1:
                yield from _indented(f"From attempt {origin}, the best so far.", "dim")
            yield from _answer(step.change or step.answer, before, is_patch=stored.job.answer == "edits")

    status = f"{result.status} ({result.reason})" if result.reason else result.status
    yield Text.assemble("\n", (status, f"bold {STYLES.get(result.status, '')}"), " ", plain(outcome(result)))
    if result.approval:
        yield from (plain(line, "magenta") for line in how_to_answer(result)[1:])
    usage = result.usage
    yield Text(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out; cost {dollars(result.cost_usd)}", "dim")
    if result.unknown_usd:
        yield Text(unknown_cost(result.unknown_usd), "dim")
    best = None if result.corrected else stored.history.best
    # A text that was repaired has so far been shown only as changes.
    if best and best.answer and best.number > 1 and stored.job.answer != "edits":
        yield Text(f"\nThe answer (attempt {best.number})", "bold")
        yield from _indented(best.answer.text)


def render_briefly(step: Step, job: str | None) -> Iterator[Text]:
    """A step as it happens. `job` is for where several run at once."""
    if step.stage == Stage.SUPERVISE:
        return
    where = attempt_name(step.attempt).capitalize()
    heading = plain(f"{job + ': ' if job else ''}{where:<11}", "bold")
    yield Text.assemble(heading, (f"{step.stage:<9}", "bold blue"), _headline(step))
    if fault := step.fault:
        yield from _indented(f"{_FAULTS[fault.kind]}: {fault.message}", "yellow")
    if reflection := step.reflection:
        yield from _indented(f"Diagnosis: {one_line(reflection.diagnosis, 300)}")
    if step.answer:
        yield from _indented(_size_of(step.answer), "dim")
    yield from gists(step.signal.findings if step.signal else step.left_out)
    yield from _indented("\n".join(step.signal.notes if step.signal else []), "yellow")


def gists(findings: list[Finding]) -> Iterator[Text]:
    for finding in findings[:_FINDINGS_IN_BRIEF]:
        yield from _indented(one_line(finding.gist, 200))
    if len(findings) > _FINDINGS_IN_BRIEF:
        yield from _indented("and more", "dim")


def _size_of(patch: str) -> str:
    lines = list(read_patch(patch))
    files = [text for kind, text in lines if kind == "file"]
    added, removed = (sum(kind == wanted for kind, _ in lines) for wanted in ("added", "removed"))
    return f"+{added} -{removed} {one_line(', '.join(files), 200)}"


def diff_lines(diff: str, indent: str = "") -> Iterator[Text]:
    for line in diff.rstrip("\n").split("\n"):
        style = next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "")
        yield plain(indent + line.removesuffix("\r"), style)


def _render_step(step: Step, *, full: bool) -> Iterator[Text]:
    yield Text.assemble((f"  {step.stage:<10}", "bold blue"), _headline(step))
    if full and step.prompt:
        told = [call.result or "" for turn in step.prompt.turns for call in turn.calls]
        prompt = "\n\n".join([step.prompt.user, *told])
        for title, text in (("system", step.prompt.system), ("prompt", prompt), ("reply", step.reply)):
            yield Text(f"    {title}:", "bold")
            yield from _indented(text or "", "dim")
    for one in step.prompt.attachments if step.prompt else []:
        yield from _indented(f"Attached: {one.name}, {plural(one.pages, 'page')}", "dim")
    yield from _render_calls(step, full=full)
    if fault := step.fault:
        yield from _indented(f"{_FAULTS[fault.kind]}: {fault.message}", "yellow")
    if reflection := step.reflection:
        yield from _indented(f"Diagnosis: {reflection.diagnosis}")
        yield from _indented(f"Plan: {reflection.plan}" if reflection.plan else "")
    yield from _indented(step.note and f"Note: {step.note}", "magenta")
    for finding in step.left_out:
        yield from _indented(f"[{finding.check}] {finding}", "yellow")
    yield from render_verdicts(step.verdicts)


def render_verdicts(verdicts: list[Verdict]) -> Iterator[Text]:
    for verdict in verdicts:
        scores = ", ".join(f"{name} {score:g}" for name, score in verdict.scores.items())
        yield from _indented(scores and f"[{verdict.check}] scores: {scores}", "dim")
        for finding in verdict.findings:
            yield from _indented(f"[{verdict.check}{', advisory' * verdict.advisory}] {finding}")
        yield from _indented("\n".join(f"[{verdict.check}] {note}" for note in verdict.notes), "yellow")


def _render_calls(step: Step, *, full: bool) -> Iterator[Text]:
    limit = 100_000 if full else 400
    if (consent := step.consent) and consent.state != "asked":
        yield from _indented(f"{consent.state.capitalize()}. {consent.note}", "magenta")
    if step.model and step.calls and not full:
        # Each call gets a step of its own, but for a note.
        notes = [f"Note: {call.sendable_arguments.get('text')}" for call in step.calls if call.name == KEEP_NOTE]
        asked = f"Asks for {', '.join(call.name for call in step.calls)}."
        yield from _indented("\n".join([shorten(step.reply or "", limit), asked, *notes]).strip(), "dim")
        return
    for call in [step.call] if step.call else step.calls:
        child = f" (job {call.child[:SHORT_ID]})" if call.child else ""
        yield from _indented(f"{call.name} {shorten(call.arguments, limit)}{child}", "cyan")
        if call.result not in (None, step.answer):
            yield from _indented(f"-> {shorten(call.result or '', limit)}", "red" if call.failed else "")


def _headline(step: Step) -> Text:
    took = f"{step.seconds:.1f} s"
    verdict = Text()
    if step.signal:
        verdict = Text("passed", "green") if step.signal.ok else Text(f"failed, score {step.signal.score:.2f}", "red")
    if step.model:
        _, _, name = step.model.partition(":")
        served = f" (answered by {step.served_by})" if step.served_by and not step.served_by.startswith(name) else ""
        tokens = f"{step.usage.input_tokens:,} tokens in, {step.usage.output_tokens:,} out"
        cost = "" if step.cost_usd is None else f", {dollars(step.cost_usd)}"
        cost += f", and up to {dollars(step.unknown_usd)} unknown" if step.unknown_usd else ""
        return Text(", ").join(filter(None, [verdict, plain(f"{step.model}{served}: {tokens}{cost}, {took}", "dim")]))
    if step.signal:
        isolations = {f", isolation: {one.isolation}" for one in step.verdicts if one.isolation}
        return Text.assemble(verdict, plain(f", {took}{''.join(sorted(isolations))}", "dim"))
    if step.call or step.verdicts:
        return plain(", ".join(filter(None, [step.why, took])), "dim")
    return plain(f"{step.decision}: {step.why}" if step.why else took, "dim")


def _answer(answer: str, previous: str, *, is_patch: bool) -> Iterator[Text]:
    """Each is shown as its change from the one that it was made from."""
    if answer == previous:
        yield from _indented("(no change)", "dim")
    elif is_patch or previous:
        yield from diff_lines(answer if is_patch else answer_diff(previous, answer), "    ")
    else:
        yield from _indented(answer)


def _indented(text: str, style: str = "") -> Iterator[Text]:
    for line in text.replace("\r\n", "\n").rstrip().split("\n") if text else []:
        yield plain(f"    {line}", style)
