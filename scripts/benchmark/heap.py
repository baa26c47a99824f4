"""What `psample --heap` costs a program, beside heaptrack, and how soon pstat ends, beside perf."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmark.measure import best_of, verdict

ALLOCATING = """
#include <stdlib.h>
void *volatile sink;
int main(void) { for (long i = 0; i < 30000000; i++) free(sink = malloc(16 + i % 128)); }
"""
COMPILED = """
#include <regex>
bool matches(const std::string &text) { return std::regex_match(text, std::regex("a+b")); }
"""
# Each command, and how many times as long it may take.
PROGRAMS = {
    "`malloc` and `free` alone": ("./allocating", 2),
    "clang++": ("clang++ -O2 -c compiled.ii", 1.05),
}
START_RUNS = 50


def fastest(runs: int, scratch: Path, lines: list[str]) -> list[float]:
    pipelines = [([f"env -C {scratch} {line}"], scratch / "stdout") for line in lines]
    return [it.seconds for it in best_of(runs, scratch, pipelines)]


def print_allocations(scratch: Path) -> None:
    """Of the last program."""
    line = ["pagg", "-k", "", "--to", "jsonl", "heap.arrow"]
    rows = map(json.loads, subprocess.check_output(line, cwd=scratch, text=True).splitlines())
    ours = next(row["period"] for row in rows if row["event"] == "alloc_space")
    line = ["heaptrack_print", "-H", "sizes", str(next(scratch.glob("theirs.*")))]
    subprocess.run(line, cwd=scratch, capture_output=True, check=True)
    sizes = re.findall(r"(\d+)\s+(\d+)", (scratch / "sizes").read_text())
    theirs = sum(int(size) * int(count) for size, count in sizes)
    print(
        f"\nclang++ allocates {ours / 1e6:.0f} MB, and {theirs / 1e6:.0f} MB by heaptrack: "
        f"{verdict(abs(ours / theirs - 1) <= 0.12)}"
    )


def run_heap(folder: Path, runs: int) -> None:
    has_peer = shutil.which("heaptrack") is not None
    recorders = ["", "psample -q --heap -o heap.arrow --", *["heaptrack -o theirs"] * has_peer]
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        for line, source in (
            ("cc -O2 -x c - -o allocating", ALLOCATING),
            ("clang++ -E -x c++ - -o compiled.ii", COMPILED),
        ):
            subprocess.run(line.split(), cwd=scratch, input=source, text=True, check=True)
        print("| Program | Alone | `psample --heap` | heaptrack | Target |\n|---|---|---|---|---|")
        for title, (command, most) in PROGRAMS.items():
            alone, ours, *peer = fastest(runs, scratch, [f"{it} {command}" for it in recorders])
            theirs = f"{peer[0] / alone:.2f}x" if peer else "not installed"
            target = f"{most}x: {verdict(ours <= most * alone)}"
            print(f"| {title} | {alone:.2f} s | {ours / alone:.2f}x | {theirs} | {target} |")
        if has_peer:
            print_allocations(scratch)


def run_counts(folder: Path, _: int) -> None:
    shell, ours, perf = fastest(START_RUNS, folder, ["true", "pstat -- true", "perf stat true"])
    print(
        f"`pstat -- true` adds {1000 * (ours - shell):.1f} ms to `true`, and `perf stat true` "
        f"{1000 * (perf - shell):.1f} ms: {verdict(ours < perf)}"
    )
