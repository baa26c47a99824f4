"""Each stage alone, on the node recording and on ten copies of it."""

import tempfile
from pathlib import Path

from benchmark.measure import best_of
from benchmark.tables import count_samples, store
from benchmark.workloads import NODE_STACKS, record

COPIES = 10


def run_scaling(folder: Path, runs: int) -> None:
    """Prints a Markdown table. Output is thrown away, and the later stages read `.arrow` files."""
    data = record(NODE_STACKS, folder)
    print(f"| Stage | Once | {COPIES} times | µs per sample |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        raw = store(["pimport DATA"], data, Path(name) / "raw.arrow")
        named = store(["psym DATA"], raw, Path(name) / "named.arrow")
        samples = count_samples(raw)
        stages = [
            ("pimport", data),
            ("psym", raw),
            ("pfilter 'time > 1s'", named),
            ("pagg", named),
            ("pagg -g --children", named),
            ("pfold", named),
            ("pannotate --top 100", named),
            ("prender --to svg", named),
        ]
        for stage, table in stages:
            lines = [([stage + " DATA" * copies], Path("/dev/null")) for copies in (1, COPIES)]
            once, many = best_of(min(runs, 2), table, lines)
            each = 1e6 * (many.seconds - once.seconds) / (samples * (COPIES - 1))
            print(f"| `{stage}` | {once} | {many} | {each:.2f} |", flush=True)
