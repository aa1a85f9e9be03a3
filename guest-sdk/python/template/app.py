"""A cofferdam node that counts the words of `note`."""

from typing import Any

from cofferdam_sdk import Plan, Row, RowNode, Rows, export


@export
class Words(RowNode):
    def __init__(self, config: Any, plan: Plan) -> None:
        plan.read("note", "string")
        plan.write("words", "int64")

    def row(self, row: Row) -> Rows:
        note = row["note"]
        return {**row, "words": None if note is None else len(note.split())}
