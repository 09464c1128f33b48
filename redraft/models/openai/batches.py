"""OpenAI's Batch API."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from redraft.models.base import BatchRefused, BatchTooLarge, ModelReply, RemoteBatch, Request
from redraft.models.http_errors import unanswered
from redraft.models.openai import chat, responses
from redraft.models.openai.dialect import Dialect
from redraft.models.openai.errors import classified, error_of, require_no_refusal
from redraft.schemas.text import one_line

_FINAL_STATUSES = ("completed", "failed", "expired", "cancelled")
_LABEL = "redraft_wave"


class OpenAIBatches:
    max_calls = 50_000

    def __init__(self, name: str, dialect: Dialect, client: Callable[[], Any]):
        self._name, self._dialect, self._client = name, dialect, client

    def item(self, request: Request) -> dict[str, Any]:
        wire = responses if self._dialect.needs_responses(request.prompt) else chat
        return {"method": "POST", "url": wire.PATH, "body": wire.body_of(self._name, self._dialect, request)}

    def take(self, result: dict[str, Any], reply: ModelReply) -> None:
        match result:
            case {"response": {"status_code": 200, "body": body}}:
                reply.billed = True
                (responses if "output" in body else chat).take_whole(self._name, body, reply)
                require_no_refusal(self._name, reply)
            case {"response": {"status_code": status, "body": body}}:
                raise error_of(self._name, status, (body or {}).get("error") or {}, {})
            case {"error": {"code": code} as error} if code not in ("batch_expired", "batch_cancelled"):
                raise error_of(self._name, 200, error, {})
            case _:
                raise unanswered(self._name, is_cancelled="batch_cancelled" in str(result.get("error")))

    def create(self, label: str, items: Mapping[str, dict[str, Any]]) -> str:
        lines = "".join(json.dumps({"custom_id": name, **item}) + "\n" for name, item in items.items())
        with self._api() as client:
            # It expires by itself, since a crash right here would leave it behind.
            expiry = {"anchor": "created_at", "seconds": 7 * 86_400}
            file = client.files.create(file=(f"{label}.jsonl", lines.encode()), purpose="batch", expires_after=expiry)
            url, metadata = next(iter(items.values()))["url"], {_LABEL: label}
            batch = client.batches.create(
                input_file_id=file.id, endpoint=url, completion_window="24h", metadata=metadata
            )
        return str(batch.id)

    def candidates(self, label: str, count: int, since: float) -> Iterator[RemoteBatch]:
        with self._api() as client:
            for batch in takewhile(lambda one: one.created_at >= since, client.batches.list(limit=100)):
                if (batch.metadata or {}).get(_LABEL) == label:
                    yield RemoteBatch(batch.id, batch.status in _FINAL_STATUSES, is_labelled=True)

    def has_ended(self, batch_id: str) -> bool:
        with self._api() as client:
            return client.batches.retrieve(batch_id).status in _FINAL_STATUSES

    def results(self, batch_id: str) -> Generator[tuple[str, dict[str, Any]], None, None]:
        with self._api() as client:
            batch = client.batches.retrieve(batch_id)
            files = list(filter(None, [batch.output_file_id, batch.error_file_id]))
            if batch.status == "failed" and not files:
                errors = (batch.errors and batch.errors.data) or []
                said = f"{self._name}'s batch failed: {one_line(' '.join(str(error.message) for error in errors), 300)}"
                is_too_large = any(error.code == "token_limit_exceeded" for error in errors)
                raise BatchTooLarge(said) if is_too_large else BatchRefused(said)
            for file in files:
                for line in map(json.loads, client.files.content(file).content.splitlines()):
                    yield line["custom_id"], line

    def cancel(self, batch_id: str) -> None:
        with self._api() as client:
            client.batches.cancel(batch_id)

    def discard(self, batch_id: str) -> None:
        with self._api() as client:
            batch = client.batches.retrieve(batch_id)
            for file in filter(None, [batch.input_file_id, batch.output_file_id, batch.error_file_id]):
                client.files.delete(file)

    @contextmanager
    def _api(self) -> Iterator[Any]:
        with classified(self._name, self._client(), ModelReply()):
            yield self._client()
