"""A step's call that waits for a batch API. The step ends, runs again when the result is stored, and finds it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

from redraft.models.base import Provider, Request
from redraft.schemas.errors import Deferred
from redraft.schemas.history import Retries
from redraft.schemas.job import Job
from redraft.schemas.moves import Stage
from redraft.schemas.text import digest
from redraft.store import call_states, waves
from redraft.store.budgets import Ledger
from redraft.store.claims import Claim
from redraft.store.database import AnyRow, Database
from redraft.store.waves import NewCall
from redraft.workers.caps import Allowance, CapReserved


@dataclass(frozen=True)
class Deferral:
    db: Database
    claim: Claim
    job: Job
    retries: Retries
    model: Provider

    def answered_call(self, request: Request) -> AnyRow | None:
        """None if no call was stored for this request. Raises Deferred if its result has yet to come."""
        call = waves.call_of(self.db, self.claim.job_id)
        if not call or call.state == call_states.HELD or call.model != self.model.spec.key:
            return None
        # The step's number may have changed while its prompt has not, and the other way round.
        if call.step != self.claim.step and call.prompt != self._digest(request):
            return None
        return call if call.state == call_states.DONE else self._wait()

    def defer(self, request: Request, allow: Callable[[Ledger, Ledger], Allowance], *, is_capped: bool) -> NoReturn:
        """`allow` is given the job's ledger and the batch's."""

        def make(job: Ledger, batch: Ledger) -> NewCall:
            tokens, usd, _ = allow(job, batch)
            item = api.item(replace(request, max_tokens=tokens))
            return self._new_call(request)._replace(url=item.get("url", ""), max_tokens=tokens, request=item, usd=usd)

        api = self.model.batch_api()
        try:
            waves.add(self.db, self.claim, request.prompt, make, is_capped=is_capped)
        except CapReserved as why:
            self.hold(request, why)
        self._wait()

    def hold(self, request: Request, why: CapReserved) -> NoReturn:
        held = self._new_call(request)._replace(state=call_states.HELD)
        waves.add(self.db, self.claim, request.prompt, lambda *_: held, is_capped=False)
        self._wait(str(why))

    def _wait(self, why: str | None = None) -> NoReturn:
        self.retries.has_deferred = True
        raise Deferred(why or f"its call is in the batch API of {self.model.spec.name}")

    def _new_call(self, request: Request) -> NewCall:
        return NewCall(self._digest(request), self.model.spec.key)

    def _digest(self, request: Request) -> str:
        if request.stage == Stage.ACT and not request.prompt.tools:
            # A first draft serves as well if the checks have changed meanwhile, though its prompt tells of them.
            return digest(f"{self.claim.workspace_id} {self.job.answer} {self.claim.history.get('hint')}")
        return digest(f"{request.attempt} {request.prompt.model_dump_json()}")
