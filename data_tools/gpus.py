"""Which GPUs the machine has."""

import os
import re
import shutil
import subprocess
from itertools import takewhile

NO_CUDA = "there is an NVIDIA GPU, but TensorFlow cannot use it; install tfrsdet with its cuda extra"


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs that this process may use, as CUDA names them. TensorFlow is too slow to import for this."""
    if not shutil.which("nvidia-smi"):
        return []
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is not None:
        return list(takewhile(lambda name: name not in ("", "-1"), chosen.replace(" ", "").split(",")))
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return re.findall(r"^GPU-\S+", listing.stdout, re.MULTILINE)
