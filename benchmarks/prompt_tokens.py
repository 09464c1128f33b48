"""Input tokens and cache hits, against a loop that keeps its whole history. Replies and the cache are scripted.

python -m benchmarks.prompt_tokens
"""

import tempfile
from itertools import count

import anthropic

from redraft import Client, Job, tool
from redraft.schemas.result import Usage
from redraft.testing import Reply, ScriptedServer, ToolUse
from tests.prompt_cache import PromptCache

ATTEMPTS = 5
ROWS = 200
TURNS = 100
CHECK = {"type": "text", "max_chars": 100}
DIAGNOSIS = '{"diagnosis": "The answer is far too long for the limit.", "plan": "Keep only its first sentence."}'


def text(tokens, word="word"):
    return (f"{word} " * tokens)[: tokens * 4]


def priced(usage):
    """In tokens at the full input price."""
    uncached = usage.input_tokens - usage.cache_write_tokens - usage.cache_read_tokens
    return round(uncached + 1.25 * usage.cache_write_tokens + 0.1 * usage.cache_read_tokens)


def total(usages):
    return Usage(**{name: sum(getattr(usage, name) for usage in usages) for name in Usage.model_fields})


def serve(script):
    cache = PromptCache()
    return ScriptedServer(cache.around(script), reflection=cache.around(lambda _: DIAGNOSIS))


def run(*jobs):
    with tempfile.TemporaryDirectory() as home, Client(home=home) as client:
        return [result.usage for result in client.map(jobs)]


def whole_history(server, task, marks):
    client, messages = anthropic.Anthropic(base_url=server.url), []
    for said in [task, *[None] * (ATTEMPTS - 1)]:
        said = said or f"That has {len(messages[-1]['content'])} characters, and the limit is 100. Correct it."
        marked = {"type": "text", "text": said, **({"cache_control": {"type": "ephemeral"}} if marks else {})}
        sent = [*messages, {"role": "user", "content": [marked]}]
        reply = client.messages.create(model="scripted", max_tokens=8192, messages=sent)
        messages += [{"role": "user", "content": said}, {"role": "assistant", "content": reply.content[0].text}]
        wrote, read = reply.usage.cache_creation_input_tokens, reply.usage.cache_read_input_tokens
        yield Usage(
            input_tokens=reply.usage.input_tokens + wrote + read, cache_write_tokens=wrote, cache_read_tokens=read
        )


def five_attempts(task_tokens, answer_tokens):
    task = text(task_tokens)
    loops = {
        "whole history": lambda server: list(whole_history(server, task, marks=False)),
        "whole history, cached": lambda server: list(whole_history(server, task, marks=True)),
        "Redraft, inline": lambda _: run(Job(task=task, check=CHECK, max_attempts=ATTEMPTS, reflect="inline")),
        "Redraft, separate": lambda _: run(Job(task=task, check=CHECK, max_attempts=ATTEMPTS)),
    }
    print(f"\nFive wrong answers of {answer_tokens:,} tokens to a task of {task_tokens:,}")
    for name, loop in loops.items():
        numbers = count(1)
        with serve(lambda _, numbers=numbers: text(answer_tokens + (n := next(numbers)), f"try{n}")) as server:
            usage = total(loop(server))
        last = len(server.calls[-1].prompt) // 4
        tokens = f"{usage.input_tokens:>6,} in, {priced(usage):>6,} as priced, last {last:>5,}"
        print(f"  {name:<22} {len(server.calls)} calls, {tokens}")


def batch():
    sources = {"handbook": {"text": text(3000)}}
    with serve(lambda _: "ok"):
        usage = total(run(*(Job(task=text(100, f"row{n}"), sources=sources, check=CHECK) for n in range(ROWS))))
    print(f"\n{ROWS} rows of 100 tokens that share a source of 3,000")
    read, price = usage.cache_read_tokens / usage.input_tokens, priced(usage) / usage.input_tokens
    print(f"  {read:.0%} read from the cache, {price:.0%} of the full price")


@tool
def read_page(number: int) -> str:
    """One page."""
    return text(500, f"page{number}")


def long_agent():
    def turn(_):
        number = len(server.calls)
        uses = [ToolUse("read_page", {"number": number}), ToolUse("keep_note", {"text": text(25, f"fact{number}")})]
        return Reply(tools=uses) if number <= TURNS else "ok"

    with serve(turn) as server:
        [usage] = run(Job(task="Read every page.", tools="read_page", check=CHECK, max_steps=2 * TURNS + 1))
    sizes = [len(call.prompt) // 4 for call in server.calls]
    print(f"\n{TURNS} turns, each with a note and a result of 500 tokens")
    print("  largest prompt by turn " + ", ".join(f"{n}: {max(sizes[: n + 1]):,}" for n in (10, 25, 50, TURNS)))
    print(f"  {usage.cache_read_tokens / usage.input_tokens:.0%} read from the cache")


if __name__ == "__main__":
    five_attempts(2000, 1000)
    five_attempts(300, 2000)
    batch()
    long_agent()
