"""The column API, and the way of a batch through a node."""

import os
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import is_
from typing import Any, NamedTuple, TypeVar

from .arrays import Array, Cell, pack, unpack
from .plan import Plan
from .types import Misfit
from .values import load_all, loader, pack_plain, storer


class Batch:
    """The columns that the node reads. `batch[name]` is a list of values, with None for NULL."""

    def __init__(self, plan: Plan, rows: int, columns: Sequence[Sequence[Array]]) -> None:
        self.plan = plan
        self.rows = rows
        reads = zip(plan.reads.items(), columns, strict=True)
        self.cells = {name: unpack(column, iter(arrays)) for (name, column), arrays in reads}
        self._values: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._values:
            self._values[name] = load_all(loader(self.plan.reads[name]), self.cells[name])
        return self._values[name].copy()


@dataclass
class Output:
    """The answer for one batch."""

    columns: dict[str, list[Any]] = field(default_factory=dict)
    """A value for each output row. A column that is left out keeps its input."""
    origin: list[int] | None = None
    """The input row of each output row, in order, to filter or fan out."""
    rejected: dict[int, str] = field(default_factory=dict)
    """Why input rows are dirty. Their output rows are left out."""


class Node(ABC):
    """A node that maps whole columns."""

    @abstractmethod
    def __init__(self, config: Any, plan: Plan) -> None:
        """Starts an instance: declares on `plan` what the node reads and writes."""

    @abstractmethod
    def process(self, batch: Batch) -> Output:
        """Maps one batch. After an exception, the host sends its rows one at a time."""


exported: list[type[Node]] = []
_Class = TypeVar("_Class", bound=type[Node])


def export(node: _Class) -> _Class:
    """Makes this class the node that the component runs."""
    exported[:] = [node]
    return node


def describe(error: BaseException, source: str) -> str:
    """An exception, with the innermost line of the file `source` that led to it."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == source]
    said = str(error)
    if isinstance(error, SyntaxError) and error.filename == source and error.lineno:
        lines, said = [error.lineno], error.msg
    place = f"line {lines[-1]} of {os.path.basename(source)}: " if lines else ""
    return f"{place}{type(error).__name__}{said and ': ' + said}"


class Cells(list[Cell]):
    """A column of an output whose values are already stored."""


class Answer(NamedTuple):
    """`output` in `wit/transform.wit`."""

    columns: list[list[Array]]
    origin: list[int] | None
    rejected: list[tuple[int, str]]


def answer(node: Node, batch: Batch) -> Answer:
    """Runs the node. A row that has a value which does not fit its column becomes dirty."""
    output = node.process(batch)
    if undeclared := output.columns.keys() - batch.plan.writes.keys():
        raise ValueError(f"it returned the column `{min(undeclared)}`, which its plan does not write")
    columns = [_arrays(name, batch, output) for name in batch.plan.writes]
    origin = output.origin
    if origin is not None and not output.rejected.keys().isdisjoint(origin):
        stays = [row not in output.rejected for row in origin]
        origin = list(compress(origin, stays))
        columns = [
            arrays and pack(column, list(compress(unpack(column, iter(arrays)), stays)))
            for column, arrays in zip(batch.plan.writes.values(), columns, strict=True)
        ]
    return Answer(
        columns,
        origin,
        [(row, why.encode(errors="backslashreplace").decode()) for row, why in sorted(output.rejected.items())],
    )


def by_origin(column: list[Any], origin: list[int] | None) -> list[Any]:
    return column if origin is None else list(map(column.__getitem__, origin))


def is_mutable(name: str, plan: Plan) -> bool:
    """Whether a value of this column may be changed in place, so that its identity says nothing."""
    kinds = {columns[name].kind for columns in (plan.reads, plan.writes) if name in columns}
    return not kinds.isdisjoint(("json", "list", "struct", "vector"))


def _arrays(name: str, batch: Batch, output: Output) -> list[Array]:
    """The arrays of a written column, or none if it is unchanged."""
    plan, origin = batch.plan, output.origin
    column, rows = plan.writes[name], range(batch.rows) if origin is None else origin
    keeps_type = plan.reads.get(name) == column
    if name not in output.columns and keeps_type:
        return []
    values = output.columns[name]
    if len(values) != len(rows):
        raise ValueError(f"column `{name}` has {len(values)} values, not {len(rows)}")
    nulls = [None] * len(rows)
    originals = by_origin(batch.cells[name], origin) if keeps_type else nulls
    if isinstance(values, Cells):
        return [] if keeps_type and values == originals else pack(column, values)
    given = by_origin(batch[name], origin) if name in plan.reads else nulls
    # Equality is faster, but in other types equal values may differ, as 0.0 and -0.0 do.
    is_same = values == given if column.kind == "string" else all(map(is_, values, given))
    if keeps_type and is_same and not is_mutable(name, plan):
        return []
    if arrays := pack_plain(column, values):
        return arrays
    store, store_exactly = storer(column, rounds=True), storer(column, rounds=False)
    cells = []
    for row, value, old, original in zip(rows, values, given, originals, strict=True):
        try:
            cells.append((store_exactly if value is old and not keeps_type else store)(value, original))
        except Misfit as misfit:
            cells.append(None)
            output.rejected.setdefault(row, f"column `{name}`: {misfit}")
    return pack(column, cells)
