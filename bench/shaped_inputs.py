"""Inputs of unusual shapes, each made on first use. The same arguments always give the same rows."""

import csv
import itertools
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import inputs
from corpora import table, ticket_rows
from inputs import FOLDER, made, queried


def first(rows: int, name: str) -> str:
    """The first rows of a CSV file that has one on each line."""
    return inputs.piped(f"first-{rows}-{name}", name, "head", "-n", str(rows + 1))


def chinese(rows: int) -> str:
    """Sentences of words of the 3,755 commonest characters, with the words' frequencies as in a language."""

    def make(path: Path) -> None:
        rng = random.Random(1)
        codes = list(itertools.product(range(0xB0, 0xD8), range(0xA1, 0xFF)))[:3755]
        characters = [bytes(code).decode("gb2312") for code in codes]
        words = ["，", "。"] + [
            "".join(rng.choices(characters, k=rng.choice([1, 2, 2, 2, 3, 4]))) for _ in range(30_000)
        ]
        zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
        # Far longer than any compressor's window, so that a sentence can be a cut of it.
        text = "".join(rng.choices(words, cum_weights=zipf, k=2_000_000))
        with path.open("w", encoding="utf-8") as out:
            out.write("编号,姓名,城市,留言\n")
            for row in range(rows):
                start, length = rng.randrange(len(text) - 200), rng.randrange(20, 120)
                name = characters[row * 7 % 100] + text[start + 150 : start + 152]
                out.write(f"{row},{name},{words[100 + start % 300]}市,{text[start : start + length]}\n")

    return made(f"chinese-{rows}.csv", make)


def cell(column: int) -> str:
    """SQL for a value of row `i`: in turn a count, a price, a category, a code and a small number."""
    random = f"hash(i * 1000 + {column})"
    return [
        f"({random} % 10000000)::BIGINT",
        f"(({random} % 100000) / 100)::DECIMAL(9, 2)",
        f"['new', 'open', 'waiting', 'solved', 'closed', 'spam'][({random} % 6 + 1)::INT]",
        f"'x' || hex({random} % 4000000000)",
        f"({random} % 100)::BIGINT",
    ][column % 5]


def wide(rows: int) -> str:
    cells = ", ".join(f"{cell(column)} AS c{column}" for column in range(500))
    return queried(f"wide-{rows}.csv", f"SELECT {cells} FROM range({rows}) rows(i)")


def numbers_and_words(rows: int) -> str:
    """The integers `n0` to `n249`, and the words `s0` to `s249`."""

    def cells() -> Iterator[list[int | str]]:
        words = [word for row in ticket_rows(1000) for word in row["note"].split()]
        chance = random.Random(1)
        for _ in range(rows):
            yield [*chance.choices(range(10_000), k=250), *chance.choices(words, k=250)]

    return table(f"numbers-and-words-{rows}.csv", [f"{kind}{at}" for kind in "ns" for at in range(250)], cells())


def mostly_null(rows: int) -> str:
    """An id, and 100 columns that each have a value in one row of 20."""
    cells = ", ".join(f"if(hash(-i * 1000 - {at}) % 20 = 0, {cell(at)}, NULL) AS field_{at}" for at in range(100))
    return queried(f"nulls-{rows}.csv", f"SELECT i AS id, {cells} FROM range({rows}) rows(i)")


def sparse(rows: int) -> str:
    """Objects that have about five of 100 keys. The first has them all, so that every tool finds one order."""

    def make(path: Path) -> None:
        rng, states = random.Random(1), ["new", "open", "waiting", "solved", "closed", "spam"]

        def member(at: int) -> str:
            number = rng.getrandbits(23)
            value = [number, f"{number % 1000}.25", f'"{states[number % 6]}"', f'"x{number:x}"', number % 100][at % 5]
            return f',"field_{at}":{value}'

        # Rows are pairs of these halves, which is much quicker than making each member anew.
        halves = [
            ["".join(member(at) for at in range(start, start + 50) if rng.random() < 0.05) for _ in range(100_000)]
            for start in (0, 50)
        ]
        with path.open("w") as out:
            out.write(f'{{"id":0{"".join(map(member, range(100)))}}}\n')
            pairs = zip(range(1, rows), rng.choices(halves[0], k=rows), rng.choices(halves[1], k=rows), strict=False)
            out.writelines(f'{{"id":{row}{first}{second}}}\n' for row, first, second in pairs)

    return made(f"sparse-{rows}.jsonl", make)


def large_cells(rows: int, size: int = 1_000_000) -> str:
    """Each `body` is a stretch of the tickets, with its quotes and line breaks."""

    def make(path: Path) -> None:
        with (FOLDER / inputs.tickets()).open(encoding="utf-8") as text, path.open("w", encoding="utf-8") as out:
            out.write("id,body\n")
            for row in range(rows):
                body = text.read(size).replace('"', '""')
                out.write(f'{row},"{body}"\n')

    return made(f"cells-{rows}-{size}.csv", make)


def small_files(count: int) -> str:
    """A glob of files of 50 tickets each."""

    def make(folder: Path) -> None:
        folder.mkdir()
        with (FOLDER / inputs.tickets()).open("rb") as lines:
            header, rows = lines.readline(), itertools.cycle(lines)
            for number in range(count):
                (folder / f"{number:05}.csv").write_bytes(header + b"".join(itertools.islice(rows, 50)))

    return made(f"files-{count}", make) + "/*.csv"


def in_sqlite(name: str) -> str:
    """Tickets as the table `rows`."""
    columns = "id INTEGER PRIMARY KEY, email TEXT, phone TEXT, city TEXT, amount REAL, created_at TIMESTAMP, note TEXT"

    def make(path: Path) -> None:
        with closing(sqlite3.connect(path)) as database, database, (FOLDER / name).open(encoding="utf-8") as lines:
            database.execute(f"CREATE TABLE rows ({columns})")
            rows = itertools.islice(csv.reader(lines), 1, None)
            database.executemany("INSERT INTO rows VALUES (?, ?, nullif(?, ''), ?, ?, ?, ?)", rows)

    return made(name.replace("csv", "db"), make)
