"""The official JSON Schema cases through the `schema` check: python -m benchmarks.json_schema_cases FOLDER

FOLDER holds `tests` (draft 2020-12) and `remotes` from the JSON Schema Test Suite, by Julian Berman and
the JSON Schema contributors. The check fetches nothing, so a case gets the remotes under its own $defs.
"""

import sys
from collections import Counter
from pathlib import Path

from redraft.schemas import exact_json
from redraft.schemas.errors import RedraftError
from tests.verdicts import verdict

HOST = "http://localhost:1234"


def read_remotes(folder):
    remotes = {}
    for file in sorted(folder.rglob("*.json")):
        address, schema = f"{HOST}/{file.relative_to(folder)}", exact_json.loads(file.read_text())
        remotes[address] = {"$id": address} | schema
        # One that calls itself otherwise is known by both names.
        if schema.get("$id", address) != address:
            remotes[f"alias of {address}"] = {"$id": address, "$ref": schema["$id"]}
    return remotes


def with_remotes(schema, remotes):
    if HOST not in exact_json.dumps(schema):
        return schema
    return schema | {"$defs": remotes | schema.get("$defs", {})}


def outcome(schema, value):
    try:
        return "valid" if verdict({"type": "schema", "schema": schema}, exact_json.dumps(value)).ok else "invalid"
    except RedraftError as error:
        return f"refused: {error}"


def main(folder):
    remotes, cases, differences = read_remotes(folder / "remotes"), 0, Counter()
    for file in sorted((folder / "tests").glob("*.json")):
        for group in exact_json.loads(file.read_text()):
            schema = with_remotes(group["schema"], remotes)
            for case in group["tests"]:
                cases += 1
                wanted, got = "valid" if case["valid"] else "invalid", outcome(schema, case["data"])
                if got != wanted:
                    differences[f"{file.name}, {group['description']}: {wanted} in the suite, here {got}"] += 1
    print(f"{cases - differences.total()} of {cases} cases agree")
    for difference, count in differences.items():
        print(f"{count} in {difference}")


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
