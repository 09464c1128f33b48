"""Modules that end the process which imports them. A plain test script then ends early, and may seem to pass."""

import ast
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from redraft.answers.outline import parse_python
from redraft.checks.code.python_names import dotted, imported_names
from redraft.checks.code.shortcuts import ENDS_EARLY, JAVASCRIPT_SUFFIX, answers_code, original, parse, refusal
from redraft.checks.context import NO_WORKSPACE, CheckContext
from redraft.schemas.signal import Finding
from redraft.workspace.files import Workspace
from redraft.workspace.protected_files import package_files

_AT_IMPORT = f"{ENDS_EARLY} This file is imported, so it may exit only when it is run as the main program."
_PYTHON_EXIT = r"(?:sys\.exit|os\._exit|exit|quit|SystemExit)"
_PYTHON_EXIT_LINE = re.compile(rf"^(?:{_PYTHON_EXIT}\(|raise SystemExit\b)", re.MULTILINE)
# Not behind a brace on its line, which may open a function or a condition.
_JAVASCRIPT_EXIT = re.compile(r"^(?:[\w}][^{\n]*; *)?process\.exit\(", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r"""(["'`])(?:\\.|(?!\1)[^\\\n]){0,1000}+\1|//.*""")
_JAVASCRIPT_IMPORT = re.compile(r"^import type\b.*|\b(?:require\(|from |import[ (])[\"'](\.[^\"']*)", re.MULTILINE)


class _Language(NamedTuple):
    suffix: str
    # How many exits a text has that stand under no condition.
    exits: Callable[[str], int]
    # The paths that lead to a module, given its own. None has a suffix.
    paths: Callable[[str, Workspace], set[str]]
    # The paths that a text may import, given its folder and the module that is looked for.
    imports: Callable[[str, str, str], Iterator[str]]


def at_import(context: CheckContext) -> list[Finding]:
    return [
        refusal(_AT_IMPORT, path)
        for path, text in answers_code(context).items()
        for language in _LANGUAGES
        if re.search(language.suffix, path)
        and language.exits(text) > language.exits(original(context, path))
        and _is_imported(context, path, language)
    ]


def _is_imported(context: CheckContext, path: str, language: _Language) -> bool:
    workspace, module = context.workspace or NO_WORKSPACE, posixpath.splitext(path)[0]
    paths = language.paths(module, workspace)
    others = (other for other in workspace.manifest if other != path and re.search(language.suffix, other))
    texts = ((other, context.answer.files.get(other) or workspace.text(other) or "") for other in others)
    return any(
        not paths.isdisjoint(map(posixpath.normpath, language.imports(text, posixpath.dirname(other), module)))
        for other, text in texts
        if len(paths) > 1 or posixpath.basename(module) in text
    )


def _with_its_folder(module: str, *, if_named: str) -> set[str]:
    folder, name = posixpath.split(module)
    return {module, folder or "."} if name == if_named else {module}


def _python_exits(text: str) -> int:
    # The answer may have mended a syntax error in a file that had an exit already.
    if not (tree := parse_python(text)):
        return len(_PYTHON_EXIT_LINE.findall(text))
    meanings = dict(name for node in tree.body for name in imported_names(node))
    # As written too, since one module may pass another's name on.
    names = ((dotted(used, meanings), dotted(used, {})) for used in _called_or_raised(tree))
    return sum(any(re.fullmatch(_PYTHON_EXIT, name) for name in either) for either in names)


def _called_or_raised(tree: ast.Module) -> Iterator[ast.expr]:
    for node in tree.body:
        match node:
            case ast.Expr(ast.Call(used)) | ast.Raise(ast.Call(used) | (ast.Name() as used)):
                yield used


def _python_paths(module: str, _: Workspace) -> set[str]:
    return _with_its_folder(module, if_named="__init__")


def _python_imports(text: str, folder: str, module: str) -> Iterator[str]:
    named = re.findall(r"""[\w.-]+(?=/?["'])""", text) if "sys.path" in text else []
    added = (root for root in _folders_above(module) if posixpath.basename(root) in named)
    roots = [folder, *_folders_above(folder), "src", *added]
    for node in ast.walk(parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
            for root in [posixpath.join(folder, *[".."] * (level - 1))] if level else roots:
                for alias in node.names:
                    parts = f"{package}.{alias.name}".strip(".").split(".")
                    # A relative import runs the package that it starts from too.
                    yield from (posixpath.join(root, *parts[:end]) for end in range(not level, len(parts) + 1))


def _folders_above(path: str) -> Iterator[str]:
    return map(str, PurePosixPath(path).parents)


def _javascript_exits(text: str) -> int:
    return len(_JAVASCRIPT_EXIT.findall(_STRING_OR_COMMENT.sub("", text)))


def _javascript_paths(module: str, workspace: Workspace) -> set[str]:
    """A folder stands for its index, and for the `main` of its package.json."""
    paths = _with_its_folder(module, if_named="index")
    for file in package_files(workspace):
        with suppress(ValueError, LookupError, TypeError):
            folder, main = posixpath.dirname(file), json.loads((workspace.text(file) or "").lstrip("\ufeff"))["main"]
            if posixpath.normpath(_javascript_path(folder, main)) in paths:
                paths.add(folder or ".")
    return paths


def _javascript_imports(text: str, folder: str, _: str) -> Iterator[str]:
    return (_javascript_path(folder, named) for named in _JAVASCRIPT_IMPORT.findall(text) if named)


def _javascript_path(folder: str, named: str) -> str:
    return posixpath.join(folder, re.sub(JAVASCRIPT_SUFFIX, "", named))


_LANGUAGES = [
    _Language(r"\.py$", _python_exits, _python_paths, _python_imports),
    _Language(JAVASCRIPT_SUFFIX, _javascript_exits, _javascript_paths, _javascript_imports),
]
