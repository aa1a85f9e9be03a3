"""The SDK, natively."""

import math
import random
import unittest
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from cofferdam_sdk import Batch, Node, Output, Plan, Row, RowNode, Rows, Type, times
from cofferdam_sdk.arrays import Cell, pack, unpack
from cofferdam_sdk.testing import Harness
from cofferdam_sdk.types import CLOCKS, INTEGERS, Misfit
from cofferdam_sdk.values import load_all, loader, storer


def any_cell(column: Type, dice: random.Random) -> Cell:
    def between(low: int, high: int) -> int:
        return dice.choice([low, high, dice.randint(low, high) >> dice.randrange(40)])

    kind = column.kind
    if dice.random() < 0.1:
        return None
    if kind in ("time", "time_ns"):
        return between(0, 86_400 * 10 ** (6 if kind == "time" else 9))
    if kind in INTEGERS or kind in CLOCKS or kind == "date":
        limits = INTEGERS.get(kind, INTEGERS["int32" if kind == "date" else "int64"])
        return between(limits[0], limits[-1])
    if kind == "decimal":
        return between(1 - 10 ** column.sizes[0], 10 ** column.sizes[0] - 1)
    if kind == "list":
        return [any_cell(column.children[0].type, dice) for _ in range(dice.randrange(3))]
    if kind == "struct":
        return [any_cell(child.type, dice) for child in column.children]
    choices: dict[str, list[Cell]] = {
        "bool": [True, False],
        "float32": [0.5, -math.inf],
        "float64": [0.1, 5e-324],
        "string": ["", "a\0", "é😀"],
        "binary": [b"", b"\0\xff"],
        "json": ["[1.5,0.1234567890123456789012]", '{"\\ud800":12345678901234567890123}'],
        "vector": [bytes(8)],
    }
    return dice.choice(choices[kind])


class ValuesTest(unittest.TestCase):
    def test_any_cell_survives_its_buffers_and_its_python_value(self) -> None:
        dice = random.Random(1)
        others = "bool float32 float64 string binary json date vector(2) decimal(38,9) decimal(76,76) list<list<bool>>"
        for text in [*INTEGERS, *CLOCKS, *others.split(), "struct<a: list<date>, b: decimal(9,2)>"]:
            column = Type.of(text)
            self.assertEqual(str(column), text)
            store = storer(column, rounds=False)
            for rows in (0, 1, 8, 300):
                cells = [any_cell(column, dice) for _ in range(rows)]
                self.assertEqual(unpack(column, iter(pack(column, cells))), cells, text)
                self.assertEqual([store(value, None) for value in load_all(loader(column), cells)], cells, text)

    def test_arithmetic_keeps_nanoseconds(self) -> None:
        at, span = times.loader(Type.of("timestamptz_ns")), times.loader(Type.of("duration_ns"))
        instants = [at(789) + timedelta(seconds=1), at(1000) + span(5), span(500) + at(789), at(789).astimezone(UTC)]
        self.assertEqual(list(map(times.storer(Type.of("timestamptz_ns")), instants)), [10**9 + 789, 1005, 1289, 789])
        self.assertEqual(times.storer(Type.of("duration_ns"))(at(1000) - at(789)), 211)

    def test_a_value_is_converted_only_if_nothing_is_lost(self) -> None:
        berlin = timezone(timedelta(hours=1))
        fitting: list[tuple[str, Any, Cell]] = [
            ("decimal(5,2)", 1.005, 101),
            ("decimal(5,2)", Decimal("-0.125"), -13),
            ("int8", 3.0, 3),
            ("float32", 0.1, 0.10000000149011612),
            ("date", datetime(1970, 1, 2), 1),
            ("timestamptz", datetime(1970, 1, 1, 1, tzinfo=berlin), 0),
            ("timestamp_ns", "1970-01-01 00:00:00.000000007", 7),
        ]
        for column, value, cell in fitting:
            self.assertEqual(storer(Type.of(column), rounds=True)(value, None), cell)
        unfitting: list[tuple[str, Any]] = [
            ("decimal(5,2)", "0.125"),
            ("float32", 1 / 3),
            ("float32", 1e300),
            ("float64", 2**53 + 1),
            ("int64", 10**30),
            ("date", datetime(1970, 1, 2, 3)),
            ("timestamp", datetime.now(UTC)),
            ("timestamptz", date(2026, 1, 1)),
            ("timestamp", "1970-01-01 00:00:00.000000007"),
            ("time", time(1, tzinfo=berlin)),
            ("duration", 5),
            ("list<string>", "ab"),
            ("struct<a: bool>", {"b": True}),
        ]
        for column, value in unfitting:
            with self.subTest(column), self.assertRaises(Misfit):
                storer(Type.of(column), rounds=True)(value, None)


class Evens(Node):
    def __init__(self, config: Any, plan: Plan) -> None:
        plan.read("n", "int64")
        plan.write("square", "int8")
        plan.filters()

    def process(self, batch: Batch) -> Output:
        numbers = batch["n"]
        origin = [row for row, n in enumerate(numbers) if n % 2 == 0]
        return Output({"square": [numbers[row] ** 2 for row in origin]}, origin)


class Seen(RowNode):
    """Returns one object, and one list in it, for every row."""

    def __init__(self, config: Any, plan: Plan) -> None:
        plan.read("n")
        plan.write("seen", "list<int64>")
        self.result: Row = {"seen": []}

    def row(self, row: Row) -> Rows:
        self.result["seen"].append(row["n"])
        self.result["n"] = abs(row["n"])
        return self.result if row["n"] else None


class NodeTest(unittest.TestCase):
    def test_a_misfit_makes_only_its_row_dirty(self) -> None:
        outcome = Harness(Evens, {}, {"n": "int64"}).run([{"n": n} for n in (1, 2, 12, 4)])
        self.assertEqual(outcome.rows, [{"n": 2, "square": 4}, {"n": 4, "square": 16}])
        self.assertEqual(outcome.rejected, {2: "column `square`: 144 does not fit int8"})

    def test_a_row_is_held_to_the_plan_as_it_was_when_returned(self) -> None:
        rows, rejected = Harness(Seen, {}, {"n": "int64"}).run([{"n": n} for n in (1, 2, -3, 0)])
        self.assertEqual(rows, [{"n": 1, "seen": [1]}, {"n": 2, "seen": [1, 2]}])
        self.assertIn("plan.write", rejected[2])
        self.assertIn("plan.filters()", rejected[3])
