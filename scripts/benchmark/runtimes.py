"""What Python's frames cost the program, beside py-spy, and whether a long recording grows."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmark.measure import verdict

# A fixed amount of work in Python, ten or so frames deep. It writes its wall time.
PROGRAM = """
import ast, sys, time
source = open(ast.__file__).read()
tree = ast.parse(source)
began = time.perf_counter()
for _ in range(150):
    ast.unparse(tree)
print(time.perf_counter() - began, file=open(sys.argv[1], "w"))
"""
# It makes new code and new threads for ever.
RESTLESS = """
import itertools, threading
for number in itertools.count():
    code = f"def f{number}():\\n for _ in range(200000): pass\\nf{number}()"
    thread = threading.Thread(target=exec, args=(code, {}))
    thread.start()
    thread.join()
"""
MOST_SLOWDOWN = 0.05
LONG_SECONDS = 600
MOST_GROWTH = 1.1

# Root without its capabilities has no BPF, like an ordinary user.
WITHOUT_PRIVILEGE = "setpriv --bounding-set=-all --inh-caps=-all "


def python() -> str:
    return os.environ.get("PERFPIPE_PYTHON", sys.executable)


def ways() -> dict[str, str]:
    """What to put before `psample`."""
    if os.geteuid() != 0:
        return {"read late": ""}
    return {"BPF": "", "read late": WITHOUT_PRIVILEGE}


def seconds(recorder: str, scratch: Path) -> float:
    times = scratch / "times"
    times.unlink(missing_ok=True)
    # py-spy's status does not tell whether it has worked, so the program's file does.
    command = [*shlex.split(recorder), python(), "-c", PROGRAM, str(times)]
    subprocess.run(command, cwd=scratch, capture_output=True, check=False)
    return float(times.read_text())


def run_runtimes(folder: Path, runs: int) -> None:
    """Prints a Markdown table of the slow-downs: medians, of rounds in which all take turns."""
    ours = {name: f"{prefix}psample -q -g -o out --" for name, prefix in ways().items()}
    recorders = {
        "alone": "env",
        **ours,
        "native frames alone": "psample -q -g --no-runtimes -o out --",
        "py-spy": "py-spy record --native -r 1000 -f raw -o theirs --",
    }
    with tempfile.TemporaryDirectory(dir=folder) as name:
        rounds = [
            {way: seconds(recorder, Path(name)) for way, recorder in recorders.items()}
            for _ in range(3 * runs)
        ]
    slowdown = {way: median(it[way] / it["alone"] - 1 for it in rounds) for way in recorders}
    peer = slowdown["py-spy"]
    print("| Python's frames | Slow-down | Under 5% | Under half of py-spy's |\n|---|---|---|---|")
    for way in ours:
        verdicts = verdict(slowdown[way] < MOST_SLOWDOWN), verdict(slowdown[way] < peer / 2)
        print(f"| {way} | {100 * slowdown[way]:+.1f}% | {' | '.join(verdicts)} |")
    print(f"| none: `--no-runtimes` | {100 * slowdown['native frames alone']:+.1f}% | | |")
    print(f"| `py-spy record --native`, 1000 Hz | {100 * peer:+.1f}% | | |")


def resident_megabytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def run_long_recording(_folder: Path, _runs: int) -> None:
    """Prints the recorder's greatest size in the second fifth of ten minutes, and in the last."""
    flags = ["-q", "-g", "-F", "499", "--duration", str(LONG_SECONDS + 5), "--", python(), "-c"]
    recorders = {
        way: subprocess.Popen(
            [*shlex.split(prefix), "psample", *flags, RESTLESS], stdout=subprocess.DEVNULL
        )
        for way, prefix in ways().items()
    }
    sizes: dict[str, list[float]] = {way: [] for way in recorders}
    for _ in range(LONG_SECONDS):
        time.sleep(1)
        for way, recorder in recorders.items():
            sizes[way].append(resident_megabytes(recorder.pid))
    print("| Python's frames | Minutes 3 and 4 | Minutes 9 and 10 | Target |\n|---|---|---|---|")
    fifth = LONG_SECONDS // 5
    for way, recorder in recorders.items():
        recorder.wait()
        early, late = max(sizes[way][fifth : 2 * fifth]), max(sizes[way][-fifth:])
        reached = verdict(late < MOST_GROWTH * early)
        print(f"| {way} | {early:.0f} MB | {late:.0f} MB | no growth: {reached} |")
