"""Runs a command and measures it."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # Peak resident memory, as Linux counts it.


def run(command: str, *arguments: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", f"hpejax.{command}", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"hpejax.{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 2**20)
