"""What is compared with what, and the figures to reach."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark import agreement
from benchmark.workloads import (
    NODE,
    NODE_STACKS,
    PYTHON,
    PYTHON_DWARF,
    PYTHON_TEXT,
    RUSTC,
    Workload,
)


@dataclass(frozen=True)
class Subcommand:
    """The same job in one process, which is timed in the same run."""

    line: str
    ratio: float
    megabytes: int | None = None


@dataclass(frozen=True)
class Row:
    name: str
    workload: Workload
    ours: list[str]
    peer: list[str]
    agreement: Callable[[Path, Path], float]
    ratio: float
    """How many times faster than the peer it should be."""
    megabytes: int | None = None
    least_agreement: float = 0.95
    subcommand: Subcommand | None = None


FLAT = ["pimport DATA", "psym", "pagg -k dso,sym", "prender -n"]
REPORT = Subcommand("perfpipe report DATA -k dso,sym -n", 10)
PERF_FLAT = ["perf report -i DATA --stdio -n --no-children --no-inline -g none -s dso,sym"]
# perf cannot demangle Rust's v0 names.
MANGLED = [stage.replace("psym", "psym --no-demangle") for stage in FLAT]
PERF_MANGLED = [f"{PERF_FLAT[0]} --no-demangle"]
FOLD = ["pimport DATA", "psym --no-inline", "pfold"]
PERF_FOLD = ["perf script -i DATA --no-inline", "inferno-collapse-perf"]
CHILDREN = ["pimport DATA", "psym --no-inline", "pagg -g --children", "prender -g"]
GRAPH = Subcommand("perfpipe report DATA --no-inline --children -g", 150, 500)
PERF_CHILDREN = ["perf report -i DATA --stdio --no-inline"]
LINES = ["pimport DATA", "psym", "pagg -k srcline", "prender -n"]
PERF_LINES = ["perf report -i DATA --stdio -n -s srcline"]
ANNOTATE = ["pimport DATA", "pannotate", "prender -n"]
LISTING = Subcommand("perfpipe annotate DATA -n", 40)
# perf 6.12 crashes on CPython's interpreter loop, so it lists only the functions above that.
PERF_ANNOTATE = ["perf annotate -i DATA --stdio -n --percent-limit 0.3"]
TEXT = ["pimport DATA", "pfold"]
INFERNO_TEXT = ["inferno-collapse-perf DATA"]
COUNTS = ["pimport DATA", "psym --no-inline", "pfold --value count"]
SAMPLY = ["samply import DATA --save-only -o /dev/stdout"]

ROWS = [
    Row("flat-node", NODE, FLAT, PERF_FLAT, agreement.by_symbol, 6, subcommand=REPORT),
    Row(
        "flat-node-stacks", NODE_STACKS, FLAT, PERF_FLAT, agreement.by_symbol, 4, subcommand=REPORT
    ),
    Row("flat-python", PYTHON, FLAT, PERF_FLAT, agreement.by_libpython_symbol, 1, None, 0.99),
    Row("flat-rustc", RUSTC, MANGLED, PERF_MANGLED, agreement.by_symbol, 1),
    Row("lines-python", PYTHON, LINES, PERF_LINES, agreement.by_line, 50),
    Row(
        "annotate-python",
        PYTHON,
        ANNOTATE,
        PERF_ANNOTATE,
        agreement.by_instruction,
        30,
        subcommand=LISTING,
    ),
    Row("text-python", PYTHON_TEXT, TEXT, INFERNO_TEXT, agreement.by_chain, 1),
    Row("folded-python", PYTHON_DWARF, FOLD, PERF_FOLD, agreement.by_chain, 10),
    Row("samply-python", PYTHON_DWARF, COUNTS, SAMPLY, agreement.by_samples, 1),
    Row("folded-node", NODE_STACKS, FOLD, PERF_FOLD, agreement.by_chain, 45, 1000),
    Row(
        "children-node",
        NODE_STACKS,
        CHILDREN,
        PERF_CHILDREN,
        agreement.by_children,
        70,
        subcommand=GRAPH,
    ),
]
