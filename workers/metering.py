"""A step's models, behind the fleet's rate limits and its job's and batch's caps."""

import json
import time
from dataclasses import dataclass, replace
from decimal import Decimal
from socket import gethostname
from typing import NoReturn

from redraft.models import charges, prices
from redraft.models.base import Model, ModelReply, Provider, Request, TooLong
from redraft.models.providers import ConnectedModels
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Blocked, Incomplete, OverBudget, Throttled, Transient
from redraft.schemas.job import Job
from redraft.schemas.model_spec import NamedModel, full_name
from redraft.schemas.result import Usage
from redraft.schemas.text import one_line
from redraft.settings import Settings
from redraft.store import admission, budgets
from redraft.store.budgets import Ledger
from redraft.store.claims import Claim
from redraft.store.database import AnyRow, Database
from redraft.tasks.model_call import CALL_SECONDS
from redraft.tasks.service_calls import ServiceCalls
from redraft.workers.caps import Allowance, CapReserved, Caps
from redraft.workers.deferral import Deferral
from redraft.workers.pace import Pace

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
        self._deferral = Deferral(meter.db, meter.claim, meter.job, meter.services.retries, model)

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
        may_have_call = request.can_wait or self._meter.services.retries.has_deferred
        if may_have_call and (call := self._deferral.answered_call(request)):
            self._take_result(call, request, reply)
        elif request.can_wait and self._has_batch_api():
            self._defer(request)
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
            charges.charge(self._name, request, reply, own)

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
            self._deferral.hold(request, why)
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

    def _take_result(self, call: AnyRow, request: Request, reply: ModelReply) -> None:
        self._meter.paid.call_id, reply.max_tokens = call.id, call.max_tokens
        try:
            self._model.batch_api().take(json.loads(call.content), reply)
        finally:
            reply.price_factor *= charges.BATCH_FACTOR
            charges.charge(self._name, replace(request, max_tokens=call.max_tokens), reply, self._meter.settings.prices)
        self._require_whole(reply)

    def _defer(self, request: Request) -> NoReturn:
        caps = self._caps(request, self._model.surcharge * charges.BATCH_FACTOR)
        allow = caps.allow if self._is_capped else lambda *_: caps.unlimited()
        self._deferral.defer(request, allow, is_capped=self._is_capped)
