"""A pandas or Polars frame as rows, and the same frame with its results beside them."""

import math
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from redraft.formats.result_lines import Lines, free_names
from redraft.schemas import exact_json
from redraft.schemas.errors import InputError
from redraft.schemas.result import Result


class Frame(Protocol):
    @property
    def columns(self) -> Any: ...


F = TypeVar("F", bound=Frame)

_POLARS_DIGITS = 38


def is_frame(rows: object) -> bool:
    return _is_polars(rows) or hasattr(rows, "itertuples")


def rows_of(frame: Any) -> list[dict[str, Any]]:
    if _is_polars(frame) and not hasattr(frame, "iter_rows"):
        raise InputError("rows: give a DataFrame; a LazyFrame becomes one with collect()")
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        raise InputError("rows: two of the frame's columns have one name")
    # A 32-bit float goes by way of its text, or 19.99 would become 19.989999771118164.
    if _is_polars(frame):
        columns = (one.cast(_widened(one.dtype, str)).cast(_widened(one.dtype, float)) for one in frame)
        lines = frame.with_columns(columns).iter_rows()
    else:
        narrow = [name for name, kind in frame.dtypes.items() if str(kind).lower() in ("float32", "float[pyarrow]")]
        for kind in ("float32", "string", "Float64"):
            frame = frame.astype(dict.fromkeys(narrow, kind))
        lines = frame.itertuples(index=False, name=None)
    return [dict(zip(names, map(_as_cell, line), strict=True)) for line in lines]


def _widened(kind: Any, to: type) -> Any:
    """A Polars type with another in the place of its 32-bit floats."""
    import polars

    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _widened(field.dtype, to) for field in kind.fields})
    if isinstance(kind, polars.List | polars.Array):
        return polars.List(_widened(kind.inner, to))
    return to if kind == polars.Float32 else kind


def _as_cell(value: Any) -> Any:
    """pandas has no plain dates, and one gap makes floats of a column's whole numbers.

    Cell by cell and not by column, or a frame that has grown would change the jobs that were paid for.
    """
    cell = as_json(value)
    if isinstance(value, datetime) and cell:
        return cell.removesuffix("T00:00:00")
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def as_json(cell: Any) -> Any:
    """Decimals stay as they are, at any depth."""
    if isinstance(cell, BaseModel):
        cell = cell.model_dump(by_alias=True)
    elif hasattr(cell, "tolist"):
        cell = _listable(cell).tolist()
    if isinstance(cell, dict):
        return {str(name): as_json(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(as_json, cell))
    if isinstance(cell, Decimal):
        return cell if cell.is_finite() else None
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and not math.isfinite(cell)):
        return None
    return to_jsonable_python(cell, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def _listable(array: Any) -> Any:
    """NumPy's `tolist` makes an integer of a time in nanoseconds, and 19.989999771118164 of a 32-bit 19.99."""
    kind = str(array.dtype) if type(array).__module__ == "numpy" else ""
    if kind in ("float16", "float32"):
        return array.astype(str).astype(float)
    return array.astype(kind.replace("[ns]", "[us]")) if kind.endswith("[ns]") else array


def with_results(frame: Any, results: Iterable[Result]) -> Any:
    lines = Lines(results)
    names = free_names(lines.ours, frame.columns)
    columns = {name: [line.ours.get(ours) for line in lines] for name, ours in zip(names, lines.ours, strict=True)}
    if not _is_polars(frame):
        import pandas

        # A column of whole numbers with a gap would otherwise become floats, and lose a long id's digits.
        objects = {name: pandas.Series(map(_plain, cells), dtype=object).to_numpy() for name, cells in columns.items()}
        return frame.assign(**{name: pandas.array(cells) for name, cells in objects.items()})
    import polars

    return frame.with_columns(polars.Series(name, _of_one_type(cells)) for name, cells in columns.items())


def _plain(cell: Any) -> Any:
    return str(cell) if isinstance(cell, str) else cell


def _of_one_type(cells: list[Any]) -> list[Any]:
    """Or else JSON text, since a Polars column has one type."""
    present = [_plain(cell) for cell in cells if cell is not None]
    kinds = set(map(type, present))
    if all(kind is int or issubclass(kind, Decimal) for kind in kinds) and _digits(present) <= _POLARS_DIGITS:
        kind = int if kinds <= {int} and all(abs(number) < 2**63 for number in present) else Decimal
        return [None if cell is None else kind(f"{Decimal(cell):f}") for cell in cells]
    if kinds in ({str}, {bool}, {float}):
        return list(map(_plain, cells))
    return [cell if cell is None or isinstance(cell, str) else exact_json.dumps(cell) for cell in cells]


def _digits(numbers: list[Any]) -> int:
    """That a column needs, with its point in one place."""
    parts = [f"{Decimal(number):f}".lstrip("-").partition(".") for number in numbers]
    return sum(max((len(part[side]) for part in parts), default=0) for side in (0, 2))


def _is_polars(rows: object) -> bool:
    return any(kind.__module__.startswith("polars.") for kind in type(rows).__mro__) and hasattr(rows, "with_columns")
