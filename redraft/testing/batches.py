"""The providers' batch APIs. A batch's calls are made, and billed, when it is first looked at while none are held."""

import json
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from email import message_from_bytes
from types import ModuleType
from typing import Any

from redraft.testing import anthropic_wire, openai_wire, responses_wire
from redraft.testing.bill import Charge
from redraft.testing.script import Error, Reply

Respond = Callable[[str, dict[str, str], dict[str, Any], str | None], Reply | Error]
Served = dict[str, Any] | str | Error

# The code of an Error that makes an item expire.
EXPIRED = "batch_expired"

_WIRES: dict[str, ModuleType] = {wire.PATH: wire for wire in (anthropic_wire, openai_wire, responses_wire)}


@dataclass
class ScriptedBatch:
    id: str
    path: str
    # Each request's body, by its custom_id.
    requests: dict[str, dict[str, Any]]
    metadata: dict[str, str] | None = None
    created_at: float = field(default_factory=time.time)
    is_cancelled: bool = False
    # None until it has ended.
    outcomes: dict[str, Reply | Error | None] | None = None


class ScriptedBatches:
    def __init__(self, respond: Respond, charges: list[Charge]):
        self.created: list[ScriptedBatch] = []
        # While this is set, no batch ends unless it is cancelled.
        self.are_held = False
        # Called once a batch exists, before the client hears of it. An Error that it returns is sent instead.
        self.on_create: Callable[[ScriptedBatch], Error | None] = lambda _: None
        self._respond, self._charges = respond, charges
        self._files: list[bytes] = []
        self._lock = threading.Lock()

    def serve(self, method: str, target: str, headers: dict[str, str], content: bytes) -> Served:
        route = re.fullmatch(r"/v1/(messages/batches|batches|files)(?:/([\w-]+))?(?:/(\w+))?", target.partition("?")[0])
        match method, *(route.groups() if route else ()):
            case "POST", "files", None, None:
                return self._upload(headers["content-type"], content)
            case "GET", "files", str(name), "content":
                return self._file(name)
            case "DELETE", "files", name, None:
                return {"id": name, "object": "file", "deleted": True}
            case "POST", str(kind), None, None:
                return self._create(kind, json.loads(content))
            case "GET", str(kind), None, None:
                theirs = [one for one in reversed(self.created) if _is_anthropics(one) == (kind != "batches")]
                return {"data": list(map(self._looked_at, theirs)), "has_more": False}
            case _, _, str(name), action if batch := self._find(name):
                batch.is_cancelled |= action == "cancel" and batch.outcomes is None
                return self._lines(batch) if action == "results" else self._looked_at(batch)
        return Error(404, f"no such path: {target}")

    def _find(self, name: str) -> ScriptedBatch | None:
        return next((batch for batch in self.created if batch.id == name), None)

    def _upload(self, content_type: str, content: bytes) -> Served:
        form: Any = message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode() + content)
        [lines] = [part.get_payload(decode=True) for part in form.get_payload() if part.get_filename()]
        with self._lock:
            self._files.append(lines)
            return {"id": f"file-{len(self._files) - 1}", "object": "file"}

    def _file(self, name: str) -> Served:
        kind, _, batch_id = name.partition("-")
        batch = self._find(batch_id)
        return self._lines(batch, are_errors=kind == "errors") if batch else Error(404, f"no such file: {name}")

    def _create(self, kind: str, body: dict[str, Any]) -> Served:
        if kind == "batches":
            items = list(map(json.loads, self._files[int(body["input_file_id"][5:])].splitlines()))
            path, requests = body["endpoint"], {item["custom_id"]: item["body"] for item in items}
            if {item["url"] for item in items} != {path} or len({one["model"] for one in requests.values()}) > 1:
                return Error(400, "a batch has one endpoint and one model")
        else:
            items = body["requests"]
            path, requests = anthropic_wire.PATH, {item["custom_id"]: item["params"] for item in items}
        if not 0 < len(items) == len(requests) or not all(re.fullmatch(r"[\w-]{1,64}", name) for name in requests):
            return Error(400, "each request needs a custom_id of its own, of 1 to 64 plain characters")
        with self._lock:
            batch = ScriptedBatch(f"batch_{len(self.created)}", path, requests, body.get("metadata"))
            self.created.append(batch)
        return self.on_create(batch) or _described(batch)

    def _looked_at(self, batch: ScriptedBatch) -> dict[str, Any]:
        with self._lock:
            if batch.outcomes is None and (batch.is_cancelled or not self.are_held):
                made = (None if batch.is_cancelled else self._make(batch, name) for name in batch.requests)
                batch.outcomes = dict(zip(batch.requests, made, strict=True))
        return _described(batch)

    def _make(self, batch: ScriptedBatch, name: str) -> Reply | Error:
        wire, body = _WIRES[batch.path], batch.requests[name]
        refusal = Error(400, "stream: not allowed in a batch") if body.get("stream") else wire.refusal_of_body(body)
        outcome = refusal or self._respond(batch.path, {}, body, name)
        if isinstance(outcome, Reply) and wire.bills(outcome, failed=False):
            self._charges.append(Charge(f"{wire.PROVIDER}:{body['model']}", outcome, factor=Decimal("0.5")))
        return outcome

    def _lines(self, batch: ScriptedBatch, *, are_errors: bool = False) -> Served:
        """In another order than the requests', as neither provider promises one."""
        if batch.outcomes is None:
            return Error(404, "the batch has no results yet")
        line_of = _anthropics_line if _is_anthropics(batch) else _openais_line
        return "".join(
            json.dumps({"custom_id": name, **line_of(batch, name, outcome)}) + "\n"
            for name, outcome in reversed(batch.outcomes.items())
            if _is_anthropics(batch) or isinstance(outcome, Reply) != are_errors
        )


def _is_anthropics(batch: ScriptedBatch) -> bool:
    return batch.path == anthropic_wire.PATH


def _described(batch: ScriptedBatch) -> dict[str, Any]:
    has_ended = batch.outcomes is not None
    if _is_anthropics(batch):
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        return {
            "id": batch.id,
            "created_at": datetime.fromtimestamp(batch.created_at, UTC).isoformat(),
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": counts | {"succeeded" if has_ended else "processing": len(batch.requests)},
        }
    files = {"output_file_id": f"output-{batch.id}", "error_file_id": f"errors-{batch.id}"} if has_ended else {}
    status = "cancelled" if batch.is_cancelled else "completed" if has_ended else "in_progress"
    return {"id": batch.id, "created_at": int(batch.created_at), "status": status, "metadata": batch.metadata, **files}


def _anthropics_line(batch: ScriptedBatch, name: str, outcome: Reply | Error | None) -> dict[str, Any]:
    if isinstance(outcome, Reply):
        return {"result": {"type": "succeeded", "message": anthropic_wire.whole(outcome, batch.requests[name])}}
    if outcome and outcome.code != EXPIRED:
        return {"result": {"type": "errored", "error": anthropic_wire.error_body(outcome)}}
    return {"result": {"type": "expired" if outcome else "canceled"}}


def _openais_line(batch: ScriptedBatch, name: str, outcome: Reply | Error | None) -> dict[str, Any]:
    if isinstance(outcome, Reply):
        return {"response": {"status_code": 200, "body": _WIRES[batch.path].whole(outcome, batch.requests[name])}}
    if outcome and outcome.code != EXPIRED:
        return {"response": {"status_code": outcome.status, "body": openai_wire.error_body(outcome)}}
    return {"response": None, "error": {"code": EXPIRED if outcome else "batch_cancelled", "message": "not made"}}
