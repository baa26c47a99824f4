"""Parses and compiles the standard library, over and over, for the given number of seconds."""

import ast
import itertools
import sys
import time
from pathlib import Path

deadline = time.monotonic() + float(sys.argv[1])
for path in itertools.cycle(sorted(Path(ast.__file__).parent.glob("*.py"))):
    if time.monotonic() > deadline:
        break
    compile(ast.parse(path.read_bytes()), path.name, "exec")
