"""Unpacks Debian's packages into folders. apt gets a state of its own, and installs nothing."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from machines.host import KEPT, Failure, require, run

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def mirror() -> str:
    """That of the host's own packages, unless one is given."""
    query = ["--no-release-info", "--format", "$(REPO_URI)", "Created-By: Packages"]
    own = run("apt-get", "indextargets", *query).split()
    found = os.environ.get("DEBIAN_MIRROR") or next(
        (it for it in own if it.endswith("/debian/")), ""
    )
    if not found:
        raise Failure("apt knows no mirror of Debian; set DEBIAN_MIRROR to one")
    if not KEYRING.exists():
        raise Failure(f"{KEYRING} is missing; install debian-archive-keyring")
    return found


@dataclass(frozen=True)
class Archive:
    """A suite of Debian for one architecture, or without them the host's own sources."""

    suite: str = ""
    architecture: str = ""

    @property
    def state(self) -> Path:
        return KEPT / "apt" / (f"{self.suite}-{self.architecture}" if self.suite else "host")

    def apt(self, program: str, *words: str, cwd: Path = KEPT) -> str:
        options = {
            "Dir::State::Lists": self.state / "lists",
            "Dir::State::extended_states": self.state / "extended_states",
            "Dir::Cache": self.state / "cache",
            "Dir::Log": self.state / "cache",
            "Debug::NoLocking": "true",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
            "APT::Sandbox::User": "root",
            "APT::Install-Recommends": "false",
        }
        if self.suite:
            options |= {
                "APT::Architecture": self.architecture,
                "APT::Architectures": self.architecture,
                "Dir::State::status": self.state / "status",
                "Dir::Etc::SourceList": self.state / "sources.list",
                "Dir::Etc::SourceParts": "-",
            }
        return run(program, *(f"-o{key}={it}" for key, it in options.items()), *words, cwd=cwd)

    def update(self) -> None:
        require("apt-get", "the guests are made of Debian's packages, so run this on Debian")
        for folder in ("lists/partial", "cache/archives/partial"):
            (self.state / folder).mkdir(parents=True, exist_ok=True)
        if self.suite:
            (self.state / "status").touch()
            source = f"deb [signed-by={KEYRING}] {mirror()} {self.suite} main\n"
            (self.state / "sources.list").write_text(source)
        self.apt("apt-get", "-qq", "update")

    def unpack(self, name: str, packages: list[str], *, with_dependencies: bool = True) -> Path:
        """The folder that holds the packages, and what they need that the host lacks. Without
        `with_dependencies`, each is a metapackage, and stands for the first that it needs."""
        folder = KEPT / name
        stamp = folder.with_name(f"{name}.packages")
        if stamp.exists() and stamp.read_text().split() == packages:
            return folder
        print(f"fetching {name}", flush=True)
        self.update()
        archives = self.state / "cache/archives"
        if with_dependencies:
            self.apt("apt-get", "-qq", "--download-only", "--reinstall", "install", *packages)
        else:
            needs = (self.apt("apt-cache", "depends", it) for it in packages)
            first = [re.findall(r"Depends: (\S+)", it)[0] for it in needs]
            self.apt("apt-get", "-qq", "download", *first, cwd=archives)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for package in archives.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
            package.unlink()
        stamp.write_text(" ".join(packages))
        return folder
