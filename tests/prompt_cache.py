"""Anthropic's prompt cache as its documentation describes it, for a scripted server."""

import json
from dataclasses import replace

from redraft.testing import Reply, ToolUse

MIN_TOKENS = 512
LOOK_BACK = 20


class PromptCache:
    """Wraps a script, and gives its replies the usage that the request's marks earn. A token is four characters."""

    def __init__(self):
        self._written = set()

    def around(self, script):
        def cached(call):
            line = script(call)
            reply = Reply(line) if isinstance(line, str) else Reply(tools=[line]) if isinstance(line, ToolUse) else line
            return replace(reply, **self._usage(call.body))

        return cached

    def _usage(self, body):
        prefix = (json.dumps([body["model"], body.get("output_config"), body.get("tools"), body.get("system")]),)
        prefixes, marks = [], []
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                prefix += (block.get("text") or json.dumps(block | {"cache_control": None}),)
                marks += [len(prefixes)] if "cache_control" in block and _tokens(prefix) >= MIN_TOKENS else []
                prefixes.append(prefix)
        in_reach = [earlier for mark in marks for earlier in prefixes[max(mark - LOOK_BACK, 0) : mark + 1]]
        read = max((_tokens(earlier) for earlier in in_reach if earlier in self._written), default=0)
        marked = _tokens(prefixes[marks[-1]]) if marks else 0
        self._written.update(prefixes[mark] for mark in marks)
        return {
            "cache_read_tokens": read,
            "cache_write_tokens": marked - read,
            "input_tokens": _tokens(prefix) - marked,
        }


def _tokens(prefix):
    return sum(map(len, prefix)) // 4
