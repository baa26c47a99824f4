"""Checks that every dependency is used and has a permissive licence, or prints their notices."""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PERMISSIVE = {
    *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "ISC"),
    *("MIT", "MIT-0", "Unicode-3.0", "Unlicense", "Zlib"),
}

Package = dict[str, Any]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, text=True)


def packages() -> tuple[list[Package], list[Package]]:
    """The workspace's packages, and the others that its commands are built from."""
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform", host))
    tree = cargo("tree", "--workspace", "--edges=no-dev", "--prefix=none")
    built = {tuple(line.split()[:2]) for line in tree.splitlines()}
    every = metadata["packages"]
    others = [it for it in every if it["source"] and (it["name"], f"v{it['version']}") in built]
    return [it for it in every if not it["source"]], others


def is_permissive(expression: str) -> bool:
    """Whether an SPDX expression can be met with permissive licences alone."""
    expression = re.sub(r" WITH [\w.-]+", "", expression).replace("/", " OR ")
    while group := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(group[0], "MIT" if is_permissive(group[1]) else "refused")
    choices = (choice.split(" AND ") for choice in expression.split(" OR "))
    return any(all(name.strip() in PERMISSIVE for name in choice) for choice in choices)


def unused(package: Package) -> Iterator[str]:
    folders = {Path(target["src_path"]).parent for target in package["targets"]}
    if package["name"] == "perfpipe":
        # Its tests run the fuzz targets too.
        folders.add(ROOT / "fuzz/src")
    code = "".join(path.read_text() for folder in folders for path in folder.rglob("*.rs"))
    for dependency in package["dependencies"]:
        if not re.search(rf"\b{dependency['name'].replace('-', '_')}::", code):
            yield f"{package['name']} does not use {dependency['name']}"


def print_notices(others: list[Package]) -> None:
    users = defaultdict(list)
    for package in sorted(others, key=lambda it: str(it["name"])):
        files = sorted(Path(package["manifest_path"]).parent.iterdir())
        files = [it for it in files if re.match(r"(?i)licen[cs]e|copying|notice", it.name)]
        texts = [it.read_text(errors="replace").strip() for it in files if it.is_file()]
        for text in texts or [f"Licence: {package['license']}"]:
            users[text].append(f"{package['name']} {package['version']}")
    print("perfpipe's commands contain the following crates, under these terms.")
    for text, names in users.items():
        print(f"\n{'=' * 78}\n{', '.join(names)}\n\n{text}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notices", action="store_true", help="print the licences' texts")
    own, others = packages()
    if parser.parse_args().notices:
        print_notices(others)
        return 0
    faults = [fault for package in own for fault in unused(package)]
    unsuitable = (it for it in others if not is_permissive(it["license"] or "none"))
    faults += [f"{it['name']} has the licence {it['license']}" for it in unsuitable]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
