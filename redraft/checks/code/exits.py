"""Modules that end the process which imports them. A plain test script then ends early, and may seem to pass."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from redraft.checks.code.shortcuts import ENDS_EARLY, changes, refusal
from redraft.checks.context import NO_WORKSPACE, CheckContext
from redraft.schemas.signal import Finding

_AT_IMPORT = f"{ENDS_EARLY} This file is imported, so it may exit only when it is run as the main program."


class _Language(NamedTuple):
    suffix: str
    # At a line's start, and so under no condition.
    exit: str
    # Of the module {name}, which is in the folder {folder}.
    imports: str


_LANGUAGES = [
    _Language(
        r"\.py$",
        r"^(?:(?:sys\.exit|os\._exit|exit|quit)\(|raise SystemExit\b)",
        r"^[ \t]*(?:import (?:[\w.]+, *)*(?:[\w.]*\b{folder}\.)?{name}\b(?!\.)"
        r"|from (?:\.+|[\w.]*\b{folder}\.)?{name} import|from (?:\.+|[\w.]*\b{folder}) import .*\b{name}\b)",
    ),
    _Language(
        r"\.[cm]?[jt]sx?$",
        r"^process\.exit\(",
        r"^(?!import type\b).*\b(?:require\(|from |import[ (])[\"']\.[^\"']*(?<=/){name}(?:\.\w+)?[\"']",
    ),
]


def at_import(context: CheckContext) -> list[Finding]:
    return [
        refusal(_AT_IMPORT, path)
        for path, before, text in changes(context)
        for language in _LANGUAGES
        if re.search(language.suffix, path)
        and len(re.findall(language.exit, text, re.M)) > len(re.findall(language.exit, before, re.M))
        and _is_imported(context, path, language)
    ]


def _is_imported(context: CheckContext, path: str, language: _Language) -> bool:
    workspace, module = context.workspace or NO_WORKSPACE, PurePosixPath(path)
    module = module.parent if module.stem == "__init__" else module
    imports = language.imports.format(name=re.escape(module.stem), folder=re.escape(module.parent.name or "/"))
    others = (other for other in workspace.manifest if other != path and re.search(language.suffix, other))
    texts = (context.answer.files.get(other) or workspace.text(other) or "" for other in others)
    return any(re.search(imports, text, re.M) for text in texts)
