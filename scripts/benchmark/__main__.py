"""Runs the chosen rows, one at a time, and prints a Markdown table."""

import argparse
import filecmp
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmark.alarms import run_alarms
from benchmark.growth import run_growth
from benchmark.heap import run_counts, run_heap
from benchmark.imports import run_imports
from benchmark.live import run_live
from benchmark.measure import Failure, best_of, verdict
from benchmark.rows import ROWS, Row
from benchmark.runtimes import run_long_recording, run_runtimes
from benchmark.scaling import run_scaling
from benchmark.stacks import run_stacks
from benchmark.tables import run_tables
from benchmark.views import run_views
from benchmark.waits import run_waits
from benchmark.workloads import record

PACKAGES = {
    "perf": "install linux-perf",
    "time": "install GNU time",
    "inferno-collapse-perf": "run `cargo install --locked inferno --root target/tools`",
    "samply": "run `cargo install --locked samply --root target/tools`",
}


def require(program: str) -> None:
    if shutil.which(program) is None:
        raise Failure(f"{program} is missing; {PACKAGES.get(program, 'install it')}")


def run_row(row: Row, folder: Path, runs: int) -> bool:
    """Prints the row's line, and tells whether the answers agree."""
    try:
        for stage in row.peer:
            require(stage.split()[0])
    except Failure as failure:
        print(f"| {row.name} | | not run: {failure} | | | |")
        return True
    data = record(row.workload, folder)
    ways = [(row.name, row.ours, row.ratio, row.megabytes)]
    if short := row.subcommand:
        ways.append((f"{row.name}, one process", [short.line], short.ratio, short.megabytes))
    outputs, theirs = [folder / f"ours-{it}.txt" for it in range(len(ways))], folder / "theirs.txt"
    pipelines = [(way[1], output) for way, output in zip(ways, outputs, strict=True)]
    *timings, peer = best_of(runs, data, [*pipelines, (row.peer, theirs)])
    share = row.agreement(outputs[0], theirs)
    agrees = share >= row.least_agreement
    for (name, _, least, megabytes), timing in zip(ways, timings, strict=True):
        ratio = peer.seconds / timing.seconds
        reached = ratio >= least and timing.megabytes <= (megabytes or timing.megabytes)
        target = f"{least:g}x" + (f", {megabytes} MB" if megabytes else "")
        print(
            f"| {name} | {timing} | {peer} | {ratio:.1f}x | {target}: {verdict(reached)} "
            f"| {100 * share:.2f}%{'' if agrees else ' TOO LOW'} |",
            flush=True,
        )
    if not filecmp.cmp(outputs[0], outputs[-1], shallow=False):
        raise Failure(f"{row.name}: the subcommand and its pipeline differ")
    for output in [*outputs, theirs]:
        output.unlink()
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all")
    parser.add_argument("--list", action="store_true", help="print each row's commands")
    parser.add_argument("--runs", type=int, default=3, help="take the best of this many")
    parser.add_argument("--folder", type=Path, required=True, help="where recordings are kept")
    arguments = parser.parse_args()
    others = [
        "tables",
        "live",
        "stacks",
        "runtimes",
        "long",
        "waits",
        "heap",
        "counts",
        "imports",
        "views",
        "scaling",
        "growth",
        "alarms",
    ]
    names = [*(row.name for row in ROWS), *others]
    if unknown := [name for name in arguments.rows if name not in names]:
        parser.error(f"no row {unknown[0]}; the rows are {', '.join(names)}")
    rows = [row for row in ROWS if row.name in (arguments.rows or names)]
    if arguments.list:
        for row in rows:
            print(f"{row.name}\n    {' | '.join(row.ours)}\n    {' | '.join(row.peer)}")
            if row.subcommand:
                print(f"    {row.subcommand.line}")
        print("tables\n    the sizes of stored profiles, and Parquet beside DuckDB")
        print("live\n    what recording costs, beside perf record")
        print("stacks\n    how many stacks -g completes and what it costs, beside perf and samply")
        print("runtimes\n    what Python's frames cost the program, beside py-spy")
        print("long\n    psample's memory in ten minutes of a Python that keeps making code")
        print(
            "waits\n    what --wall costs a program that does little but switch, beside perf record"
        )
        print("heap\n    what --heap costs a program, beside heaptrack")
        print("counts\n    how long pstat takes for nothing, beside perf stat")
        print("imports\n    how fast other profilers' large files are read, beside inferno")
        print("views\n    how soon pview shows a new view, and how soon the HTML page is ready")
        print("scaling\n    each stage on ten times the node recording")
        print("growth\n    many mappings, forks and events, and a slow rate")
        print("alarms\n    how often pdiff finds a change, where there is none and where there is")
        return 0

    require("perf")
    require("time")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["perf", "--version"], text=True).strip()
    print(f"{version}, {os.cpu_count()} cores, best of {arguments.runs}\n")
    folder, runs = arguments.folder.resolve(), max(arguments.runs, 1)
    if rows:
        print("| Row | perfpipe | Peer | Ratio | Target | Agreement |\n|---|---|---|---|---|---|")
    agreed = [run_row(row, folder, runs) for row in rows]
    if "tables" in (arguments.rows or names):
        print()
        agreed.append(run_tables(folder, runs))
    parts = {
        "live": run_live,
        "stacks": run_stacks,
        "runtimes": run_runtimes,
        "long": run_long_recording,
        "waits": run_waits,
        "heap": run_heap,
        "counts": run_counts,
        "imports": run_imports,
        "views": run_views,
        "scaling": run_scaling,
        "growth": run_growth,
    }
    for name, run in parts.items():
        if name in (arguments.rows or names):
            print()
            run(folder, runs)
    if "alarms" in (arguments.rows or names):
        print()
        run_alarms(folder)
    return 0 if all(agreed) else 1


try:
    sys.exit(main())
except Failure as failure:
    sys.exit(f"scripts/bench: {failure}")
