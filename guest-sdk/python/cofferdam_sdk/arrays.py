"""Arrow buffers to and from cells.

A cell is a value as its column stores it, so it is always exact: an int for a decimal, date or
time, the text of JSON, the bytes of a vector, a list of cells for a list or struct, None for NULL.
"""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any, NamedTuple

from .types import CLOCKS, INTEGERS, Type

Cell = Any

_TYPECODES = {
    **dict(zip(["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"], "bhiqBHIQ", strict=True)),
    "float32": "f",
    "float64": "d",
    "date": "i",
    **dict.fromkeys(CLOCKS, "q"),
}


class Array(NamedTuple):
    """`array` in `wit/transform.wit`."""

    length: int
    validity: bytes
    offsets: list[int]
    values: bytes


def unpack(column: Type, arrays: Iterator[Array]) -> list[Cell]:
    """Reads one column, taking its arrays and those of its children from `arrays`."""
    length, validity, offsets, values = next(arrays)
    kind = column.kind
    cells: list[Cell]
    if kind in _TYPECODES:
        cells = array(_TYPECODES[kind], values).tolist()
    elif kind in ("string", "json") and values.isascii():
        cells = _slices(values.decode(), offsets)
    elif kind in ("string", "json"):
        start = 0
        cells = [values[start : (start := end)].decode() for end in offsets[1:]]
    elif kind in ("binary", "opaque"):
        cells = _slices(values, offsets)
    elif kind == "bool":
        cells = [bit == "1" for bit in _bits(values, length)]
    elif kind == "list":
        cells = _slices(unpack(column.children[0].type, arrays), offsets)
    elif kind == "struct":
        cells = list(map(list, zip(*[unpack(child.type, arrays) for child in column.children], strict=True)))
    else:
        cells = _slices(values, range(0, len(values) + 1, _width(column)))
        if kind == "decimal":
            cells = [int.from_bytes(cell, "little", signed=True) for cell in cells]
    if validity:
        return [cell if bit == "1" else None for cell, bit in zip(cells, _bits(validity, length), strict=True)]
    return cells


def pack(column: Type, cells: Sequence[Cell]) -> list[Array]:
    """The arrays of one column and its children, in pre-order."""
    if column.kind == "string" or column.kind in INTEGERS:
        # These refuse None by themselves, which saves looking for it.
        with suppress(TypeError):
            return _pack_present(column, cells, b"")
    if None not in cells:
        return _pack_present(column, cells, b"")
    filler, validity = _filler(column), _bitmap([cell is not None for cell in cells])
    return _pack_present(column, [filler if cell is None else cell for cell in cells], validity)


def _pack_present(column: Type, cells: Sequence[Cell], validity: bytes) -> list[Array]:
    kind = column.kind
    values = b""
    offsets: list[int] = []
    children: list[Array] = []
    if kind in _TYPECODES:
        values = array(_TYPECODES[kind], cells).tobytes()
    elif kind == "bool":
        values = _bitmap(cells)
    elif kind == "decimal":
        width = _width(column)
        values = b"".join([cell.to_bytes(width, "little", signed=True) for cell in cells])
    elif kind == "vector":
        values = b"".join(cells)
    elif kind == "struct":
        for at, child in enumerate(column.children):
            children += pack(child.type, [cell[at] for cell in cells])
    elif kind in ("string", "json"):
        values, end = "".join(cells).encode(), 0
        offsets = [0] + [end := end + (len(cell) if cell.isascii() else len(cell.encode())) for cell in cells]
    else:
        offsets = list(accumulate(map(len, cells), initial=0))
        if kind == "list":
            children = pack(column.children[0].type, list(chain.from_iterable(cells)))
        else:
            values = b"".join(cells)
    return [Array(len(cells), validity, offsets, values), *children]


def _slices(whole: Sequence[Any], offsets: Sequence[int]) -> list[Cell]:
    start = 0
    return [whole[start : (start := end)] for end in offsets[1:]]


def _width(column: Type) -> int:
    """Of a decimal or a vector."""
    return column.sizes[0] * 4 if column.kind == "vector" else 16 if column.sizes[0] <= 38 else 32


def _filler(column: Type) -> Cell:
    """What is stored under a NULL."""
    if column.kind == "vector":
        return bytes(_width(column))
    if column.kind in ("list", "struct"):
        return [None] * len(column.children) * (column.kind == "struct")
    return {"string": "", "json": "", "binary": b"", "opaque": b""}.get(column.kind, 0)


def _bits(bitmap: bytes, length: int) -> str:
    return f"{int.from_bytes(bitmap, 'little'):0{length}b}"[::-1][:length]


def _bitmap(bits: Sequence[bool]) -> bytes:
    digits = bytes(bits).translate(bytes.maketrans(b"\0\1", b"01"))[::-1]
    return int(digits or b"0", 2).to_bytes((len(bits) + 7) // 8, "little")
