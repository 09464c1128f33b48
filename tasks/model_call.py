"""A step's one model call, and its record."""

from redraft.models import prices
from redraft.models.base import Reply, Request
from redraft.schemas.errors import Incomplete, Transient
from redraft.schemas.step import Prompt
from redraft.schemas.text import storable
from redraft.tasks.work import Work

CALL_SECONDS = 900
ROOM_GROWTH = 4


def ask(work: Work, prompt: Prompt) -> Reply:
    """Call the ladder's current model. A reply comes back cut off only when no more room can be had."""
    job, history, step = work.job, work.history, work.step
    step.model = job.model_for(len(history.attempts))
    step.prompt = prompt = Prompt(system=prompt.system, user=storable(prompt.user))
    model = work.models[step.model]
    room = min(model.reply_tokens * ROOM_GROWTH**history.cut_offs, job.max_output_tokens)
    seconds = min(CALL_SECONDS, max(job.timeout - history.working_seconds, 0.1)) if job.timeout else CALL_SECONDS

    work.deadline.allow(seconds)
    reply = Reply()
    try:
        model.complete(Request(prompt, room, seconds, step.stage, step.attempt, work.deadline), reply)
    finally:
        step.reply = reply.text = storable(reply.text)
        step.usage, step.served_by = reply.usage, reply.served_by
        if reply.usage.input_tokens or reply.usage.output_tokens:
            step.cost_usd = prices.cost(step.model, reply.usage)
        elif reply.text:
            # A server that reports no usage has not therefore worked for free.
            step.cost_usd = None

    if reply.stop is None:
        raise Transient(f"{step.model}'s reply broke off before its end")
    if reply.stop == "cut_off" and room < job.max_output_tokens:
        history.cut_offs += 1
        raise Incomplete(f"the reply was cut off at {room:,} tokens, so it is asked for again with more room")
    return reply
