"""The row API."""

import json
import reprlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from operator import itemgetter
from typing import Any

from .node import Batch, Cells, Node, Output, by_origin, describe, is_mutable
from .types import Misfit
from .values import Store, storer

Row = dict[str, Any]
Rows = Row | list[Row] | None


class RowNode(Node):
    """A node that maps one row at a time."""

    @abstractmethod
    def row(self, row: Row) -> Rows:
        """Takes the columns that the node reads, and returns a row, a list of rows or None.

        A written column that is missing from the result is NULL. An exception makes the row dirty.
        """

    def source(self) -> str:
        """The file whose lines are named in the reasons for dirty rows."""
        return self.row.__code__.co_filename

    def how_to_add(self, name: str, column: str) -> str:
        """What to do about a returned field that is not declared."""
        return f"declare it with `plan.write({json.dumps(name)}, {json.dumps(column)})`"

    def how_to_change(self) -> str:
        """What to do about a change to a column that is only read."""
        return "to allow that, declare it with `plan.write`"

    def process(self, batch: Batch) -> Output:
        results = _Results(self, batch)
        names = results.names
        # The result is read at once, since the node may change the same object for the next row.
        width = len(names) if len(names) > 1 and not results.stores else -1
        function, extend, fields = self.row, results.values.extend, itemgetter(*names or [""])
        rows = _row_maker(tuple(batch.plan.reads))(range(batch.rows), *(batch[name] for name in batch.plan.reads))
        for at, row in enumerate(rows):
            try:
                result = function(row)
            except BaseException as error:  # noqa: BLE001 - even `sys.exit` spoils only its row
                results.reject(at, describe(error, self.source()))
                continue
            if type(result) is dict and len(result) == width:
                try:
                    extend(fields(result))
                    continue
                except KeyError:
                    pass
            results.add(at, result)
        return results.finish()


@cache
def _row_maker(names: tuple[str, ...]) -> Callable[..., Iterator[Row]]:
    """A dict display is several times faster than `dict(zip(names, values))`."""
    display = ", ".join(f"{name!r}: v{at}" for at, name in enumerate(names))
    targets = "".join(f"v{at}, " for at in range(len(names))) or "_"
    maker: Callable[..., Iterator[Row]] = eval(
        f"lambda rows, *columns: ({{{display}}} for {targets} in (zip(*columns) if columns else rows))"
    )
    return maker


class _Results:
    """The output of one batch, in the making."""

    def __init__(self, node: RowNode, batch: Batch) -> None:
        self.node, self.batch, self.plan = node, batch, batch.plan
        self.columns = self.plan.reads | self.plan.writes
        self.names = list(self.columns)
        self.values: list[Any] = []
        """Row after row, each in the order of `names`."""
        self.counts: dict[int, int] = {}
        """How many rows an input row gave, where that may not be one."""
        self.rejected: dict[int, str] = {}
        self.stores: dict[str, Store] = {
            name: storer(column, rounds=True) for name, column in self.columns.items() if is_mutable(name, self.plan)
        }
        """For the columns whose values must be stored before the node runs again."""

    def reject(self, at: int, reason: str) -> None:
        self.rejected[at], self.counts[at] = reason, 0

    def add(self, at: int, result: Any) -> None:
        rows = [] if result is None else result if isinstance(result, list) else [result]
        if not (len(rows) == 1 or (self.plan.may_fan_out if rows else self.plan.may_filter)):
            needed = "fans_out" if rows else "filters"
            return self.reject(at, f"it returned {len(rows)} rows for one, which needs `plan.{needed}()`")
        try:
            self.values += [value for row in rows for value in self._fields(at, row)]
        except (Misfit, RecursionError) as error:
            return self.reject(at, str(error))
        if len(rows) != 1:
            self.counts[at] = len(rows)

    def _fields(self, at: int, row: Any) -> list[Any]:
        if not isinstance(row, dict):
            raise Misfit(
                f"it returned {reprlib.repr(row)}; return a row as a dict, a list of rows, or None to drop the row"
            )
        if not row.keys() <= self.columns.keys():
            name = next(name for name in row if name not in self.columns)
            remedy = self.node.how_to_add(str(name), _type_for(row[name]))
            raise Misfit(f"it returned the new field `{name}`{self.plan.guess(str(name))}; {remedy}")
        if not self.stores:
            return list(map(row.get, self.names))
        return [self._cell(at, name, row) if name in self.stores else row.get(name) for name in self.names]

    def _cell(self, at: int, name: str, row: Row) -> Any:
        original = self.batch.cells[name][at] if self.plan.reads.get(name) == self.columns[name] else None
        try:
            return self.stores[name](row[name], original) if name in row else None
        except Misfit as misfit:
            raise Misfit(f"column `{name}`: {misfit}") from None

    def finish(self) -> Output:
        count, origin = self.counts.get, None
        if self.counts:
            origin = [row for row in range(self.batch.rows) for _ in range(count(row, 1))]
        output = Output({}, origin, self.rejected)
        for at, name in enumerate(self.names):
            values = self.values[at :: len(self.names)]
            if name in self.plan.writes:
                output.columns[name] = Cells(values) if name in self.stores else values
                continue
            given = by_origin(self.batch.cells[name] if name in self.stores else self.batch[name], origin)
            if values != given:
                for row, value, old in zip(origin or range(len(values)), values, given, strict=True):
                    if value is not old and value != old:
                        why = f"column `{name}`: it was changed or left out; {self.node.how_to_change()}"
                        self.rejected.setdefault(row, why)
        return output


def _type_for(value: Any) -> str:
    """A type that holds values like this one."""
    if isinstance(value, datetime):
        return "timestamptz" if value.tzinfo else "timestamp"
    if isinstance(value, Decimal) and isinstance(exponent := value.as_tuple().exponent, int):
        return f"decimal(38,{min(max(-exponent, 0), 18)})"
    if isinstance(value, list | tuple):
        items = {_type_for(item) for item in value if not isinstance(item, list | tuple)}
        return f"list<{items.pop()}>" if len(items) == 1 and "json" not in items else "json"
    kinds = {bool: "bool", int: "int64", float: "float64", bytes: "binary", dict: "json"}
    kinds |= {date: "date", time: "time", timedelta: "duration"}
    return next((name for kind, name in kinds.items() if isinstance(value, kind)), "string")
