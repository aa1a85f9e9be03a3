"""The conformance transform, on the Python SDK."""

from typing import Any

from cofferdam_sdk import Plan, Row, RowNode, Rows, export
from script import transform


@export
class Conformance(RowNode):
    def __init__(self, config: Any, plan: Plan) -> None:
        self.config = config
        plan.filters()
        plan.fans_out()
        for name, column in plan.input.items():
            plan.read(name)
            plan.write(f"{name}_copy", column)
        plan.write("price", "decimal(10,2)")
        for name, added in {"words": "int64", "total": "int64", "label": "string", "part": "int8"}.items():
            plan.write(name, added)

    def row(self, row: Row) -> Rows:
        return transform(row, self.config)
