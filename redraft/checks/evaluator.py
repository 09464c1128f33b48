"""Working a rule's condition out, and saying why it is false."""

import ast
import time
from collections.abc import Iterator
from contextlib import suppress
from decimal import Context, Decimal, localcontext
from typing import Any

from simpleeval import EvalWithCompoundTypes, InvalidExpression, NameNotDefined  # type: ignore[import-untyped]

from redraft.checks import patterns
from redraft.checks.operations import (
    ARITHMETIC,
    FUNCTIONS,
    METHODS,
    Cell,
    Unfit,
    as_number,
    comparisons,
    number,
)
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


class _Why(ast.expr):
    """Stands for a condition inside `all(...)`, and yields its findings instead of its truth."""

    _fields = ("condition", "item")
    condition: ast.expr
    item: ast.expr


class Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    def __init__(self, text: str, answer: Any, row: dict[str, Any], tolerance: Decimal):
        fields = answer if isinstance(answer, dict) else {}
        # An answer's field cannot pose as the row.
        names = {"answer": answer, **fields, **JSON_WORDS, "row": _cells(row)}
        super().__init__(operators=ARITHMETIC | comparisons(tolerance), functions={}, names=names)
        # The library adds its own, which a name that the answer lacks would fall back on.
        self.functions.clear()
        self.nodes |= {
            ast.Attribute: lambda node: self._reach(node.value, node.attr),
            ast.Subscript: lambda node: self._reach(node.value, self._eval(node.slice)),
            ast.Slice: lambda node: slice(
                *(part and int(self._eval(part)) for part in (node.lower, node.upper, node.step))
            ),
            ast.Tuple: self.nodes[ast.List],
            ast.Call: self._call,
            _Why: self._why_of_item,
        }
        self._text, self._tolerance = text, tolerance
        self._places = {id(value): place for place, value in walk(answer) if isinstance(value, dict | list)}
        self._ends_at = time.monotonic() + SECONDS

    def findings(self, condition: ast.expr) -> list[Finding]:
        try:
            with localcontext(_DIGITS):
                return [] if self.eval("", condition) else self._why(condition)
        except NameNotDefined as error:
            cause = f"the answer has no field {error.name!r}"
        except ZeroDivisionError:
            cause = "it divides by zero"
        except ArithmeticError:
            cause = "a number is out of range, or zero is divided by zero"
        except (Unfit, patterns.SlowPattern, InvalidExpression, TypeError, ValueError) as error:
            cause = str(error).rstrip(".")
        return [Finding(message=f"`{self._written(condition)}` cannot be worked out: {cause}.")]

    def _eval(self, node: ast.AST) -> Any:
        """Without the library's search of every result for modules: JSON holds none, and the search is quadratic."""
        if time.monotonic() > self._ends_at:
            raise Unfit(f"it takes over {SECONDS} s")
        # Time is the bound. The library's, 10,000 items, would stop a rule over the pairs of 101.
        self._max_count = 0
        return self.nodes[type(node)](node)

    def _reach(self, owner: ast.expr, key: Any) -> Any:
        """A dot reaches only into JSON, so `order.items` is a field and never a method of Python's."""
        value = self._eval(owner)
        with suppress(LookupError, TypeError):
            return value[key if isinstance(key, str | slice) else int(number(key))]
        size = f" (its length is {len(value)})" if isinstance(value, list) else ""
        raise Unfit(f"{self._written(owner)} has no {shown(key)}{size}")

    def _call(self, node: ast.Call) -> Any:
        arguments = list(map(self._eval, node.args))
        if isinstance(node.func, ast.Attribute):
            return METHODS[node.func.attr](self._eval(node.func.value), *arguments)
        assert isinstance(node.func, ast.Name)
        return FUNCTIONS[node.func.id](*arguments)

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
                why = _Why(condition=each.elt, item=each.generators[-1].target)  # type: ignore[call-arg]
                return [finding for found in self._eval(ast.ListComp(why, each.generators)) for finding in found]
        return [Finding(message=f"`{self._written(condition)}` does not hold{self._involved(condition)}.")]

    def _why_of_item(self, node: _Why) -> list[Finding]:
        where = dotted(self._places.get(id(self._eval(node.item)), ()))
        found = [] if self._eval(node.condition) else self._why(node.condition)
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
            with suppress(NameNotDefined, Unfit):
                yield f"{self._written(node)} is {shown(self._eval(node))}"
        elif isinstance(node, ast.Call):
            for part in ([node.func.value] if isinstance(node.func, ast.Attribute) else []) + node.args:
                yield from self._values_in(part)
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._values_in(child)


def _varies(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))
