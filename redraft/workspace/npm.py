"""A workspace's npm packages, and their scripts."""

import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import TypeVar

from redraft.workspace.files import Workspace

T = TypeVar("T")

_VARIABLE = re.compile(r"\w+=")
_SCRIPT_RUNNERS = ("npm", "pnpm", "yarn", "npm-run-all", "run-s", "run-p", "turbo", "lerna")
# The programs and options by which the scripts of other packages than the root may run.
_ELSEWHERE = re.compile(r"\(?cd|turbo|lerna|-[rwFC].*|-{0,2}(recursive|workspace|filter).*|--(ws|prefix|dir|cwd)(=.*)?")


def package_folders(workspace: Workspace) -> list[str]:
    files = workspace.select("package.json", lambda path: posixpath.basename(path) == "package.json")
    return [posixpath.dirname(file) for file in sorted(files)]


def package_fields(workspace: Workspace, name: str, of_type: type[T]) -> Iterator[tuple[str, T]]:
    """The folder of each package.json that has a valid field of this name, and its value."""
    for folder in package_folders(workspace):
        text = workspace.text(posixpath.join(folder, "package.json")) or ""
        with suppress(ValueError, LookupError, TypeError):
            if isinstance(value := json.loads(text.removeprefix("\ufeff"))[name], of_type):
                yield folder, value


def scripts_of(command: list[str], workspace: Workspace) -> list[tuple[str, list[str]]]:
    """The folders and commands of the scripts that one such as `npm test` runs, and of those that they run in turn."""
    if not command or posixpath.basename(command[0]) not in _SCRIPT_RUNNERS:
        return []
    commands, scripts = [("", command)], defaultdict[str, dict[str, str]](dict)
    for folder, lines in package_fields(workspace, "scripts", dict):
        for name, line in lines.items():
            scripts[name][folder] = str(line)
    has_left_the_root = False
    for _, (program, *words) in commands:
        is_runner = posixpath.basename(program) in _SCRIPT_RUNNERS
        has_left_the_root |= any(map(_ELSEWHERE.fullmatch, [posixpath.basename(program), *words * is_runner]))
        for name in [hook + word for word in words * is_runner for hook in ("pre", "", "post")]:
            for folder in [folder for folder in scripts[name] if has_left_the_root or not folder]:
                commands += [(folder, part) for part in _commands_in(scripts[name].pop(folder))]
    return commands[1:]


def _commands_in(line: str) -> list[list[str]]:
    with suppress(ValueError):
        parts = (dropwhile(_VARIABLE.match, shlex.split(part)) for part in re.split(r"&&|\|\|?|;", line))
        return [part for part in map(list, parts) if part]
    return []
