"""What runs a model's network-and-decode graph: TensorFlow where there is a GPU, and OpenVINO on a CPU."""

import os
import shutil
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from data_tools.boxes import Pixels
from data_tools.errors import InputError
from data_tools.startup import start_tensorflow
from tfrsdet.models.stored import Model

RuntimeName = Literal["auto", "tensorflow", "openvino", "openvino-float32"]

# ([batch, height, width, 3] RGB, the lowest score) -> the fields of ``Candidates``.
Runtime = Callable[[Pixels, float], Sequence[NDArray[Any]]]


def choose_runtime(name: RuntimeName) -> RuntimeName:
    """Settles ``auto``, without paying for an import of TensorFlow to ask it about GPUs."""
    if name not in get_args(RuntimeName):
        raise InputError(f"unknown runtime {name!r}; choose from {', '.join(get_args(RuntimeName))}")
    if name != "auto":
        return name
    has_gpu = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    return "tensorflow" if has_gpu else "openvino"


def start_runtime(model: Model, name: RuntimeName) -> Runtime:
    """A model ready to run, on images of any shape."""
    if name == "tensorflow":
        function = _trace(model)
        return lambda images, min_score: [field.numpy() for field in function(images, np.float32(min_score))]
    from tfrsdet.inference.openvino_runtime import OpenVinoRuntime

    return OpenVinoRuntime(model.digest(), lambda: _trace(model).get_concrete_function(), name == "openvino-float32")


def _trace(model: Model) -> Any:
    start_tensorflow()
    from tfrsdet.inference.graph import candidates_function

    return candidates_function(model)
