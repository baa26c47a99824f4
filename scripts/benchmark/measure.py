"""Runs a pipeline, and measures its wall time and the peak memory of its stages."""

import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# A pipeline that takes longer than this many seconds runs once: its noise hardly matters.
SLOW = 10


class Failure(Exception):
    """Something that stops the benchmark, said in one line."""


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    megabytes: float
    """The sum of the stages' peak resident sizes."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def verdict(reached: bool) -> str:
    return "reached" if reached else "MISSED"


def measure(stages: list[str], data: Path, output: Path) -> Timing:
    """Runs the stages, in which `DATA` stands for the recording."""
    with tempfile.NamedTemporaryFile("r") as peaks, output.open("w") as out:
        timer = f"env time -f %M -a -o {shlex.quote(peaks.name)}"
        line = " | ".join(f"{timer} {it.replace('DATA', shlex.quote(str(data)))}" for it in stages)
        began = time.perf_counter()
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - began
        if done.returncode != 0:
            raise Failure(f"`{' | '.join(stages)}` failed: {done.stderr.strip()}")
        return Timing(seconds, sum(map(int, peaks)) * 1024 / 1e6)


def best_of(runs: int, data: Path, pipelines: list[tuple[list[str], Path]]) -> list[Timing]:
    """The fastest run of each pipeline. They take turns, so that noise reaches all alike."""
    best = [measure(stages, data, output) for stages, output in pipelines]
    for _ in range(runs - 1):
        for index, (stages, output) in enumerate(pipelines):
            if best[index].seconds < SLOW:
                best[index] = min(best[index], measure(stages, data, output))
    return best
