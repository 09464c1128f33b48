"""The model server's process: python -m benchmarks.speed.provider

It prints the variables that point at it. Then, for each line of settings that it reads,
it prints what it has counted since the last, and takes the settings on.
"""

import json
import math
import sys
import threading
import time
from collections import Counter

from benchmarks.speed import job
from redraft.testing import Error, ScriptedServer

_REPLIES = {"act": job.DRAFT, "reflect": job.REFLECTION, "fix": job.ANSWER}


class Model:
    """Replies after `delay` seconds. Its rate limit is a token bucket that holds one second's calls."""

    def __init__(self, delay=0, per_minute=None):
        self.counts = Counter(calls=0, refused=0, most_at_once=0)
        self._delay, self._per_second = delay, per_minute and per_minute / 60
        self._lock = threading.Lock()
        self._tokens, self._filled_at, self._at_once = math.inf, time.monotonic(), 0
        self._starts, self._last_draft_at = [], 0

    def reply(self, call):
        with self._lock:
            if self._per_second and not self._take_token():
                self.counts["refused"] += 1
                return Error(429, retry_after=1)
            self._at_once += 1
            self.counts["calls"] += 1
            self._starts.append(time.monotonic())
            self._last_draft_at = self._starts[-1] if call.stage == "act" else self._last_draft_at
            self.counts["most_at_once"] = max(self.counts["most_at_once"], self._at_once)
        if self._delay:
            time.sleep(self._delay)
        with self._lock:
            self._at_once -= 1
        return _REPLIES[call.stage]

    def steady_rate(self):
        """Calls a second from the first job's first call to the last job's. One under way then counts in part."""
        seconds = self._last_draft_at - self._starts[0] if self._starts else 0
        if not (self._delay and seconds):
            return 0
        return sum(min(max(self._last_draft_at - at, 0) / self._delay, 1) for at in self._starts) / seconds

    def _take_token(self):
        now = time.monotonic()
        tokens = min(self._tokens + (now - self._filled_at) * self._per_second, max(self._per_second, 1))
        self._tokens, self._filled_at = tokens - (tokens >= 1), now
        return tokens >= 1


def main():
    model = Model()

    def reply(call):
        server.calls.clear()
        return model.reply(call)

    with ScriptedServer(reply, reflection=reply) as server:
        print(json.dumps(server.env | {"REDRAFT_MODEL": f"anthropic:{job.MODEL}"}), flush=True)
        for line in sys.stdin:
            counts, model = {**model.counts, "steady_rate": model.steady_rate()}, Model(**json.loads(line))
            print(json.dumps(counts), flush=True)


if __name__ == "__main__":
    main()
