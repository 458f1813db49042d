"""Which GPUs the machine has, and whether TensorFlow can use them."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from itertools import takewhile
from pathlib import Path

from data_tools.startup import start_tensorflow

# The compute capabilities that TensorFlow's wheel has kernels for.
OLDEST_CAPABILITY, NEWEST_CAPABILITY = (6, 0), (9, 0)


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs that this process may use, as CUDA names them. TensorFlow is too slow to import for this."""
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    cards = re.findall(r"^GPU-\S+", listing.stdout, re.MULTILINE)
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not cards:
        return cards

    def exists(name: str) -> bool:
        if name.isdecimal():
            return int(name) < len(cards)
        return name.startswith("MIG-") or (name.startswith("GPU-") and any(card.startswith(name) for card in cards))

    # CUDA stops at the first name that is not a device's, such as -1 or none.
    return list(takewhile(exists, chosen.replace(" ", "").split(",")))


def usable_gpus() -> list[str]:
    """The visible GPUs, if TensorFlow can use them. It is imported to ask only where that is likely."""
    gpus = visible_gpus()
    if not (gpus and sys.platform == "linux" and _has_cudnn()):
        return []
    config = start_tensorflow().config
    cards = [config.experimental.get_device_details(card) for card in config.get_visible_devices("GPU")]
    usable = any(card.get("compute_capability", OLDEST_CAPABILITY) >= OLDEST_CAPABILITY for card in cards)
    return gpus if usable else []


def unused_gpu_warning() -> str:
    """For when the work runs on the CPU although there is a visible GPU."""
    advice = "install tfrsdet with its cuda extra" if sys.platform == "linux" else "on Windows, that takes WSL2"
    return f"there is an NVIDIA GPU, but TensorFlow cannot use it; {advice}"


def _has_cudnn() -> bool:
    """As the ``cuda`` extra installs it, or in the system's or conda's libraries."""
    from_pip = any((each.name or "").replace("_", "-").startswith("nvidia-cudnn") for each in distributions())
    from_conda = any(Path(sys.prefix, "lib").glob("libcudnn.so*"))
    return from_pip or from_conda or bool(ctypes.util.find_library("cudnn"))
