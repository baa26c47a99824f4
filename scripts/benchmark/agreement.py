"""How far two outputs agree, from 0 to 1. Each function takes ours first, then the peer's."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

Weights = Counter[tuple[str, ...]]


@cache
def plain(name: str) -> str:
    """The function's own name, without what the tools spell differently.

    All JIT code has one name. A perf map lists several functions at an address that was reused,
    of which we take the last and perf takes any.
    """
    name = re.sub(r"^\[.\] ", "", name).replace("(anonymous namespace)", "")
    if name.startswith(("0x", "sub_", "[")) or name.endswith("@plt"):
        return "?"
    if re.match(r"[A-Za-z]+:(?!:)", name):
        return "JIT"
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", name)) != name:
        name = shorter
    name = re.sub(
        r"@.*| const\b|\[abi:\w+\]| \[clone .*|\.(llvm|part|cold|isra|constprop).*", "", name
    )
    return re.split(r" |::", name.rstrip(" :"))[-1].lstrip("_")


def overlap(ours: Weights, theirs: Weights) -> float:
    """The share of the weight that both give to the same key."""
    return (ours & theirs).total() / max(ours.total(), theirs.total(), 1)


def rows(report: Path) -> Iterator[list[str]]:
    """The cells of a report's rows, without its header and trees."""
    with report.open(errors="replace") as lines:
        for line in lines:
            if re.match(r" +\d+\.\d\d%  ", line):
                yield re.split(r"  +", line.strip())


def by_cells(key: Callable[[list[str]], tuple[str, ...] | None]) -> Callable[[Path, Path], float]:
    """Compares the samples of reports made with -n, by a key made from the cells after them."""

    def weights(report: Path) -> Weights:
        counts: Weights = Counter()
        for _, count, *cells in rows(report):
            if (found := key(cells)) is not None:
                counts[found] += int(count)
        return counts

    return lambda ours, theirs: overlap(weights(ours), weights(theirs))


by_symbol = by_cells(lambda cells: (cells[0], plain(cells[1])))
by_libpython_symbol = by_cells(
    lambda cells: (plain(cells[1]),) if "python" in cells[0] and "@plt" not in cells[1] else None
)
by_line = by_cells(lambda cells: (cells[0] if re.search(r":[1-9]\d*$", cells[0]) else "?",))


def by_instruction(ours: Path, theirs: Path) -> float:
    """Compares listings made with -n: the counts of each function's instructions, in order.

    perf lists no function of the kernel here, and lists `.cold` parts apart.
    """

    def counts(listing: Path, heading: str, line: str) -> list[tuple[int, ...]]:
        found: list[list[int]] = []
        for text in listing.read_text(errors="replace").splitlines():
            if re.search(heading, text):
                found.append([])
            elif (count := re.match(line, text)) and int(count[1]):
                found[-1].append(int(count[1]))
        return [tuple(function) for function in found]

    # Our summary has its text two spaces after the count, and an instruction never has.
    instruction = r" +(\d+) (?! (loop <|\[no line|\S+:\d+( \(\S+\))?$))"
    mine = Counter(counts(ours, r"% of .*(loops?|no code: .*)$", instruction))
    perfs = Counter(counts(theirs, r"Source code & Disassembly", r" +(\d+) +: +[0-9a-f]+:"))
    total = sum(map(sum, perfs.elements()))
    return sum(map(sum, (mine & perfs).elements())) / max(total, 1)


def by_children(ours: Path, theirs: Path) -> float:
    """The share of perf's functions above 1% whose Children we give within a quarter point."""

    def children(report: Path) -> dict[tuple[str, str], float]:
        shares: dict[tuple[str, str], float] = {}
        for inclusive, _, comm, _, name, *_ in rows(report):
            shares.setdefault((comm, plain(name)), float(inclusive.rstrip("%")))
        return shares

    mine = children(ours)
    notable = [it for it in children(theirs).items() if it[1] > 1 and it[0][1] != "?"]
    near = sum(abs(mine.get(key, 0) - share) <= 0.25 for key, share in notable)
    return near / max(len(notable), 1)


def by_chain(ours: Path, theirs: Path) -> float:
    """Compares folded stacks whole, but for the caller of the leaf, which perf may skip."""

    def weights(folded: Path, others: Weights | None = None) -> Weights:
        counts: Weights = Counter()
        with folded.open(errors="replace") as lines:
            for line in lines:
                stack, value = line.rsplit(" ", 1)
                names = [plain(it) for it in stack.split(";")[1:] if it != "[truncated]"]
                choices = [names] + [names[:at] + names[at + 1 :] for at in leaf_callers(names)]
                keys = [(str(hash(tuple(choice))),) for choice in choices]
                counts[next((it for it in keys if it in (others or ())), keys[0])] += int(value)
        return counts

    reference = weights(theirs)
    return overlap(weights(ours, reference), reference)


def leaf_callers(names: list[str]) -> list[int]:
    """Where the caller of the user leaf can be: under the leaf, or under the kernel's frames."""
    entries = [at for at, name in enumerate(names) if name.startswith(("asm_", "entry_SYSCALL"))]
    return [end - 2 for end in [*entries[:1], len(names)] if end >= 2]


def by_samples(ours: Path, theirs: Path) -> float:
    """Compares the totals of folded counts and of a Firefox profile, which has no names yet."""
    own = sum(int(line.rsplit(" ", 1)[1]) for line in ours.read_text().splitlines())
    threads = json.loads(theirs.read_text())["threads"]
    other = sum(int(thread["samples"]["length"]) for thread in threads)
    return min(own, other) / max(own, other, 1)
