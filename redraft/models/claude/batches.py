"""Anthropic's Message Batches."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from redraft.models.base import ModelReply, RemoteBatch, Request
from redraft.models.claude.errors import classified
from redraft.models.claude.events import take_message
from redraft.models.claude.messages import body_of
from redraft.models.http_errors import classify, unanswered
from redraft.schemas.model_spec import ModelSpec

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class MessageBatches:
    max_calls = 100_000

    def __init__(self, name: str, spec: ModelSpec, client: Callable[[], Any]):
        self._name, self._spec, self._client = name, spec, client

    def item(self, request: Request) -> dict[str, Any]:
        return {"params": body_of(self._name, request, self._spec)}

    def take(self, result: dict[str, Any], reply: ModelReply) -> None:
        match result:
            case {"type": "succeeded", "message": message}:
                reply.billed = True
                take_message(self._name, message, reply)
            case {"type": "errored", "error": {"error": {"type": kind, "message": said}}}:
                raise classify(self._name, _STATUSES.get(kind, 500), kind, said, {})
            case _:
                raise unanswered(self._name, is_cancelled=result.get("type") == "canceled")

    def create(self, label: str, items: Mapping[str, dict[str, Any]]) -> str:
        requests = [{"custom_id": name, **item} for name, item in items.items()]
        with self._batches() as batches:
            # The SDK would otherwise walk through every request.
            return str(batches.create(requests=[], extra_body={"requests": requests}).id)

    def candidates(self, label: str, count: int, since: float) -> Iterator[RemoteBatch]:
        """A batch carries no label, so only its results can tell whose it is."""
        with self._batches() as batches:
            for batch in takewhile(lambda one: one.created_at.timestamp() >= since, batches.list(limit=100)):
                if sum(batch.request_counts.to_dict().values()) == count:
                    yield RemoteBatch(batch.id, batch.processing_status == "ended")

    def has_ended(self, batch_id: str) -> bool:
        with self._batches() as batches:
            return bool(batches.retrieve(batch_id).processing_status == "ended")

    def results(self, batch_id: str) -> Generator[tuple[str, dict[str, Any]], None, None]:
        import httpx2

        with self._batches():
            # From our own base URL, since the key goes with it; and as plain JSON.
            response = self._client().get(f"/v1/messages/batches/{batch_id}/results", cast_to=httpx2.Response)
            for line in map(json.loads, response.content.splitlines()):
                yield line["custom_id"], line["result"]

    def cancel(self, batch_id: str) -> None:
        with self._batches() as batches:
            batches.cancel(batch_id)

    def discard(self, batch_id: str) -> None:
        """Anthropic keeps no file of ours, and drops the results after 29 days."""

    @contextmanager
    def _batches(self) -> Iterator[Any]:
        with classified(self._name, self._client(), ModelReply()):
            yield self._client().messages.batches
