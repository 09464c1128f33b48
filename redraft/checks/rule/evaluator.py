"""Working a rule's condition out, and saying why it is false."""

import ast
import time
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Context, Decimal, localcontext
from itertools import pairwise
from typing import Any

from redraft.checks import patterns
from redraft.checks.rule.mistakes import Comprehension, wants_list
from redraft.checks.rule.operations import ARITHMETIC, FUNCTIONS, METHODS, BadOperand, comparisons, number
from redraft.checks.rule.readings import Cell, as_number, part_of
from redraft.checks.values import dotted, is_number, shown, walk
from redraft.schemas import exact_json
from redraft.schemas.signal import Finding

SECONDS = 2
JSON_WORDS = {"true": True, "false": False, "null": None}

# Sums and products of real figures stay far below this many digits, and so are exact.
_DIGITS = Context(prec=100, Emax=exact_json.MAX_EXPONENT, Emin=-exact_json.MAX_EXPONENT)


def _cells(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cells(inner) for name, inner in value.items()}
    return list(map(_cells, value)) if isinstance(value, list) else Cell(value) if isinstance(value, str) else value


class Evaluator:
    """Walks a tree that `Expression` has admitted. Nothing is ever compiled or run as Python."""

    def __init__(self, text: str, answer: Any, row: dict[str, Any], tolerance: Decimal):
        fields = answer if isinstance(answer, dict) else {}
        # An answer's field cannot pose as the row.
        self._names = ChainMap({"answer": answer, **fields, **JSON_WORDS, "row": _cells(row)})
        self._comparisons = comparisons(tolerance)
        self._text, self._tolerance = text, tolerance
        self._places = {id(value): place for place, value in walk(answer) if isinstance(value, dict | list)}
        self._ends_at = time.monotonic() + SECONDS

    def findings(self, condition: ast.expr) -> list[Finding]:
        try:
            with localcontext(_DIGITS):
                return [] if self._eval(condition) else self._why(condition)
        except ZeroDivisionError:
            cause = "it divides by zero"
        except ArithmeticError:
            cause = "a number is out of range, or zero is divided by zero"
        except (BadOperand, patterns.SlowPattern, TypeError, ValueError) as error:
            cause = str(error).rstrip(".")
        return [Finding(message=f"`{self._written(condition)}` cannot be worked out: {cause}.")]

    def _eval(self, node: ast.AST) -> Any:
        if time.monotonic() > self._ends_at:
            raise BadOperand(f"it takes over {SECONDS} s")
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                if name not in self._names:
                    raise BadOperand(f"the answer has no field {name!r}")
                return self._names[name]
            case ast.Attribute(owner, name):
                return self._reach(owner, name)
            case ast.Subscript(owner, key):
                return self._reach(owner, self._eval(key))
            case ast.Slice(lower, upper, step):
                return slice(*(part and int(self._eval(part)) for part in (lower, upper, step)))
            case ast.List(items) | ast.Tuple(items):
                return list(map(self._eval, items))
            case ast.UnaryOp(sign, operand):
                return ARITHMETIC[type(sign)](self._eval(operand))
            case ast.BinOp(left, operator, right):
                return ARITHMETIC[type(operator)](self._eval(left), self._eval(right))
            case ast.BoolOp(joint, parts):
                for result in map(self._eval, parts):
                    if bool(result) == isinstance(joint, ast.Or):
                        break
                return result
            case ast.Compare(first, relations, others):
                links = zip(relations, pairwise(map(self._eval, [first, *others])), strict=True)
                return all(self._comparisons[type(relation)](*sides) for relation, sides in links)
            case ast.IfExp(test, body, otherwise):
                return self._eval(body if self._eval(test) else otherwise)
            case ast.Call(ast.Attribute(owner, name), arguments):
                return METHODS[name](*map(self._eval, [owner, *arguments]))
            case ast.Call(ast.Name(name), arguments):
                return FUNCTIONS[name](*map(self._eval, arguments))
            case ast.ListComp(item) | ast.GeneratorExp(item):
                return self._collect(node, lambda: self._eval(item))
        raise AssertionError(f"a rule cannot hold {type(node).__name__}")

    def _collect(self, each: Comprehension, make: Callable[[], Any], depth: int = 0) -> list[Any]:
        """What `make` gives in each turn of a comprehension's loops, whose names last only as long as they do."""
        if depth == len(each.generators):
            return [make()]
        loop = each.generators[depth]
        assert isinstance(loop.target, ast.Name)
        values, outer, made = self._eval(loop.iter), self._names, []
        # With no turn of the loop, nothing else would notice the wrong type.
        if values in ("", {}) and wants_list(each, loop.target.id, values):
            raise BadOperand(f"{self._written(loop.iter)} is {shown(values)}, not a list")
        try:
            for value in values:
                self._names = outer.new_child({loop.target.id: value})
                if all(map(self._eval, loop.ifs)):
                    made += self._collect(each, make, depth + 1)
        finally:
            self._names = outer
        return made

    def _reach(self, owner: ast.expr, key: Any) -> Any:
        """A dot reaches only into JSON, so `order.items` is a field and never a method of Python's."""
        value = self._eval(owner)
        with suppress(LookupError, TypeError):
            return part_of(value, value[key if isinstance(key, str | slice) else int(number(key))])
        size = f" (its length is {len(value)})" if isinstance(value, list) else ""
        raise BadOperand(f"{self._written(owner)} has no {shown(key)}{size}")

    def _why(self, condition: ast.expr) -> list[Finding]:
        """Of a condition that is false."""
        match condition:
            case ast.Compare():
                sides = [condition.left, *condition.comparators]
                links = [ast.Compare(sides[at], [op], [sides[at + 1]]) for at, op in enumerate(condition.ops)]
                return [self._compared(condition, next(link for link in links if not self._eval(link)))]
            case ast.BoolOp(op=ast.And(), values=parts):
                return self._why(next(part for part in parts if not self._eval(part)))
            case ast.BoolOp(values=parts):
                reasons = " ".join(self._why(part)[0].message for part in parts)
                return [Finding(message=f"One of these must hold, and none does. {reasons}")]
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self._why(body if self._eval(test) else otherwise)
            case ast.Call(func=ast.Name(id="all"), args=[ast.GeneratorExp() | ast.ListComp() as each]):
                why = self._collect(each, lambda: self._why_of_item(each.elt, each.generators[-1].target))
                return [finding for found in why for finding in found]
        return [Finding(message=f"`{self._written(condition)}` does not hold{self._involved(condition)}.")]

    def _why_of_item(self, condition: ast.expr, item: ast.expr) -> list[Finding]:
        where = dotted(self._places.get(id(self._eval(item)), ()))
        found = [] if self._eval(condition) else self._why(condition)
        return [finding.model_copy(update={"where": finding.where or where}) for finding in found]

    def _compared(self, chain: ast.Compare, link: ast.Compare) -> Finding:
        sides = [link.left, *link.comparators]
        left, right = values = list(map(self._eval, sides))
        facts = [
            f"{self._written(side)} is {shown(value)}"
            for side, value in zip(sides, values, strict=True)
            if _varies(side)
        ]
        one, other = map(as_number, values)
        if one is not None and other is not None and one != other:
            allowed = f" (at most {self._tolerance:f} is allowed)" if self._tolerance else ""
            facts.append(f"difference {shown(abs(one - other))}{allowed}")
        elif one is not None and one == other and not any(map(is_number, values)):
            facts.append("and texts are compared letter by letter")
        message = f"`{self._written(chain)}` does not hold: {', '.join(facts)}."
        if isinstance(link.ops[0], ast.Eq):
            return Finding(message=message, found=shown(left), expected=shown(right))
        return Finding(message=message, found=shown(left))

    def _written(self, node: ast.AST) -> str:
        return " ".join((ast.get_source_segment(self._text, node) or "").split())

    def _involved(self, node: ast.AST) -> str:
        facts = ", ".join(dict.fromkeys(self._values_in(node)))
        return f": {facts}" if facts else ""

    def _values_in(self, node: ast.AST) -> Iterator[str]:
        # The row's other columns may hold what the model is meant to find.
        if isinstance(node, ast.Name) and node.id == "row":
            return
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            # A comprehension's own names have no value out here.
            with suppress(BadOperand):
                yield f"{self._written(node)} is {shown(self._eval(node))}"
        elif isinstance(node, ast.Call):
            for part in ([node.func.value] if isinstance(node.func, ast.Attribute) else []) + node.args:
                yield from self._values_in(part)
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._values_in(child)


def _varies(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))
