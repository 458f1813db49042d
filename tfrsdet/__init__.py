"""Finds ships, planes, vehicles and the like in aerial and satellite images, and gives each a rotated box.

Example::

    found = tfrsdet.load("ships").predict("harbour.jpg")
    found.boxes, found.scores, found.labels, found.polygons
"""

from typing import TYPE_CHECKING

from data_tools.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import ArrayLike

    from data_tools.boxes import Floats
    from tfrsdet.inference.detector import Detector
    from tfrsdet.inference.runtimes.selection import RuntimeName

__all__ = ["InputError", "iou", "load"]


# The imports below wait until they are needed, so that the command line starts at once.
def load(model: "str | Path" = "aerial", runtime: "RuntimeName" = "auto") -> "Detector":
    """A detector from a shipped model's name, a run folder, a model file or a SavedModel.

    Args:
        runtime: ``tensorflow``; ``openvino``, which is bfloat16 on a CPU that has it; or ``openvino-float32``. By
            default, the first where there is an NVIDIA GPU and the second otherwise.
    """
    from tfrsdet.inference.scanner import detector_of
    from tfrsdet.model_file import load_model

    return detector_of(load_model(model), runtime)


def iou(first: "ArrayLike", second: "ArrayLike") -> "Floats":
    """The exact [n, m] intersection over union of [n, 5] and [m, 5] boxes, each (cx, cy, w, h, degrees)."""
    from tfrsdet.geometry import overlap

    return overlap.iou(first, second)
