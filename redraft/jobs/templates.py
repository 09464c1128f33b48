"""A template: one job's fields with `{{ column }}` in them, made into a job for each row."""

from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from redraft.agents.tools import RUN_PYTHON
from redraft.formats.records import column_key, missing_columns
from redraft.jobs import placeholders as fill
from redraft.schemas import exact_json
from redraft.schemas.check_spec import CheckSpec
from redraft.schemas.errors import InputError
from redraft.schemas.fields import as_list, explain
from redraft.schemas.source import spelled_out

# Where a value would choose code to run, or what that code may do.
_FIXED = {
    *("model", "imports", "setup", "include", "tools", "approved", "plan", "agents"),
    *("type", "python", "judge", "network", "readable", "env"),
}
_PATTERNS = {"editable", "forbidden", "hidden", "unprotect"}


class _Columns:
    """Finds a row's values by the names that a template gives them."""

    def __init__(self, fields: dict[str, Any]):
        self.fields = fields

    def keys_of(self, column: str) -> list[str]:
        """The row's own spelling of a column. In a JSON row, `customer.name` reaches into an object."""
        if column in self.fields:
            return [column]
        names = {column_key(name): name for name in self.fields}
        if column_key(column) in names:
            return [names[column_key(column)]]
        head, _, rest = column.partition(".")
        if isinstance(inner := self.fields.get(name := names.get(column_key(head), "")), dict):
            return [name, *_Columns(inner).keys_of(rest)]
        raise InputError(missing_columns([column], list(self.fields)))

    def __call__(self, column: str) -> Any:
        return self.fields[column] if column in self.fields else reduce(getitem, self.keys_of(column), self.fields)


_Render = Callable[[_Columns], Any]


class Template:
    def __init__(self, fields: dict[str, Any], base: Path, *, found: str | None = None):
        """Raises InputError for a placeholder that no row could fill safely.

        `found` is a column of paths that the template's own glob has found, and that may therefore lead anywhere.
        """
        self._found = found
        self.columns: list[str] = []
        self._base = base
        try:
            exact_json.check_depth(fields)
            self._render = self._compile(fields, ())
        except ValidationError as error:
            raise InputError(f"check: {explain(error)}") from None
        except ValueError as error:
            raise InputError(str(error)) from None
        self.columns = list(dict.fromkeys(self.columns))

    def render(self, row: dict[str, Any]) -> dict[str, Any]:
        return {**self._render(_Columns(row)), "row": row}

    def _compile(self, value: Any, at: tuple[str, ...]) -> _Render:
        """The template is taken apart once, and what has no placeholder is shared by all rows."""
        before = len(self.columns)
        render = self._compile_parts(value, at)
        if len(self.columns) > before:
            return render
        fixed = render(_Columns({}))
        return lambda _: fixed

    def _compile_parts(self, value: Any, at: tuple[str, ...]) -> _Render:
        # A step's checks and an agent's fields are held to the same rules as a job's own.
        at = ("check",) if at == ("plan", "check") else () if at[:1] == ("agents",) and len(at) == 2 else at
        value = spelled_out(value) if at[:1] == ("sources",) and len(at) == 2 else value
        if isinstance(value, dict):
            if at in ((), ("plan",)) and (checks := value.get("check")):
                value = value | {"check": list(map(_spell_out, as_list(checks)))}
            value = _fix_rows_values(value) if at == ("plan",) else value
            parts = {name: self._compile(inner, (*at, str(name))) for name, inner in value.items()}
            return lambda row: {name: part(row) for name, part in parts.items()}
        if isinstance(value, list | tuple):
            items = [self._compile(inner, at) for inner in value]
            return lambda row: [item(row) for item in items]
        return self._compile_text(value, at) if isinstance(value, str) else lambda _: value

    def _compile_text(self, text: str, at: tuple[str, ...]) -> _Render:
        columns = fill.columns_in(text)
        if at == ("check", "expr"):
            fill.require_valid_rule(text)
            self.columns += fill.columns_in_rule(text)
            return lambda row: fill.as_rule(text, row.keys_of)
        self.columns += columns
        if not columns:
            return partial(fill.as_text, text)
        match at:
            case ("check", name, *_) | ("model" | "tools" as name, *_) | (name,) if name in _FIXED:
                raise InputError(f"`{name}` takes no placeholder: a row never chooses what runs")
            case ("plan", "tool" | "inputs" | "name" | "fixed" as name, *_):
                raise InputError(f"a step's `{name}` takes no placeholder: a row never chooses what runs")
            case ("sources", _, "file") if fill.PLACEHOLDER.fullmatch(text) and columns == [self._found]:
                return lambda row: str(self._base.absolute() / row(columns[0]))
            case ("sources", _, "blob"):
                raise InputError("`blob` takes no placeholder: a row never chooses what is read from the database")
            case ("workspace",) | ("sources", _, "file") | ("check", "schema"):
                return partial(fill.as_path, text, base=self._base)
            case ("answer_file",) | ("check", "hidden_tests" | "junit"):
                return partial(fill.as_path, text)
            case (name,) if name in _PATTERNS:
                return partial(fill.as_pattern, text)
            case ("sources", _, "url"):
                return partial(fill.as_url, text)
            case ("check", "run" | "args"):
                return partial(fill.as_argument, text)
            case ("check", "matches") | ("check", "schema", *_, "pattern"):
                return partial(fill.as_regex, text)
            case ("check", _, *_) | ("metadata", *_) | ("plan", "args", _, *_):
                return partial(fill.as_value, text)
        return partial(fill.as_text, text)


def _fix_rows_values(step: dict[str, Any]) -> dict[str, Any]:
    """A repair that changed what the row asks about would answer another row's question."""
    args = step["args"] if isinstance(step.get("args"), dict) else {}
    from_row = [name for name, value in args.items() if fill.columns_in(str(value))]
    if from_row and step.get("tool") == RUN_PYTHON:
        raise InputError(f"{RUN_PYTHON}'s code takes no placeholder: a row never chooses what runs")
    return {"fixed": from_row, **step}


def _spell_out(check: Any) -> Any:
    """Split a command into its words before any row is seen, so that no value can add one."""
    if isinstance(check, str):
        # A column answers to its name with underscores too, which leaves no space to split at.
        command = fill.PLACEHOLDER.sub(lambda match: "{{" + "_".join(match[0][2:-2].split()) + "}}", check)
        check = CheckSpec.model_validate(command).model_dump(exclude_defaults=True)
    for name, program in {"run": [], "args": ["pytest"]}.items():
        if isinstance(check, dict) and name in check:
            words = as_list(check[name])
            fill.require_fixed_program([*program, *map(str, words)])
    return check
