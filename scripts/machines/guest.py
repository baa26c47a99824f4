"""Puts a guest together, and boots it without a network."""

import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from machines.debian import Archive
from machines.host import KEPT, ROOT, Failure, run
from machines.tools import arm_tool, qemu

FILTERS = [
    "psample",
    "pimport",
    "psym",
    "pfilter",
    "pagg",
    "pannotate",
    "pdiff",
    "pfold",
    "prender",
    "pstat",
    "pview",
]
FRAMED = "-fno-omit-frame-pointer"
PROGRAMS = {
    "split": f"split.c {FRAMED}",
    "split-frameless": "split.c -fomit-frame-pointer",
    "stacks": f"stacks.c {FRAMED} -DSCALE=10",
    "hard-stacks": "hard_stacks.c -fno-stack-clash-protection -DROUNDS=30000000L",
    "heap": "heap.c",
    "happenings": f"happenings.c {FRAMED}",
}
ARM_PROGRAMS = {"split-signed": f"split.c {FRAMED} -mbranch-protection=standard"}
# The host's seconds after which a guest is taken to hang.
LIMIT = 1200


@dataclass(frozen=True)
class Guest:
    name: str
    suite: str
    """That of its kernel."""
    architecture: str

    @property
    def is_arm(self) -> bool:
        return self.architecture == "arm64"

    def kernel(self) -> Path:
        archive, package = Archive(self.suite, self.architecture), "linux-image-cloud"
        name = f"linux-{self.suite}-{self.architecture}"
        return archive.unpack(name, [f"{package}-{self.architecture}"], with_dependencies=False)

    def system(self) -> Path:
        """The newest, so that it has the libraries of whatever the host builds."""
        packages = ["busybox-static", "libc6", "libgcc-s1"] + ["linux-perf"] * self.is_arm
        return Archive("trixie", self.architecture).unpack(f"root-{self.architecture}", packages)

    def emulator(self) -> list[str]:
        if self.is_arm:
            # QEMU's own algorithm for signing pointers is many times faster than the standard one.
            return [str(qemu("aarch64")), "-machine", "virt", "-cpu", "max,pauth-impdef=on"]
        return [str(qemu("x86_64")), "-machine", "q35", "-cpu", "max"]

    def fetch(self) -> None:
        """Guests boot side by side, and only one at a time can use apt."""
        self.kernel()
        self.system()
        self.emulator()
        archiver()

    def fill(self, root: Path, files: dict[str, Path], scripts: dict[str, str]) -> None:
        unused = shutil.ignore_patterns("share", "python3*", "perl*", "gconv", "libpython*.a")
        shutil.copytree(self.system(), root, symlinks=True, ignore=unused)
        for folder in [
            "proc",
            "sys",
            "dev",
            "tmp",
            "out",
            "root",
            "etc",
            "checks",
            "modules",
            "usr/local/bin",
        ]:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for folder in ("bin", "lib", "lib64"):
            (root / folder).symlink_to(f"usr/{folder}")
        shutil.copy(Path(__file__).with_name("init"), root)
        for path, source in files.items():
            shutil.copy(source, root / path)
        for name in FILTERS:
            (root / "usr/local/bin" / name).symlink_to("perfpipe")
        compiler = arm_tool("gcc") if self.is_arm else "cc"
        for name, words in (PROGRAMS | (ARM_PROGRAMS if self.is_arm else {})).items():
            flags = [
                "-O2",
                "-g",
                "-pthread",
                "-fno-builtin",
                "-o",
                str(root / "usr/local/bin" / name),
            ]
            run(compiler, *words.split(), *flags, cwd=ROOT / "tests/fixtures")
        for module in self.kernel().glob("**/drivers/block/brd.ko*"):
            shutil.copy(module, root / "modules")
        for name, script in scripts.items():
            (root / "checks" / name).write_text(script)

    def boot(self, files: dict[str, Path], scripts: dict[str, str]) -> Path:
        """Runs the scripts. Gives a folder that has a folder of what each has written."""
        results = KEPT / "results" / self.name
        shutil.rmtree(results, ignore_errors=True)
        results.mkdir(parents=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as name:
            root, image, disk = (Path(name) / it for it in ("root", "initrd", "disk"))
            self.fill(root, files, scripts)
            run(
                "sh",
                "-c",
                'find . | "$0" cpio -o -H newc -R 0:0 > "$1"',
                archiver(),
                image,
                cwd=root,
            )
            with disk.open("wb") as empty:
                empty.truncate(1 << 30)
            console = "ttyAMA0" if self.is_arm else "ttyS0"
            flags = {
                # Time is counted in instructions, so shares do not depend on the host's load. The
                # Arm PMU counts instructions only in this mode.
                "-icount": "shift=0,sleep=off",
                "-m": "2048",
                "-nic": "none",
                "-display": "none",
                "-serial": f"file:{results / 'console'}",
                "-drive": f"file={disk},format=raw,if=none,id=out",
                "-device": "nvme,drive=out,serial=out",
                "-kernel": str(next(self.kernel().glob("boot/vmlinuz-*"))),
                "-initrd": str(image),
                "-append": f"console={console} quiet panic=-1 mitigations=off cryptomgr.notests",
            }
            words = [*self.emulator(), "-nodefaults", "-no-reboot"]
            try:
                run(*words, *(word for flag in flags.items() for word in flag), timeout=LIMIT)
            except subprocess.TimeoutExpired:
                raise Failure(f"{self.name} hung; see {results / 'console'}") from None
            with tarfile.open(disk) as archive:
                archive.extractall(results, filter="data")
        if not (results / "release").exists():
            raise Failure(f"{self.name} did not finish; see {results / 'console'}")
        return results


GUESTS = [
    Guest("arm64-6.12", "trixie", "arm64"),
    Guest("arm64-6.1", "bookworm", "arm64"),
    Guest("x86-6.1", "bookworm", "amd64"),
    Guest("x86-5.10", "bullseye", "amd64"),
]


def archiver() -> Path:
    """The x86 guests' busybox, whose cpio runs on the host too."""
    return GUESTS[-1].system() / "usr/bin/busybox"
