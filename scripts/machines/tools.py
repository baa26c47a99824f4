"""QEMU, and the compilers for arm64."""

import functools
import shlex
import subprocess
import tomllib
from pathlib import Path

from machines.debian import Archive
from machines.host import KEPT, ROOT, TARGET, require, run

ARM = "aarch64-unknown-linux-gnu"


def wrapper(folder: Path, program: str, *flags: str) -> Path:
    """A command that runs a program of the folder, with the libraries there."""
    libraries = ":".join(str(folder / it / "x86_64-linux-gnu") for it in ("lib", "usr/lib"))
    words = shlex.join(["env", f"LD_LIBRARY_PATH={libraries}", program, *flags])
    path = KEPT / "bin" / program
    path.parent.mkdir(exist_ok=True)
    search = f"{shlex.quote(str(folder / 'usr/bin'))}:/usr/bin:/bin"
    path.write_text(f'#!/bin/sh\nPATH={search} exec {words} "$@"\n')
    path.chmod(0o755)
    return path


@functools.cache
def qemu(processor: str) -> Path:
    folder = Archive().unpack("qemu", ["qemu-system-arm", "qemu-system-x86"])
    firmware = [word for it in ("qemu", "seabios") for word in ("-L", f"{folder}/usr/share/{it}")]
    return wrapper(folder, f"qemu-system-{processor}", *firmware)


@functools.cache
def arm_tool(name: str) -> Path:
    """`gcc`, or one of binutils. They are not installed, since they conflict with gcc-multilib."""
    # The compiler looks for these beside itself, even if the host has them.
    needs = ["binutils-aarch64-linux-gnu", "libc6-arm64-cross", "libgcc-s1-arm64-cross"]
    packages = ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", *needs]
    folder = Archive().unpack("arm64-gcc", packages)
    flags = [f"--sysroot={folder}"] if name == "gcc" else []
    return wrapper(folder, f"aarch64-linux-gnu-{name}", *flags)


def arm_rust() -> str:
    """The folder of a Rust that has the standard library for arm64, or nothing if the usual has."""
    query = ["rustc", "--print", "target-libdir", "--target", ARM]
    if Path(subprocess.check_output(query, text=True).strip()).exists():
        return ""
    # The oldest that the project builds with, which this build then checks too.
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"][
        "rust-version"
    ]
    folder = KEPT / f"rust-{version}"
    if not (folder / "lib/rustlib" / ARM).exists():
        require("micromamba", f"run `rustup target add {ARM}`, or install it")
        print("fetching Rust", flush=True)
        names = ["rust", "rust-std-x86_64-unknown-linux-gnu", f"rust-std-{ARM}"]
        flags = ["--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]
        private = {"MAMBA_ROOT_PREFIX": str(KEPT / "mamba"), "HOME": str(KEPT / "mamba")}
        run(
            "micromamba",
            "create",
            *flags,
            "--prefix",
            folder,
            *(f"{it}={version}" for it in names),
            env=private,
        )
    return f"{folder}/bin/"


def build_for_arm() -> Path:
    """Gives the folder of the executable."""
    rust, gcc = arm_rust(), str(arm_tool("gcc"))
    env = {
        "RUSTC": f"{rust}rustc",
        "CARGO_TARGET_DIR": str(KEPT / "build"),
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER": gcc,
        "CC_aarch64_unknown_linux_gnu": gcc,
        "AR_aarch64_unknown_linux_gnu": str(arm_tool("ar")),
    }
    print("building for arm64", flush=True)
    flags = ["--locked", "--quiet", "--profile", "emulated", "--target", ARM, "--bin", "perfpipe"]
    run(f"{rust}cargo", "build", *flags, env=env)
    return KEPT / "build" / ARM / "emulated"


def build_for_host() -> Path:
    run("cargo", "build", "--locked", "--quiet", "--release")
    return TARGET / "release"
