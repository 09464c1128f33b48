"""Fitting a call under its job's and its batch's caps."""

import math
import random
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from redraft.models import charges, prices
from redraft.models.base import Provider, Request
from redraft.schemas.errors import Blocked, OverBudget, RetryLater
from redraft.schemas.text import dollars
from redraft.settings import Settings
from redraft.store.budgets import Ledger

# Near a cap a reply's token limit is lowered, down to this.
MIN_REPLY_TOKENS = 500


class CapReserved(Exception):
    """Calls in a batch API hold the rest of a cap, and may do so for hours."""


class Allowance(NamedTuple):
    max_tokens: int
    usd: Decimal
    # Set when what has been spent has lowered the limit: what to raise if that is too little.
    cap_error: Exception | None


@dataclass(frozen=True)
class Caps:
    settings: Settings
    model: Provider
    request: Request
    job_cap: Decimal | None
    price_factor: Decimal

    def allow(self, job: Ledger, batch: Ledger) -> Allowance:
        """The highest token limit that they allow. Raises if there is none, or none yet."""
        request, cap_error, thinking = self.request, None, self.model.thinking_tokens
        tokens = wanted = request.max_tokens
        caps = [("job's max_usd", self.job_cap, job), ("batch's budget", batch.cap, batch)]
        floor, ceiling = self._worst_case(0), self._worst_case(wanted)
        for name, cap, ledger in caps:
            used = ledger.spent + ledger.unknown
            if cap is not None and used + self._worst_case(tokens) > cap:
                at_cap = partial(_at_cap, f"the {name} of {dollars(cap)}", ledger, is_batch=ledger is batch)
                tokens = math.floor((cap - used - floor) / (ceiling - floor) * wanted) if ceiling > floor else 0
                if tokens < min(wanted, max(thinking + MIN_REPLY_TOKENS, request.cut_off_at + 1)):
                    raise at_cap(f"another call, with {dollars(ledger.spent)} spent")
                cap_error = at_cap(f"a whole reply: one was cut off, with {tokens:,} tokens allowed")
        # A lower limit lets more calls be under way at once, and most replies fit it.
        modest = tokens if request.cut_off_at else min(tokens, thinking + self.model.reply_tokens)
        for limit in [modest] if request.can_wait and batch.cap is not None else [tokens, modest]:
            worst = self._worst_case(limit)
            full = [(name, ledger) for name, cap, ledger in caps if cap is not None and ledger.held + worst > cap]
            if not full:
                return Allowance(limit, worst, cap_error if limit == tokens else None)
        name, ledger = full[0]
        if ledger.awaited:
            raise CapReserved(f"calls in a batch API hold the rest of the {name}")
        raise RetryLater(random.uniform(0.1, 0.5), f"calls under way hold the rest of the {name}")

    def unlimited(self) -> Allowance:
        """With no cap. Its worst case still counts toward one that is set while the call is in a batch API."""
        return Allowance(self.request.max_tokens, self._priced(self.request.max_tokens) or Decimal(0), None)

    def _worst_case(self, reply_tokens: int) -> Decimal:
        if (worst := self._priced(reply_tokens)) is None:
            raise Blocked(prices.unknown_price(self.model.spec.name))
        return worst

    def _priced(self, reply_tokens: int) -> Decimal | None:
        # A job that its own cap stops has ended, and must not for what another job was answered by.
        name = self.model.reserved_as if self.job_cap is None else self.model.spec.name
        input_tokens = charges.most_input_tokens(self.request.prompt)
        worst = charges.worst_case(name, input_tokens, reply_tokens, self.settings.prices)
        return worst and worst * self.price_factor


def _at_cap(cap: str, ledger: Ledger, wanted: str, *, is_batch: bool) -> Exception:
    why = f"{cap} does not cover {wanted}"
    remedy = "resume it with a higher --max-usd"
    if ledger.unknown:
        why += f" and {dollars(ledger.unknown)} held for calls whose outcome is unknown"
        remedy += ", or with --release-unknown"
    return Blocked(f"{why}; {remedy}") if is_batch else OverBudget(why)
