"""How many stacks plain `-g` completes, and what it costs, beside perf and samply."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmark.live import Cost, children_cpu
from benchmark.measure import Failure, verdict

FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures"
AS_USER = "setpriv --reuid=65534 --regid=65534 --clear-groups env HOME=."
PERF = "perf record -q -e cpu-clock -F 3917 -o perf.data"

BUILD = f"""
cp "$(command -v perfpipe)" psample
cp {FIXTURES}/shipped/* .
head -c 5000000 psample > bytes
cc -O2 -o recursion {FIXTURES}/recursion.c
cc -O2 -o pauses {FIXTURES}/pauses.c
cc -O2 -fno-omit-frame-pointer -o framed-pauses {FIXTURES}/pauses.c
go build -ldflags '-s -w' -o calls {FIXTURES}/calls.go
"""


@dataclass(frozen=True)
class Program:
    name: str
    command: str
    least: float = 97
    """The percentage of stacks that should reach the root."""


PROGRAMS = [
    Program("python3", "/usr/bin/python3 work.py"),
    Program("perl", "perl work.pl"),
    Program("xz", "xz --no-warn -kf bytes"),
    Program("g++", "g++ -O2 -c work.cc"),
    Program("Go, stripped", "./calls 400"),
    Program("recursion to 200 kB", "./recursion descend 50 50000", 75),
]
# A name, a command, one with stacks like its own that times the pauses, and perf's flags.
COSTS = [
    ("python3", "/usr/bin/python3 work.py", "./pauses 2000", "--call-graph dwarf", 1.0),
    ("g++", "g++ -O2 -c work.cc", "./pauses 12000", "--call-graph dwarf", 1.0),
    ("Go", "./calls 400", "./framed-pauses 2000", "-g", 1.5),
]
PARANOIA = Path("/proc/sys/kernel/perf_event_paranoid")
MOST_WRONG = 0.5
WRONG = re.compile(r";left;.*right_leaf|;right;.*left_leaf")

# An object's name, and an address within a page: the tools count addresses from different bases.
Place = tuple[str, int]


def shell(line: str, folder: Path) -> str:
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", line],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise Failure(f"`{line}` failed: {done.stderr.strip()}")
    return done.stdout


def our_shares(command: str, user: str, folder: Path) -> tuple[float, float]:
    """The percentages of stacks that reach the root, and that have a wrong caller."""
    line = f"rm -f bytes.xz work.o; {user} ./psample -q -g -- {command} | psym -q | pfold -q"
    stacks = [it.rsplit(" ", 1) for it in shell(line, folder).splitlines()]
    total = sum(int(weight) for _, weight in stacks)
    complete = sum(int(weight) for stack, weight in stacks if "[truncated]" not in stack)
    wrong = sum(int(weight) for stack, weight in stacks if WRONG.search(stack))
    return 100 * complete / total, 100 * wrong / total


def place(path: str, address: int) -> Place:
    return Path(path).name, address % 4096


def our_roots(command: str, folder: Path) -> set[Place]:
    """Where complete stacks end, as a call or as its return address. The peers mark none."""
    line = f"psample -q -g -- {command} | pfilter 'not stack_truncated' | pagg -g -k '' --to jsonl"
    stacks = (json.loads(it)["stack"] for it in shell(line, folder).splitlines())
    roots = [stack[-1] for stack in stacks if stack and stack[-1]["dso_offset"]]
    return {place(it["dso"], int(it["dso_offset"], 16) + past) for it in roots for past in (0, 1)}


def perf_roots(command: str, stacks: str, folder: Path) -> list[Place]:
    script = "perf script -F ip,dso --no-inline --max-stack 9999"
    samples = shell(f"{PERF} {stacks} -- {command}; {script}", folder).strip().split("\n\n")
    ends = (sample.split()[-2:] or ["0", ""] for sample in samples)
    return [place(path.strip("()"), int(address, 16)) for address, path in ends]


def samply_roots(command: str, folder: Path) -> list[Place]:
    """Of copies as large as its own. Its recorder needs a kernel.perf_event_paranoid below 2."""
    record = f"{PERF} --call-graph dwarf,32000 -- {command}"
    shell(f"{record}; samply import --save-only -o samply.json perf.data", folder)
    found: list[Place] = []
    for thread in json.loads((folder / "samply.json").read_text())["threads"]:
        frames, table, samples = thread["frameTable"], thread["stackTable"], thread["samples"]
        objects = [thread["stringArray"][it] for it in thread["resourceTable"]["name"]] + [""]
        roots: list[Place] = []
        for frame, prefix in zip(table["frame"], table["prefix"], strict=True):
            path = objects[thread["funcTable"]["resource"][frames["func"][frame]]]
            roots.append(place(path, frames["address"][frame]) if prefix is None else roots[prefix])
        for stack, weight in zip(samples["stack"], samples["weight"], strict=True):
            found += [("", 0) if stack is None else roots[stack]] * weight
    return found


def print_shares(program: Program, folder: Path) -> None:
    users = ["", AS_USER] if os.geteuid() == 0 else [""]
    ours = [our_shares(program.command, user, folder) for user in users]
    roots = our_roots(program.command, folder)
    peers = [perf_roots(program.command, it, folder) for it in ("-g", "--call-graph dwarf")]
    peers += [samply_roots(program.command, folder)] if shutil.which("samply") else []
    cells = [f"{100 * sum(it in roots for it in peer) / len(peer):.1f}%" for peer in peers]
    cells += ["not installed"] * (3 - len(cells))
    wrong = max(it[1] for it in ours)
    reached = min(it[0] for it in ours) >= program.least and wrong <= MOST_WRONG
    shares = ", ".join(f"{it[0]:.1f}%" for it in ours)
    shares += f"; {wrong:.2f}% wrong" if program.command.startswith("./recursion") else ""
    target = f"{program.least:g}%: {verdict(reached)}"
    print(f"| {program.name} | {shares} | {' | '.join(cells)} | {target} |", flush=True)


def cost(recorder: str, command: str, folder: Path) -> tuple[Cost, str]:
    """Also gives what the command wrote."""
    before = children_cpu()
    shell(f"{recorder} sh -c 'exec time -f \"%e %U %S\" -o times {command} > output'", folder)
    seconds, user, system = map(float, (folder / "times").read_text().split())
    return Cost(seconds, children_cpu() - before - user - system), (folder / "output").read_text()


def print_costs(row: tuple[str, str, str, str, float], folder: Path, runs: int) -> None:
    name, command, pauses, stacks, factor = row
    recorders = ["psample -q -e cpu-clock -g -o out.arrow --", f"{PERF} {stacks} --"]
    if shutil.which("samply") and int(PARANOIA.read_text()) < 2:
        recorders.append("samply record --save-only -o samply.json -r 3917 --")
    turns = [[cost(it, command, folder)[0] for it in ["", *recorders]] for _ in range(runs)]
    alone, *costs = (
        Cost(min(it.seconds for it in own), min(it.recorder for it in own))
        for own in zip(*turns, strict=True)
    )
    gaps = [min(float(cost(it, pauses, folder)[1]) for _ in range(runs)) for it in recorders]
    cells = [
        f"{100 * (it.seconds / alone.seconds - 1):+.0f}%, {gap:.1f} µs, {it.recorder:.2f} s"
        for it, gap in zip(costs, gaps, strict=True)
    ]
    cells += ["not run"] * (3 - len(cells))
    reached = gaps[0] <= factor * gaps[1] and costs[0].recorder <= factor * costs[1].recorder
    target = f"{factor:g}x: {verdict(reached)}"
    print(f"| {name}, beside `{stacks}` | {' | '.join(cells)} | {target} |", flush=True)


def run_stacks(parent: Path, runs: int) -> None:
    """Prints a Markdown table of the stacks that reach their roots, and one of the costs."""
    # The ordinary user may be unable to reach `parent`, so the programs are elsewhere.
    with tempfile.TemporaryDirectory(prefix=parent.name) as name:
        folder = Path(name)
        folder.chmod(0o777)
        shell(BUILD, folder)
        print("| Program | `psample -g` | perf `-g` | perf `dwarf` | samply | Target |")
        print("|---|---|---|---|---|---|")
        for program in PROGRAMS:
            print_shares(program, folder)
        print("\n| Program | `psample -g` | perf | samply | Target |\n|---|---|---|---|---|")
        for row in COSTS:
            print_costs(row, folder, runs)
