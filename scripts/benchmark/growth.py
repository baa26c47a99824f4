"""Inputs whose cost could grow with the square of their size, or with their batches."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmark.measure import best_of, verdict
from benchmark.tables import store

FIXTURES = Path(__file__).parents[2] / "tests/fixtures"
FACTOR = 4
# The most that the larger input may cost, as a multiple of the smaller. A square would be 16.
LINEAR = 6
HOUR_AT_10_HZ = 36_000


def shell(line: str, folder: Path) -> None:
    subprocess.run(["bash", "-e", "-o", "pipefail", "-c", line], cwd=folder, check=True)


def mappings(folder: Path, size: int) -> str:
    record = f"perf record -q -N -B -m 4096 -e cpu-clock -o {size}.data"
    shell(f"{record} ./mappings {100_000 * size} 0", folder)
    return f"pimport DATA/{size}.data"


def forks(_folder: Path, size: int) -> str:
    return f"psample -q -e cpu-clock -- DATA/mappings {5000 * size} {1000 * size}"


def sample(event: str, function: str, time: int) -> str:
    stack = [{"dso": "app", "sym": name, "func": name} for name in (function, "main")]
    return json.dumps({"event": event, "time": time, "tid": 7, **stack[0], "stack": stack}) + "\n"


def events(folder: Path, size: int) -> str:
    rows = (sample(f"e{row % (100 * size)}", f"f{row}", row) for row in range(20_000 * size))
    (folder / f"{size}.jsonl").write_text("".join(rows))
    return f"prender --to html DATA/{size}.jsonl"


SIZED: dict[str, Callable[[Path, int], str]] = {
    "mappings": mappings,
    "forks-mappings": forks,
    "page-events": events,
}


def print_slow_rate(folder: Path, runs: int) -> None:
    """An hour of batches with one row, through a pipe, beside the same rows in large batches."""
    (folder / "row.jsonl").write_text(sample("cpu-clock", "f", 0))
    batch = subprocess.check_output(["pfilter", "", folder / "row.jsonl"])
    (folder / "slow").write_bytes(batch * HOUR_AT_10_HZ)
    store(["pfilter '' DATA --to jsonl", "pfilter ''"], folder / "slow", folder / "packed")
    for kind in ("arrow", "parquet"):
        lines = [
            ([f"cat DATA/{name}", f"pfilter '' -o DATA/{name}.{kind}"], Path("/dev/null"))
            for name in ("packed", "slow")
        ]
        packed, slow = best_of(runs, folder, lines)
        least, size = ((folder / f"{name}.{kind}").stat().st_size for name in ("packed", "slow"))
        reached = slow.megabytes <= 2 * packed.megabytes and size <= 2 * least
        print(
            f"| slow-rate-{kind} | {packed}, {least / 1e3:.0f} kB | {slow}, {size / 1e3:.0f} kB "
            f"| 2x in memory and size: {verdict(reached)} |"
        )


def run_growth(parent: Path, runs: int) -> None:
    """Prints a Markdown table."""
    print("| Row | Base | Larger, or slower | Target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        subprocess.run(
            ["cc", "-O1", "-o", folder / "mappings", FIXTURES / "mappings.c"], check=True
        )
        for row, prepare in SIZED.items():
            lines = [([prepare(folder, size)], Path("/dev/null")) for size in (1, FACTOR)]
            base, large = best_of(runs, folder, lines)
            growth = max(large.seconds / base.seconds, large.megabytes / base.megabytes)
            print(f"| {row} | {base} | {large} | {LINEAR}x: {verdict(growth <= LINEAR)} |")
        print_slow_rate(folder, runs)
