"""The fleet under faults: python -m benchmarks.chaos [JOBS [SEED]]

Workers on PostgreSQL and Redis are killed and frozen, both servers restart, and messages are duplicated, while the
provider throttles, goes down, and fails or breaks off stray calls. Replies are scripted.
The seed fixes the order of the faults, though not the machine's timing.
"""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from tests import chaos

PROGRESS_SECONDS = 15


def listed(counts):
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"


def progress_printer():
    due = 0

    def show(run):
        nonlocal due
        if run.seconds >= due:
            due = run.seconds + PROGRESS_SECONDS
            done = f"{len(run.results):,} of {run.count:,} results, {len(run.wrong)} wrong"
            print(f"{run.seconds:4.0f} s: {done}; faults: {listed(run.faults)}", flush=True)

    return show


def report(run):
    statuses, rows, gap = Counter(result.status for result in run.results), run.rows_by_results, run.bill - run.recorded
    lines = {
        "Jobs": f"{run.count:,} in {run.seconds:.0f} s: {listed(statuses)}",
        "Faults": listed(run.faults),
        "Provider errors": listed(run.provider.errors),
        "Rows failed": statuses["failed"],
        "Rows lost": rows[0],
        "Results for each row": ", ".join(f"{results} for {count:,} rows" for results, count in sorted(rows.items())),
        "Results unlike the script's": len(run.wrong),
        "Calls answered": f"{run.provider.answered.total():,}, of which {run.repeated_calls.total()} were repeats",
        "Jobs held at kills and freezes": run.caught.total(),
        "Billed at each pause": ", ".join(f"${bill:.4f} of ${cap}" for _, bill, cap in run.pauses),
        "The server's bill": f"${run.bill:.4f}",
        "Recorded spending": f"${run.recorded:.4f}, {abs(gap) / run.bill:.2%} {'over' if gap < 0 else 'under'} it",
        "Unknown outcomes, at worst": f"${run.unknown:.4f}",
        "Difference that they leave": f"{run.unexplained:.2%}",
    }
    for name, value in lines.items():
        print(f"{name:<32}{value}")
    for result in run.wrong[:10]:
        print(f"Row {result.id}: {chaos.outcome(result)}, not {chaos.right_outcome(int(result.id))}: {result.detail}")
    for promise, holds in run.promises.items():
        print(f"{'holds' if holds else 'BROKEN'}: {promise}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", metavar="JOBS", type=int, nargs="?", default=20_000)
    parser.add_argument("seed", metavar="SEED", type=int, nargs="?", default=1)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=4, help="how often each fault comes")
    parser.add_argument("--trouble-seconds", type=float, default=15, help="the length of throttling and of outages")
    parser.add_argument("--error-share", type=float, default=0.02, help="of the calls outside those")
    parser.add_argument("--per-minute", type=int, help="a rate limit for the workers to keep to")
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a file for the workers' logs")
    options = vars(parser.parse_args())
    with options.pop("log").open("w") as log:
        run = chaos.run(**options, log=log, watch=progress_printer())
    report(run)
    return 0 if all(run.promises.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
