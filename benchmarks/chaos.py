"""The fleet under faults: python -m benchmarks.chaos [JOBS [SEED]]

Four workers on PostgreSQL and Redis run the same jobs twice: quietly, and while workers are killed and
frozen, both servers restart, messages are duplicated and a tenth of the calls fail. Replies are scripted.
The seed fixes the order and the victims of the faults, though not the machine's timing.
"""

import sys

from tests import chaos

PER_MINUTE = 1800


def main(count=2000, seed=1):
    quiet, chaotic = (
        chaos.run(count=count, workers=4, per_minute=PER_MINUTE, seed=seed, calm_seconds=calm) for calm in (None, 6)
    )
    for name, run in {"quiet": quiet, "chaotic": chaotic}.items():
        print(
            f"{name}: {len(run.results):,} results in {run.seconds:.0f} s; "
            f"{run.provider.billed.total():,} calls billed, "
            f"{run.repeated_calls} of them repeats, with {run.in_flight} in flight at kills and freezes; "
            f"{run.provider.errors} provider errors; {run.provider.over_limit} calls over the rate limit; "
            f"paused at {', '.join(f'${usd} of ${cap}' for usd, cap in run.pauses)}; faults: {dict(run.faults)}"
        )
    kept = chaos.promises(chaotic, quiet.outcomes)
    for promise, holds in kept.items():
        print(f"{'holds' if holds else 'BROKEN'}: {promise}")
    return 0 if all(kept.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
