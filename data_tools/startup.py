"""Imports TensorFlow, with the right kernels and without the banners that it writes straight to standard error."""

import importlib
import os
import platform
import re
import sys
import tempfile
import threading
from pathlib import Path
from types import ModuleType

_BANNER = re.compile(
    rb"I\d{4} |WARNING: All log messages before|.*failed call to cuInit.*\(303\)|=== Source Location|external/xla|\s*$"
)
_ONE_AT_A_TIME = threading.Lock()
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. TensorFlow then uses oneDNN's kernels unasked."""
    features = Path("/proc/cpuinfo")
    return features.exists() and "avx512_bf16" in features.read_text()


def ask_for_onednn() -> None:
    """Makes training faster on other x86 CPUs too. It slows eager convolutions, so call it only in our own process."""
    if "tensorflow" not in sys.modules and platform.machine() == "x86_64" and not cpu_has_bfloat16():
        os.environ.setdefault(_ONEDNN, "1")


def asked_for_onednn() -> bool:
    """Whether we or the user did. With AVX2, an eager convolution then takes a hundred times as long as in a graph."""
    return os.environ.get(_ONEDNN) == "1"


def start_tensorflow() -> ModuleType:
    """Call before importing anything that imports TensorFlow. Whatever is not a known banner is still shown."""
    with _ONE_AT_A_TIME:
        if "tensorflow" not in sys.modules:
            _import_quietly()
    return sys.modules["tensorflow"]


def _import_quietly() -> None:
    # The layers are written in TensorFlow ops, whatever backend Keras's own settings file names.
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # Several processes can then share a GPU.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    original = os.dup(2)
    with tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            importlib.import_module("tensorflow").config.list_physical_devices()
        finally:
            os.dup2(original, 2)
            os.close(original)
            captured.seek(0)
            os.write(2, b"".join(line for line in captured if not _BANNER.match(line)))
