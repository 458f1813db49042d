"""How everything is timed. It needs only the standard library, so the peers use it too."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

CORES = len(os.sched_getaffinity(0))
STEPS, WARM_UP_STEPS = 14, 4
TFRSDET = (sys.executable, "-m", "tfrsdet")

# A child's peak memory counts from its parent's, so a small process of its own starts and measures each command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss * 1024}")
sys.exit(bool(status))
"""


class Measure(NamedTuple):
    """A command's seconds, the peak resident bytes of its largest process, and the words that it printed."""

    seconds: float
    peak: int
    words: list[str]

    def __str__(self) -> str:
        return f"{self.seconds:.{1 + (self.seconds < 1)}f} s, {self.peak / 1e9:.2f} GB"


def measure(words: Sequence[object], environment: Mapping[str, str] | None = None) -> Measure:
    """Runs a command. Its messages are shown only if it fails."""
    with tempfile.TemporaryFile("w+") as messages:
        program = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
        variables = {**os.environ, **(environment or {})}
        result = subprocess.run(program, stdout=subprocess.PIPE, stderr=messages, env=variables, text=True)
        if result.returncode:
            messages.seek(0)
            raise SystemExit(f"{result.stdout[-2000:]}{messages.read()[-4000:]}\nfailed: {' '.join(program[4:])}")
    *printed, seconds, peak = result.stdout.split()
    return Measure(float(seconds), int(peak), printed)


def median_latency(predict: Callable[[str], object], folder: str) -> float:
    """Seconds an image of a folder, over three passes after one to warm up."""
    images, times = sorted(map(str, Path(folder).iterdir())), []
    for image in images * 4:
        start = time.perf_counter()
        predict(image)
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(images) :])


def steady_seconds(ends: Sequence[float]) -> float:
    """The median length of the steps that ended at these times, once they have warmed up."""
    return statistics.median(end - start for start, end in pairwise(ends[WARM_UP_STEPS - 1 :]))


def step_seconds(step: Callable[[], object]) -> float:
    """Takes ``STEPS`` steps."""
    ends = []
    for _ in range(STEPS):
        step()
        ends.append(time.perf_counter())
    return steady_seconds(ends)
