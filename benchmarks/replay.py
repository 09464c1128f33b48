"""Replays real fixes through `redraft fix`.

    python -m benchmarks.replay REPOSITORY COMMIT [--prepare SHELL] [--set FIELD=VALUE] -- COMMAND...
    python -m benchmarks.replay --cases FILE        # those arguments, a line for each commit, as in real_fixes.txt

In a clone, the commit keeps its tests and loses its change to the source. That change is then the scripted reply, so
this measures Redraft and no model: whether a right fix passes, and whether the first prompt held the lines to change.
With --model, a real model answers.
"""

import argparse
import difflib
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import ROOT, add_against
from redraft.schemas.text import lines_of, one_line
from redraft.tasks.prompts.excerpts import CHARS_PER_TOKEN
from redraft.testing import ScriptedServer

SOURCE = re.compile(r".*\.(pyi?|[cm]?[jt]sx?|rs|go|[ch]|cpp|java|rb)")
# Not the guard's own patterns, which are part of what is measured.
TEST = re.compile(r"(^|/)(tests?|testing|__tests__|spec)[/.]|(^|/)(test_|conftest)|[._-](test|spec|test-d|tst)\.")
RUST_TESTS = re.compile(r"^#\[cfg\(test\)\]\s+mod \w+ \{", re.MULTILINE)


class Edit(NamedTuple):
    """None where there is no file."""

    path: str
    before: str | None
    after: str | None

    def hunks(self):
        """Of each change: where it starts and ends in the old lines, and the new lines."""
        old, new = lines_of(self.before or ""), lines_of(self.after or "")
        opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return [(start, end, new[first:last]) for tag, start, end, first, last in opcodes if tag != "equal"]


class Outcome(NamedTuple):
    passed: bool
    told: str
    lines: int
    holds_all: bool
    tokens: int
    seconds: float


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True).stdout.decode()


def check_out(case, repository, folder):
    """Clone the commit without its change to the source, and return that change."""
    git(".", "clone", "--quiet", "--shared", "--no-checkout", repository, folder)
    git(folder, "checkout", "--quiet", "--detach", case.commit)
    words = git(folder, "diff", "--name-status", "--no-renames", "-z", "HEAD^", "HEAD").split("\0")
    edits = []
    for status, path in zip(words[::2], words[1::2], strict=False):
        if SOURCE.fullmatch(path) and not TEST.search(path):
            before = None if status == "A" else git(folder, "show", f"HEAD^:{path}")
            after = None if status == "D" else git(folder, "show", f"HEAD:{path}")
            edits.append(Edit(path, with_new_tests(before, after), after))
    for path, before, _ in edits:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).unlink() if before is None else (folder / path).write_bytes(before.encode())
    git(folder, "add", "--all")
    git(folder, "-c", "user.name=replay", "-c", "user.email=replay@localhost", "commit", "--allow-empty", "-m", "Undo")
    if case.prepare:
        subprocess.run(case.prepare, shell=True, cwd=folder, check=True, capture_output=True)
    return [edit for edit in edits if edit.before != edit.after]


def with_new_tests(before, after):
    """A Rust file's tests stand at its end."""
    if not (before and after and (tests := RUST_TESTS.search(after))):
        return before
    old_tests = RUST_TESTS.search(before)
    return before[: old_tests.start() if old_tests else None] + after[tests.start() :]


def reply_of(edit):
    if edit.after is None:
        return f"DELETE {edit.path}\n"
    return f"{edit.path}\n``````\n{''.join(search_blocks(edit)) if edit.before else edit.after}``````\n"


def search_blocks(edit):
    """From the bottom up, each with as few lines around it as make it match once."""
    lines = lines_of(edit.before)
    for start, end, new in reversed(edit.hunks()):
        first, last = start, end
        while not stands_once(lines[first:last], lines):
            first, last = max(first - 1, 0), last + 1
        replacement = [*lines[first:start], *new, *lines[end:last]]
        yield f"<<<<<<< SEARCH\n{ended(lines[first:last])}=======\n{ended(replacement)}>>>>>>> REPLACE\n"
        lines[start:end] = new


def ended(lines):
    return "".join(line.removesuffix("\n") + "\n" for line in lines)


def stands_once(part, lines):
    text = "".join(part)
    return part == lines or (bool(text.strip()) and "".join(lines).count(text) == 1)


def is_held(edit, prompt):
    """Whether the prompt has each changed line, or the place of a new one, with enough beside it to quote it."""
    lines = lines_of((edit.before or "").replace("\r\n", "\n"))

    def is_quotable(start, end):
        upward = (lines[first:end] for first in range(start, -1, -1))
        downward = (lines[start:last] for last in range(end, len(lines) + 1))
        quotes = (next((part for part in way if stands_once(part, lines)), lines) for way in (upward, downward))
        return any("".join(quote) in prompt for quote in quotes)

    return not lines or edit.after is None or all(is_quotable(start, end) for start, end, _ in edit.hunks())


def replay(case, folder, options):
    edits = check_out(case, (options.clones / case.repository).resolve(), folder)
    env = {"PYTHONPATH": str(options.against or ROOT), "REDRAFT_HOME": f"{folder}-home"}
    env |= {"REDRAFT_BROKER_URL": "", "REDRAFT_DATABASE_URL": ""}

    def redraft(*args):
        command = [sys.executable, "-P", "-m", "redraft", *args]
        return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)

    flags = [f"--model={options.model}"] if options.model else ["--set=max_attempts=1"]
    flags += [f"--set={assignment}" for assignment in (*case.set, *(options.set if options.cases else ()))]
    started = time.monotonic()
    with nullcontext() if options.model else ScriptedServer(["\n".join(map(reply_of, edits))]):
        ran = redraft("fix", "--json", "--apply", *flags, "--", *case.command)
    seconds = time.monotonic() - started
    size = sum(end - start + len(new) for edit in edits for start, end, new in edit.hunks())
    if not ran.stdout:
        return Outcome(False, one_line(ran.stderr, 300), size, False, 0, seconds)

    result = json.loads(ran.stdout)
    steps = json.loads(redraft("show", "--json", result["job_id"]).stdout)["steps"]
    prompt = next((step["prompt"]["system"] + step["prompt"]["user"] for step in steps if step.get("prompt")), "")
    is_exact = all(edit.after == text_of(folder / edit.path) for edit in edits)
    passed = result["status"] == "passed" and not result["reason"] and (is_exact or bool(options.model))
    told = result["reason"] or ("passed" if passed else "passed, but the files differ from the commit's")
    if not passed and result["detail"]:
        told += f": {one_line(result['detail'], 200)}"
    holds_all = bool(prompt) and all(is_held(edit, prompt) for edit in edits)
    return Outcome(passed, told, size, holds_all, len(prompt) // CHARS_PER_TOKEN, seconds)


def text_of(file):
    return file.read_bytes().decode() if file.exists() else None


def parse(words):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repository", nargs="?")
    parser.add_argument("commit", nargs="?")
    parser.add_argument("--prepare", metavar="SHELL", help="what to run in the clone first, such as `npm install`")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE", help="as for `redraft fix`")
    parser.add_argument("--cases", type=Path, metavar="FILE")
    parser.add_argument("--clones", type=Path, default=Path(), metavar="FOLDER", help="where the repositories are")
    parser.add_argument("--model", metavar="NAME")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder, for the clones and their traces")
    add_against(parser)
    at = words.index("--") if "--" in words else len(words)
    parsed = parser.parse_args(words[:at], argparse.Namespace(command=words[at + 1 :]))
    if not (parsed.cases or (parsed.commit and parsed.command)):
        parser.error("give a repository, a commit and a command, or --cases")
    return parsed


def main():
    options = parse(sys.argv[1:])
    lines = options.cases.read_text().splitlines() if options.cases else []
    cases = [parse(words) for line in lines if (words := shlex.split(line, comments=True))] or [options]
    print("| commit | lines changed | all in the first prompt | its tokens | seconds | outcome |\n" + "|---" * 6 + "|")
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(cases, 1):
            try:
                found = replay(case, (options.keep or Path(scratch)).resolve() / f"{number}-{case.commit}", options)
            except subprocess.CalledProcessError as error:
                found = Outcome(False, f"not set up: {one_line(error.stderr.decode()[-300:], 300)}", 0, False, 0, 0)
            outcomes.append(found)
            cells = case.commit, found.lines, "yes" if found.holds_all else "no", f"{found.tokens:,}"
            print("|", " | ".join(map(str, [*cells, f"{found.seconds:.0f}", found.told])), "|", flush=True)
    passed, held = sum(found.passed for found in outcomes), sum(found.holds_all for found in outcomes)
    tokens = statistics.mean([found.tokens for found in outcomes if found.tokens] or [0])
    print(f"\nOf {len(cases)}, {passed} pass. In {held} the first prompt holds every changed line.")
    print(f"It has {tokens:,.0f} tokens on average, at {CHARS_PER_TOKEN} characters a token.")
    return int(passed < len(cases))


if __name__ == "__main__":
    sys.exit(main())
