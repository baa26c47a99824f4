"""The sizes of stored profiles, the rate at which Parquet is written, and pagg beside DuckDB."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark.measure import Failure, best_of, measure, verdict
from benchmark.workloads import NODE_STACKS, PYTHON_DWARF, record

ROWS = 10_000_000
SLOWEST = 1.5
FEW_COLUMNS = "time,tid,dso,sym,stack.func"

# DuckDB times its query alone, so the start of Python does not count against it.
DUCKDB = """
import duckdb, json, sys, time
connection = duckdb.connect()
began = time.perf_counter()
connection.execute('''
    CREATE TABLE report AS
    SELECT dso, sym, event, sum(count) AS count, sum(period) AS period, sum(lost) AS lost
    FROM read_parquet(?) GROUP BY ALL ORDER BY period DESC''', [sys.argv[1]])
seconds = time.perf_counter() - began
print(json.dumps([seconds, connection.sql("FROM report").fetchall()]))
"""


def store(stages: list[str], data: Path, table: Path) -> Path:
    *earlier, last = stages
    measure([*earlier, f"{last} -o {shlex.quote(str(table))}"], data, table.with_name("stdout"))
    return table


def count_samples(table: Path) -> int:
    lines = subprocess.check_output(["pagg", "-q", "-k", "", "--to", "jsonl", table], text=True)
    return sum(json.loads(line)["count"] for line in lines.splitlines())


def print_size(name: str, table: Path, data: Path, least: int | None) -> None:
    ours, theirs = table.stat().st_size / 1e6, data.stat().st_size / 1e6
    target = f"{least}x: {verdict(theirs / ours >= least)}" if least else ""
    print(f"| {name} | {ours:.1f} MB | {theirs:.0f} MB | {theirs / ours:.1f}x | {target} |")


def print_write_rate(table: Path, runs: int) -> None:
    output = table.with_name("rate.parquet")
    [timing] = best_of(runs, table, [(["pfilter '' DATA --to parquet"], output)])
    rate, least = count_samples(table) / timing.seconds, 400_000
    ours = f"{rate:,.0f} samples/s, {timing.megabytes:.0f} MB"
    print(f"| write-parquet-node | {ours} | | | {least:,}: {verdict(rate >= least)} |")


def duckdb_report(table: Path) -> tuple[float, set[tuple[object, ...]]]:
    done = subprocess.run([sys.executable, "-c", DUCKDB, table], capture_output=True, check=False)
    if done.returncode != 0:
        reason = (done.stderr.decode().splitlines() or ["it was killed"])[-1]
        raise Failure(f"DuckDB failed ({reason}); run `pip install -r scripts/requirements.txt`")
    seconds, rows = json.loads(done.stdout)
    return seconds, set(map(tuple, rows))


def print_group_by(data: Path, scratch: Path, runs: int) -> bool:
    """The recording's rows, repeated to ten million, are grouped by both in turn."""
    flat = store(["pimport --no-stacks DATA", "psym"], data, scratch / "flat.arrow")
    copies = -(-ROWS // count_samples(flat))
    table = store(["pfilter ''" + " DATA" * copies], flat, scratch / "large.parquet")
    report = scratch / "report.arrow"
    turns = [
        (measure(["pagg -k dso,sym DATA"], table, report), duckdb_report(table))
        for _ in range(runs)
    ]
    ours = min(timing for timing, _ in turns)
    peer = min(seconds for _, (seconds, _) in turns)
    lines = subprocess.check_output(["pfilter", "", report, "--to", "jsonl"], text=True)
    columns = ["dso", "sym", "event", "count", "period", "lost"]
    rows = {tuple(row[name] for name in columns) for row in map(json.loads, lines.splitlines())}
    agrees = rows == turns[0][1][1]
    print(
        f"| group-parquet | {ours.seconds:.2f} s, {ours.megabytes:.0f} MB | {peer:.2f} s "
        f"| {peer / ours.seconds:.2f}x | {1 / SLOWEST:.2f}x: "
        f"{verdict(ours.seconds <= SLOWEST * peer)}{'' if agrees else ', ANSWERS DIFFER'} |"
    )
    return agrees


def run_tables(folder: Path, runs: int) -> bool:
    """Prints a Markdown table, and tells whether pagg and DuckDB gave the same answer.

    The peer of a size is the perf.data. A ratio above 1 is in perfpipe's favour.
    """
    node, python = record(NODE_STACKS, folder), record(PYTHON_DWARF, folder)
    print("| Row | perfpipe | Peer | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch, named = Path(name), ["pimport DATA", "psym"]
        arrow = store(named, node, scratch / "node.arrow")
        print_size("size-arrow-node", arrow, node, 8)
        print_size("size-arrow-python", store(named, python, scratch / "py.arrow"), python, 100)
        few = store([f"pfilter --columns {FEW_COLUMNS} '' DATA"], arrow, scratch / "few.parquet")
        print_size("size-parquet-node-columns", few, node, 12)
        whole = store(["pfilter '' DATA"], arrow, scratch / "whole.parquet")
        print_size("size-parquet-node", whole, node, None)
        print_write_rate(arrow, runs)
        return print_group_by(node, scratch, runs)
