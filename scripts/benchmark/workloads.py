"""Records real programs with perf, once, for both sides to read."""

import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.measure import Failure

TYPESCRIPT = "5.6.3"


def node(folder: Path) -> list[str]:
    """TypeScript type-checks a copy of its own compiler."""
    compiler = folder / "package/lib/tsc.js"
    if not compiler.exists():
        subprocess.check_output(["npm", "pack", "-s", f"typescript@{TYPESCRIPT}"], cwd=folder)
        with tarfile.open(folder / f"typescript-{TYPESCRIPT}.tgz") as archive:
            archive.extractall(folder, filter="data")
    shutil.copy(compiler, folder / "copy.js")
    flags = ["--noEmit", "--allowJs", "--checkJs"]
    return ["node", "--perf-basic-prof", str(compiler), *flags, "copy.js"]


def python(_folder: Path) -> list[str]:
    """CPython compiles its standard library. It should be a build with debug info."""
    program = Path(__file__).resolve().with_name("compile_library.py")
    return [os.environ.get("PERFPIPE_PYTHON", sys.executable), str(program), "10"]


def rustc(folder: Path) -> list[str]:
    """rustc, whose two libraries are hundreds of megabytes, optimizes a generated program."""
    items = (
        f"#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)] pub struct S{n}(u64, String);\n"
        f'pub fn f{n}(mut v: Vec<S{n}>) -> String {{ v.sort(); v.dedup(); format!("{{v:?}}") }}\n'
        for n in range(150)
    )
    (folder / "generated.rs").write_text("".join(items))
    return ["rustc", "-O", "--crate-type=lib", "generated.rs"]


@dataclass(frozen=True)
class Workload:
    name: str
    command: Callable[[Path], list[str]]
    flags: str
    as_text: bool = False
    """Whether it is read as `perf script` prints it."""


NODE = Workload("node", node, "-F 20000")
NODE_STACKS = Workload("node-stacks", node, "-F 20000 -g")
PYTHON = Workload("python", python, "-F 4000")
PYTHON_DWARF = Workload("python-dwarf", python, "-F 4000 --call-graph dwarf,16384")
PYTHON_TEXT = replace(PYTHON_DWARF, as_text=True)
RUSTC = Workload("rustc", rustc, "-F 4000")


def record(workload: Workload, folder: Path) -> Path:
    """The workload's recording, which is made unless an earlier run left it."""
    if workload.as_text:
        data = record(replace(workload, as_text=False), folder)
        with data.with_suffix(".txt").open("w") as text:
            subprocess.run(["perf", "script", "-i", data, "--no-inline"], stdout=text, check=True)
        return data.with_suffix(".txt")
    data, maps = folder / f"{workload.name}.data", folder / f"{workload.name}.maps"
    # perf maps stay in /tmp, and a recording is of no use once they have been cleaned away.
    if maps.exists() and all(Path(name).exists() for name in maps.read_text().split()):
        return data
    print(f"recording {workload.name}", file=sys.stderr)
    before = set(Path("/tmp").glob("perf-*.map"))
    perf = ["perf", "record", "-e", "cpu-clock", *workload.flags.split(), "-o", str(data), "--"]
    # The status is the command's, and tsc finds type errors.
    done = subprocess.run(
        perf + workload.command(folder),
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )
    if "Captured and wrote" not in done.stderr:
        raise Failure(f"perf could not record {workload.name}: {done.stderr.strip()}")
    maps.write_text("\n".join(map(str, set(Path("/tmp").glob("perf-*.map")) - before)))
    return data
