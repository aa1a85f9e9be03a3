"""Fails unless the given files hold the same rows, in any order and whatever types were inferred."""

import sys

import duckdb


def checksum(path: str) -> tuple[list[str], object]:
    columns = duckdb.execute("DESCRIBE FROM query_table(?)", [path]).fetchall()
    is_number = ("DECIMAL", "DOUBLE", "BIGINT", "INTEGER", "UINTEGER")
    cells = ", ".join(f'"{name}"::{"DOUBLE" if ty.startswith(is_number) else "VARCHAR"}' for name, ty, *_ in columns)
    sums = duckdb.execute(f"SELECT count(*), sum(hash({cells})) FROM query_table(?)", [path]).fetchone()
    return [column[0] for column in columns], sums


if __name__ == "__main__":
    duckdb.execute("SET enable_progress_bar = false")
    found = {path: checksum(path) for path in sys.argv[1:]}
    if any(each != found[sys.argv[1]] for each in found.values()):
        raise SystemExit(f"the outputs differ: {found}")
    print("\nThe outputs agree.")
