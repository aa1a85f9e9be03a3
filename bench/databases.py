"""The cases that copy between databases. `cargo xtask bench` starts the servers."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import inputs
from inputs import FOLDER, HERE, ROWS
from jobs import COFFERDAM, EMAIL, SCRUB, TYPES
from timing import Contender, race

COLUMNS = "id bigint PRIMARY KEY, email text, phone text, city text, amount decimal(10,2), created_at {}, note text"
SCRUBBED = (
    "id, email, regexp_replace(phone, '[0-9]{3}-[0-9]{3}-([0-9]{4})', 'XXX-XXX-\\1', 'g'), city, amount, created_at, "
    f"regexp_replace(regexp_replace(note, '{EMAIL}', '<email>', 'g'), 'acme corp', 'Initech', 'gi')"
)
LOAD_DATA = "LOAD DATA LOCAL INFILE '{}' INTO TABLE target CHARACTER SET utf8mb4"


def postgres_url() -> str:
    return os.environ["COFFERDAM_TEST_POSTGRES"] + "?sslmode=disable"


def mysql_url() -> str:
    return os.environ["COFFERDAM_TEST_MYSQL"].rsplit("/", 1)[0] + "/bench"


def psql(*statements: str) -> list[str]:
    program = str(Path(os.environ["COFFERDAM_TEST_TOOLS"]) / "psql")
    return [program, "-XqAt", "-v", "ON_ERROR_STOP=1", postgres_url(), *(f"--command={sql}" for sql in statements)]


def mysql(sql: str) -> list[str]:
    host, port = mysql_url().split("@")[1].split("/")[0].split(":")
    options = ["--no-defaults", "--ssl-mode=DISABLED", "--local-infile", "-N", "-uroot", "-h", host, "-P", port]
    use = "CREATE DATABASE IF NOT EXISTS bench; USE bench;"
    return [os.environ["COFFERDAM_TEST_MYSQL_CLIENT"], *options, "-e", use + sql]


def ask(command: list[str]) -> str:
    quiet = {**os.environ, "PGOPTIONS": "-c client_min_messages=warning"}
    return subprocess.run(command, cwd=FOLDER, env=quiet, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def job(name: str, source: dict[str, Any], sink: dict[str, Any], **settings: Any) -> list[str]:
    path = FOLDER / f"{''.join(filter(str.isalnum, name))}.yaml"
    path.write_text(json.dumps({"source": source, "sink": sink, "log": "error", **settings}))
    return [COFFERDAM, "run", str(path)]


def in_postgres(table: str, **more: Any) -> dict[str, Any]:
    return {"url": postgres_url(), "table": table, **more}


def in_mysql(table: str, **more: Any) -> dict[str, Any]:
    return {"url": mysql_url() + "?ssl-mode=DISABLED", "table": table, **more}


def tickets_in_postgres() -> None:
    if not ask(psql("SELECT to_regclass('tickets')")):
        load = f"\\copy tickets FROM '{inputs.tickets()}' (FORMAT csv, HEADER)"
        ask(psql(f"CREATE TABLE tickets ({COLUMNS.format('timestamp')})", load, "VACUUM ANALYZE tickets"))


def tickets_in_mysql() -> None:
    if not ask(mysql("SHOW TABLES LIKE 'tickets'")):
        ask(mysql(f"CREATE TABLE tickets ({COLUMNS.format('datetime')})"))
        ask(job("fill", {"url": inputs.tickets(), "types": TYPES}, in_mysql("tickets")))
        ask(mysql("ANALYZE TABLE tickets"))


def empty_postgres(columns: str = COLUMNS.format("timestamp"), *then: str) -> Callable[[], object]:
    return lambda: ask(psql("DROP TABLE IF EXISTS target", f"CREATE TABLE target ({columns})", *then, "CHECKPOINT"))


def pipes(columns: str, table: str = "tickets", rows: int = ROWS) -> list[str]:
    """Two binary COPY pipes, each with half of the rows."""
    halves = [
        f"COPY (SELECT {columns} FROM {table} WHERE id {side} {rows // 2}) TO STDOUT BINARY" for side in ("<=", ">")
    ]
    script = 'for half in "$1" "$2"; do "${@:3}" -c "$half" | "${@:3}" -c "COPY target FROM STDIN BINARY" & done; wait'
    return ["bash", "-c", script, "pipes", *halves, *psql()]


def ingestr(source: str, table: str) -> list[str]:
    program = str(Path(sys.executable).parent / "ingestr")
    places = ["--source-uri", source, "--source-table", table, "--dest-uri", postgres_url()]
    options = ["--dest-table", "public.target", "--incremental-strategy", "append", "--yes"]
    return ["env", "INGESTR_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=1", program, "ingest", *places, *options]


def compete(
    title: str,
    commands: dict[str, list[str]],
    rounds: int,
    prepare: Callable[[], object],
    check: list[str],
    apart: tuple[str, ...] = (),
) -> None:
    """All must leave the same answer to `check`, except those in `apart`, which do other work."""
    contenders = [Contender(name, command, None, prepare, lambda: ask(check)) for name, command in commands.items()]
    race(title, contenders, FOLDER, min(rounds, 3))
    results = {result for each in contenders if each.name not in apart for result in each.results}
    if len(results) != 1:
        raise SystemExit(f"the outputs differ: {results}")
    print("\nThe outputs agree.")


def checksum(row: str = "id, email, phone, city, amount, created_at::timestamp, note") -> list[str]:
    return psql(f"SELECT count(*), sum(hashtext(({row})::text)) FROM target")


def postgres_to_postgres(rounds: int) -> None:
    tickets_in_postgres()
    source, sink = in_postgres("tickets"), in_postgres("target")
    scrub = job("pgscrub", source, sink, transforms=[{"replace": {"rules": SCRUB}}])
    both = {"cofferdam": scrub, "psql, two pipes, scrub in SQL": pipes(SCRUBBED)}
    compete("PostgreSQL, scrub, PostgreSQL", both, rounds, empty_postgres(), checksum())
    plain = {
        "cofferdam": job("pgcopy", source, sink),
        "psql, two pipes": pipes("*"),
        "ingestr": ingestr(postgres_url(), "public.tickets"),
    }
    compete("PostgreSQL to PostgreSQL", plain, rounds, empty_postgres(), checksum())


def postgres_harder(rounds: int) -> None:
    tickets_in_postgres()
    source, columns = in_postgres("tickets"), COLUMNS.format("timestamp")
    updates = ", ".join(f"{name} = excluded.{name}" for name in list(TYPES)[1:])
    upserts = {
        "cofferdam": job("pgupsert", source, in_postgres("target", mode="upsert")),
        "one statement in the server": psql(
            f"INSERT INTO target TABLE tickets ON CONFLICT (id) DO UPDATE SET {updates}"
        ),
    }
    half_full = empty_postgres(columns, "INSERT INTO target SELECT * FROM tickets WHERE id % 2 = 0")
    compete("Upsert, half of the keys present", upserts, rounds, half_full, checksum())

    dirty = {
        "cofferdam": job("pgdirty", source, in_postgres("target"), dirty={"limit": "1%"}),
        "psql, two pipes, the bad rows left out": pipes("*", "(SELECT * FROM tickets WHERE id % 100 <> 0) clean"),
    }
    compete(
        "The target refuses 1% of the rows",
        dirty,
        rounds,
        empty_postgres(f"{columns}, CHECK (id % 100 <> 0)"),
        checksum(),
    )

    values = ", ".join(f"id * {at} AS c{at}" if at % 2 else f"city || {at} AS c{at}" for at in range(1, 200))
    ask(psql(f"CREATE TABLE IF NOT EXISTS wide AS SELECT id, {values} FROM tickets WHERE id <= 200000"))
    ask(psql("ALTER TABLE wide DROP CONSTRAINT IF EXISTS wide_pkey, ADD PRIMARY KEY (id)", "VACUUM ANALYZE wide"))
    wide = {
        "cofferdam": job("pgwide", in_postgres("wide"), in_postgres("target")),
        "psql, two pipes": pipes("*", "wide", 200_000),
    }
    compete("200 columns, 200,000 rows", wide, rounds, empty_postgres("LIKE wide INCLUDING ALL"), checksum("target"))


def from_mysql(rounds: int) -> None:
    tickets_in_mysql()
    source, sink = in_mysql("tickets"), in_postgres("target")
    to_postgres = {
        "cofferdam, with scrub": job("myscrub", source, sink, transforms=[{"replace": {"rules": SCRUB}}]),
        "cofferdam": job("mycopy", source, sink),
        "ingestr": ingestr(mysql_url(), "bench.tickets"),
    }
    compete("MySQL to PostgreSQL", to_postgres, rounds, empty_postgres(), checksum(), ("cofferdam, with scrub",))

    script = "import connectorx, pyarrow.parquet, sys; pyarrow.parquet.write_table(connectorx.read_sql(sys.argv[1], 'SELECT * FROM tickets', return_type='arrow'), sys.argv[2])"
    ours, theirs = FOLDER / "out-mysql.parquet", FOLDER / "out-connectorx.parquet"
    to_parquet = [
        Contender("cofferdam", job("myparquet", source, {"url": ours.name}), ours),
        Contender("connectorx and pyarrow", [sys.executable, "-c", script, mysql_url(), str(theirs)], theirs),
    ]
    race("MySQL to Parquet", to_parquet, FOLDER, rounds)
    subprocess.run([sys.executable, HERE / "agree.py", ours, theirs], check=True)


def into_mysql(rounds: int) -> None:
    tickets_in_postgres()
    ready = inputs.made("tickets.txt", lambda path: ask(psql(f"\\copy (TABLE tickets ORDER BY id) TO '{path}'")))
    both = {
        "cofferdam, from CSV": job("tomysql", {"url": inputs.tickets(), "types": TYPES}, in_mysql("target")),
        "cofferdam, from PostgreSQL": job("pgtomysql", in_postgres("tickets"), in_mysql("target")),
        "LOAD DATA": mysql(LOAD_DATA.format(ready)),
    }
    create = mysql(f"DROP TABLE IF EXISTS target; CREATE TABLE target ({COLUMNS.format('datetime')})")
    check = mysql(f"SELECT count(*), sum(crc32(concat_ws('|', {', '.join(TYPES)}))) FROM target")
    compete("Into MySQL", both, rounds, lambda: ask(create), check)


CASES = {
    "postgres": postgres_to_postgres,
    "postgres-harder": postgres_harder,
    "from-mysql": from_mysql,
    "into-mysql": into_mysql,
}
