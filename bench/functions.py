"""Times one Rust function on one core: in a node, natively, and in two other WebAssembly runtimes.

Reading the input is left out for all. Moving values in and out of a sandbox, and checking them, is counted.
"""

import json
import statistics
import subprocess
import sysconfig
import zlib
from pathlib import Path

from inputs import FOLDER
from timing import Contender


def peers(source: str) -> dict[str, list[str | Path]]:
    """The programs of `peers/`, each of which prints its speed and a checksum."""
    libextism = next(Path(sysconfig.get_path("platlib"), "extism_sys").glob("libextism_sys.*"))
    return {
        "native": [FOLDER / "peers/release/native", source],
        "arrow-udf": [FOLDER / "peers/runtime/arrow-udf-host", source, "arrow-udf-words.wasm"],
        "Extism": [FOLDER / "peers/release/extism", source, "extism-words.wasm", libextism],
    }


def checksum(output: Path) -> int:
    # Imported here, since this process's own memory would count towards the peak of those that it starts.
    import duckdb

    rows, total = duckdb.execute("SELECT words || ' ' || head || chr(10) FROM query_table(?)", [str(output)]), 0
    while lines := rows.fetchmany(10_000):
        total = zlib.crc32("".join(line for (line,) in lines).encode(), total)
    return total


def compare(ours: Contender, source: str, rounds: int) -> None:
    speeds: dict[str, list[float]] = {ours.name: []}
    checksums: dict[str, int] = {}
    for _ in range(rounds):
        ours.run(FOLDER)
        report = json.loads(ours.printed[-1])
        speeds[ours.name].append(report["rows_written"] / report["nodes"][0]["seconds"])
        for name, command in peers(source).items():
            printed = json.loads(subprocess.check_output(command, cwd=FOLDER))
            speeds.setdefault(name, []).append(printed["rows_per_second"])
            checksums[name] = printed["checksum"]
    print("\n### A Rust function on every row, on one core\n")
    print("| tool | rows/s | range | time ÷ the first |")
    print("|---|--:|--:|--:|")
    for name, each in speeds.items():
        speed, first = statistics.median(each), statistics.median(speeds[ours.name])
        print(f"| {name} | {speed:,.0f} | {min(each):,.0f}–{max(each):,.0f} | {first / speed:.2f} |", flush=True)
    checksums[ours.name] = checksum(ours.output)
    if len(set(checksums.values())) > 1:
        raise SystemExit(f"the outputs differ: {checksums}")
    print("\nThe outputs agree.")
