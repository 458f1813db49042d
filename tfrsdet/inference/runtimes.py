"""What runs a model's network-and-decode graph: TensorFlow where there is a GPU, and OpenVINO on a CPU."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, Literal, get_args

from numpy.typing import NDArray

from data_tools.errors import InputError
from data_tools.startup import start_tensorflow
from tfrsdet.models.stored import Model

RuntimeName = Literal["auto", "tensorflow", "openvino", "openvino-float32"]

# ([batch, height, width, 3] RGB, the lowest score) -> the fields of ``Candidates``.
# The scanning network takes only the images, and gives only its scores.
Runtime = Callable[..., Sequence[NDArray[Any]]]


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


def choose_runtime(name: RuntimeName) -> RuntimeName:
    """Settles ``auto``."""
    if name not in get_args(RuntimeName):
        raise InputError(f"unknown runtime {name!r}; choose from {', '.join(get_args(RuntimeName))}")
    if name != "auto":
        return name
    return "tensorflow" if visible_gpus() else "openvino"


def start_runtime(model: Model, name: RuntimeName, step: int = 1) -> Runtime:
    """A model ready to run, on images of any shape. ``step`` is the scanning network's."""

    def trace() -> Any:
        start_tensorflow()
        from tfrsdet.inference import graph

        return (
            graph.scan_function(model, step) if model.info.network.kind == "scan" else graph.candidates_function(model)
        )

    if name == "tensorflow":
        function = trace()
        return lambda *inputs: [field.numpy() for field in function(*inputs)]
    from tfrsdet.inference.openvino_runtime import OpenVinoRuntime

    return OpenVinoRuntime(
        f"{model.digest()}-{step}", lambda: trace().get_concrete_function(), name == "openvino-float32"
    )
