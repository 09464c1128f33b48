"""Whether any file imports a module. `workspace.imports` guesses freely, to choose what is shown; a refusal may not."""

import ast
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath

from redraft.checks.code.shortcuts import JAVASCRIPT_SUFFIX, parse
from redraft.checks.context import NO_WORKSPACE, CheckContext
from redraft.workspace.npm import package_fields

_JAVASCRIPT_IMPORT = re.compile(r"^import type\b.*|\b(?:require\(|from |import[ (])[\"'](\.[^\"']*)", re.MULTILINE)


def has_python_importer(context: CheckContext, path: str) -> bool:
    module = path.removesuffix(".py")
    names = _with_its_folder(module, if_named="__init__")
    return _has_importer(context, path, names, r"\.py$", partial(_python_imports, module))


def has_javascript_importer(context: CheckContext, path: str) -> bool:
    """A folder stands for its index, and for the `main` of its package.json."""
    names = _with_its_folder(posixpath.splitext(path)[0], if_named="index")
    for folder, main in package_fields(context.workspace or NO_WORKSPACE, "main", str):
        if posixpath.normpath(_javascript_path(folder, main)) in names:
            names.add(folder or ".")
    return _has_importer(context, path, names, JAVASCRIPT_SUFFIX, _javascript_imports)


def _has_importer(
    context: CheckContext, path: str, names: set[str], suffix: str, imports: Callable[[str, str], Iterator[str]]
) -> bool:
    """`names` are the paths that lead to it, with no suffix. `imports` gives those that a text in a folder names."""
    workspace, stem = context.workspace or NO_WORKSPACE, PurePosixPath(path).stem
    others = (other for other in workspace.manifest if other != path and re.search(suffix, other))
    texts = ((other, context.answer.files.get(other) or workspace.text(other) or "") for other in others)
    return any(
        not names.isdisjoint(map(posixpath.normpath, imports(text, posixpath.dirname(other))))
        for other, text in texts
        if len(names) > 1 or stem in text
    )


def _with_its_folder(module: str, *, if_named: str) -> set[str]:
    folder, name = posixpath.split(module)
    return {module, folder or "."} if name == if_named else {module}


def _python_imports(module: str, text: str, folder: str) -> Iterator[str]:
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


def _javascript_imports(text: str, folder: str) -> Iterator[str]:
    return (_javascript_path(folder, named) for named in _JAVASCRIPT_IMPORT.findall(text) if named)


def _javascript_path(folder: str, named: str) -> str:
    return posixpath.join(folder, re.sub(JAVASCRIPT_SUFFIX, "", named))
