"""The program under test, and the scrub job that several cases share."""

from typing import Any

from inputs import HERE

COFFERDAM = str(HERE.parent / "target" / "release" / "cofferdam")
EMAIL = r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}"
TYPES = {
    "id": "int64",
    "email": "string",
    "phone": "string",
    "city": "string",
    "amount": "decimal(10,2)",
    "created_at": "timestamp",
    "note": "string",
}


def rule(field: str, find: str, replacement: str, **options: bool) -> dict[str, Any]:
    return {"field": field, "find": find, "with": replacement, **options}


SCRUB = [
    rule("note", EMAIL, "<email>", regex=True),
    rule("note", "acme corp", "Initech", case_sensitive=False),
    rule("phone", "[0-9]{3}-[0-9]{3}-([0-9]{4})", "XXX-XXX-$1", regex=True),
]
