"""Checks Parquet files against pyarrow and DuckDB, in the current folder. Run by `parquet.rs`."""

import datetime as dt
import json
import random
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def run(source, sink, code=0):
    Path("job.yaml").write_text(json.dumps({"source": source, "sink": {"mode": "overwrite", **sink}}))
    done = subprocess.run([sys.argv[1], "run", "job.yaml"], capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return done


def rows_of(path, **source):
    return [
        json.loads(line) for line in run({"url": path, **source}, {"url": "-", "format": "jsonl"}).stdout.splitlines()
    ]


def our_pages_and_statistics_are_right():
    rng = random.Random(1)
    count = 150_000

    def column(ty, make):
        return pa.array([make() if rng.random() > 0.1 else None for _ in range(count)], ty)

    table = pa.table(
        {
            "id": pa.array(range(count), pa.int64()),
            "i32": column(pa.int32(), lambda: rng.randrange(-(2**31), 2**31)),
            "f32": column(pa.float32(), lambda: rng.uniform(-1, 1)),
            "f64": column(pa.float64(), lambda: rng.uniform(-1e9, 1e9)),
            "d9": column(pa.decimal128(9, 2), lambda: Decimal(rng.randrange(-(10**8), 10**8)) / 100),
            "d18": column(pa.decimal128(18, 3), lambda: Decimal(rng.randrange(-(10**17), 10**17)) / 1000),
            "at": column(pa.timestamp("us"), lambda: rng.randrange(-(10**15), 10**15)),
            "day": column(pa.date32(), lambda: rng.randrange(-500_000, 500_000)),
            "short": column(pa.string(), lambda: "".join(rng.choices("abcdefghé水😀 ", k=rng.randrange(5, 12)))),
            "long": column(pa.string(), lambda: rng.randbytes(rng.randrange(40, 120)).hex() + "水"),
            "bytes": column(pa.binary(), lambda: rng.randbytes(9)),
            "city": column(pa.string(), lambda: rng.choice(["Lagos", "深圳", ""])),
            "tags": column(pa.list_(pa.int64()), lambda: [1, None][: rng.randrange(3)]),
        }
    )
    pq.write_table(table, "in.parquet", row_group_size=40_000)
    run({"url": "in.parquet"}, {"url": "out.parquet"})
    ours = pq.ParquetFile("out.parquet")
    assert ours.read().equals(table)
    assert ours.num_row_groups > 1
    for group in range(ours.num_row_groups):
        rows = ours.read_row_group(group)
        for at, name in enumerate(table.column_names[:-1]):
            chunk, bounds = ours.metadata.row_group(group).column(at), pc.min_max(rows[name]).as_py()
            assert chunk.statistics.null_count == rows[name].null_count, name
            assert chunk.has_dictionary_page == (name == "city"), name
            if name == "long":
                assert chunk.statistics.min <= bounds["min"] and bounds["max"] < chunk.statistics.max
            elif name == "f64":
                # pyarrow does not know the sort order that these bounds are declared in.
                bounds_of = (
                    "SELECT stats_min_value::DOUBLE, stats_max_value::DOUBLE FROM parquet_metadata('out.parquet')"
                )
                stored = duckdb.sql(f"{bounds_of} WHERE row_group_id = {group} AND column_id = {at}").fetchall()
                assert stored == [(bounds["min"], bounds["max"])]
            elif name not in ("bytes", "f32"):
                assert (chunk.statistics.min, chunk.statistics.max) == (bounds["min"], bounds["max"]), name
    assert duckdb.sql("FROM 'in.parquet' EXCEPT ALL FROM 'out.parquet'").fetchall() == []


def a_nan_is_not_hidden_by_statistics():
    Path("nan.csv").write_text("x\n1.5\nNaN\n2.5\n")
    run({"url": "nan.csv", "types": {"x": "float64"}}, {"url": "out.parquet"})
    assert duckdb.sql("SELECT count(*) FROM 'out.parquet' WHERE x > 3").fetchall() == [(1,)]


def we_read_their_types():
    columns = {
        "large": (pa.array(["a"], pa.large_string()), "a"),
        "view": (pa.array(["a"], pa.string_view()), "a"),
        "coded": (pa.array(["a"]).dictionary_encode(), "a"),
        "nothing": (pa.nulls(1), None),
        "fixed": (pa.array([b"\x01\x02\x03"], pa.binary(3)), "AQID"),
        "millis": (pa.array([1500], pa.timestamp("ms")), "1970-01-01T00:00:01.5"),
        "zoned": (pa.array([60], pa.timestamp("s", "Asia/Tokyo")), "1970-01-01T00:01:00Z"),
        "time": (pa.array([1500], pa.time32("ms")), "00:00:01.5"),
        "span": (pa.array([-90], pa.duration("s")), "-00:01:30"),
        "day": (pa.array([86_400_000], pa.date64()), "1970-01-02"),
        "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int32())), [{"key": "k", "value": 1}]),
        "lists": (pa.array([[["a"]]], pa.large_list(pa.list_(pa.large_string()))), [["a"]]),
        "pair": (pa.array([[1, 2]], pa.list_(pa.int16(), 2)), [1, 2]),
        "vector": (pa.array([[0.5, 2]], pa.list_(pa.float32(), 2)), [0.5, 2]),
        "record": (pa.array([{"at": 1000}], pa.struct({"at": pa.timestamp("ms")})), {"at": "1970-01-01T00:00:01"}),
    }
    for compression in ["snappy", "gzip", "zstd", "lz4", "brotli"]:
        pq.write_table(
            pa.table({name: array for name, (array, _) in columns.items()}), "in.parquet", compression=compression
        )
        assert rows_of("in.parquet") == [{name: value for name, (_, value) in columns.items()}]
    uuid = "123e4567-e89b-12d3-a456-426614174000"
    duckdb.sql(f"""COPY (SELECT '{uuid}'::UUID AS id, '{{"a": 1}}'::JSON AS doc) TO 'duck.parquet'""")
    assert rows_of("duck.parquet") == [{"id": uuid, "doc": {"a": 1}}]
    duckdb.sql("COPY (SELECT INTERVAL 1 MONTH AS gap) TO 'duck.parquet'")
    assert "column `gap`" in run({"url": "duck.parquet"}, {"url": "out.csv"}, code=2).stderr


def int96_loses_neither_range_nor_digits():
    far, fine = pa.array([dt.datetime(9999, 12, 31)], pa.timestamp("us")), pa.array([123], pa.timestamp("ns"))
    for name, array in [("far", far), ("fine", fine)]:
        pq.write_table(
            pa.table({"at": array}), f"{name}.parquet", use_deprecated_int96_timestamps=True, store_schema=False
        )
    in_nanos = {"types": {"at": "timestamp_ns"}}
    assert rows_of("far.parquet") == [{"at": "9999-12-31T00:00:00"}]
    assert rows_of("fine.parquet", **in_nanos) == [{"at": "1970-01-01T00:00:00.000000123"}]
    assert "timestamp_ns" in run({"url": "fine.parquet"}, {"url": "out.csv"}, code=1).stderr
    assert "outside the years" in run({"url": "far.parquet", **in_nanos}, {"url": "out.csv"}, code=1).stderr


def nor_does_it_within_a_list_struct_or_map():
    far, fine = pa.array([dt.datetime(9999, 12, 31)], pa.timestamp("us")), pa.array([123], pa.timestamp("ns"))
    for kept_schema in [False, True]:
        for name, at in [("far", far), ("fine", fine)]:
            events = pa.StructArray.from_arrays([pa.array([7]), at], ["n", "at"])
            shapes = {
                "list": pa.ListArray.from_arrays([0, 1], events),
                "map": pa.MapArray.from_arrays([0, 1], ["k"], at),
            }
            for shape, column in shapes.items():
                options = {"use_deprecated_int96_timestamps": True, "store_schema": kept_schema}
                pq.write_table(pa.table({"id": [1], "log": column}), f"{name}-{shape}.parquet", **options)
        for shape in ["list", "map"]:
            assert "9999-12-31T00:00:00" in json.dumps(rows_of(f"far-{shape}.parquet"))
            advice = run({"url": f"fine-{shape}.parquet"}, {"url": "out.csv"}, code=1).stderr
            in_nanos = {"types": {"log": advice.split('log: "')[1].split('"')[0]}}
            assert "00:00:00.000000123" in json.dumps(rows_of(f"fine-{shape}.parquet", **in_nanos))
            refusal = run({"url": f"far-{shape}.parquet", **in_nanos}, {"url": "out.csv"}, code=1).stderr
            assert "outside the years" in refusal


our_pages_and_statistics_are_right()
a_nan_is_not_hidden_by_statistics()
we_read_their_types()
int96_loses_neither_range_nor_digits()
nor_does_it_within_a_list_struct_or_map()
