"""What a rule takes for a number."""

import re
from decimal import Decimal
from typing import Any

from redraft.checks import spellings
from redraft.checks.values import is_number

_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:\d{1,100}(?:\.\d{0,100})?|\.\d{1,100})\s*")


def as_number(value: Any) -> Decimal | None:
    if is_number(value) or (isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value)):
        return Decimal(value)
    readings = spellings.as_numbers(value) if isinstance(value, str) else set()
    return readings.pop() if len(readings) == 1 else None
