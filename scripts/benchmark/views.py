"""How soon pview shows a new view of a large recording, and how soon its HTML page is ready."""

import fcntl
import os
import pty
import select
import shutil
import signal
import struct
import tempfile
import termios
import time
from dataclasses import dataclass
from pathlib import Path

from benchmark.measure import Failure, measure, verdict
from benchmark.workloads import NODE_STACKS, record

# In seconds.
SLOWEST_VIEW = 0.2
SLOWEST_KEY = 0.05
SLOWEST_PAGE = 1.2
# A screen is finished when pview has written nothing for this long, and all its threads wait.
QUIET = 0.2
DOWN, ENTER, ESCAPE = "\x1b[B", "\r", "\x1b"


@dataclass(frozen=True)
class Action:
    name: str
    key: str
    before: tuple[str, ...] = ()
    """Keys that lead to where it starts. They are not timed."""


# Each starts where the last one ended.
ACTIONS = [
    Action("callers of a line", "<"),
    Action("callees of a line", ">"),
    Action("children", "c", ("C",)),
    Action("callees, with children", ">", (DOWN,) * 3),
    Action("callers, with children", "<"),
    Action("search", "e", ("C", "/")),
    Action("zoom into a thread", "t", (ESCAPE,)),
    Action("keys dso,sym", "s", ("t",)),
    Action("keys dso,func", "s"),
    Action("keys sym,srcline", "s"),
    Action("offsets, with children", "I", ("Sdso,sym", ENTER)),
    Action("self", "c", ("I",)),
    Action("zoom into an object", "d"),
    Action("pmcstat's style", "m", ("d",)),
    Action("flame graph", "f", ("m",)),
    Action("search in the flame graph", "e", ("/",)),
    Action("flame graph from the leaves", "<", (ESCAPE,)),
]


class Screen:
    """pview in a pseudo-terminal."""

    def __init__(self, table: Path) -> None:
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
            os.execvpe("pview", ["pview", str(table)], os.environ | {"TERM": "xterm-256color"})

    def is_running(self) -> bool:
        """Whether one of its threads has work to do."""
        try:
            states = [it.read_text() for it in Path(f"/proc/{self.pid}/task").glob("*/stat")]
        except (FileNotFoundError, ProcessLookupError):
            return True
        return any(state.rpartition(") ")[2][0] in "RD" for state in states)

    def press(self, keys: str) -> tuple[float, float]:
        """The seconds until the screen first changes, and until it last does."""
        began = time.perf_counter()
        os.write(self.terminal, keys.encode())
        changes: list[float] = []
        while True:
            if select.select([self.terminal], [], [], QUIET)[0]:
                changes.append(time.perf_counter() - began)
                try:
                    os.read(self.terminal, 1 << 20)
                except OSError as error:
                    raise Failure("pview ended early") from error
            elif not self.is_running():
                return (changes[0], changes[-1]) if changes else (0, 0)

    def close(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.terminal)


def time_actions(table: Path) -> list[tuple[float, float]]:
    screen = Screen(table)
    try:
        # The first screen comes once the file has begun to load.
        select.select([screen.terminal], [], [])
        screen.press("")
        timings = []
        for action in ACTIONS:
            for keys in action.before:
                screen.press(keys)
            timings.append(screen.press(action.key))
        return timings
    finally:
        screen.close()


def time_page(page: Path, runs: int) -> float | None:
    """The seconds until the page says that it is ready, or None without a browser."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        return None
    if not (chromium := shutil.which("chromium")):
        return None
    timings = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for _ in range(runs):
            tab = browser.new_page(viewport={"width": 1280, "height": 800})
            tab.goto(page.as_uri())
            root = tab.wait_for_selector("html[data-ready]", state="attached")
            assert root
            timings.append(float(root.get_attribute("data-ready") or "inf") / 1000)
            tab.close()
    return min(timings)


def print_row(name: str, seconds: float, slowest: float) -> None:
    target = f"{1000 * slowest:.0f} ms: {verdict(seconds <= slowest)}"
    print(f"| {name} | {1000 * seconds:.0f} ms | {target} |", flush=True)


def run_views(folder: Path, runs: int) -> None:
    """Prints a Markdown table of each figure beside its target."""
    data = record(NODE_STACKS, folder)
    print("| Row | perfpipe | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir=folder) as name:
        table, page = Path(name) / "samples.arrow", Path(name) / "report.html"
        measure(["pimport DATA", "psym"], data, table)
        turns = list(zip(*(time_actions(table) for _ in range(runs)), strict=True))
        for action, timings in zip(ACTIONS, turns, strict=True):
            print_row(f"pview: {action.name}", min(last for _, last in timings), SLOWEST_VIEW)
        slowest_key = max(min(first for first, _ in timings) for timings in turns)
        print_row("pview: the slowest answer to a key", slowest_key, SLOWEST_KEY)

        written = measure(["prender --to html DATA"], table, page)
        print(f"| HTML page of {page.stat().st_size / 1e6:.1f} MB: written | {written} | |")
        if (seconds := time_page(page, runs)) is None:
            print("| HTML page: ready | not run: Playwright or Chromium is missing | |")
        else:
            print_row("HTML page: ready", seconds, SLOWEST_PAGE)
