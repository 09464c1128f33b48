"""Stopping a small model that repeats itself, and would go on to its token limit."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TypeVar

from redraft.models.base import ModelReply

T = TypeVar("T")

_PASSAGE_TOKENS = 80
# Each look reads the whole reply.
_LOOKS_A_PASSAGE = 10
# Ollama ends the stream, and gives no reason, when a token comes about 30 times in a row.
_SAME_TOKENS = 25


def loops(tokens: Sequence[object], passage_tokens: int = _PASSAGE_TOKENS) -> bool:
    """Whether a long passage has just come for the third time."""
    whole, passage = ("".join(map("{}\0".format, part)) for part in (tokens, tokens[-passage_tokens:]))
    return whole.count(passage) >= 3


def until_it_loops(
    events: Generator[T, None, None], reply: ModelReply, passage_tokens: int = _PASSAGE_TOKENS
) -> Iterator[T]:
    """The events of a stream that adds a token at a time to the reply."""
    tokens, seen = list[str](), 0
    with closing(events):
        for event in events:
            yield event
            if (token := reply.text[seen:]) and not reply.stop:
                tokens.append(token)
                seen = len(reply.text)
                if len(tokens) % (passage_tokens // _LOOKS_A_PASSAGE) == 0 and loops(tokens, passage_tokens):
                    reply.stop = "full"
                    return
    if not reply.stop and len(tokens) >= _SAME_TOKENS and len({t.strip() for t in tokens[-_SAME_TOKENS:]}) == 1:
        reply.stop = "full"
