"""The process of the ``tfrsdet`` command, and of ``python -m tfrsdet``."""

import gc
import io
import os
import signal
import sys
from types import FrameType

from data_tools.errors import INTERRUPTED


def run() -> int:
    """Most commands take about a second, so the interpreter's own start and end are worth trimming."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    # NumPy and OpenCV each start threads that spin while they wait, for large matrices that never come.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack the letters of a class's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    from tfrsdet.cli.main import main

    status = main()
    gc.freeze()
    return status


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Ctrl-C. During an import it ends the process, as libraries turn it into errors of their own, or swallow it."""
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt


if __name__ == "__main__":
    raise SystemExit(run())
