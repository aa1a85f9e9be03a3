"""The conformance transform, for the `python` node."""

from typing import Any


def transform(row: dict[str, Any], params: dict[str, str]) -> list[dict[str, Any]] | None:
    key, note, numbers, place, price = (row[name] for name in ("id", "note", "numbers", "place", "price"))
    if key % 7 == 3:
        return None
    if key % 101 == 5:
        raise ValueError(f"unlucky {key}")
    row |= {f"{name}_copy": value for name, value in row.items()}
    if note is not None:
        row["words"] = len(note.split())
    if numbers is not None:
        row["total"] = sum(number or 0 for number in numbers)
    if place is not None and place["name"] is not None:
        row["label"] = params["prefix"] + place["name"]
    if key % 2 == 0 and price is not None:
        row["price"] = -price
    return [{**row, "part": part} for part in range(3 if key % 5 == 0 else 1)]
