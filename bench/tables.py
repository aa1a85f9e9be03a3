"""Databases with tables that nothing was tuned to: very many, very small, wide, sparse, or with huge cells."""

import shlex
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from databases import (
    ask,
    checksum,
    compete,
    empty_postgres,
    in_mysql,
    in_postgres,
    job,
    mysql,
    mysql_url,
    pipes,
    postgres_url,
    psql,
    tickets_in_postgres,
)
from inputs import FOLDER, HERE
from timing import Contender, race

ROWS = 20
SMALL = "(id integer PRIMARY KEY, name varchar(40), amount decimal(10,2), day date)"
VALUES = ", ".join(f"({row}, 'name {row}', {row}.25, '2026-01-{row:02}')" for row in range(1, ROWS + 1))
# It changes no value, so that the outputs can be compared.
NODE = [{"replace": {"rules": [{"field": "name", "find": "acme corp", "with": "Initech"}]}}]

HANZI = "SELECT string_agg(chr(19968 + (id * 31 + n * 7919) % 20000), '') FROM generate_series(1, 20) n"
# The number of rows of each table, and its columns beside the key `id`.
SHAPES = {
    "Cells of 1 MB": (
        200,
        "(SELECT string_agg(md5((id * 32768 + n)::text), '') FROM generate_series(1, 32768) n) AS c",
    ),
    "Mostly NULLs": (
        500_000,
        ", ".join(f"CASE id % 50 WHEN {at} THEN id::{('text', 'bigint')[at % 2]} END AS c{at}" for at in range(50)),
    ),
    "500 columns": (30_000, ", ".join(f"(id * {at})::{('text', 'bigint')[at % 2]} AS c{at}" for at in range(1, 500))),
    "Chinese text": (400_000, f"({HANZI}) || repeat('，订单已经发货，请注意查收。', 5) AS c"),
}


def piped(*commands: list[str]) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", " | ".join(map(shlex.join, commands))]


def script(count: int) -> Path:
    """A file of the statements that make `count` small tables."""
    path = FOLDER / f"tables-{count}.sql"
    path.write_text("".join(f"CREATE TABLE t{at} {SMALL}; INSERT INTO t{at} VALUES {VALUES};\n" for at in range(count)))
    return path


def total(count: int) -> str:
    """A query that sums all the rows of those tables."""
    sums = " + ".join(
        "("
        + " + ".join(f"(SELECT sum(id * amount + length(name)) FROM t{at})" for at in range(start, start + 100))
        + ")"
        for start in range(0, count, 100)
    )
    return f"SELECT {sums}"


def many_tables(
    system: str,
    rounds: int,
    fill: Callable[[int], str],
    target: str,
    peer: dict[str, list[str]],
    empty: Callable[[], object],
    query: Callable[[str], list[str]],
    replacing: dict[str, list[str]] | None = None,
) -> None:
    """`fill` makes a source of so many tables and gives its url, and `query` asks the target.

    `replacing` is the peer for a target that has the tables already.
    """
    for count in (100, 1000):
        source, sink = {"url": fill(count), "tables": ["*"]}, {"url": target}
        commands = {
            "cofferdam": job(f"{system}{count}", source, sink),
            "cofferdam, with a node": job(f"{system}{count}node", source, sink, transforms=NODE),
            **peer,
        }
        title = f"{count:,} tables of {ROWS} rows, {system} to {system}"
        compete(title, commands, rounds if count == 100 else 1, empty, query(total(count)))
    if replacing:
        again = {"cofferdam": job(f"{system}again", source, {**sink, "mode": "overwrite"}), **replacing}
        compete(f"Overwrite those 1,000 tables, {system} to {system}", again, 1, lambda: None, query(total(count)))


def postgres_tables(rounds: int) -> None:
    def url(database: str) -> str:
        return postgres_url().replace("/postgres?", f"/{database}?")

    def within(database: str, *statements: str) -> list[str]:
        return [url(database) if word == postgres_url() else word for word in psql(*statements)]

    def anew(database: str) -> None:
        ask(psql(f"DROP DATABASE IF EXISTS {database}", f"CREATE DATABASE {database}", "CHECKPOINT"))

    def fill(count: int) -> str:
        anew("many")
        ask([*within("many"), "--single-transaction", f"--file={script(count)}"])
        return url("many")

    dumper = [str(Path(psql()[0]).with_name("pg_dump")), url("many")]
    many_tables(
        "PostgreSQL",
        rounds,
        fill,
        url("copied"),
        {"pg_dump and psql": piped(dumper, within("copied"))},
        lambda: anew("copied"),
        lambda sql: within("copied", sql),
        {"pg_dump --clean and psql": piped([*dumper, "--clean"], within("copied"))},
    )


def mysql_tables(rounds: int) -> None:
    program, *login = mysql("")[:-2]

    def url(database: str) -> str:
        return f"{mysql_url().rsplit('/', 1)[0]}/{database}?ssl-mode=DISABLED"

    def anew(database: str) -> None:
        ask(mysql(f"DROP DATABASE IF EXISTS {database}; CREATE DATABASE {database}"))

    def fill(count: int) -> str:
        anew("many")
        ask(piped(["cat", str(script(count))], [program, *login, "many"]))
        return url("many")

    dumper = [f"{program}dump", *(option for option in login if option not in ("-N", "--local-infile"))]
    dump = piped([*dumper, "--single-transaction", "--set-gtid-purged=OFF", "many"], [program, *login, "copied"])
    many_tables(
        "MySQL",
        rounds,
        fill,
        url("copied"),
        {"mysqldump and mysql": dump},
        lambda: anew("copied"),
        lambda sql: mysql(f"USE copied; {sql}"),
        {"mysqldump and mysql": dump},
    )


def sqlite_tables(rounds: int) -> None:
    def fill(count: int) -> str:
        (FOLDER / "many.db").unlink(missing_ok=True)
        with closing(sqlite3.connect(FOLDER / "many.db")) as database:
            database.executescript(f"BEGIN; {script(count).read_text()} COMMIT")
        return "sqlite:many.db"

    dump, load = ["sqlite3", "many.db", ".dump"], ["sqlite3", "copied.db"]
    peers = {
        "sqlite3 .dump, a transaction for each table": piped(dump, ["sed", "s/^CREATE TABLE/COMMIT; BEGIN; &/"], load),
        "sqlite3 .dump, one transaction": piped(dump, load),
    }
    many_tables(
        "SQLite",
        rounds,
        fill,
        "sqlite:copied.db",
        peers,
        lambda: (FOLDER / "copied.db").unlink(missing_ok=True),
        lambda sql: ["sqlite3", "copied.db", sql],
    )


def few_rows(rounds: int) -> None:
    rows = "SELECT id, 'name ' || id AS name, (id + 0.25)::decimal(10,2) AS amount FROM generate_series(1, 100) id"
    ask(psql("DROP TABLE IF EXISTS few", f"CREATE TABLE few AS {rows}", "ALTER TABLE few ADD PRIMARY KEY (id)"))
    ask(mysql("DROP TABLE IF EXISTS few"))
    ask(job("fewfill", in_postgres("few"), in_mysql("few")))
    into = psql("COPY target FROM STDIN")
    commands = {
        "cofferdam, from PostgreSQL": job("fewpg", in_postgres("few"), in_postgres("target")),
        "psql and psql": piped(psql("COPY few TO STDOUT"), into),
        "cofferdam, from MySQL": job("fewmy", in_mysql("few"), in_postgres("target")),
        "mysql and psql": piped(mysql("TABLE few"), into),
    }
    compete("100 rows into PostgreSQL", commands, rounds, empty_postgres("LIKE few INCLUDING ALL"), checksum("target"))


def shapes(rounds: int) -> None:
    for title, (rows, columns) in SHAPES.items():
        create = f"CREATE TABLE shaped AS SELECT id, {columns} FROM generate_series(1, {rows}) id"
        ask(
            psql(
                "DROP TABLE IF EXISTS shaped",
                create,
                "ALTER TABLE shaped ADD PRIMARY KEY (id)",
                "VACUUM ANALYZE shaped",
            )
        )
        commands = {
            "cofferdam": job("pgshaped", in_postgres("shaped"), in_postgres("target")),
            "psql, two pipes": pipes("*", "shaped", rows),
        }
        empty = empty_postgres("LIKE shaped INCLUDING ALL")
        compete(f"{title}, {rows:,} rows, PostgreSQL to PostgreSQL", commands, rounds, empty, checksum("target"))


def to_files(rounds: int) -> None:
    tickets_in_postgres()
    read = "connectorx.read_sql(sys.argv[1], 'SELECT * FROM tickets', return_type='arrow', partition_on='id', partition_num=2)"
    write = f"import connectorx, pyarrow.parquet, sys; pyarrow.parquet.write_table({read}, sys.argv[2])"
    csv, parquet = FOLDER / "out-copy.csv", FOLDER / "out-connectorx.parquet"
    peers = [
        Contender("psql, COPY", psql(f"\\copy tickets TO '{csv}' (FORMAT csv, HEADER)"), csv),
        Contender("connectorx and pyarrow", [sys.executable, "-c", write, postgres_url(), str(parquet)], parquet),
    ]
    for title, peer in zip(("CSV", "Parquet"), peers, strict=True):
        ours = FOLDER / f"out-postgres{peer.output.suffix}"
        both = [Contender("cofferdam", job(f"pg{title}", in_postgres("tickets"), {"url": ours.name}), ours), peer]
        race(f"PostgreSQL to {title}", both, FOLDER, rounds)
        subprocess.run([sys.executable, HERE / "agree.py", ours, peer.output], check=True)


def verify(rounds: int) -> None:
    tickets_in_postgres()
    empty_postgres("LIKE tickets INCLUDING ALL", "INSERT INTO target TABLE tickets", "VACUUM ANALYZE target")()
    program, _, path = job("pgverify", in_postgres("tickets"), in_postgres("target"))
    join = "SELECT count(*) FROM tickets a FULL JOIN target b USING (id) WHERE a IS DISTINCT FROM b"
    digest = "SELECT count(*), sum(('x' || left(md5(t::text), 15))::bit(60)::bigint) FROM {} t"
    ours = Contender("cofferdam", [program, "verify", path], None)
    sums = Contender("psql, a sum of MD5s of each table", psql(*map(digest.format, ("tickets", "target"))), None)
    joined = Contender("one join within the server", psql(join), None)
    race("Verify a copy in PostgreSQL", [ours, sums, joined], FOLDER, rounds)
    if len(set(sums.printed[-1].split())) != 1 or joined.printed[-1].strip() != "0" or "agree" not in ours.printed[-1]:
        raise SystemExit("one of them finds a difference")
    print("\nThe outputs agree.")


CASES = {
    "postgres-tables": postgres_tables,
    "mysql-tables": mysql_tables,
    "sqlite-tables": sqlite_tables,
    "postgres-mysql-small": few_rows,
    "postgres-shapes": shapes,
    "postgres-to-files": to_files,
    "postgres-verify": verify,
}
