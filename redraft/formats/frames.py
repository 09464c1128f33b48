"""A pandas or Polars frame as rows, and the same frame with its results beside them."""

import math
from collections.abc import Iterable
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
        import polars

        lines = frame.with_columns(polars.col(polars.Float32).cast(str).cast(float)).iter_rows()
    else:
        narrow = frame.select_dtypes("float32").columns
        wide = frame.astype(dict.fromkeys(narrow, "string")).astype(dict.fromkeys(narrow, "Float64"))
        lines = wide.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [dict(zip(names, map(as_json, line), strict=True)) for line in lines]


def as_json(cell: Any) -> Any:
    """Decimals stay as they are, at any depth."""
    cell = (
        cell.model_dump(by_alias=True)
        if isinstance(cell, BaseModel)
        else cell.tolist()
        if hasattr(cell, "tolist")
        else cell
    )
    if isinstance(cell, dict):
        return {str(name): as_json(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(as_json, cell))
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    return (
        cell
        if isinstance(cell, Decimal)
        else to_jsonable_python(cell, inf_nan_mode="null", bytes_mode="base64", fallback=str)
    )


def with_results(frame: Any, results: Iterable[Result]) -> Any:
    lines = Lines(results)
    names = free_names(lines.ours, frame.columns)
    columns = {name: [line.ours.get(ours) for line in lines] for name, ours in zip(names, lines.ours, strict=True)}
    if not _is_polars(frame):
        import pandas

        # A column of whole numbers with a gap would otherwise become floats, and lose a long id's digits.
        typed = {name: pandas.Series(map(_plain, cells), frame.index, dtype=object) for name, cells in columns.items()}
        return frame.assign(**{name: column.convert_dtypes().array for name, column in typed.items()})
    import polars

    return frame.with_columns(polars.Series(name, _of_one_type(cells)) for name, cells in columns.items())


def _plain(cell: Any) -> Any:
    return str(cell) if isinstance(cell, str) else cell


def _of_one_type(cells: list[Any]) -> list[Any]:
    """Or else JSON text, since a Polars column has one type."""
    present = [_plain(cell) for cell in cells if cell is not None]
    kinds = set(map(type, present))
    if kinds <= {int, Decimal} and all(len(f"{Decimal(number):f}") <= 18 for number in present):
        kind = Decimal if Decimal in kinds else int
        return [None if cell is None else kind(cell) for cell in cells]
    if kinds in ({str}, {bool}, {float}):
        return list(map(_plain, cells))
    return [cell if cell is None or isinstance(cell, str) else exact_json.dumps(cell) for cell in cells]


def _is_polars(rows: object) -> bool:
    return type(rows).__module__.startswith("polars.") and hasattr(rows, "with_columns")
