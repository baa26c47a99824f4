"""How often pdiff calls a row significant: when nothing has changed, and when something has."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

TRIALS = 20
RUNS = 5

SPLIT = Path(__file__).resolve().parents[2] / "tests/fixtures/split.c"
COMPILE = "import argparse as m; [compile(open(m.__file__).read(), '', 'exec') for _ in range(4)]"


def trips(before: str, after: str, scratch: Path) -> bool:
    """Records the commands in turn, and tells whether any row is significant."""
    for run in range(RUNS):
        for side, command in [("before", before), ("after", after)]:
            (scratch / side).mkdir(exist_ok=True)
            line = f"psample -e cpu-clock -- {command} | psym --no-lines -o {side}/{run}.arrow"
            subprocess.run(line, shell=True, cwd=scratch, check=True, stderr=subprocess.DEVNULL)
    diff = ["pdiff", "-q", "-k", "sym", "--to", "jsonl", "before", "after"]
    rows = subprocess.check_output(diff, cwd=scratch, text=True).splitlines()
    return any(json.loads(row)["significant"] for row in rows)


def run_alarms(folder: Path) -> None:
    """Prints a Markdown table."""
    python = shlex.join([sys.executable, "-c", COMPILE])
    print(f"| Before and after, {RUNS} runs each | Trials with a significant row |\n|---|---|")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch, source = Path(name), SPLIT.read_text()
        slower = source.replace("own_leaf(30 * UNIT)", "own_leaf(45 * UNIT)")
        for program, text in [("split", source), ("slower", slower)]:
            build = ["cc", "-O2", "-xc", "-o", program, "-"]
            subprocess.run(build, input=text, text=True, cwd=scratch, check=True)
        for title, before, after in [
            ("split, unchanged", "./split 10", "./split 10"),
            ("python, unchanged", python, python),
            ("split, with half as much again in one function", "./split 10", "./slower 10"),
        ]:
            tripped = sum(trips(before, after, scratch) for _ in range(TRIALS))
            print(f"| {title} | {tripped} of {TRIALS} |", flush=True)
