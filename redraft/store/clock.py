"""The database's clock."""

from typing import Any

from sqlalchemy import ColumnElement, Double, func
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

# With `extra_float_digits = 0`, as Supabase has it, PostgreSQL rounds a time that it returns to this.
ROUNDING_SECONDS = 1e-5


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Now, "postgresql")
def _now_on_postgresql(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM statement_timestamp()) AS double precision)"


# Hosts' clocks differ, so leases and waits go by this one.
NOW = _Now()


def is_same_time(column: ColumnElement[float], seen: ColumnElement[float] | float) -> ColumnElement[bool]:
    """Whether a column still holds the time that was read from it."""
    return func.abs(column - seen) < ROUNDING_SECONDS
