"""The peers' three model calls. Like Redraft's they are streamed, and read event by event."""

import anthropic

from benchmarks.speed.job import MODEL

MAX_ATTEMPTS = 3

_SYSTEM = "You complete tasks whose answers are checked by a program."
_client = anthropic.Anthropic(max_retries=0)


def act(task):
    return _ask("act", task)


def reflect(task, answer, findings):
    return _ask("reflect", f"{task}\n\nYour answer:\n{answer}\n\nIt failed: {findings}\n\nGive a diagnosis and a plan.")


def fix(task, answer, findings, reflection):
    return _ask("fix", f"{task}\n\nYour answer:\n{answer}\n\nIt failed: {findings}\n\n{reflection}\n\nCorrect it.")


def _ask(stage, prompt):
    with _client.messages.create(
        model=MODEL,
        max_tokens=8192,
        system=_SYSTEM,
        messages=[{"role": "user", "content": prompt}],
        stream=True,
        extra_headers={"X-Redraft-Stage": stage},
    ) as stream:
        return "".join(event.delta.text for event in stream if event.type == "content_block_delta")
