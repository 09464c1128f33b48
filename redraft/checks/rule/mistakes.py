"""Parts of a rule that would hold without testing anything."""

import ast
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from redraft.checks.rule.operations import TEXT_METHODS
from redraft.checks.rule.readings import Cell

Comprehension = ast.GeneratorExp | ast.ListComp


def empty_tests(tree: ast.expr) -> Iterator[tuple[ast.expr, str]]:
    """Each part that stands as a condition and is none, with the advice for it."""
    for condition in (tree, *(part for node in ast.walk(tree) for part in _conditions_of(node))):
        yield from _empty_tests(condition)


def wants_list(each: Comprehension, name: str, values: Any) -> bool:
    """Whether the loop uses `name` as no letter of this text, or no key of this object, could be used."""
    # A blank cell is how a table writes an empty list.
    if isinstance(values, Cell):
        return False
    for node in ast.walk(each):
        match node:
            case ast.Attribute(ast.Name(used), field) if used == name and field not in TEXT_METHODS:
                return True
            case ast.Subscript(ast.Name(used), ast.Constant(str())) if used == name:
                return True
            case ast.Compare(ast.Name(used), _, [ast.Constant(other), *_]) if used == name and values == "":
                if isinstance(other, Decimal):
                    return True
    return False


def _conditions_of(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.UnaryOp(ast.Not(), ast.ListComp(ast.Attribute() | ast.Subscript() | ast.Tuple())):
            # It asks whether there is no item.
            return []
        case ast.UnaryOp(ast.Not(), part) | ast.IfExp(part):
            return [part]
        case ast.Call(ast.Name("all" | "any"), [ast.GeneratorExp(part) | ast.ListComp(part)]):
            return [part]
        case ast.comprehension(ifs=parts) | ast.Call(ast.Name("all" | "any"), [ast.List(parts)]):
            return parts
    return []


def _empty_tests(condition: ast.expr) -> Iterator[tuple[ast.expr, str]]:
    match condition:
        case ast.BoolOp(joint, parts):
            for part in parts:
                if _is_fixed(part) or (isinstance(joint, ast.Or) and _is_true(part)):
                    yield part, "is always true; compare it with something, as in `x in ('a', 'b')`"
                yield from _empty_tests(part)
        case ast.IfExp(_, body, otherwise):
            yield from (*_empty_tests(body), *_empty_tests(otherwise))
        case ast.GeneratorExp(item, loops) | ast.ListComp(item, loops):
            # `not [i.name for i in items if i.late]` is valid: it asks whether any item is left.
            filters = len(loops) > 1 or loops[0].ifs or isinstance(item, ast.Name)
            if not filters or any(isinstance(part, ast.Compare) for part in ast.walk(item)):
                yield condition, "is true whatever its items are; put it in all() or any()"


def _is_fixed(node: ast.expr) -> bool:
    match node:
        case ast.Constant(str(text)):
            return bool(text)
    return isinstance(node, ast.List | ast.Tuple) and bool(node.elts)


def _is_true(node: ast.expr) -> bool:
    """Harmless after `and`, but not after `or`."""
    match node:
        case ast.Constant(value) | ast.UnaryOp(ast.USub(), ast.Constant(value)):
            return bool(value)
    return isinstance(node, ast.Name) and node.id == "true"
