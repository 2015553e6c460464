"""The `shail` command as a whole process, with its time and memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SHAIL = sys.executable, "-m", "shail_cli"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the learner and its simulator together."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def cost_of(*arguments: object, folder: Path | str = ".") -> Cost:
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([*SHAIL, *map(str, arguments)], cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"shail {arguments[0]} failed.")
    return Cost(time.perf_counter() - started, peak / 1e6)
