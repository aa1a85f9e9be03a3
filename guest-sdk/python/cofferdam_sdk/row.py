"""The row API."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import filterfalse
from operator import length_hint
from typing import Any

from .node import Batch, Cells, Node, Output, by_origin, describe, is_mutable
from .types import Misfit, excerpt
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
        given = [batch[name] for name in batch.plan.reads] or [[None] * batch.rows]
        loop = _compile_loop(tuple(batch.plan.reads), tuple(results.names), is_plain=not results.stores)
        loop(self.row, results, *map(iter, given), *results.values)
        return results.finish()


@cache
def _compile_loop(reads: tuple[str, ...], names: tuple[str, ...], is_plain: bool) -> Callable[..., None]:
    """The loop over a batch, written out for its columns: that is several times faster than general code.

    A result is read at once, since the node may change the same object for the next row. One that
    has just the expected fields is taken as it is; `_Results` sees to any other.
    """

    def each(form: str, fields: Sequence[str], separator: str = ", ") -> str:
        return separator.join(form.format(at=at, name=repr(name)) for at, name in enumerate(fields))

    inputs = reads or ("",)
    source = f"""
def loop(function, results, {each("input{at}", inputs)}, {each("output{at}", names)}):
    for {each("given{at}", inputs)} in {f"zip({each('input{at}', inputs)})" if len(inputs) > 1 else "input0"}:
        try:
            result = function({{{each("{name}: given{at}", reads)}}})
        except BaseException as error:
            results.fail(input0, error)
            continue
        if {is_plain} and type(result) is dict and len(result) == {len(names)}:
            try:
                {each("value{at} = result[{name}]", names, "; ") or "pass"}
            except KeyError:
                pass
            else:
                {each("output{at}.append(value{at})", names, "; ")}
                continue
        results.add(input0, result)
"""
    scope: dict[str, Callable[..., None]] = {}
    exec(source, scope)  # noqa: S102 - column names enter it only as literals
    return scope["loop"]


class _Results:
    """The output of one batch, in the making."""

    def __init__(self, node: RowNode, batch: Batch) -> None:
        self.node, self.batch, self.plan = node, batch, batch.plan
        self.columns = self.plan.reads | self.plan.writes
        self.names = list(self.columns)
        self.values: list[list[Any]] = [[] for _ in self.names]
        self.counts: dict[int, int] = {}
        """How many rows an input row gave, where that may not be one."""
        self.rejected: dict[int, str] = {}
        self.stores: dict[str, Store] = {
            name: storer(column, rounds=True) for name, column in self.columns.items() if is_mutable(name, self.plan)
        }
        """For the columns whose values must be stored before the node runs again."""

    def reject(self, at: int, reason: str) -> None:
        self.rejected[at], self.counts[at] = reason, 0

    def _position(self, rest: Iterator[Any]) -> int:
        """The row at hand, from what is left of a column. Counting every row would take longer."""
        return self.batch.rows - length_hint(rest) - 1

    def fail(self, rest: Iterator[Any], error: BaseException) -> None:
        self.reject(self._position(rest), describe(error, self.node.source()))

    def add(self, rest: Iterator[Any], result: Any) -> None:
        at = self._position(rest)
        if result is None and self.plan.may_filter:
            self.counts[at] = 0
            return
        rows = [] if result is None else result if isinstance(result, list) else [result]
        if not (len(rows) == 1 or (self.plan.may_fan_out if rows else self.plan.may_filter)):
            needed = "fans_out" if rows else "filters"
            return self.reject(at, f"it returned {len(rows)} rows for one, which needs `plan.{needed}()`")
        try:
            fields = [self._fields(at, row) for row in rows]
        except (Misfit, RecursionError) as error:
            return self.reject(at, str(error))
        for row in fields:
            for column, value in zip(self.values, row, strict=True):
                column.append(value)
        if len(rows) != 1:
            self.counts[at] = len(rows)

    def _fields(self, at: int, row: Any) -> list[Any]:
        if row is None:
            raise Misfit("it returned a list that holds None; leave such rows out of it")
        if not isinstance(row, dict):
            raise Misfit(f"it returned {excerpt(row)}; return a row as a dict, a list of rows, or None to drop the row")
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
        rows, origin = range(self.batch.rows), None
        if any(self.counts.values()):
            origin = [row for row in rows for _ in range(self.counts.get(row, 1))]
        elif self.counts:
            origin = list(filterfalse(self.counts.__contains__, rows))
        output = Output({}, origin, self.rejected)
        for name, values in zip(self.names, self.values, strict=True):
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
