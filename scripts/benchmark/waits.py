"""What `--wall -g` costs a program that does little but switch, beside perf record."""

import json
import resource
import shlex
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmark.measure import Failure, verdict

SOURCE = Path(__file__).parents[2] / "tests/fixtures/waits.c"
ROUND_TRIPS = 150_000
LEAST_RATE = 100_000

OURS = "psample --wall -g"
PEER = "perf record --switch-events -e context-switches -g"
WITH_CLOCK = "perf record --switch-events -e cpu-clock,context-switches/period=1/ -g"
# Without the period, perf samples some 4000 switches a second, and so has few waits' stacks.
RECORDERS = {
    OURS: f"{OURS} -q -o wall.arrow --",
    f"{OURS} --wakers": f"{OURS} --wakers -q -o wakers.arrow --",
    f"{OURS} --call-graph fp": f"{OURS} --call-graph fp -q -o fp.arrow --",
    PEER: f"{PEER} -q -o perf.data --",
    f"{PEER} -c 1": f"{PEER} -c 1 -q -o perf.data --",
    # The events that `--wall` needs: these also tell where the running time went.
    WITH_CLOCK: f"{WITH_CLOCK} -q -o perf.data --",
    "alone": "env",
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds(recorder: str, scratch: Path) -> tuple[float, float]:
    """The program's elapsed time, and its CPU time together with the recorder's."""
    command = [*shlex.split(recorder), "taskset", "-c", "0", "./waits", "ping", str(ROUND_TRIPS)]
    before = children_seconds()
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(f"{recorder}: {done.stderr.strip()}")
    return float(done.stdout), children_seconds() - before


def report(line: str, scratch: Path) -> list[dict[str, int]]:
    text = subprocess.check_output(f"{line} --to jsonl", shell=True, cwd=scratch, text=True)
    return [json.loads(row) for row in text.splitlines()]


def run_waits(folder: Path, runs: int) -> None:
    """Prints a Markdown table: medians, of rounds in which all take turns."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        subprocess.run(["cc", "-O2", "-w", "-pthread", "-o", scratch / "waits", SOURCE], check=True)
        rounds = [{way: seconds(it, scratch) for way, it in RECORDERS.items()} for _ in range(runs)]
        lost = report("pagg -k '' wall.arrow", scratch)[0]["lost"]
        echo = report("pfilter 'tid != pid' wall.arrow | pagg -k tid", scratch)[0]["period"]
    elapsed, cpu = (
        {way: median(it[way][at] for it in rounds) for way in RECORDERS} for at in (0, 1)
    )
    print("| Recorder | Elapsed | CPU time, with the program's |\n|---|---|---|")
    for way in RECORDERS:
        print(f"| `{way}` | {elapsed[way]:.2f} s | {cpu[way]:.2f} s |")
    rate, error = 2 * ROUND_TRIPS / elapsed[OURS], abs(echo / 1e9 / rounds[-1][OURS][0] - 1)
    is_whole = lost == 0 and rate >= LEAST_RATE
    print(f"\n{lost} lost at {rate:,.0f} switches a second: {verdict(is_whole)}")
    print(f"A thread's rows are {100 * error:.2f}% from its lifetime: {verdict(error < 0.01)}")
    for peer in (PEER, f"{PEER} -c 1", WITH_CLOCK):
        is_less = elapsed[OURS] < elapsed[peer] and cpu[OURS] < cpu[peer]
        print(f"Less than `{peer}`: {verdict(is_less)}")
