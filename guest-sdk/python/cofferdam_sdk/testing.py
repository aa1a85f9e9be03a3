"""Runs a node natively, on the same buffers that it gets from the host."""

import decimal
from typing import Any, NamedTuple

from .arrays import pack, unpack
from .node import Batch, Node, answer
from .plan import Plan
from .row import Row
from .types import Type
from .values import ARITHMETIC, load_all, loader, storer


class Outcome(NamedTuple):
    rows: list[Row]
    """With all the output columns, those carried across included."""
    rejected: dict[int, str]
    """Why input rows are dirty, by their position."""


class Harness:
    """One instance of a node, planned for `columns` such as `{"id": "int64"}`."""

    def __init__(self, node: type[Node], config: Any, columns: dict[str, str]) -> None:
        self.plan = Plan({name: Type.of(column) for name, column in columns.items()})
        with decimal.localcontext(ARITHMETIC):
            self.node = node(config, self.plan)

    def run(self, rows: list[Row]) -> Outcome:
        """Runs the rows as one batch."""
        plan = self.plan
        cells = {}
        for name, column in plan.input.items():
            store = storer(column, rounds=False)
            cells[name] = [store(row.get(name), None) for row in rows]
        batch = Batch(plan, len(rows), [pack(column, cells[name]) for name, column in plan.reads.items()])
        with decimal.localcontext(ARITHMETIC):
            written, origin, reasons = answer(self.node, batch)
        origin, rejected = list(range(len(rows))) if origin is None else origin, dict(reasons)
        if len(set(origin)) < len(origin) and not plan.may_fan_out:
            raise ValueError("it returned several rows for one, which needs `plan.fans_out()`")
        if len({*origin, *rejected}) < len(rows) and not plan.may_filter:
            raise ValueError("it dropped a row, which needs `plan.filters()`")

        cells = {name: [column[row] for row in origin] for name, column in cells.items()}
        for (name, column), arrays in zip(plan.writes.items(), written, strict=True):
            if arrays:
                cells[name] = unpack(column, iter(arrays))
        output = {name: column for name, column in plan.input.items() if name not in plan.drops} | plan.writes
        values = {name: load_all(loader(column), cells[name]) for name, column in output.items()}
        kept = (at for at, row in enumerate(origin) if row not in rejected)
        return Outcome([{name: column[at] for name, column in values.items()} for at in kept], rejected)
