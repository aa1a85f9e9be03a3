"""Times nodes on work that they were not tuned to: long chains, many rules, odd shapes, and each language."""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable
from typing import Any

import corpora
import inputs
import shaped_inputs as shaped
from contenders import against_peers, cofferdam, compete, peer
from inputs import FOLDER, ROWS
from jobs import COFFERDAM, EMAIL, SCRUB, TYPES, rule
from peer import Step, Work
from timing import Contender

NOTES = {"id": "int64", "note": "string"}


def tickets(rows: int = ROWS) -> Work:
    return {"source": inputs.tickets() if rows == ROWS else shaped.first(rows, inputs.tickets()), "types": TYPES}


CHAIN: list[Step] = [
    {"filter": "amount > 5"},
    {"rules": [SCRUB[0]]},
    {"set": {"place": "lower(city)"}},
    {"rules": [SCRUB[2]]},
    {"set": {"gross": "amount * 2", "host": "split_part(email, '@', 2)"}},
    {"filter": "city <> 'Lagos' OR amount > 100"},
    {"rules": [SCRUB[1]]},
    {"drop": ["city"]},
    {"set": {"band": "CASE WHEN gross < 100 THEN 'low' WHEN gross < 1000 THEN 'middle' ELSE 'high' END"}},
    {"rules": [rule("host", "mail.", ""), rule("place", "ó", "o")]},
    {"filter": "note NOT LIKE '%urgent%'"},
    {"set": {"size": "length(note)"}},
    {"rules": [rule("email", "^[^@]+", "hidden", regex=True)]},
    {"set": {"contact": "coalesce(phone, email)"}},
    {"drop": ["phone"]},
    {"rules": [rule("note", "password", "secret")]},
    {"set": {"title": "upper(band) || ': ' || left(note, 12)"}},
    {"filter": "size BETWEEN 30 AND 300"},
    {"set": {"is_large": "gross > 500 AND size > 100"}},
    {"drop": ["band"]},
]


def fifty_rules() -> Work:
    words = "file directory invalid option cannot error server value failed unknown table symbol".split()  # noqa: SIM905
    words += "section memory column relation address version warning expected".split()  # noqa: SIM905
    names = "git postgresql gnu unix linux debian sql ssl utf-8 posix elf http tcp ascii wal".split()  # noqa: SIM905
    patterns = [
        EMAIL,
        r"https?://[^ ]+",
        r"0x[0-9a-fA-F]+",
        r"%[0-9]*l*[dux]",
        r"--[a-z]+(?:-[a-z]+)*",
        r"[0-9]+\.[0-9]+",
        r" {2,}",
        r"\([^()]*\)",
        r'"[^"]*"',
        r"(?:could|can|must|should) not",
        r"/[a-z]+/[a-z]+",
        r"[A-Z]{4,}",
        r"[a-z]+_[a-z]+",
        r"\.\.\.$",
        r"^[a-z]+:",
    ]
    rules = [rule("note", word, word[:3] + ".") for word in words]
    rules += [rule("note", name, "<name>", case_sensitive=False) for name in names]
    rules += [rule("note", find, f"<{at}>", regex=True) for at, find in enumerate(patterns)]
    return {"source": corpora.messages("english", 120), "types": NOTES, "rules": rules}


def no_literal(rounds: int) -> None:
    for language, find, replacement in [
        ("english", r"\w+\s+\w+", "pair"),
        ("english", r"(\w+)\s+(\w+)", "${2} ${1}"),
        ("english", r"\b[A-Z][a-z]+\b", "Name"),
        ("english", r"(?:\w+[,;:]\s*){2,}", "list "),
        ("chinese", r"\w+\s+\w+", "pair"),
        ("chinese", r"\b[A-Z][a-z]+\b", "Name"),
        ("chinese", r"\p{Han}+", "字"),
    ]:
        rules = [rule("note", find, replacement, regex=True)]
        work: Work = {"source": corpora.messages(language, 120), "types": NOTES, "rules": rules}
        # DuckDB's \w and \b know only ASCII.
        tools = ["Polars", "DuckDB"] if language == "english" or "Han" in find else ["Polars"]
        compete(f"`{find}` on {language.title()}", [cofferdam(work), *(peer(tool, work) for tool in tools)], rounds)


def large_cells() -> Work:
    return {"source": corpora.messages("english", 200, cell_bytes=1_000_000, single_spaces=True), "types": NOTES}


def wide() -> Work:
    steps: list[Step] = [
        {"filter": "n0 > 100"},
        {"rules": [rule(f"s{at}", "[aeiou]{2,}", "*", regex=True) for at in range(100)]},
        {"set": {f"sum{at}": f"n{at} + n{at + 100}" for at in range(100)}},
        {"drop": [f"n{at}" for at in range(100)]},
    ]
    types = {f"{kind}{at}": ty for kind, ty in [("n", "int64"), ("s", "string")] for at in range(250)}
    return {"source": shaped.numbers_and_words(50_000), "types": types, "steps": steps}


def heavy_expressions(rounds: int) -> None:
    def race(title: str, work: Work, ours: dict[str, str], duckdb: dict[str, str], polars: str = "") -> None:
        """`duckdb` has the entries that it spells in another way."""
        contenders = [
            cofferdam({**work, "set": ours}),
            peer("Polars", {**work, "frames": polars} if polars else {**work, "set": ours}),
            peer("DuckDB", {**work, "set": ours | duckdb}),
        ]
        compete(title, contenders, rounds)

    million = tickets(1_000_000)
    dates = {
        "month": "date_trunc('month', created_at)",
        "due": "created_at + interval '1 month'",
        "weekday": "extract(isodow from created_at)",
        "label": "to_char(created_at, 'DD.MM.YYYY HH24:MI')",
        "local": "created_at AT TIME ZONE 'UTC' AT TIME ZONE 'Europe/Berlin'",
    }
    race("Five expressions on dates", million, dates, {"label": "strftime(created_at, '%d.%m.%Y %H:%M')"}, "dates")

    bands = " ".join(f"WHEN amount < {top} THEN 'up to {top}'" for top in range(100, 1000, 100))
    cases = {
        "band": f"CASE {bands} ELSE 'more' END",
        "region": "CASE WHEN city IN ('Berlin', 'Kraków') THEN 'Europe' WHEN city IN ('Hangzhou', '深圳', 'Pune') "
        "THEN 'Asia' WHEN phone IS NULL THEN email ELSE upper(city) END",
        "fee": "CASE WHEN note LIKE '%refund%' THEN amount * 2 WHEN id % 7 = 0 THEN amount + 1 ELSE amount END",
    }
    race("Three CASE expressions", million, cases, {})

    patterns = {
        "domain": "substring(email from '@([a-z.]+)$')",
        "digits": "regexp_replace(phone, '[^0-9]', '', 'g')",
        "urgent": r"note ~* '(refund|declined|damaged)\s+\w+'",
        "login": r"regexp_replace(email, '^([a-z]+)\.([0-9]+)@.*', '\2-\1')",
    }
    respelled = {
        "domain": "regexp_extract(email, '@([a-z.]+)$', 1)",
        "urgent": r"regexp_matches(note, '(?i)(refund|declined|damaged)\s+[\pL\pN_]+')",
    }
    race("Four regular expressions", million, patterns, respelled, "patterns")

    work: Work = {"source": corpora.documents(500_000), "types": {"id": "int64", "body": "string"}}
    parts = {"city": "body ->> 'city'", "email": "body -> 'user' ->> 'email'", "tag": "body -> 'tags' ->> 0"}
    race("Three parts of a JSON document", work, parts, {}, "documents")


JS = """export default row => ({
    ...row, words: row.note.split(" ").length, head: row.note.slice(0, 20).toUpperCase() })"""
PYTHON = """def transform(row):
    note = row["note"]
    return {**row, "words": len(note.split()), "head": note[:20].upper()}"""


def udfs(work: Work, adds: list[str], kinds: tuple[str, ...] = ("native", "arrow")) -> list[Contender]:
    return [peer("DuckDB", {**work, "udf": kind, "adds": adds}, f"DuckDB, {kind} Python UDF") for kind in kinds]


def script(work: Work, language: str, code: str) -> Contender:
    settings = {"code": code, "adds": {"words": "int64", "head": "string"}}
    return cofferdam(work, f"cofferdam, {language}", [{language: settings}])


def print_speeds(ours: list[Contender], rows: int) -> None:
    """By the time in the last node, with its transfers and checks, summed over the workers."""
    for each in ours:
        seconds = statistics.median(json.loads(report)["nodes"][-1]["seconds"] for report in each.printed)
        print(f"- {each.name}: {rows / seconds:,.0f} rows/s a core in the node")


def scripts(rounds: int) -> None:
    work = tickets()
    ours = [script(work, "js", JS), script(work, "python", PYTHON)]
    compete("A script on every row", ours + udfs(work, ["words", "head"]), min(rounds, 3))
    print_speeds(ours, ROWS)


def large_cell_scripts(rounds: int) -> None:
    work = large_cells()
    ours = [script(work, "js", JS), script(work, "python", PYTHON)]
    compete("A script on 1 MB cells", ours + udfs(work, ["words", "head"], ("native",)), rounds)


def starter(language: str) -> dict[str, Any]:
    """The node that `cofferdam new` writes, which counts the words of `note`."""
    folder = FOLDER / f"starter-{language}"
    shutil.rmtree(folder, ignore_errors=True)
    tools = {"PATH": f"{os.environ['COFFERDAM_TEST_TOOLS']}:{os.environ['PATH']}", "GOROOT": ""}
    environment = {**os.environ, **tools, "CARGO_TARGET_DIR": str(FOLDER / "starter-target"), "GOTOOLCHAIN": "local"}
    for command in (["new", str(folder), "--lang", language], ["build", str(folder)]):
        done = subprocess.run([COFFERDAM, *command], env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
    return {"wasm": {"path": f"{folder.name}/node.wasm"}}


def sdks(rounds: int) -> None:
    nodes = {language: starter(language) for language in ("rust", "c", "go", "python")}
    for rows in (100, ROWS):
        ours = [cofferdam(tickets(rows), f"cofferdam, {language}", [node]) for language, node in nodes.items()]
        compete(
            f"Count words through each SDK, {rows:,} rows", ours + udfs(tickets(rows), ["words"], ("native",)), rounds
        )
    print_speeds(ours, ROWS)


CASES: dict[str, Callable[[int], None]] = {
    "chain": against_peers("A chain of 20 nodes", lambda: {**tickets(1_000_000), "steps": CHAIN}),
    "fifty-rules": against_peers("50 rules on English", fifty_rules),
    "no-literal": no_literal,
    "large-cell-rules": against_peers("Scrub 1 MB cells", lambda: {**large_cells(), "rules": SCRUB[:2]}),
    "large-cell-scripts": large_cell_scripts,
    "wide-nodes": against_peers("Four nodes on 500 columns", wide),
    "heavy-expressions": heavy_expressions,
    "scripts": scripts,
    "sdks": sdks,
}
