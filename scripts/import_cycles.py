"""Fails if modules of one crate import each other in a circle, and names them.

A path counts as an import of the file that defines its item, so a re-export hides nothing.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Module = tuple[str, ...]


def code_of(file: Path) -> str:
    """The file without its comments, strings and unit tests."""
    text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return re.sub(r"""//.*|'"'|"(?:\\[\s\S]|[^"\\])*\"""", "", text)


def paths_of(tree: str) -> Iterator[Module]:
    """Each path of a `use` tree, such as `a::{b, c::d}`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    def __init__(self, folder: Path) -> None:
        self.files: dict[Module, Path] = {}
        for file in sorted(folder.rglob("*.rs")):
            parts = file.relative_to(folder).with_suffix("").parts
            if parts[0] not in ("bin", "main") and parts[-1] != "tests":
                self.files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file
        self.code = {module: code_of(file) for module, file in self.files.items()}

    def uses(self, module: Module, start: str) -> Iterator[Module]:
        for tree in re.findall(rf"^\s*{start}use ([^;]+);", self.code[module], re.MULTILINE):
            yield from paths_of(tree)

    def resolve(self, module: Module, path: Module) -> Module | None:
        """The module that defines what the path names, if it is of this crate."""
        if path[0] not in ("crate", "super", "self") and module + path[:1] not in self.files:
            return None
        for word in path:
            if word in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[word]
            elif module + (word,) in self.files:
                module += (word,)
            else:
                exports = (it for it in self.uses(module, r"(?:pub\S* )?") if it[-1] == word)
                return next((self.resolve(module, it) for it in exports), module)
        return module

    def imports(self, module: Module) -> set[Module]:
        inline = re.findall(r"\b\w+(?:::\w+)+", re.sub(r"\buse [^;]+;", "", self.code[module]))
        paths = [*self.uses(module, r"(?:pub\S* )?"), *(tuple(it.split("::")) for it in inline)]
        found = (self.resolve(module, path) for path in paths)
        return {it for it in found if it is not None and it != module}

    def cycles(self) -> set[frozenset[Module]]:
        reached = {module: self.imports(module) for module in self.files}
        for middle, onward in reached.items():
            for others in reached.values():
                if middle in others:
                    others |= onward
        return {
            frozenset(other for other in others if module in reached[other])
            for module, others in reached.items()
            if module in others
        }


def main() -> int:
    count = 0
    for folder in sorted([*ROOT.glob("lib/*/src"), ROOT / "bins/src"]):
        crate = Crate(folder)
        for cycle in crate.cycles():
            count += 1
            print(f"{folder.relative_to(ROOT)}: these files import each other in a circle:")
            for module in sorted(cycle):
                others = sorted(crate.imports(module) & cycle)
                names = [str(crate.files[it].relative_to(folder)) for it in [module, *others]]
                print(f"    {names[0]} imports {', '.join(names[1:])}")
    return 1 if count else 0


if __name__ == "__main__":
    sys.exit(main())
