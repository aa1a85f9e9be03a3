"""The cases that copy files of many shapes and formats, with no node."""

import json
import shutil
import sys
from collections.abc import Callable

import inputs
import shaped_inputs as shaped
from contenders import against_peers, agree, cofferdam, compete, peer
from inputs import FOLDER, converted
from jobs import TYPES
from peer import Work
from timing import Contender, race


def copy(title: str, source: Callable[[], str], sink: str = "parquet") -> Callable[[int], None]:
    return against_peers(title, lambda: {"source": source(), "sink": sink})


def compressed(name: str, extension: str) -> str:
    """One stream, as the usual tools write it."""
    script = "import pyarrow, shutil, sys; out = pyarrow.CompressedOutputStream(sys.stdout.buffer, 'zstd'); shutil.copyfileobj(sys.stdin.buffer, out); out.close()"
    command = ["gzip", "-3"] if extension == "gz" else [sys.executable, "-c", script]
    return inputs.piped(f"{name}.{extension}", name, *command)


def million() -> str:
    return shaped.first(1_000_000, inputs.tickets())


def gb18030() -> Work:
    source = inputs.piped("gb18030.csv", shaped.chinese(1_000_000), "iconv", "-f", "utf-8", "-t", "gb18030")
    return {"source": source, "encoding": "gb18030"}


def from_sqlite(rounds: int) -> None:
    work: Work = {"source": shaped.in_sqlite(million())}
    compete("SQLite to Parquet", [cofferdam(work), peer("Polars", work, "Polars and connectorx")], rounds)


def into_sqlite(rounds: int) -> None:
    if not shutil.which("sqlite3"):
        raise SystemExit("this case needs SQLite's shell: install `sqlite3`")
    columns = "id INTEGER, email TEXT, phone TEXT, city TEXT, amount DECIMAL(10,2), created_at TIMESTAMP, note TEXT"
    theirs = FOLDER / "out-shell.db"
    shell = ["sqlite3", str(theirs), f"CREATE TABLE rows ({columns})", f".import --csv --skip 1 {million()} rows"]
    ours = cofferdam({"source": million(), "types": TYPES, "sink": "db"})
    compete("CSV to SQLite", [ours, Contender("sqlite3, .import", shell, theirs)], rounds)


def partitioned(title: str, key: str) -> Callable[[int], None]:
    def emptying(name: str, command: list[str]) -> Contender:
        return Contender(name, command, None, lambda: shutil.rmtree(FOLDER / f"out-{name}", ignore_errors=True))

    def measure(rounds: int) -> None:
        work: Work = {"source": million(), "types": TYPES, "set": {"part": key}, "partition_by": "part"}
        sink = {"url": "out-cofferdam/rows-*.parquet", "partition_by": ["part"]}
        contenders = [emptying("cofferdam", cofferdam(work, sink=sink).command)]
        for tool in ("Polars", "DuckDB"):
            spec = json.dumps({**work, "sink": f"out-{tool}"})
            contenders.append(emptying(tool, [*peer(tool, work).command[:-1], spec]))
        race(title, contenders, FOLDER, rounds)
        agree([FOLDER / f"out-{each.name}" for each in contenders])

    return measure


def growth(rounds: int) -> None:
    """The smaller input of each pair is large enough to fill the queues and a row group."""
    wide, tickets, cells = shaped.first(20_000, shaped.wide(60_000)), inputs.tickets(), shaped.large_cells(300)
    shapes = [
        ("500 columns", wide, inputs.repeated(wide, 10), "parquet"),
        ("sparse objects", shaped.sparse(1_000_000), shaped.sparse(10_000_000), "parquet"),
        ("Parquet to CSV", converted(tickets, "parquet"), converted(inputs.repeated(tickets, 10), "parquet"), "csv"),
        ("number of files", shaped.small_files(10_000), shaped.small_files(100_000), "parquet"),
        ("number of 1 MB cells", cells, inputs.repeated(cells, 10), "parquet"),
        ("size of those cells", shaped.large_cells(30), shaped.large_cells(30, 10_000_000), "parquet"),
    ]
    for what, small, large, sink in shapes:
        pair = [
            cofferdam({"source": small, "sink": sink}, "once"),
            cofferdam({"source": large, "sink": sink}, "ten times"),
        ]
        race(f"Ten times the input: {what}", pair, FOLDER, min(rounds, 3))
        for each in pair:
            each.output.unlink()


CASES = {
    "real-text": copy("Debian's package index, 20 times over", lambda: inputs.repeated(inputs.debian_packages(), 20)),
    "chinese": copy("Chinese text", lambda: shaped.chinese(1_000_000)),
    "gb18030": against_peers("Chinese text in GB18030", gb18030),
    "wide-csv": copy("500 columns, CSV to Parquet", lambda: shaped.wide(60_000)),
    "wide-parquet": copy("500 columns, Parquet to CSV", lambda: converted(shaped.wide(60_000), "parquet"), "csv"),
    "cells": copy("Cells of 1 MB", lambda: shaped.large_cells(300)),
    "nulls-csv": copy("95% NULLs, CSV to Parquet", lambda: shaped.mostly_null(1_000_000)),
    "nulls-parquet": copy(
        "95% NULLs, Parquet to CSV", lambda: converted(shaped.mostly_null(1_000_000), "parquet"), "csv"
    ),
    "sparse": copy("Sparse JSON Lines", lambda: shaped.sparse(1_000_000)),
    "files": against_peers("10,000 small files", lambda: {"source": shaped.small_files(10_000), "types": TYPES}),
    "from-gzip": copy("Gzipped CSV to Parquet", lambda: compressed(million(), "gz")),
    "to-gzip": copy("CSV to gzipped CSV", lambda: shaped.first(200_000, inputs.tickets()), "csv.gz"),
    "from-zstd": copy("CSV in zstd to Parquet", lambda: compressed(million(), "zst")),
    "to-zstd": copy("CSV to CSV in zstd", million, "csv.zst"),
    "to-jsonl": copy("CSV to JSON Lines", million, "jsonl"),
    "json-array": copy("A JSON array to Parquet", lambda: converted(million(), "json")),
    "reparquet": copy("Parquet to Parquet", lambda: converted(inputs.tickets(), "parquet")),
    "from-sqlite": from_sqlite,
    "to-sqlite": into_sqlite,
    "partitions": partitioned("8 partitions", "city"),
    "days": partitioned("365 partitions", "CAST(created_at AS DATE)"),
    "growth": growth,
}
