"""The benchmark's input files, each made on first use."""

import csv
import shutil
import subprocess
import sys
from collections.abc import Callable
from email.parser import HeaderParser
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = HERE.parent / "target" / "bench"
ROWS = 2_000_000


def made(name: str, make: Callable[[Path], object]) -> str:
    if not (FOLDER / name).exists():
        partial = FOLDER / f"partial-{name}"
        partial.unlink(missing_ok=True)
        make(partial)
        partial.rename(FOLDER / name)
    return name


def tickets(rows: int = ROWS) -> str:
    def make(path: Path) -> None:
        with path.open("wb") as out:
            subprocess.run([sys.executable, HERE / "tickets.py", str(rows)], stdout=out, check=True)

    return made(f"tickets-{rows}.csv", make)


def repeated(name: str, times: int) -> str:
    """The rows of a CSV file several times over, under one header."""

    def make(path: Path) -> None:
        with path.open("wb") as out, (FOLDER / name).open("rb") as rows:
            header = rows.readline()
            out.write(header)
            for _ in range(times):
                rows.seek(len(header))
                shutil.copyfileobj(rows, out)

    return made(f"{times}x-{name}", make)


def converted(name: str, extension: str) -> str:
    """A CSV file in another format, as DuckDB writes it."""
    script = "import duckdb, sys; duckdb.execute(sys.argv[1])"
    sql = "SET enable_progress_bar = false; COPY (FROM '{}') TO '{}'"
    return made(
        name.replace("csv", extension),
        lambda path: subprocess.run([sys.executable, "-c", script, sql.format(FOLDER / name, path)], check=True),
    )


def debian_packages() -> str:
    """Debian's package index as CSV: real text that nothing here was tuned to."""
    columns = ["Package", "Version", "Installed-Size", "Maintainer", "Section", "Depends", "Description", "Homepage"]

    def make(path: Path) -> None:
        with path.open("w", newline="") as out:
            table = csv.writer(out, lineterminator="\n")
            table.writerow(columns)
            index = subprocess.Popen(["apt-cache", "dumpavail"], stdout=subprocess.PIPE, text=True)
            lines, count = [], 0
            for line in index.stdout or []:
                lines.append(line)
                if line == "\n":
                    package = HeaderParser().parsestr("".join(lines))
                    table.writerow(package[column] for column in columns)
                    lines, count = [], count + 1
            if index.wait() or count < 10_000:
                raise SystemExit("this case needs Debian's package index: run `apt-get update`")

    return made("packages.csv", make)
