"""Cells to and from Python values. A value is stored exactly or not at all."""

import decimal
import math
from array import array
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

from . import documents, times
from .arrays import Array, Cell, pack
from .types import CLOCKS, INTEGERS, Misfit, Type, misfit

ARITHMETIC = decimal.Context(prec=2 * 76, rounding=decimal.ROUND_HALF_UP)
"""Holds the product of any two decimals. Python's default would round at 28 digits."""

Load = Callable[[Cell], Any]
Store = Callable[[Any, Cell], Cell]
"""Takes a value, and the cell that stood in its place. JSON that equals that cell keeps its text."""


def loader(column: Type) -> Load | None:
    """For cells that are not NULL. There is none where the cell is the value."""
    kind = column.kind
    if kind == "decimal":
        return partial(ARITHMETIC.multiply, Decimal(f"1e-{column.sizes[1]}"))
    if kind == "date" or kind in CLOCKS:
        return times.loader(column)
    if kind == "json":
        return documents.loads
    if kind == "vector":
        return lambda cell: array("f", cell).tolist()
    loaders = [loader(child.type) for child in column.children]
    if kind == "list":
        return partial(load_all, loaders[0])
    if kind == "struct":
        return lambda cells: {
            child.name: load(cell) if load and cell is not None else cell
            for child, load, cell in zip(column.children, loaders, cells, strict=True)
        }
    return None


def load_all(load: Load | None, cells: list[Cell]) -> list[Any]:
    return [None if cell is None else load(cell) for cell in cells] if load else cells.copy()


def storer(column: Type, rounds: bool) -> Store:
    """If it `rounds`, a number is rounded to a decimal column's scale. It raises Misfit."""
    if column.kind == "json":
        return _store_json
    if column.children:
        nested = partial(_store_list if column.kind == "list" else _store_struct, column)
        stores = [storer(child.type, rounds) for child in column.children]
        return lambda value, original: None if value is None else nested(stores, value, original or [])
    store: Callable[[Any], Cell]
    if column.kind == "date" or column.kind in CLOCKS:
        store = times.storer(column)
    elif column.kind == "decimal":
        store = partial(_store_decimal, column, rounds)
    else:
        store = partial(_STORES[column.kind], column)
    return lambda value, _: None if value is None else store(value)


def _store_json(value: Any, original: str | None) -> str | None:
    text = documents.dumps(value)
    if original is not None and text in (original, documents.dumps(documents.loads(original))):
        return original
    return None if value is None else text


def _store_list(column: Type, stores: list[Store], value: Any, originals: list[Cell]) -> list[Cell]:
    if not isinstance(value, list | tuple | array):
        raise misfit(value, column)
    return [stores[0](item, originals[at] if at < len(originals) else None) for at, item in enumerate(value)]


def _store_struct(column: Type, stores: list[Store], value: Any, originals: list[Cell]) -> list[Cell]:
    names = [child.name for child in column.children]
    if not isinstance(value, dict) or value.keys() - names:
        raise misfit(value, column)
    members = zip(names, stores, originals or [None] * len(names), strict=False)
    return [store(value[name], original) if name in value else None for name, store, original in members]


def _number(column: Type, value: Any) -> Decimal:
    """The finite number that a value stands for. A float stands for the digits that it prints as."""
    if isinstance(value, float) and math.isfinite(value) and abs(value) >= 2**53:
        raise Misfit(f"the float {value} is past 2^53 and may have lost digits; compute it with int or Decimal")
    if isinstance(value, int | float | Decimal | str):
        try:
            number = Decimal(repr(value) if isinstance(value, float) else value)
        except decimal.InvalidOperation:
            raise misfit(value, column) from None
        if number.is_finite() and number.adjusted() < 400:
            return number
    raise misfit(value, column)


def _store_integer(column: Type, value: Any) -> int:
    number = value if isinstance(value, int) else _number(column, value)
    if int(number) != number or int(number) not in INTEGERS[column.kind]:
        raise misfit(value, column)
    return int(number)


def _store_decimal(column: Type, rounds: bool, value: Any) -> int:
    precision, scale = column.sizes
    scaled = _number(column, value).scaleb(scale, ARITHMETIC)
    units = int(scaled.to_integral_value(decimal.ROUND_HALF_UP))
    if abs(units) >= 10**precision or (units != scaled and (isinstance(value, str) or not rounds)):
        raise misfit(value, column)
    return units


def _store_float(column: Type, value: Any) -> float:
    if not isinstance(value, float):
        number = _number(column, value)
        if float(number) != number and Decimal(repr(float(number))) != number:
            raise misfit(value, column, "`float()` rounds it")
        value = float(number)
    if column.kind == "float64" or math.isnan(value):
        return float(value)
    narrow: float = array("f", [value])[0]
    # The shortest digits that name a float32 stand for it, as 0.1 does.
    spellings = (float(f"{narrow:.{digits}g}") for digits in range(1, 10))
    if narrow != value and next(it for it in spellings if array("f", [it])[0] == narrow) != value:
        raise misfit(value, column, "`array('f', values)` rounds floats")
    return narrow


def _store_vector(column: Type, value: Any) -> bytes:
    if not isinstance(value, list | tuple | array) or len(value) != column.sizes[0]:
        raise misfit(value, column)
    item = Type("float32")
    return array("f", [_store_float(item, number) for number in value]).tobytes()


def _store_bool(column: Type, value: Any) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise misfit(value, column)
    return bool(value)


def _store_string(column: Type, value: Any) -> str:
    if isinstance(value, Decimal) and value.is_finite():
        return f"{value:f}"
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return str(value)
    if not isinstance(value, str):
        raise misfit(value, column)
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise Misfit("the text holds half of a surrogate pair") from None


def _store_bytes(column: Type, value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise misfit(value, column)
    return bytes(value)


_STORES: dict[str, Callable[[Type, Any], Cell]] = {
    **dict.fromkeys(INTEGERS, _store_integer),
    "float32": _store_float,
    "float64": _store_float,
    "vector": _store_vector,
    "bool": _store_bool,
    "string": _store_string,
    "binary": _store_bytes,
    "opaque": _store_bytes,
}


def pack_plain(column: Type, values: list[Any]) -> list[Array] | None:
    """The arrays of values that are cells as they stand, found without running Python code for each."""
    # Text and integers are checked by being packed.
    checked_type = {"bool": bool, "float64": float}.get(column.kind)
    if column.kind == "string" or column.kind in INTEGERS or set(map(type, values)) - {NoneType} == {checked_type}:
        with suppress(TypeError, OverflowError, UnicodeEncodeError):
            return pack(column, values)
    return None
