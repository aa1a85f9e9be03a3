"""Does one job in Polars or DuckDB: `peer.py TOOL SPEC`, where SPEC is a JSON `Work`.

Each is used the way that is fastest for it: streaming, and free to change the order of rows.
Neither waits for its output to reach the disk, which cofferdam does.
"""

import json
import re
import sys
from typing import Any, TypedDict


class Work(TypedDict, total=False):
    source: str
    sink: str
    types: dict[str, str]
    rules: list[dict[str, Any]]
    filter: str
    set: dict[str, str]
    udf: str


def pattern(rule: dict[str, Any]) -> str:
    find: str = rule["find"] if rule.get("regex") else re.sub(r"([^\w\s])", r"\\\1", rule["find"])
    return find if rule.get("case_sensitive", True) else f"(?i){find}"


def is_plain(rule: dict[str, Any]) -> bool:
    return not rule.get("regex") and bool(rule.get("case_sensitive", True))


def with_polars(work: Work) -> None:
    import polars as pl

    known: dict[str, pl.DataType] = {
        "int64": pl.Int64(),
        "string": pl.String(),
        "decimal(10,2)": pl.Decimal(10, 2),
        "timestamp": pl.Datetime("us"),
    }
    source, sink = work["source"], work["sink"]
    if source.endswith(".parquet"):
        frame = pl.scan_parquet(source)
    elif source.endswith(".jsonl"):
        frame = pl.scan_ndjson(source)
    elif "types" in work:
        frame = pl.scan_csv(source, schema={name: known[ty] for name, ty in work["types"].items()})
    else:
        frame = pl.scan_csv(source, try_parse_dates=True)
    columns: dict[str, pl.Expr] = {}
    for rule in work.get("rules", []):
        find = rule["find"] if is_plain(rule) else pattern(rule)
        column = columns.get(rule["field"], pl.col(rule["field"]))
        columns[rule["field"]] = column.str.replace_all(find, rule["with"], literal=is_plain(rule))
    frame = frame.with_columns(**columns)
    if "filter" in work:
        frame = frame.filter(pl.sql_expr(work["filter"]))
    frame = frame.with_columns(**{name: pl.sql_expr(sql) for name, sql in work.get("set", {}).items()})
    if sink.endswith(".csv"):
        frame.sink_csv(sink, maintain_order=False)
    else:
        frame.sink_parquet(sink, compression="snappy", maintain_order=False)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def with_duckdb(work: Work) -> None:
    import duckdb

    settings: dict[str, Any] = {"preserve_insertion_order": False, "autoinstall_known_extensions": False}
    database = duckdb.connect(config=settings)
    database.execute("SET enable_progress_bar = false")
    source = literal(work["source"])
    if "types" in work:
        types = ", ".join(f"{literal(name)}: {literal(ty)}" for name, ty in work["types"].items())
        source = f"read_csv({source}, header = true, auto_detect = false, columns = {{{types}}})"
    columns: dict[str, str] = {}
    for rule in work.get("rules", []):
        column = columns.get(rule["field"], f'"{rule["field"]}"')
        if is_plain(rule):
            columns[rule["field"]] = f"replace({column}, {literal(rule['find'])}, {literal(rule['with'])})"
        else:
            replacement = literal(re.sub(r"\$\{?(\d)\}?", r"\\\1", rule["with"]))
            columns[rule["field"]] = f"regexp_replace({column}, {literal(pattern(rule))}, {replacement}, 'g')"
    replaced = ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())
    selected = [f"* REPLACE ({replaced})" if replaced else "*"]
    selected += [f"{sql} AS {name}" for name, sql in work.get("set", {}).items()]
    if "udf" in work:
        text, integer = duckdb.sqltype("VARCHAR"), duckdb.sqltype("BIGINT")
        words: Any = lambda note: len(note.split())
        head: Any = lambda note: note[:20].upper()
        if work["udf"] == "arrow":
            words, head = over_arrow(words), over_arrow(head)
        kind: Any = work["udf"]
        database.create_function("words_of", words, [text], integer, type=kind)
        database.create_function("head_of", head, [text], text, type=kind)
        selected += ["words_of(note) AS words", "head_of(note) AS head"]
    query = f"SELECT {', '.join(selected)} FROM {source} WHERE {work.get('filter', 'true')}"
    database.execute(f"COPY ({query}) TO {literal(work['sink'])}")


def over_arrow(function: Any) -> Any:
    """The same function of one row, as a UDF that DuckDB calls once for each batch."""
    import pyarrow

    return lambda notes: pyarrow.array([function(note) for note in notes.to_pylist()])


if __name__ == "__main__":
    {"Polars": with_polars, "DuckDB": with_duckdb}[sys.argv[1]](json.loads(sys.argv[2]))
