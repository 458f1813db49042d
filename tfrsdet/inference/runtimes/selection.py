"""What runs a model's network-and-decode graph: TensorFlow where it can use a GPU, and OpenVINO on a CPU."""

import logging
from collections.abc import Iterable, Iterator
from typing import Literal, Protocol, get_args

from data_tools.boxes import Pixels
from data_tools.errors import InputError
from data_tools.gpus import unused_gpu_warning, usable_gpus, visible_gpus
from data_tools.startup import start_tensorflow
from tfrsdet.inference.runtimes.outputs import Answer
from tfrsdet.model_file import Model

RuntimeName = Literal["auto", "tensorflow", "openvino", "openvino-float32"]

logger = logging.getLogger(__name__)


class Runtime(Protocol):
    """A model ready to run. How it is run depends only on the arguments, so a rerun gives the very same answer.

    Attributes:
        shared: Set while several threads use it. Each image then leaves the other cores to the other threads' images.
    """

    device: str
    shared: bool

    def each(self, images: Iterable[Pixels], shape: tuple[int, int], count: int, min_score: float) -> Iterator[Answer]:
        """The answer for each of about ``count`` RGB images of one (height, width), in order."""


def choose_runtime(name: RuntimeName) -> RuntimeName:
    """Settles ``auto``, by whether TensorFlow can use a GPU here."""
    if name not in get_args(RuntimeName):
        raise InputError(f"unknown runtime {name!r}; choose from {', '.join(get_args(RuntimeName))}")
    if name != "auto":
        return name
    if usable_gpus():
        return "tensorflow"
    if visible_gpus():
        logger.warning(unused_gpu_warning())
    return "openvino"


def start_runtime(model: Model, name: RuntimeName, step: int = 1) -> Runtime:
    """A model ready to run, on images of any shape. ``step`` is the scanning network's."""
    runtime: Runtime
    if name == "tensorflow":
        start_tensorflow()
        from tfrsdet.inference.runtimes.tensorflow_runtime import TensorFlowRuntime

        runtime = TensorFlowRuntime(model, step)
    else:
        from tfrsdet.inference.runtimes.openvino_runtime import OpenVinoRuntime

        runtime = OpenVinoRuntime(model, step, float32=name == "openvino-float32")
    logger.info(f"Predicting on {runtime.device}")
    return runtime
