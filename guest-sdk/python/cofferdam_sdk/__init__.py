"""Write cofferdam nodes in Python.

Subclass `RowNode` to work a row at a time, or `Node` to work on whole columns, and mark the class
with `@export` in `app.py`. `cofferdam_sdk.testing.Harness` runs either natively.
"""

from .node import Batch, Node, Output, export
from .plan import Plan, PlanError
from .row import Row, RowNode, Rows
from .times import OutOfRange
from .types import Field, Type

__all__ = [
    "Batch",
    "Field",
    "Node",
    "OutOfRange",
    "Output",
    "Plan",
    "PlanError",
    "Row",
    "RowNode",
    "Rows",
    "Type",
    "export",
]
