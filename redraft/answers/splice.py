"""Python functions that were sent without the rest of their file, put in their places."""

import ast
import builtins

from redraft.answers.errors import unusable
from redraft.answers.outline import members, names_bound, names_used, python_tree
from redraft.schemas.text import lines_of


def spliced(path: str, old: str, new: str) -> str | None:
    """Only where they use a name that the rest binds: they cannot then be meant as the whole file."""
    before, after = python_tree(path, old), python_tree(path, new)
    if not before or not after or "\r" in old + new:
        return None
    if not names_used(after) & (_bound(before) - names_bound(after) - vars(builtins).keys()):
        return None
    old_lines, new_lines = lines_of(old), lines_of(new)
    places = {}
    for node in after.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and ast.dump(node) in _imports(before):
            continue
        name = node.name if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else None
        namesakes = [other for known, other in members(before.body) if known == name]
        if len(namesakes) != 1:
            return None
        if _decorators(namesakes[0]) and not _decorators(node):
            raise unusable(
                f"The block is only a part of the file, and {name} lacks its decorators. Send all of it.", path
            )
        places[_span(namesakes[0])] = _span(node)
    for (start, end), (first, last) in sorted(places.items(), reverse=True):
        old_lines[start:end] = new_lines[first:last]
    # Removing an import is an edit as well, if a wrong one.
    return result if (result := "".join(old_lines)) != old else None


def _imports(module: ast.Module) -> set[str]:
    return {ast.dump(node) for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)}


def _decorators(node: ast.stmt) -> list[ast.expr]:
    return getattr(node, "decorator_list", [])


def _span(node: ast.stmt) -> tuple[int, int]:
    start = min([node.lineno, *(decorator.lineno for decorator in _decorators(node))])
    return start - 1, node.end_lineno or node.lineno


def _bound(module: ast.Module) -> set[str]:
    imports = (node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom))
    return set(dict(members(module.body))).union(*map(names_bound, imports))
