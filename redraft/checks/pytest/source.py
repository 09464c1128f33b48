"""What a test file's text says, for when the baseline could not run it: its tests, and who decides their skips."""

import ast
import builtins
from collections.abc import Collection, Iterator
from typing import TypeGuard

from redraft.checks.code.shortcuts import parse
from redraft.workspace.files import Workspace

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class TestSource:
    def __init__(self, workspace: Workspace, path: str, edits: Collection[str]):
        self._text = workspace.text(path) or ""
        self._module = parse(self._text)
        files = [file.removesuffix(".py") for file in (*workspace.manifest, *edits) if file.endswith(".py")]
        self._own_modules = set("/".join(files).split("/"))
        # The names whose values the workspace's code has a say in.
        self._tainted: set[str] = set()
        self._bound: set[str] = {"self", "cls", "request", *dir(builtins)}
        for statement in self._module.body:
            self._bound.update(names := set(_bound_by(statement)))
            if not isinstance(statement, ast.ClassDef) and self._is_tainted(statement):
                self._tainted.update(names)

    def tests(self) -> Iterator[str]:
        """Those that pytest is sure to collect."""
        if "__test__" in self._text or any(isinstance(node, ast.Delete) for node in self._module.body):
            return
        for node in self._module.body:
            if isinstance(node, ast.ClassDef) and node.name.startswith("Test") and not node.decorator_list:
                if not any(map(_keeps_from_collection, node.body)):
                    yield from (f"{node.name}::{member.name}" for member in node.body if _is_test(member))
            elif _is_test(node):
                yield node.name

    def marks_are_its_own(self, names: list[str]) -> bool:
        """Whether the marks of the test at `names` (its classes, then itself) owe nothing to the workspace's code."""
        body, marks = self._module.body, list[ast.AST]()
        for name in names:
            marks += [node for node in body if isinstance(node, ast.Assign) and "pytestmark" in _bound_by(node)]
            found = next((n for n in body if isinstance(n, _Function | ast.ClassDef) and n.name == name), None)
            if not found:
                break
            for mark in found.decorator_list:
                marks += self._marks_of_cases(mark) if "parametrize" in ast.unparse(mark) else [mark]
            body = found.body
        return not any(map(self._is_tainted, marks))

    def reaches_untainted(self, line: int) -> bool:
        """Whether the way to this line owes nothing to the workspace's code."""
        functions = [node for node in ast.walk(self._module) if isinstance(node, _Function) and _holds(node, line)]
        if functions:
            return not any(self._is_tainted(node) for node in functions[0].body if node.lineno <= line)
        return not any(self._is_tainted(node) for node in self._module.body if _holds(node, line))

    def _marks_of_cases(self, parametrize: ast.expr) -> Iterator[ast.AST]:
        """Also of cases that the module has given a name. What an xfail `raises` decides no skip."""
        used = {name.id for name in ast.walk(parametrize) if isinstance(name, ast.Name)}
        for tree in (parametrize, *(node for node in self._module.body if used.intersection(_bound_by(node)))):
            for node in ast.walk(tree):
                match node:
                    case ast.keyword(arg="marks", value=ast.Call(func=func, args=args, keywords=keywords)):
                        yield from (func, *args, *(keyword for keyword in keywords if keyword.arg == "condition"))
                    case ast.keyword(arg="marks"):
                        yield node

    def _is_tainted(self, tree: ast.AST) -> bool:
        local = set(_bound_by(tree))
        for node in ast.walk(tree):
            match node:
                case ast.Import(names=names) if any(self._is_own(alias.name) for alias in names):
                    return True
                case ast.ImportFrom(module=module, level=level) if level or self._is_own(module or ""):
                    return True
                case ast.Call(func=ast.Attribute(attr="importorskip"), args=[ast.Constant(value=str(module)), *_]):
                    if self._is_own(module):
                        return True
                # A name that is bound nowhere comes from a fixture, or from `import *`.
                case ast.Name(id=name) if name in self._tainted or not (name in self._bound or name in local):
                    return True
        return False

    def _is_own(self, module: str) -> bool:
        return module.partition(".")[0] in self._own_modules


def _bound_by(tree: ast.AST) -> Iterator[str]:
    if isinstance(tree, _Function | ast.ClassDef):
        yield tree.name
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.ExceptHandler) and node.name:
            yield node.name


def _keeps_from_collection(member: ast.stmt) -> bool:
    is_abstract = any("abstract" in ast.unparse(mark) for mark in getattr(member, "decorator_list", []))
    return is_abstract or getattr(member, "name", "") in ("__init__", "__new__")


def _is_test(node: ast.stmt) -> TypeGuard[_Function]:
    is_named_so = isinstance(node, _Function) and node.name.startswith("test")
    # Other decorators may turn it into a fixture, or into several tests under other names.
    return is_named_so and all(".mark." in ast.unparse(mark) for mark in getattr(node, "decorator_list", []))


def _holds(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)
