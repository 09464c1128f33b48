"""What a provider bills for a call, however it ended.

A provider counts a reply's tokens at its end. One that broke off before that is billed all the same, so it is charged
for what came, and what may have been generated unseen is its unknown cost.
"""

import math
import time
from collections.abc import Mapping
from decimal import Decimal

from redraft.models import prices
from redraft.models.base import ModelReply, Request
from redraft.schemas.result import Price, Usage
from redraft.schemas.step import BYTES_A_TOKEN, Prompt

BATCH_FACTOR = Decimal("0.5")

# For what a provider wraps around a prompt.
_OVERHEAD_TOKENS = 100
_TOOLS_OVERHEAD_TOKENS = 800
# A stream that brought output this recently is at most so many tokens behind its model.
_FLOWING_SECONDS = 1
_IN_FLIGHT_TOKENS = 200


def most_input_tokens(prompt: Prompt) -> int:
    """No token is shorter than a byte."""
    return prompt.size + _OVERHEAD_TOKENS + _TOOLS_OVERHEAD_TOKENS * bool(prompt.tools)


def worst_case(model: str, input_tokens: int, output_tokens: int, own: Mapping[str, Price]) -> Decimal | None:
    """Input may or may not be written to the cache."""
    plain = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    costs = [prices.cost(model, plain.model_copy(update={"cache_write_tokens": n}), own) for n in (0, input_tokens)]
    return None if None in costs else max(cost or Decimal(0) for cost in costs)


def charge(model: str, request: Request, reply: ModelReply, own: Mapping[str, Price]) -> None:
    """Fill in the reply's `cost_usd` and `unknown_usd`, and what its provider did not get to count."""
    if reply.billed:
        _charge_at_list_price(prices.dearer(model, reply.served_by, own), request, reply, own)
        reply.cost_usd = reply.cost_usd and reply.cost_usd * reply.price_factor
        reply.unknown_usd *= reply.price_factor
        # A gateway may have fallen back to a dearer model, or know a price that we do not.
        if reply.reported_usd > (reply.cost_usd or 0):
            reply.cost_usd = reply.reported_usd


def _charge_at_list_price(model: str, request: Request, reply: ModelReply, own: Mapping[str, Price]) -> None:
    usage, has_ended = reply.usage, reply.stop or reply.aborted
    if has_ended and (usage.input_tokens or usage.output_tokens):
        reply.cost_usd = prices.cost(model, usage, own)
        return

    most = _most(model, request, reply, own)
    # A server that cannot parse a reply sends an error in place of its end.
    if reply.stop not in (None, "malformed"):
        # A server that reports no usage has not therefore worked for free.
        reply.cost_usd = None
    elif reply.output_bytes or usage.input_tokens:
        seen = min(math.ceil(reply.output_bytes / BYTES_A_TOKEN), request.max_tokens)
        usage.input_tokens = usage.input_tokens or request.prompt.size // BYTES_A_TOKEN
        usage.output_tokens = max(usage.output_tokens, seen)
        reply.cost_usd = prices.cost(model, usage, own)
    reply.unknown_usd = max((most or 0) - (reply.cost_usd or Decimal(0)), Decimal(0))


def _most(model: str, request: Request, reply: ModelReply, own: Mapping[str, Price]) -> Decimal | None:
    output_tokens = request.max_tokens
    if not reply.hides_output and time.monotonic() - reply.output_at < _FLOWING_SECONDS:
        output_tokens = min(reply.output_bytes + _IN_FLIGHT_TOKENS, output_tokens)
    if reply.usage.input_tokens:
        return prices.cost(model, reply.usage.model_copy(update={"output_tokens": output_tokens}), own)
    return worst_case(model, most_input_tokens(request.prompt), output_tokens, own)
