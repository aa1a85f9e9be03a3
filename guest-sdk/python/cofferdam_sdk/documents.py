"""JSON whose numbers keep their digits."""

import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any

from .types import misfit


def _number(digits: str) -> float | Decimal:
    number = float(digits)
    return number if repr(number) == digits or Decimal(repr(number)) == Decimal(digits) else Decimal(digits)


loads = json.JSONDecoder(parse_float=_number).decode
"""A number that a float cannot hold becomes a Decimal."""


def dumps(value: Any) -> str:
    # A lone surrogate is valid in JSON, as an escape.
    return _text(value).encode(errors="backslashreplace").decode()


def _text(value: Any) -> str:
    if isinstance(value, str):
        return json.encoder.encode_basestring(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return json.dumps(value)
    if isinstance(value, Decimal) and value.is_finite():
        return str(value)
    if isinstance(value, dict) and all(isinstance(key, str | int) for key in value):
        return "{" + ",".join([f"{_text(str(key))}:{_text(member)}" for key, member in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join([_text(item) for item in value]) + "]"
    if isinstance(value, date | time) and not getattr(value, "nanosecond", 0):
        return f'"{value.isoformat()}"'
    raise misfit(value, "json")
