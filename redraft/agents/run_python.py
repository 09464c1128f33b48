"""The `run_python` tool: a model's own code, run in the sandbox, and the definitions that it keeps for later.

That code is only text here. It is parsed, compiled and run on the far side, in `sandbox/guest/snippet.py`.
"""

import json
import re
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from redraft.sandbox import process
from redraft.sandbox.process import CompletedRun, Launch, NoSandbox
from redraft.schemas.deadline import Deadline
from redraft.schemas.errors import Blocked
from redraft.schemas.text import one_line, shorten, storable
from redraft.settings import Settings

SECONDS = 30
MAX_CODE_CHARS = 200_000
MAX_OUTPUT_CHARS = 8_000
# They are saved with every step of the job, and their signatures are in every prompt.
MAX_DEFINITIONS = 100
MAX_DEFINITION_CHARS = 50_000

_SIGNATURE_CHARS = 120
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>|[,;][^<>\n]*[<>])")

# By name, each one's signature and source.
_Kept = dict[str, list[str]]


@dataclass(frozen=True)
class PythonResult:
    output: str
    failed: bool
    # For the next call. Empty before the first.
    definitions: str


def run(code: str, definitions: str, settings: Settings, deadline: Deadline) -> PythonResult:
    if settings.sandbox == "none":
        raise _unconfined("REDRAFT_SANDBOX is none. Unset it, or leave out --sandbox none")
    if len(code) > MAX_CODE_CHARS:
        return PythonResult(
            f"The code has {len(code):,} characters, and may have {MAX_CODE_CHARS:,}.", True, definitions
        )
    kept = _load(definitions)
    given = json.dumps({"code": code, "earlier": {name: source for name, (_, source) in kept.items()}})
    deadline.allow(SECONDS)
    with process.scratch_folder() as folder:
        launch = Launch(["python"], folder, SECONDS, guest="snippet", stdin=given)
        try:
            completed = process.run(launch, settings, deadline)
        except NoSandbox as error:
            raise _unconfined(f"there is none here: {error.cause}") from None
    printed = shorten(completed.output.rstrip(), MAX_OUTPUT_CHARS)
    remarks = shorten("\n".join([*_update(kept, completed.events), _failure(completed, launch)]), MAX_OUTPUT_CHARS // 2)
    output = _anywhere(f"{printed}\n{remarks}".strip("\n"), folder)
    return PythonResult(output, bool(completed.status or completed.exceeded), json.dumps(kept) if kept else "")


def defined(definitions: str) -> list[str]:
    return [signature for signature, _ in _load(definitions).values()]


def _load(definitions: str) -> _Kept:
    return json.loads(definitions) if definitions else {}


def _unconfined(cause: str) -> Blocked:
    return Blocked(f"run_python runs a model's code only in the sandbox, and {cause}")


def _update(kept: _Kept, events: list[dict[str, Any]]) -> list[str]:
    """Returns what the model should know of it. The code could have written any event, so none is taken on trust."""
    remarks, not_kept = [], []
    for event in events:
        kind, name = event.get("event"), str(event.get("name"))
        if kind in ("defined", "undefined", "lost"):
            kept.pop(name, None)
        if kind == "lost":
            remarks.append(f"{name} is gone, because defining it again raised {event.get('cause')}")
        elif kind == "reset":
            remarks.append(f"What {name} holds now is not kept. In later calls it starts from its first value again.")
        elif kind == "defined" and not _keep(kept, name, str(event.get("signature")), str(event.get("source"))):
            not_kept.append(name)
    # It would stop every later call too.
    if events and events[-1].get("event") == "restoring" and kept.pop(name, None):
        remarks.append(f"{name} is gone, because defining it again did not finish. The new code has not run.")
    if not_kept:
        limit = f"The limit is {MAX_DEFINITIONS} definitions, of {MAX_DEFINITION_CHARS:,} characters in all"
        remarks.append(f"Not kept for later: {one_line(', '.join(not_kept), 200)}. {limit}; `del NAME` frees some.")
    return remarks


def _keep(kept: _Kept, name: str, signature: str, source: str) -> bool:
    size = len(name + source) + sum(len(other + its_source) for other, (_, its_source) in kept.items())
    if len(kept) < MAX_DEFINITIONS and size <= MAX_DEFINITION_CHARS:
        kept[name] = [storable(one_line(signature, _SIGNATURE_CHARS)), source]
    return name in kept


def _failure(completed: CompletedRun, launch: Launch) -> str:
    if limit := process.past_limit(completed, launch, "The code"):
        return limit
    if raised := [event for event in completed.events if event.get("event") == "raised"]:
        return str(raised[-1].get("traceback"))
    if completed.status < 0:
        return f"Python crashed: {signal.strsignal(-completed.status)}."
    return f"Python ended with status {completed.status}." if completed.status else ""


def _anywhere(output: str, folder: Path) -> str:
    """As it would read in any run, on any machine."""
    places = {str(folder): ".", str(folder.parent): "..", f"{sys.prefix}/lib/": "", f"{sys.base_prefix}/lib/": ""}
    for place, short in places.items():
        output = output.replace(place, short)
    return storable(_ADDRESS.sub("", output))
