"""Inputs of real text and of JSON documents, each made on first use."""

import csv
import gettext
import itertools
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from inputs import FOLDER, made, tickets

CATALOGUES = Path("/usr/share/locale/zh_CN/LC_MESSAGES")


def table(name: str, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    def write(path: Path) -> None:
        with path.open("w", newline="") as out:
            csv.writer(out, lineterminator="\n").writerows(itertools.chain([header], rows))

    return made(name, write)


def ticket_rows(count: int) -> Iterator[dict[str, str]]:
    with (FOLDER / tickets()).open(newline="") as rows:
        yield from itertools.islice(csv.DictReader(rows), count)


def translations() -> list[tuple[str, str]]:
    """The messages of the installed programs, in English and in Chinese: real text that nothing was tuned to."""
    pairs: list[tuple[str, str]] = []
    for path in sorted(CATALOGUES.glob("*.mo")):
        with path.open("rb") as file:
            pairs += vars(gettext.GNUTranslations(file))["_catalog"].items()
    # DuckDB's \w, \s and \b know only ASCII, and no vertical tab.
    pairs = [pair for pair in pairs if isinstance(pair[0], str) and all(pair) and pair[0].isascii()]
    if len(pairs) < 10_000:
        raise SystemExit(f"this case needs the translations that Debian's packages put in {CATALOGUES}")
    return [pair for pair in pairs if not {"\v", "\r"} & set("".join(pair))]


def messages(language: str, megabytes: int, cell_bytes: int = 150, single_spaces: bool = False) -> str:
    """Messages in a random order, joined into notes of at least `cell_bytes`."""

    def notes() -> Iterator[tuple[int, str]]:
        texts = [pair[["english", "chinese"].index(language)].encode() for pair in translations()]
        choice, written = random.Random(1).choice, 0
        for row in itertools.count():
            if written >= megabytes * 1e6:
                return
            note = bytearray(choice(texts))
            while len(note) < cell_bytes:
                note += b" " + choice(texts)
            written += len(note)
            yield row, " ".join(note.decode().split()) if single_spaces else note.decode()

    return table(f"{language}-{megabytes}-{cell_bytes}.csv", ["id", "note"], notes())


def documents(count: int) -> str:
    def body(row: dict[str, str]) -> str:
        user = {"email": row["email"], "phone": row["phone"] or None}
        rest = {"amount": float(row["amount"]), "tags": row["note"].split()[:4], "city": row["city"]}
        return json.dumps({"at": row["created_at"], "user": user, "note": row["note"], **rest}, ensure_ascii=False)

    return table(f"documents-{count}.csv", ["id", "body"], ((row["id"], body(row)) for row in ticket_rows(count)))
