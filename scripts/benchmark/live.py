"""What recording costs the program and the recorder, and how soon a report comes."""

import argparse
import os
import resource
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmark.measure import best_of, measure, verdict

# A fixed amount of work with deep stacks. It writes its wall time and its CPU time.
PROGRAM = f"""
import sys, time
source = open({argparse.__file__!r}).read()
began = time.perf_counter()
for _ in range(100):
    compile(source, "", "exec")
print(time.perf_counter() - began, time.process_time(), file=open(sys.argv[1], "w"))
"""
SLOWEST_START = 0.1
# Smaller differences in the program's time are noise.
NOISE = 1.02


@dataclass(frozen=True)
class Cost:
    seconds: float
    """The program's wall time."""
    recorder: float
    """The recorder's CPU time."""


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(recorder: str, scratch: Path) -> Cost:
    python = os.environ.get("PERFPIPE_PYTHON", sys.executable)
    program = shlex.join([python, "-c", PROGRAM, str(scratch / "times")])
    before = children_cpu()
    measure([f"{recorder} {program}"], scratch / "recording", scratch / "stdout")
    seconds, cpu = map(float, (scratch / "times").read_text().split())
    return Cost(seconds, children_cpu() - before - cpu)


def print_overhead(rate: int, stacks: str, scratch: Path, runs: int) -> None:
    flags = f"-q -e cpu-clock -F {rate} --call-graph {stacks} -o DATA --"
    recorders = ["env", f"psample {flags}", f"perf record {flags}"]
    turns = [[cost(recorder, scratch) for recorder in recorders] for _ in range(runs)]
    alone, ours, perf = (
        Cost(min(it.seconds for it in costs), min(it.recorder for it in costs))
        for costs in zip(*turns, strict=True)
    )
    cells = (
        f"{100 * (it.seconds / alone.seconds - 1):+.1f}%, {it.recorder:.2f} s"
        for it in (ours, perf)
    )
    reached = ours.seconds <= NOISE * perf.seconds and ours.recorder <= perf.recorder
    print(
        f"| {stacks}, {rate} Hz | {' | '.join(cells)} | no more: {verdict(reached)} |", flush=True
    )


def print_start(scratch: Path, runs: int) -> None:
    ours = ["psample -q -e cpu-clock:u -- true", "psym", "pagg", "prender"]
    perf = "perf record -q -e cpu-clock:u -o DATA -- true && perf report -i DATA --stdio || true"
    pipelines = [(ours, scratch / "ours"), ([f"bash -c {shlex.quote(perf)}"], scratch / "theirs")]
    timing, peer = best_of(runs, scratch / "true.data", pipelines)
    print(
        f"| report on `true` | {1000 * timing.seconds:.0f} ms | {1000 * peer.seconds:.0f} ms "
        f"| {1000 * SLOWEST_START:.0f} ms: {verdict(timing.seconds < SLOWEST_START)} |"
    )


def run_live(folder: Path, runs: int) -> None:
    """Prints a Markdown table of the program's slow-down and the recorder's CPU time."""
    print("| Row | perfpipe | perf | Target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        for stacks in ("fp", "dwarf"):
            for rate in (4000, 20000):
                print_overhead(rate, stacks, Path(name), runs)
        print_start(Path(name), runs)
