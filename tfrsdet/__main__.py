"""The process of the ``tfrsdet`` command, and of ``python -m tfrsdet``."""

import gc
import io
import os
import sys


def run() -> int:
    """Most commands take about a second, so the interpreter's own start and end are worth trimming."""
    # NumPy and OpenCV each start threads that spin while they wait, for large matrices that never come.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a class's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    from tfrsdet.cli.main import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
