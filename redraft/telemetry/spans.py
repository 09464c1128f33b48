"""A saved step as spans: its own, and if it ends its job, the job's and the attempts'.

A span's id comes from its key, so any worker can name a parent that another will send later.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from redraft.schemas.conversation import ToolCall
from redraft.schemas.history import attempt_name
from redraft.schemas.moves import End, Stage
from redraft.schemas.result import Status
from redraft.schemas.step import Prompt, Step
from redraft.schemas.text import shorten, storable
from redraft.store import results, traces
from redraft.store.claims import Claim, Outcome
from redraft.store.clock import ROUNDING_SECONDS
from redraft.store.database import Database
from redraft.store.traces import Timing

# For each text. A collector drops a whole request that is too large.
MAX_TEXT_CHARS = 20_000

Attributes = dict[str, Any]


@dataclass(frozen=True)
class SpanRecord:
    name: str
    key: str
    parent: str | None
    started_at: float
    ended_at: float
    # Those that are None are left out.
    attributes: Attributes
    calls_model: bool = False


def spans_of(db: Database, claim: Claim, outcome: Outcome, *, with_text: bool) -> Iterator[SpanRecord]:
    if not (step := outcome.step):
        return
    # A job that is retried gets another span, since its first has been sent.
    first = traces.first_step(db, claim.job_id, step.number)
    job_key = f"{claim.job_id} {first}"
    yield _step_span(claim, outcome, step, job_key, with_text=with_text)

    timings = traces.timings(db, claim.job_id, first, step.number) if isinstance(outcome.move, End) else []
    # If the claim was lost, the last step was not saved.
    if timings and abs(timings[-1].started_at - step.started_at) < ROUNDING_SECONDS:
        yield from _attempt_spans(claim, timings, job_key)
        parent = claim.parent_id and f"{claim.parent_id} {traces.first_step(db, claim.parent_id)}"
        attributes = _job(results.get(db, claim.job_id), with_text=with_text)
        yield SpanRecord("invoke_agent redraft", job_key, parent, *_extent(timings), attributes)


def _step_span(claim: Claim, outcome: Outcome, step: Step, job_key: str, *, with_text: bool) -> SpanRecord:
    attributes = {"redraft.job.id": claim.job_id, "redraft.decision": str(outcome.move), **_step(step)}
    name = str(step.stage)
    if step.model:
        attributes |= _chat(step) | (_messages(step, step.prompt) if with_text and step.prompt else {})
        name = f"chat {attributes['gen_ai.request.model']}"
    elif step.call:
        attributes |= _tool(step.call, claim.spec, with_text=with_text)
        name = f"execute_tool {attributes['gen_ai.tool.name']}"
    if with_text:
        attributes["redraft.why"] = _text(step.fault.message if step.fault else outcome.move.why) or None
        attributes["redraft.findings"] = step.signal and [_text(str(each)) for each in step.signal.findings]
    parent = job_key if step.stage == Stage.SUPERVISE else f"{job_key} attempt {step.attempt}"
    key, ended_at = f"{claim.token} {step.number}", step.started_at + step.seconds
    return SpanRecord(name, key, parent, step.started_at, ended_at, attributes, calls_model=bool(step.model))


def _attempt_spans(claim: Claim, timings: list[Timing], job_key: str) -> Iterator[SpanRecord]:
    by_attempt: dict[int, list[Timing]] = {}
    for timing in timings:
        if timing.stage != Stage.SUPERVISE:
            by_attempt.setdefault(timing.attempt, []).append(timing)
    for number, its_own in by_attempt.items():
        name, key = attempt_name(number), f"{job_key} attempt {number}"
        yield SpanRecord(
            name, key, job_key, *_extent(its_own), {"redraft.job.id": claim.job_id, "redraft.attempt": number}
        )


def _extent(timings: list[Timing]) -> tuple[float, float]:
    return timings[0].started_at, max(timing.started_at + timing.seconds for timing in timings)


def _job(stored: results.StoredJob, *, with_text: bool) -> Attributes:
    """Without usage, which a backend would add to that of the calls."""
    result = stored.result
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "redraft",
        "gen_ai.provider.name": str(stored.job.model[0]).partition(":")[0],
        "redraft.job.id": result.job_id,
        "redraft.job.name": result.id if with_text else None,
        "redraft.job.status": str(result.status),
        "redraft.job.reason": result.reason and str(result.reason),
        "redraft.job.attempts": result.attempts,
        "redraft.job.cost_usd": result.cost_usd,
        "redraft.batch": result.batch,
        "error.type": str(result.reason) if result.status == Status.FAILED else None,
    }


def _step(step: Step) -> Attributes:
    return {
        "redraft.stage": str(step.stage),
        "redraft.step": step.number,
        "redraft.attempt": step.attempt,
        "redraft.worker": step.worker,
        "redraft.signal.ok": step.signal and step.signal.ok,
        "redraft.signal.score": step.signal and step.signal.score,
        "error.type": step.fault.kind if step.fault and step.fault.kind != "incomplete" else None,
    }


def _chat(step: Step) -> Attributes:
    provider, _, model = (step.model or "").partition(":")
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "gen_ai.response.model": step.served_by and storable(step.served_by),
        "gen_ai.usage.input_tokens": step.usage.input_tokens,
        "gen_ai.usage.output_tokens": step.usage.output_tokens,
        "gen_ai.usage.cache_write.input_tokens": step.usage.cache_write_tokens,
        # Its former name, which dashboards may still go by.
        "gen_ai.usage.cache_creation.input_tokens": step.usage.cache_write_tokens,
        "gen_ai.usage.cache_read.input_tokens": step.usage.cache_read_tokens,
        "redraft.cost_usd": None if step.cost_usd is None else float(step.cost_usd),
    }


def _tool(call: ToolCall, spec: dict[str, Any], *, with_text: bool) -> Attributes:
    # A name that the model made up is the model's text.
    declared = [*spec.get("tools", []), *spec.get("agents", {}), *(step["tool"] for step in spec.get("plan", []))]
    is_known = call.name in declared or (call.result is not None and not call.failed)
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": _text(call.name) if is_known or with_text else "unknown",
        "gen_ai.tool.call.id": storable(call.id) or None,
        "gen_ai.tool.call.arguments": _text(call.arguments) if with_text else None,
        "gen_ai.tool.call.result": _text(call.result) if with_text and call.result else None,
        **({"error.type": "tool_error"} if call.failed else {}),
    }


def _messages(step: Step, prompt: Prompt) -> Attributes:
    said = [{"role": "user", "parts": _parts(prompt.user, [])}]
    for turn in prompt.turns:
        answers = [{"type": "tool_call_response", "id": c.id, "response": _text(c.result or "")} for c in turn.calls]
        said += [{"role": "assistant", "parts": _parts(turn.text, turn.calls)}, {"role": "tool", "parts": answers}]
    finish = "length" if step.cut_off else "error" if step.fault else "tool_call" if step.calls else "stop"
    reply = {"role": "assistant", "parts": _parts(step.reply or "", step.calls), "finish_reason": finish}
    messages = {
        "gen_ai.system_instructions": _parts(prompt.system, []),
        "gen_ai.input.messages": said,
        "gen_ai.output.messages": [reply],
    }
    # Escapes would treble the size of Russian or Greek, and hide it from a search.
    return {name: storable(json.dumps(value, ensure_ascii=False)) for name, value in messages.items()}


def _parts(text: str, calls: list[ToolCall]) -> list[dict[str, str]]:
    asked = [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": _text(c.arguments)} for c in calls]
    return [{"type": "text", "content": _text(text)}, *asked] if text else asked


def _text(text: str) -> str:
    return storable(shorten(text, MAX_TEXT_CHARS))
