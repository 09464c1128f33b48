"""Sending waves to the providers' batch APIs, and fetching their results. It takes no worker's slot."""

import json
import logging
from contextlib import closing, suppress
from decimal import Decimal
from typing import Any

from redraft.models import charges, prices
from redraft.models.base import BatchApi, BatchRefused, BatchTooLarge, ModelReply, Provider
from redraft.models.providers import ConnectedModels, unconnected
from redraft.schemas.errors import Abandoned, Blocked, Permanent, RedraftError, Throttled, Transient
from redraft.schemas.model_spec import ModelSpec
from redraft.schemas.text import one_line
from redraft.settings import Settings
from redraft.store import waves
from redraft.store.clock import NOW
from redraft.store.database import AnyRow, Database
from redraft.workers.wave_limits import WaveLimits

log = logging.getLogger("redraft")

MAX_POLL_SECONDS = 60

_MIN_POLL_SECONDS = 0.5
# How far a provider's clock may be behind the database's.
_SKEW_SECONDS = 600


class WavePoller:
    def __init__(self, settings: Settings, db: Database, models: ConnectedModels):
        self._settings, self._db, self._models = settings, db, models
        self._held: AnyRow | None = None
        self._limits = WaveLimits(db)

    def poll(self, group: str) -> None:
        if not waves.exist(self._db):
            return
        waves.gather(self._db, group, lambda model: self._limits.max_calls(group, model, _api_of(model).max_calls))
        self._look(group)
        waves.tidy(self._db, group)

    def _look(self, group: str) -> None:
        """At each wave that is due, once."""
        seen = set[str]()
        while wave := waves.claim_due(self._db, group, self._settings.lease_seconds):
            self._held = wave
            try:
                with suppress(Abandoned):
                    if wave.id in seen:
                        self._rest(wave, 0)
                        break
                    seen.add(wave.id)
                    self._look_at(group, wave)
            finally:
                self._held = None

    def renew(self) -> None:
        if wave := self._held:
            with suppress(Abandoned):
                waves.change(self._db, wave, due_in=self._settings.lease_seconds)

    def _look_at(self, group: str, wave: AnyRow) -> None:
        try:
            provider = self._models[_spec_of(wave.model)]
            (self._follow if wave.remote_id else self._send)(wave, provider, provider.batch_api())
        except BatchTooLarge as error:
            waves.dissolve(self._db, wave, paused=None if self._limits.lower(group, wave) else str(error))
        except BatchRefused as error:
            waves.dissolve(self._db, wave, paused=str(error))
        except RedraftError as error:
            self._after(wave, error)

    def _send(self, wave: AnyRow, provider: Provider, api: BatchApi) -> None:
        if wave.tried_at and self._recover(wave, api):
            return
        if not (items := wave.is_wanted and waves.items_of(self._db, wave)):
            waves.dissolve(self._db, wave)
            return
        waves.change(self._db, wave, due_in=self._settings.lease_seconds, tried_at=NOW)
        try:
            remote_id = api.create(wave.id, items)
        except (Blocked, Permanent) as error:
            if error.http_status not in (404, 405):
                raise (BatchTooLarge if error.http_status == 413 else BatchRefused)(str(error)) from None
            if wave.model not in self._models.without_batch_api:
                log.warning("The server of %s has no batch API, so it is called at once, at full price.", provider.spec)
            self._models.without_batch_api.add(wave.model)
            waves.dissolve(self._db, wave)
        else:
            self._mark_sent(wave, remote_id)

    def _mark_sent(self, wave: AnyRow, remote_id: str) -> None:
        self._rest(wave, _MIN_POLL_SECONDS, remote_id=remote_id)
        waves.drop_requests(self._db, wave)

    def _recover(self, wave: AnyRow, api: BatchApi) -> bool:
        """Look for the batch that an earlier try may have created. False if there is none."""
        known, is_unsure = waves.remote_ids(self._db), False
        for candidate in api.candidates(wave.id, wave.size, wave.created_at - _SKEW_SECONDS):
            if candidate.id in known:
                continue
            if candidate.is_labelled or (candidate.has_ended and self._is_ours(wave, api, candidate.id)):
                self._mark_sent(wave, candidate.id)
                return True
            is_unsure |= not candidate.has_ended
        if is_unsure:
            self._rest(wave, _poll_seconds(wave))
        return is_unsure

    def _is_ours(self, wave: AnyRow, api: BatchApi, remote_id: str) -> bool:
        with closing(api.results(remote_id)) as results:
            return waves.holds(self._db, wave, next(results, ("", {}))[0])

    def _follow(self, wave: AnyRow, provider: Provider, api: BatchApi) -> None:
        if api.has_ended(wave.remote_id):
            results = (
                (name, result, self._cost(provider, api, result)) for name, result in api.results(wave.remote_id)
            )
            waves.store_results(self._db, wave, results)
            self._limits.double(wave.model, api.max_calls)
            with suppress(RedraftError):
                api.discard(wave.remote_id)
        elif wave.is_wanted or wave.is_cancelled:
            self._rest(wave, _poll_seconds(wave))
        else:
            _cancel(self._db, wave, api)
            self._rest(wave, _MIN_POLL_SECONDS, is_cancelled=True)

    def _cost(self, provider: Provider, api: BatchApi, result: dict[str, Any]) -> Decimal:
        reply = ModelReply(price_factor=provider.surcharge)
        with suppress(RedraftError):
            api.take(result, reply)
        cost = prices.cost(provider.spec.name, reply.usage, self._settings.prices) if reply.billed else None
        return (cost or Decimal(0)) * reply.price_factor * charges.BATCH_FACTOR

    def _after(self, wave: AnyRow, error: RedraftError) -> None:
        failing_since = wave.failing_since or wave.now
        is_gone = error.http_status == 404
        if is_gone and not wave.is_wanted:
            return waves.store_results(self._db, wave, [])
        if wave.is_paused and wave.remote_id:
            # The pause keeps its reason, and an outage is timed from the resume.
            return self._rest(wave, _poll_seconds(wave))
        if not isinstance(error, Transient) or wave.now - failing_since > self._settings.outage_seconds:
            remedy = "; if the provider has lost this wave, `cancel` the batch and `retry` it to send its calls anew"
            waves.pause(self._db, wave, str(error) + remedy * is_gone)
            return self._rest(wave, _poll_seconds(wave))
        # A request to create it may still be on its way, and must show in the list before another is made.
        is_refused = wave.remote_id or isinstance(error, Throttled)
        seconds = max(error.retry_after or 0, _poll_seconds(wave), 0 if is_refused else self._settings.lease_seconds)
        return self._rest(wave, seconds, error=one_line(str(error), 300), failing_since=failing_since)

    def _rest(self, wave: AnyRow, seconds: float, **values: Any) -> None:
        self._held = None
        waves.change(self._db, wave, due_in=seconds, **{"token": None, "error": None, "failing_since": None} | values)


def cancel_wave(db: Database, wave: AnyRow, models: ConnectedModels) -> None:
    """One that has ended is paid for, and its results serve the jobs that are retried."""
    api = models[_spec_of(wave.model)].batch_api()
    with suppress(RedraftError):
        if api.has_ended(wave.remote_id):
            return
    _cancel(db, wave, api)


def _cancel(db: Database, wave: AnyRow, api: BatchApi) -> None:
    waves.disown(db, wave)
    # It may have ended just now.
    with suppress(Permanent):
        api.cancel(wave.remote_id)


def _api_of(model: str) -> BatchApi:
    return unconnected(_spec_of(model)).batch_api()


def _spec_of(model: str) -> ModelSpec:
    return ModelSpec.of(json.loads(model))


def _poll_seconds(wave: AnyRow) -> float:
    return float(min(max((wave.now - wave.created_at) / 10, _MIN_POLL_SECONDS), MAX_POLL_SECONDS))
