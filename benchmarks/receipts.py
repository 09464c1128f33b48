"""Real receipts through a real model: python -m benchmarks.receipts FOLDER MODEL [COUNT]

FOLDER holds receipts.jsonl, with the `id`, `text` and `expected` fields of receipts from ICDAR 2019 SROIE
(Huang et al.). The first COUNT, 20 by default, are extracted under `schema` and `grounded`.
"""

import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from redraft import Client, Job
from redraft.schemas import exact_json
from redraft.settings import Settings
from redraft.store import results
from redraft.store.database import Database

FIELDS = ["company", "date", "address", "total"]
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "string", "minLength": 1} for name in FIELDS} | {"total": {"type": "number"}},
    "required": FIELDS,
    "additionalProperties": False,
}
TASK = (
    "Read the receipt. Reply with one JSON object with four fields: "
    '"company" (the name of the shop), "date" (as printed), "address" (of the shop) and "total" (a number).'
)


def job(receipt, model):
    return Job(
        id=receipt["id"],
        task=TASK,
        sources={"receipt": {"text": receipt["text"]}},
        check=[{"type": "schema", "schema": SCHEMA}, {"type": "grounded", "source": "receipt", "fields": FIELDS}],
        model=model,
        # A call less for each attempt, and short replies: a local model writes a few tokens a second.
        reflect="inline",
        max_output_tokens=200,
    )


def right_fields(answer, expected):
    """Totals are compared as numbers and the rest by letters and digits, with none of the checks' own code."""

    def plain(name, value):
        number = re.search(r"\d+(\.\d+)?", str(value).replace(",", "")) if name == "total" else None
        return Decimal(number[0]) if number else re.sub(r"\W", "", str(value).casefold())

    given = answer if isinstance(answer, dict) else {}
    return [name for name in FIELDS if name in given and plain(name, given[name]) == plain(name, expected[name])]


def first_answer(steps):
    text = next((step.answer for step in steps if step.stage == "act"), None)
    return text and exact_json.loads(text)


def accuracy(title, rights):
    counts = Counter(name for right in rights for name in right)
    each = ", ".join(f"{name} {counts[name]}" for name in FIELDS)
    whole = sum(right == FIELDS for right in rights)
    print(f"{title}: {counts.total()} of {len(rights) * len(FIELDS)} fields right ({each}); all four in {whole}")


def main(folder, model, count="20"):
    lines = Path(folder, "receipts.jsonl").read_text().splitlines()[: int(count)]
    receipts = {receipt["id"]: receipt for receipt in map(exact_json.loads, lines)}
    started, outcomes, first, final, passed = time.monotonic(), Counter(), [], [], []
    with tempfile.TemporaryDirectory() as home, Client(home=home) as client:
        for result in client.map(job(receipt, model) for receipt in receipts.values()):
            with closing(Database(Settings.load(home=home))) as db:
                steps = results.trace(db, result.job_id)
            expected = receipts[result.id]["expected"]
            first.append(right_fields(first_answer(steps), expected))
            final.append(right_fields(result.answer, expected))
            passed += final[-1:] * (result.status == "passed")
            outcomes[result.status, result.reason, result.attempts] += 1
            print(result.to_json(), file=sys.stderr, flush=True)

    print(f"{model}, {len(receipts)} receipts, {time.monotonic() - started:.0f} s")
    print(f"passed at the first try: {outcomes['passed', None, 1]}; in the end: {len(passed)}")
    for (status, reason, attempts), jobs in outcomes.most_common():
        print(f"  {jobs} {status}{f' ({reason})' if reason else ''} at attempt {attempts}")
    accuracy("first answers", first)
    accuracy("final answers", final)
    accuracy("answers that passed", passed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
