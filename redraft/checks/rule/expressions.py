"""A rule's expression: what it may hold, and what it refers to."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from redraft.checks import patterns
from redraft.checks.rule.evaluator import JSON_WORDS, Evaluator
from redraft.checks.rule.mistakes import empty_tests
from redraft.checks.rule.operations import ARITHMETIC, FUNCTIONS, METHODS
from redraft.checks.rule.readings import Quoted
from redraft.schemas import exact_json
from redraft.schemas.errors import Permanent, unknown
from redraft.schemas.signal import Finding

MAX_CHARS = 2_000
MAX_DEPTH = 50

_Reach = ast.Attribute | ast.Subscript
_ALLOWED: tuple[Any, ...] = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.List, ast.Tuple, ast.IfExp),
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.GeneratorExp, ast.ListComp, ast.comprehension),
    *(ast.boolop, ast.cmpop, ast.expr_context, *ARITHMETIC),
)


class Expression:
    def __init__(self, text: str):
        """Raises ValueError for anything that a rule may not hold."""
        if len(text) > MAX_CHARS:
            raise ValueError(f"is longer than {MAX_CHARS:,} characters")
        # In brackets, it may run over several lines.
        self._text = f"({text.strip()}\n)"
        try:
            self._tree = ast.parse(self._text, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ValueError(f"{text!r} is not an expression: {getattr(error, 'msg', 'nested too deeply')}") from None
        self._admit(self._tree, 0)
        if not _is_condition(self._tree):
            raise ValueError(f"{text!r} is a value, not a condition; compare it with something")
        for part, advice in empty_tests(self._tree):
            raise ValueError(f"`{ast.get_source_segment(self._text, part)}` {advice}")

        nodes = list(ast.walk(self._tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        free = {name.id for name in names} - {name.id for name in names if isinstance(name.ctx, ast.Store)}
        if not free - JSON_WORDS.keys() - {"row"}:
            raise ValueError(f"{text!r} uses nothing of the answer, so no answer could change its outcome")
        keys = [
            (node.value, key)
            for node in nodes
            if node not in called and isinstance(node, _Reach) and (key := _key(node))
        ]
        # The names that it looks for in the row, and in the answer.
        self.columns = {key for owner, key in keys if _is_row(owner)}
        self.fields = {key for owner, key in keys if not _is_row(owner)} | free - {"row", "answer", *JSON_WORDS}

    def findings_by_condition(self, answer: Any, row: dict[str, Any], tolerance: Decimal) -> Iterator[list[Finding]]:
        """The findings of each condition that `and` joins; none for one that holds."""
        tree = self._tree
        conditions = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
        evaluator, failed = Evaluator(self._text, answer, row, tolerance), False
        for condition in conditions:
            try:
                findings = evaluator.findings(condition)
            except Permanent:
                # In `total > 0 and row.rate < 1`, an earlier condition may be there to guard this one.
                if failed:
                    return
                raise
            failed |= bool(findings)
            yield findings

    def _admit(self, node: ast.AST, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
        match node:
            case ast.Constant(value=bool() | None):
                pass
            case ast.Constant(value=str(text)):
                node.value = Quoted(text)
            case ast.Constant(value=int() | float()):
                # From its own digits: as a float, 0.1 is no longer a tenth.
                digits = ast.get_source_segment(self._text, node) or ""
                node.value = _literal(digits)  # type: ignore[assignment]
            case ast.Attribute(attr=name) if name.startswith("__"):
                raise ValueError(f"a rule cannot use .{name}")
            case ast.Call():
                _admit_call(node)
            case ast.comprehension(target=ast.Name(), is_async=0):
                pass
            case _ if not isinstance(node, _ALLOWED) or isinstance(node, ast.Constant | ast.comprehension):
                raise ValueError(f"a rule cannot use {ast.unparse(node).strip() or type(node).__name__}")
        for child in ast.iter_child_nodes(node):
            self._admit(child, depth + 1)


@lru_cache(maxsize=256)
def parse(text: str) -> Expression:
    return Expression(text)


def _literal(digits: str) -> Decimal:
    with suppress(ArithmeticError):
        if abs((value := Decimal(digits)).adjusted()) <= exact_json.MAX_EXPONENT:
            return value
    raise ValueError(f"a rule cannot use the number {digits}")


def _admit_call(call: ast.Call) -> None:
    match call.func:
        case ast.Attribute(attr=name) if name not in METHODS:
            raise ValueError(unknown("method", name, METHODS))
        case ast.Attribute():
            return
        case ast.Name(id=name) if name in FUNCTIONS:
            try:
                inspect.signature(FUNCTIONS[name]).bind(*call.args)
            except TypeError as error:
                raise ValueError(f"{name}(): {error}") from None
        case other:
            raise ValueError(unknown("function", ast.unparse(other), FUNCTIONS))
    if name == "matches":
        # Compiling has no time limit, so a pattern never comes from an answer or a row.
        if not isinstance(pattern := call.args[1], ast.Constant):
            raise ValueError("matches(): the pattern must be written in the rule, in quotes")
        patterns.require_pattern(str(pattern.value))


def _is_condition(node: ast.expr) -> bool:
    """A sum or a list would be true of nearly any answer."""
    return not isinstance(node, ast.BinOp | ast.List | ast.Tuple | ast.GeneratorExp | ast.ListComp)


def _is_row(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "row"


def _key(node: _Reach) -> str | None:
    if isinstance(node, ast.Attribute):
        return node.attr
    return str(node.slice.value) if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str) else None
