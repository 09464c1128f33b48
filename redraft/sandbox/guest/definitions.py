"""What a statement defines that can be defined again later, without repeating any work."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_LITERAL = (ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.BinOp, ast.UnaryOp)
_LITERAL_PARTS = (*_LITERAL, ast.operator, ast.unaryop, ast.Load)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def definitions_in(statement: ast.stmt) -> Iterator[tuple[str, str, str]]:
    """Each one's name, signature and source."""
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        yield statement.name, _signature(statement), ast.unparse(statement)
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        origin = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
        for alias in statement.names:
            source = f"{origin}import {ast.unparse(alias)}"
            yield source if alias.name == "*" else alias.asname or alias.name, source, source
    elif isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            yield from _constants(target, statement.value)


def literal_in(source: str) -> str | None:
    """The value of a definition that is a constant."""
    statement = ast.parse(source).body[0]
    return ast.unparse(statement.value) if isinstance(statement, ast.Assign) and _is_literal(statement.value) else None


def _constants(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, str, str]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        if not any(isinstance(part, ast.Starred) for part in (*target.elts, *value.elts)):
            for pair in zip(target.elts, value.elts):
                yield from _constants(*pair)
    elif isinstance(target, ast.Name) and (isinstance(value, ast.Lambda) or _is_literal(value)):
        source = f"{target.id} = {ast.unparse(value)}"
        yield target.id, source, source


def _is_literal(value: ast.expr) -> bool:
    return all(isinstance(node, _LITERAL_PARTS) for node in ast.walk(value))


def _signature(definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> str:
    if isinstance(definition, ast.ClassDef):
        bases = ", ".join(map(ast.unparse, definition.bases))
        methods = ", ".join(member.name for member in definition.body if isinstance(member, _FUNCTIONS))
        return f"class {definition.name}" + f"({bases})" * bool(bases) + f": {methods}" * bool(methods)
    keyword = "def" if isinstance(definition, ast.FunctionDef) else "async def"
    returns = f" -> {ast.unparse(definition.returns)}" if definition.returns else ""
    return f"{keyword} {definition.name}({ast.unparse(definition.args)}){returns}"
