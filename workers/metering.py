"""A step's models, behind the fleet's rate limits and its job's and batch's caps."""

import json
import time
from dataclasses import dataclass, replace
from decimal import Decimal
from socket import gethostname
from typing import NoReturn

from redraft.models import billing, prices
from redraft.models.base import BatchApi, Model, ModelReply, Provider, Request, TooLong
from redraft.models.providers import ConnectedModels
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Blocked, Deferred, Incomplete, OverBudget, Throttled, Transient
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel, full_name
from redraft.schemas.moves import Stage
from redraft.schemas.result import Usage
from redraft.schemas.text import digest, one_line
from redraft.settings import Settings
from redraft.store import admission, budgets, call_states, waves
from redraft.store.budgets import Ledger
from redraft.store.claims import Claim
from redraft.store.database import AnyRow, Database
from redraft.store.waves import NewCall
from redraft.tasks.model_call import CALL_SECONDS
from redraft.tasks.service_calls import ServiceCalls
from redraft.workers.caps import Allowance, CapReserved, Caps
from redraft.workers.pacing import Pace

# The wait before a cap is taken as met. A restarted job's call counts at its worst until its worker has hung up.
_SETTLE_SECONDS = 1


@dataclass
class StepCost:
    """What a step has cost so far. It outlasts a stage that has to run again before anything could be saved."""

    reserved: bool = False
    # The step's one reply, as it came.
    reply: ModelReply | None = None
    # The call in a batch API whose result it has taken.
    call_id: str | None = None


@dataclass
class Meter:
    """Wraps `Models` during one step."""

    models: ConnectedModels
    settings: Settings
    db: Database
    claim: Claim
    job: Job
    deadline: Deadline
    services: ServiceCalls
    paid: StepCost

    def __getitem__(self, name: NamedModel) -> Model:
        # A worker's first call imports an SDK, which takes seconds that are not the job's.
        try:
            with self.deadline.waiting():
                model = self.models[name]
                # The price list is loaded now, so that a failure to load it cannot lose a reply.
                prices.cost(model.spec.name, Usage(), self.settings.prices)
        except Blocked as error:
            if not self.settings.broker_url:
                raise
            # Whoever reads this may well have the key in their own shell.
            raise Blocked(f"on the worker at {gethostname()}, {error}") from None
        return _MeteredModel(self, model, full_name(name))


class _MeteredModel:
    def __init__(self, meter: Meter, model: Provider, full_name: str):
        self._meter, self._model, self._name, self._full_name = meter, model, model.spec.name, full_name
        self._is_capped = meter.job.max_usd is not None or meter.claim.batch_is_capped
        self._allowance: Allowance | None = None

    @property
    def context_tokens(self) -> int:
        return self._model.context_tokens

    def complete(self, request: Request, reply: ModelReply) -> None:
        if kept := self._meter.paid.reply:
            vars(reply).update(vars(kept.copy()))
            return
        limits, retries = self._model.limits, self._meter.services.retries
        wanted = min(request.max_tokens, retries.reply_limits.get(self._full_name, request.max_tokens))
        request = replace(
            request,
            max_tokens=limits.max_tokens(request.prompt, wanted),
            cut_off_at=retries.cut_off_at.get(self._full_name, 0),
        )
        reply.price_factor = self._model.surcharge
        try:
            self._route(request, reply)
        except Throttled as refusal:
            limits.note_rate(str(refusal), reply.max_tokens)
            raise
        except TooLong as refusal:
            if reply.billed or not (lower := limits.lowered(str(refusal), reply.max_tokens)):
                raise
            retries.reply_limits[self._full_name] = lower
            raise Incomplete(f"{refusal}; it is asked again with a limit of {lower:,} tokens") from None
        if reply.stop == "cut_off" and reply.max_tokens < request.max_tokens:
            if self._allowance and self._allowance.cap_error:
                raise self._allowance.cap_error
            retries.cut_off_at[self._full_name] = reply.max_tokens
            raise Incomplete(f"the reply was cut off at the {reply.max_tokens:,} tokens that a cap allowed just then")
        self._meter.paid.reply = reply.copy()

    def _route(self, request: Request, reply: ModelReply) -> None:
        # Even a job that may wait no longer takes the result that has been paid for.
        if (request.can_wait or self._meter.services.retries.has_deferred) and (call := self._own_call(request)):
            self._take_result(self._model.batch_api(), call, request, reply)
        elif request.can_wait and self._has_batch_api():
            self._defer(self._model.batch_api(), request)
        else:
            self._call(replace(request, can_wait=False), reply)

    def _has_batch_api(self) -> bool:
        return self._model.has_batch_api and self._model.spec.key not in self._meter.models.without_batch_api

    def _call(self, request: Request, reply: ModelReply) -> None:
        meter, pace = self._meter, Pace(self._meter.settings, self._model)
        request = self._reserve(request) if self._is_capped else request
        reply.max_tokens, estimate = request.max_tokens, pace.estimate(request.prompt)
        favoured = bool(pace.request_seconds or estimate) and admission.is_favoured(meter.db, meter.claim.job_id)
        with meter.services.calling(
            self._model.spec.service, request_seconds=pace.request_seconds, token_seconds=estimate, favoured=favoured
        ) as call:
            try:
                self._complete(request, reply)
            finally:
                call.is_overdue = request.seconds < CALL_SECONDS and time.monotonic() - call.started >= request.seconds
                pace.learn(reply)
            if reply.usage.input_tokens or reply.usage.output_tokens:
                call.extra_token_seconds = pace.token_seconds(reply.usage) - estimate

    def _complete(self, request: Request, reply: ModelReply) -> None:
        deadline, started = request.deadline, time.monotonic()
        deadline.raise_if_stopping()
        waited = deadline.waited
        try:
            self._model.complete(request, reply)
            self._require_whole(reply)
        except Transient:
            if time.monotonic() < deadline.stops_at:
                raise
            # That is no fault of the provider's, and takes nothing from the job's timeout.
            deadline.waited = waited + time.monotonic() - started
            raise Incomplete("its worker was stopped during the call, so the call is made again") from None
        finally:
            # A workspace can have a region that no setting shows.
            self._model.surcharge = max(self._model.surcharge, reply.price_factor)
            own = self._meter.settings.prices
            if reply.served_by:
                self._model.reserved_as = prices.dearer(self._name, reply.served_by, own)
            billing.charge(self._name, request, reply, own)

    def _require_whole(self, reply: ModelReply) -> None:
        if reply.stop is None or reply.aborted:
            why = f" (stop reason: {one_line(reply.aborted, 40)})" if reply.aborted else ""
            raise Transient(f"{self._name}'s reply broke off before its end{why}")

    def _reserve(self, request: Request, *, is_last_try: bool = False) -> Request:
        """The request, with as high a token limit as the caps allow."""
        meter, claim = self._meter, self._meter.claim
        # By the error that each ledger's cap raises.
        unknown: dict[type[Exception], Decimal] = {}

        def amount(job: Ledger, batch: Ledger) -> Decimal:
            unknown.update({OverBudget: job.unknown, Blocked: batch.unknown})
            self._allowance = self._caps(request, self._model.surcharge).allow(job, batch)
            return self._allowance.usd

        meter.paid.reserved = True
        try:
            with meter.deadline.waiting():
                budgets.reserve(meter.db, claim.token, claim.job_id, claim.batch_id, amount)
        except CapReserved as why:
            self._hold(request, why)
        except (Blocked, OverBudget) as error:
            if is_last_try or not unknown[type(error)]:
                raise
            with meter.deadline.waiting():
                meter.deadline.sleep(_SETTLE_SECONDS)
            return self._reserve(request, is_last_try=True)
        assert self._allowance
        return replace(request, max_tokens=self._allowance.max_tokens)

    def _caps(self, request: Request, price_factor: Decimal) -> Caps:
        return Caps(self._meter.settings, self._model, request, self._meter.job.max_usd, price_factor)

    def _own_call(self, request: Request) -> AnyRow | None:
        """The step's number may have changed while its prompt has not, and the other way round."""
        call = waves.call_of(self._meter.db, self._meter.claim.job_id)
        ours = self._new_call(request)
        is_same = call and call.model == ours.model and (call.step == ours.step or call.prompt == ours.prompt)
        return call if call and is_same and call.state != call_states.HELD else None

    def _take_result(self, api: BatchApi, call: AnyRow, request: Request, reply: ModelReply) -> None:
        if call.state != call_states.DONE:
            self._wait(f"its call is in the batch API of {self._name}")
        self._meter.paid.call_id, reply.max_tokens = call.id, call.max_tokens
        try:
            api.take(json.loads(call.content), reply)
        finally:
            reply.price_factor *= billing.BATCH_FACTOR
            billing.charge(self._name, replace(request, max_tokens=call.max_tokens), reply, self._meter.settings.prices)
        self._require_whole(reply)

    def _defer(self, api: BatchApi, request: Request) -> NoReturn:
        def make(job: Ledger, batch: Ledger) -> NewCall:
            caps = self._caps(request, self._model.surcharge * billing.BATCH_FACTOR)
            tokens, usd, _ = caps.allow(job, batch) if self._is_capped else caps.unlimited()
            item = api.item(replace(request, max_tokens=tokens))
            content = json.dumps(item).encode()
            return self._new_call(request)._replace(
                url=item.get("url", ""), max_tokens=tokens, content=content, usd=usd
            )

        meter, claim = self._meter, self._meter.claim
        try:
            waves.add(meter.db, claim.token, claim.job_id, claim.batch_id, make, is_capped=self._is_capped)
        except CapReserved as why:
            self._hold(request, why)
        self._wait(f"its call is in the batch API of {self._name}")

    def _hold(self, request: Request, why: CapReserved) -> NoReturn:
        meter, claim, held = self._meter, self._meter.claim, self._new_call(request)._replace(state=call_states.HELD)
        waves.add(meter.db, claim.token, claim.job_id, claim.batch_id, lambda *_: held, is_capped=False)
        self._wait(str(why))

    def _wait(self, why: str) -> NoReturn:
        self._meter.services.retries.has_deferred = True
        raise Deferred(why)

    def _new_call(self, request: Request) -> NewCall:
        claim, asked = self._meter.claim, f"{request.attempt} {request.prompt.model_dump_json()}"
        if request.stage == Stage.ACT and not request.prompt.tools:
            # A first draft serves as well if the checks have changed meanwhile, though its prompt tells of them.
            asked = f"{claim.workspace_id} {self._meter.job.answer} {claim.history.get('hint')}"
        return NewCall(claim.job_id, claim.batch_id, claim.step, digest(asked), self._model.spec.key)
