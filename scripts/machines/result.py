"""What a check has left in its folder, and the ways to judge it."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from machines.host import TARGET, run

# What `split.c` says of itself, in percent.
SPLIT = {"shared_leaf": 60.0, "own_leaf": 30.0, "deep_leaf": 10.0}
TOLERANCE = 3


class Wrong(Exception):
    """A result that is not the expected one."""


def expect(holds: bool, what: object) -> None:
    if not holds:
        raise Wrong(str(what))


def expect_split(shares: dict[str, float], known: dict[str, float] = SPLIT) -> str:
    """The shares are taken among the program's own functions, which must have nearly all."""
    own = sum(shares.get(name, 0) for name in known)
    expect(own >= 90, f"only {own:.1f}% in the program: {dict(Counter(shares).most_common(4))}")
    text = ", ".join(f"{shares.get(name, 0):.1f}" for name in known)
    expect(all(abs(shares.get(name, 0) - known[name]) <= TOLERANCE for name in known), text)
    return f"{text}%"


@dataclass(frozen=True)
class Result:
    """Its tables have their names, so the host's commands can sum them."""

    folder: Path
    release: tuple[int, int]

    def text(self, file: str = "stderr") -> str:
        return (self.folder / file).read_text()

    def says(self, words: str, file: str = "stderr") -> None:
        expect(words in self.text(file), f"no `{words}` in: {self.text(file)}")

    def report(self, file: str) -> dict[str, float]:
        """The shares in a text report whose last column is the symbol."""
        rows = re.findall(r"^ *([\d.]+)%.* (\S+) *$", self.text(file), re.MULTILINE)
        return {name: float(share) for share, name in reversed(rows)}

    def totals(self, file: str, keys: str, column: str = "period") -> Counter[str]:
        """By the values of the keys, with a space between them."""
        table = run(TARGET / "release/pagg", "-q", "-k", keys, "--to", "jsonl", self.folder / file)
        totals: Counter[str] = Counter()
        for row in map(json.loads, table.splitlines()):
            totals[" ".join(str(row[key]) for key in keys.split(","))] += row[column] or 0
        return totals

    def shares(self, file: str, event: str = "") -> dict[str, float]:
        """Of each symbol, in the events whose names start so."""
        periods: Counter[str] = Counter()
        for key, period in self.totals(file, "event,sym").items():
            periods[key.split(" ", 1)[1]] += period * key.startswith(event)
        expect(periods.total() > 0, f"no samples of {event}")
        return {name: 100 * period / periods.total() for name, period in periods.items()}

    def stacks_with(self, file: str, pattern: str) -> float:
        """The percentage of the period whose folded stack matches."""
        folded = run(TARGET / "release/pfold", "-q", self.folder / file).splitlines()
        stacks = [it.rsplit(" ", 1) for it in folded]
        matching = sum(int(weight) for stack, weight in stacks if re.search(pattern, stack))
        return 100 * matching / max(sum(int(weight) for _, weight in stacks), 1)

    def expect_stacks(self, file: str, pattern: str, least: float) -> float:
        share = self.stacks_with(file, pattern)
        expect(share >= least, f"{share:.1f}% of {file} match {pattern}")
        return share
