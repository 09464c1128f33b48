"""What large sources cost: python -m benchmarks.large_sources [--against FOLDER] [--rows N]

Each case is one process on an empty SQLite database. The first three submit rows that share a 5 MB source, and run
none. The others run jobs against a scripted server, each through a failed attempt, a reflection and a fix. In the
last but one, rows share a 22 KB schema. In the last, they go through a batch API, and pass at once.
"""

import argparse
import json
from pathlib import Path

from benchmarks.commands import add_against, checkouts, empty_folder, measure
from redraft.testing import ScriptedServer
from tests.services import Redis

JOB = {"sources": {"book": {"file": "book.txt"}}, "check": {"type": "text", "max_chars": 5}, "model": "openai:scripted"}
PROGRAM = """\
import json
from redraft import Client, Job

sources = {"book": {"text": open("book.txt").read()}}
with Client() as client:
    for line in open("jobs.jsonl"):
        client.submit(Job(**json.loads(line) | {"sources": sources}))
"""
REDRAFT = ["-m", "redraft"]


def write_inputs(rows, source_bytes):
    with Path("book.txt").open("w") as book:
        book.writelines(
            f"Line {n:09} of a long book, which every row reads.\n"[-50:] for n in range(source_bytes // 50)
        )
    Path("rows.csv").write_text("topic\n" + "".join(f"topic {n}\n" for n in range(rows)))
    Path("template.json").write_text(json.dumps(JOB | {"rows": "rows.csv", "task": "Sum up {{ topic }}."}))
    Path("jobs.jsonl").write_text("".join(json.dumps(JOB | {"task": f"Sum up {n}."}) + "\n" for n in range(rows)))
    fields = {f"field {n}": {"description": f"Field {n} of the form, as it is printed there."} for n in range(280)}
    schema = {"type": "schema", "schema": {"type": "object", "properties": fields}}
    extraction = {"rows": "rows.csv", "task": "Extract {{ topic }}.", "check": schema, "model": JOB["model"]}
    Path("extraction.json").write_text(json.dumps(extraction))


def report(case, rows, source_bytes, args, against, *, on_fleet):
    for name, checkout in checkouts(against).items():
        with empty_folder(), Redis() as redis:
            write_inputs(rows, source_bytes)
            cost = measure(checkout, args, redis.url if on_fleet else "")
            stored = sum(file.stat().st_size for file in Path("home").glob("redraft.db*")) / 1e6
        figures = f"{cost.peak_mb:,.0f} | {stored:,.1f} | {cost.written_mb:,.1f} | {cost.cpu_seconds:.1f}"
        print(f"| {case} | {rows} | {source_bytes / 1e6:g} | {name} | {figures} |", flush=True)


def main(rows, against):
    print("| case | rows | source MB | checkout | peak MB | database MB | written MB | CPU seconds |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    submissions = {
        "submit a template": [*REDRAFT, "submit", "template.json"],
        "submit a file of jobs": [*REDRAFT, "submit", "jobs.jsonl"],
        "submit from Python": ["-c", PROGRAM],
    }
    for case, args in submissions.items():
        report(case, rows, 5_000_000, args, against, on_fleet=True)

    def reply(call):
        # A child's peak starts from this process's, so this one keeps no prompts.
        server.calls.clear()
        return "{}" if call.attempt > 1 or not call.stage else "Far too long"

    with ScriptedServer(reply) as server:
        for jobs, source_bytes in ((1, 50), (1, 200_000), (rows, 200_000)):
            report("run and repair", jobs, source_bytes, [*REDRAFT, "run", "jobs.jsonl"], against, on_fleet=False)
        report("run with a schema", rows, 0, [*REDRAFT, "run", "extraction.json"], against, on_fleet=False)
        in_waves = [*REDRAFT, "run", "jobs.jsonl", "--batch-api"]
        report("run in waves", rows, 200_000, in_waves, against, on_fleet=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200)
    add_against(parser)
    main(**vars(parser.parse_args()))
