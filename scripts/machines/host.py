"""Runs the host's programs, and says where things are kept."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
KEPT = TARGET / "machines"


class Failure(Exception):
    """Something that stops the tests, said in one line."""


def require(program: str, remedy: str) -> None:
    if shutil.which(program) is None:
        raise Failure(f"{program} is missing; {remedy}")


def run(
    *words: str | Path,
    cwd: Path = ROOT,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> str:
    """Gives what the command printed. `env` adds to the environment."""
    done = subprocess.run(
        words,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        timeout=timeout,
    )
    if done.returncode != 0:
        raise Failure(f"{Path(words[0]).name} failed: {done.stderr.strip()[-3000:]}")
    return done.stdout
