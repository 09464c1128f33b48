"""Modules that end the process which imports them. A plain test script then ends early, and may seem to pass."""

import ast
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from redraft.checks.code.shortcuts import ENDS_EARLY, JAVASCRIPT_SUFFIX, changes, parse, refusal
from redraft.checks.context import NO_WORKSPACE, CheckContext
from redraft.schemas.signal import Finding

_AT_IMPORT = f"{ENDS_EARLY} This file is imported, so it may exit only when it is run as the main program."
_PYTHON_EXIT = re.compile(r"(?:sys\.exit|os\._exit|exit|quit)\(|raise SystemExit\b")
_JAVASCRIPT_EXIT = re.compile(r"^process\.exit\(", re.MULTILINE)
_JAVASCRIPT_IMPORT = re.compile(r"^(?!import type\b).*\b(?:require\(|from |import[ (])[\"'](\.[^\"']*)", re.MULTILINE)


class _Language(NamedTuple):
    suffix: str
    # The name of the module that stands for its folder.
    folder_module: str
    # How many exits a text has that stand under no condition.
    exits: Callable[[str], int]
    # The modules that a file in a folder may import, as paths without a suffix.
    imports: Callable[[str, str], Iterator[str]]


def at_import(context: CheckContext) -> list[Finding]:
    return [
        refusal(_AT_IMPORT, path)
        for path, before, text in changes(context)
        for language in _LANGUAGES
        if re.search(language.suffix, path)
        and language.exits(text) > language.exits(before)
        and _is_imported(context, path, language)
    ]


def _is_imported(context: CheckContext, path: str, language: _Language) -> bool:
    workspace, module = context.workspace or NO_WORKSPACE, posixpath.splitext(path)[0]
    folder, name = posixpath.split(module)
    names = {module, folder or "."} if name == language.folder_module else {module}
    others = (other for other in workspace.manifest if other != path and re.search(language.suffix, other))
    texts = ((other, context.answer.files.get(other) or workspace.text(other) or "") for other in others)
    return any(
        not names.isdisjoint(map(posixpath.normpath, language.imports(posixpath.dirname(other), text)))
        for other, text in texts
        if name == language.folder_module or name in text
    )


def _python_exits(text: str) -> int:
    statements = (node for node in parse(text).body if isinstance(node, ast.Expr | ast.Raise))
    return sum(bool(_PYTHON_EXIT.match(ast.unparse(node))) for node in statements)


def _python_imports(folder: str, text: str) -> Iterator[str]:
    for node in ast.walk(parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
            for root in [posixpath.join(folder, *[".."] * (level - 1))] if level else [folder, "", "src"]:
                for alias in node.names:
                    parts = f"{package}.{alias.name}".strip(".").split(".")
                    yield from (posixpath.join(root, *parts[:end]) for end in range(1, len(parts) + 1))


def _javascript_exits(text: str) -> int:
    return len(_JAVASCRIPT_EXIT.findall(text))


def _javascript_imports(folder: str, text: str) -> Iterator[str]:
    return (posixpath.join(folder, re.sub(JAVASCRIPT_SUFFIX, "", named)) for named in _JAVASCRIPT_IMPORT.findall(text))


_LANGUAGES = [
    _Language(r"\.py$", "__init__", _python_exits, _python_imports),
    _Language(JAVASCRIPT_SUFFIX, "index", _javascript_exits, _javascript_imports),
]
