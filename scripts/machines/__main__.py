"""Boots other kernels and an Arm PMU under QEMU, runs perfpipe there, and prints a table."""

import argparse
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machines.checks import CHECKS, Check
from machines.guest import GUESTS, Guest
from machines.host import KEPT, ROOT, Failure, require, run
from machines.result import Result, Wrong
from machines.tools import arm_tool, build_for_arm, build_for_host


def files_for(guest: Guest, checks: list[Check], binaries: Path) -> dict[str, Path]:
    """By their paths in the guest."""
    files = {"usr/local/bin/perfpipe": binaries / "perfpipe"}
    if any(check.name == "packages" for check in checks):
        flags = ["--binaries", str(binaries), str(KEPT / "packages" / guest.name)]
        tarball, deb = run(
            ROOT / "scripts/package", *flags, env={"STRIP": str(arm_tool("strip"))}
        ).split()
        files |= {"root/perfpipe.tar.gz": Path(tarball), "root/perfpipe.deb": Path(deb)}
    return files


def judge(check: Check, results: Path) -> tuple[bool, str]:
    major, minor = (results / "release").read_text().split(".")[:2]
    result = Result(results / check.name, (int(major), int(minor)))
    try:
        if result.text("status").strip() != "0":
            raise Wrong(f"status {result.text('status')} {result.text()}")
        return True, check.judge(result)
    except (Wrong, Failure, LookupError) as wrong:
        return False, " ".join(f"FAILED: {wrong!r}; see {result.folder}".split())


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-machines", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="default: the quick ones")
    parser.add_argument("--all", action="store_true", help="run the slow checks too")
    parser.add_argument("--list", action="store_true", help="print each check's script")
    parser.add_argument("--guest", action="append", choices=[it.name for it in GUESTS])
    arguments = parser.parse_args()
    names = [check.name for check in CHECKS]
    if unknown := [name for name in arguments.checks if name not in names]:
        parser.error(f"no check {unknown[0]}; the checks are {', '.join(names)}")
    chosen = [it for it in CHECKS if it.name in arguments.checks] or [
        it for it in CHECKS if it.is_quick or arguments.all
    ]
    if arguments.list:
        print(
            *(f"# {it.name}, in {it.guests or 'all'} guests\n{it.script}" for it in chosen),
            sep="\n",
        )
        return 0
    guests = [it for it in GUESTS if it.name in (arguments.guest or [it.name])]
    plan = {guest: [it for it in chosen if guest.name.startswith(it.guests)] for guest in guests}
    plan = {guest: checks for guest, checks in plan.items() if checks}
    if not plan:
        parser.error("none of these checks runs in these guests")

    if platform.machine() != "x86_64":
        raise Failure("the host must be x86-64")
    require("cargo", "install Rust")
    require("cc", "install gcc")
    KEPT.mkdir(parents=True, exist_ok=True)
    native = build_for_host()
    arm = build_for_arm() if any(guest.is_arm for guest in plan) else native
    files = {it: files_for(it, plan[it], arm if it.is_arm else native) for it in plan}
    for guest in plan:
        guest.fetch()

    def boot(guest: Guest) -> Path:
        return guest.boot(files[guest], {it.name: it.script for it in plan[guest]})

    print("\n| Guest | Check | Result |\n|---|---|---|", flush=True)
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for guest, results in zip(plan, pool.map(boot, plan), strict=True):
            for check in plan[guest]:
                holds, figures = judge(check, results)
                failures += not holds
                print(f"| {guest.name} | {check.name} | {figures} |", flush=True)
    print(f"\n{failures} of {sum(map(len, plan.values()))} checks failed")
    return int(failures > 0)


try:
    sys.exit(main())
except Failure as failure:
    sys.exit(f"scripts/test-machines: {failure}")
