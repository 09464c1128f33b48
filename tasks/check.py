"""Check: run a job's checks on an attempt, in order, until one fails."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from redraft.answers.errors import Unusable
from redraft.answers.reader import carried_over, changed_since
from redraft.checks import registry
from redraft.checks.context import CheckContext
from redraft.checks.judge.opinion import NoOpinion
from redraft.checks.verdicts import run_check, verdict_of_refusal
from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.disk import why_full
from redraft.schemas.errors import Blocked, Incomplete, Permanent
from redraft.schemas.history import CORRECTION, Answer, Attempt
from redraft.schemas.model_spec import NamedModel
from redraft.schemas.moves import Move, Queue, Run, Stage
from redraft.schemas.signal import Finding, Verdict
from redraft.schemas.step import Prompt
from redraft.tasks.faults import classify
from redraft.tasks.kinds import Kind
from redraft.tasks.model_call import ask
from redraft.tasks.work import Work

# Replies that a judge gets to give one that can be read. Each is paid for.
JUDGE_TRIES = 3


def check(work: Work, kind: Kind) -> Move:
    job, attempt = kind.to_check(work)
    work.step.attempt = attempt.number
    if (correction := work.history.correction) and attempt is correction.attempt and attempt.answer:
        work.step.answer, work.step.note = attempt.answer.text, correction.note
        if path := changed_since(attempt.answer, work.workspace):
            work.history.correction = None
            return Run(Stage.SUPERVISE, f"a person's answer is dropped, since {path} has changed")
    if attempt is work.history.saved and attempt.answer and changed_since(attempt.answer, work.workspace):
        work.history.outdated_attempts = work.history.earlier_attempts
    if attempt.answer and (attempt is work.history.saved or attempt.number == CORRECTION):
        try:
            attempt.answer = carried_over(attempt.answer, job, work.workspace)
        except Unusable as refusal:
            attempt.answer = attempt.answer if attempt.number == CORRECTION else None
            attempt.verdicts, attempt.checked = [verdict_of_refusal(refusal, "")], True
    if (
        attempt.answer
        and not attempt.checked
        and (move := _add_verdicts(replace(work, job=job), attempt, attempt.answer))
    ):
        return move
    attempt.checked = True
    work.step.signal = attempt.signal
    work.step.verdicts = [verdict.model_copy(update={"facts": {}}) for verdict in attempt.verdicts]
    return kind.take_verdicts(work, attempt)


def _add_verdicts(work: Work, attempt: Attempt, answer: Answer) -> Run | None:
    """Go as far as this step's queue and its one model call allow. The verdicts say where the next step goes on."""
    done = {verdict.position for verdict in attempt.verdicts}
    for position, spec in enumerate(work.job.check):
        if position not in done and _is_due(work, attempt, spec):
            queue = Queue.MODEL if registry.built_in_options(spec).has_judge else Queue.CHECK
            if queue != work.queue or work.step.model:
                return Run(Stage.CHECK, f"{spec.type} comes next, on the {queue} queue", queue)
            verdict = _verdict(work, answer, position, is_baseline=attempt is work.history.baseline)
            attempt.verdicts.append(verdict.model_copy(update={"position": position}))
            work.history.retries.forget_transients()
            work.history.retries.unreadable_in_a_row = 0
    return None


def _is_due(work: Work, attempt: Attempt, spec: CheckSpec) -> bool:
    # Tests run at the baseline even behind a failed check: attempts are held to the tests found there.
    lists_tests = attempt is work.history.baseline and registry.built_in_options(spec).lists_tests
    return spec.advisory or lists_tests or not attempt.failure


def _verdict(work: Work, answer: Answer, position: int, *, is_baseline: bool) -> Verdict:
    spec, baseline = work.job.check[position], work.history.baseline
    facts = next((v.facts for v in (baseline.verdicts if baseline else []) if v.position == position), {})
    try:
        context = CheckContext(
            work.job, answer, work.workspace, is_baseline, facts, spec.timeout, work.deadline, work.settings
        )
        verdict = _run(work, spec, context)
        if is_baseline:
            registry.built_in_options(spec).require_working_setup(context, verdict.findings)
        return verdict
    except Exception as error:
        if not spec.advisory or isinstance(error, Incomplete | Blocked) or why_full(error):
            raise
        # An advisory check decides nothing, not even by breaking.
        work.services.note_fault(fault := classify(error, work.step.stage), was_paid_for=False)
        finding = Finding(check=spec.type, message=f"The check could not run: {fault.message}")
        return Verdict(check=spec.type, advisory=True, score=0, findings=[finding])


def _run(work: Work, spec: CheckSpec, context: CheckContext) -> Verdict:
    # Users' checks may call anything. One that only advises is not worth waiting for.
    is_service = not (registry.find(spec.type).takes_context or spec.advisory)
    try:
        with work.services.calling(f"the check {spec.type!r}") if is_service else nullcontext():
            return run_check(spec, context, partial(_ask_judge, work, spec))
    except NoOpinion as error:
        work.history.retries.unreadable_in_a_row += 1
        if work.history.retries.unreadable_in_a_row < JUDGE_TRIES:
            raise Incomplete(f"the judge's reply could not be read, so it is asked again: {error}") from None
        raise Permanent(f"the judge's reply could not be read, {JUDGE_TRIES} times in a row: {error}") from None


def _ask_judge(work: Work, spec: CheckSpec, model: NamedModel, prompt: Prompt) -> str:
    reply = ask(work, prompt, judge=model, seconds=spec.timeout)
    if reply.stop == "malformed":
        raise Permanent("the judge's server could not parse its reply")
    if reply.stop != "done":
        raise Permanent(
            "the judge's reply was cut off at the highest token limit that it can have; see max_output_tokens"
        )
    return reply.text
