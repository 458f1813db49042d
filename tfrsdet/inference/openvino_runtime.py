"""Runs the TensorFlow graph on OpenVINO. The conversion is cached, so later runs never import TensorFlow."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from data_tools.boxes import Pixels
from data_tools.files import fingerprint

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Importing it would otherwise report to Intel.

import openvino

CACHED_MODELS = 8
_FIELDS = 4
_GRAPH_SOURCES = ("layers/*.py", "geometry/*.py", "models/*.py", "inference/graph.py")


class OpenVinoRuntime:
    """The network runs in bfloat16 where the CPU has it, unless ``float32``; decoding is always float32.

    Args:
        digest: Identifies the model.
        trace: Gives the TensorFlow function. It is called only if the conversion is not in the cache.
    """

    def __init__(self, digest: str, trace: Callable[[], Any], float32: bool) -> None:
        core = openvino.Core()
        half = not float32 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # Pinned threads would fight with the thread that reads ahead, and with other workers.
        options = {"INFERENCE_PRECISION_HINT": "bf16" if half else "f32", "ENABLE_CPU_PINNING": False}
        self._compiled = core.compile_model(_converted(core, digest, trace), "CPU", options)
        self._in_use = threading.Lock()

    def __call__(self, images: Pixels, *numbers: float) -> list[NDArray[Any]]:
        with self._in_use:
            return list(self._compiled([images, *(np.array(number, np.float32) for number in numbers)]).values())


def _converted(core: openvino.Core, digest: str, trace: Callable[[], Any]) -> openvino.Model:
    package = Path(__file__).parents[1]
    sources = [file.read_bytes() for pattern in _GRAPH_SOURCES for file in sorted(package.glob(pattern))]
    entry = platformdirs.user_cache_path("tfrsdet") / "openvino" / fingerprint(digest, openvino.get_version(), sources)
    with suppress(RuntimeError):  # Not there yet, or damaged.
        return core.read_model(entry / "model.xml")
    converted = openvino.convert_model(trace())
    # The converter takes the spare outputs of a custom gradient for results.
    for result in converted.get_results()[_FIELDS:]:
        converted.remove_result(result)
    with suppress(OSError, RuntimeError):  # A cache that cannot be written only costs time.
        _store(converted, entry)
    return converted


def _store(converted: openvino.Model, entry: Path) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    newest_first = sorted(entry.parent.iterdir(), key=lambda folder: -folder.stat().st_mtime)
    for stale in (entry, *newest_first[CACHED_MODELS - 1 :]):
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
        openvino.save_model(converted, Path(scratch, "new", "model.xml"), compress_to_fp16=False)
        Path(scratch, "new").rename(entry)
