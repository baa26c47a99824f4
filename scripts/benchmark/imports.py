"""How fast pimport reads other profilers' large files, beside inferno's collapser for DTrace."""

import json
import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmark.measure import Failure, best_of, verdict

PEER = "inferno-collapse-dtrace"
SAMPLES = 150_000
FUNCTIONS = 5000

Stacks = list[list[int]]


def walk() -> Stacks:
    """Root first. Each stack keeps some of the one before, as a program's do."""
    choose, stacks, stack = random.Random(1), [], [0]
    for _ in range(SAMPLES):
        stack = stack[: choose.randint(1, 25)]
        stack += [(7 * stack[-1] + choose.randrange(4) + it) % FUNCTIONS for it in range(8)]
        stacks.append(stack)
    return stacks


def name(function: int) -> str:
    return f"storage_engine_function_{function}"


def dtrace(stacks: Stacks) -> Iterator[str]:
    for stack in stacks:
        yield (
            "\n" + "".join(f"{'':14}app`{name(it)}+0x1f\n" for it in reversed(stack)) + f"{1:17}\n"
        )


def bpftrace(stacks: Stacks) -> Iterator[str]:
    for stack in stacks:
        yield "@[\n" + "".join(f"    {name(it)}+31\n" for it in reversed(stack)) + "]: 1\n"


def bcc(stacks: Stacks) -> Iterator[str]:
    yield "Sampling at 49 Hertz of all threads by user stack... Hit Ctrl-C to end.\n"
    for stack in stacks:
        yield (
            "".join(f"    {name(it)}\n" for it in reversed(stack)) + "    -  app (7)\n        1\n\n"
        )


def pmcstat(stacks: Stacks) -> Iterator[str]:
    yield f"@ cycles [{len(stacks)} samples]\n"
    for stack in stacks:
        for depth, function in enumerate(reversed(stack)):
            yield f"{'':{depth}}100.0%  [1]  {name(function)}{'' if depth else ' @ /app'}\n"


def speedscope(stacks: Stacks) -> Iterator[str]:
    profile = {"type": "sampled", "unit": "none", "samples": stacks, "weights": [1] * len(stacks)}
    frames = [{"name": name(it)} for it in range(FUNCTIONS)]
    yield json.dumps({"profiles": [profile], "shared": {"frames": frames}})


def cpuprofile(stacks: Stacks) -> Iterator[str]:
    ids: dict[tuple[int, int], int] = {}
    samples = []
    for stack in stacks:
        node = 0
        for function in stack:
            node = ids.setdefault((node, function), len(ids) + 1)
        samples.append(node)
    nodes = [{"id": 0, "callFrame": {"functionName": "(root)"}}] + [
        {"id": node, "parent": parent, "callFrame": {"functionName": name(function)}}
        for (parent, function), node in ids.items()
    ]
    yield json.dumps({"nodes": nodes, "samples": samples, "timeDeltas": [1] * len(samples)})


FORMATS: list[Callable[[Stacks], Iterator[str]]] = [
    dtrace,
    bpftrace,
    bcc,
    pmcstat,
    speedscope,
    cpuprofile,
]


def run_imports(folder: Path, runs: int) -> None:
    """The same stacks in each format, so that the peer's time for DTrace's is the target of all."""
    if shutil.which(PEER) is None:
        raise Failure(f"{PEER} is missing; run `scripts/test --install`")
    stacks = walk()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        files = [Path(scratch, it.__name__) for it in FORMATS]
        for file, write in zip(files, FORMATS, strict=True):
            file.write_text("".join(write(stacks)))
        lines = [[f"pimport {file}"] for file in files]
        lines += [[f"pimport {files[0]}", "pfold"], [f"{PEER} {files[0]}"]]
        outputs = [Path(scratch, f"out-{it}") for it in range(len(lines))]
        *ours, peer = best_of(runs, folder, list(zip(lines, outputs, strict=True)))
        if sorted(outputs[-2].read_text().split()) != sorted(
            outputs[-1].read_text().replace("app`", "").split()
        ):
            raise Failure("pfold and inferno differ on DTrace's stacks")
        titles = [f"{it.name}, {it.stat().st_size / 1e6:.0f} MB" for it in files]
    print(f"`{PEER}` takes {peer}.\n\n| Format | perfpipe | Ratio | Target |\n|---|---|---|---|")
    for title, timing in zip([*titles, "dtrace, folded by `pfold`"], ours, strict=True):
        ratio = peer.seconds / timing.seconds
        print(f"| {title} | {timing} | {ratio:.1f}x | 1x: {verdict(ratio >= 1)} |")
