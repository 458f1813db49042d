"""Finds ships, planes, vehicles and the like in aerial and satellite images, with oriented bounding boxes.

Example::

    found = tfrsdet.load("ships").predict("harbour.jpg")
    found.boxes, found.scores, found.labels, found.polygons

Each command is also a function of its name, such as ``convert``, ``train``, ``evaluate``, ``export`` and ``predict``.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from data_tools.errors import InputError

if TYPE_CHECKING:
    from os import PathLike

    from numpy.typing import ArrayLike

    from data_tools.boxes import Floats
    from data_tools.detections import Detections
    from data_tools.inspection import Inspection
    from tfrsdet.api.ablate import ablate
    from tfrsdet.api.anchors import anchors
    from tfrsdet.api.convert import Records, convert
    from tfrsdet.api.ensemble import ensemble
    from tfrsdet.api.evaluate import Evaluation, evaluate
    from tfrsdet.api.export import export
    from tfrsdet.api.features import features
    from tfrsdet.api.inspect import inspect
    from tfrsdet.api.merge import Merged, merge
    from tfrsdet.api.predict import Predictions, predict
    from tfrsdet.api.stress import stress
    from tfrsdet.api.train import Run, train
    from tfrsdet.config.own_parts import Parts
    from tfrsdet.inference.detector import Detector
    from tfrsdet.inference.runtimes.selection import RuntimeName

__version__ = "0.4.0"

__all__ = [
    "Detections",
    "Detector",
    "Evaluation",
    "InputError",
    "Inspection",
    "Merged",
    "Predictions",
    "Records",
    "Run",
    "RuntimeName",
    "ablate",
    "anchors",
    "convert",
    "ensemble",
    "evaluate",
    "export",
    "features",
    "inspect",
    "iou",
    "load",
    "merge",
    "predict",
    "stress",
    "train",
]

# Each of these modules is imported when one of its names is first used.
_MODULES = {
    "data_tools.detections": ("Detections",),
    "data_tools.inspection": ("Inspection",),
    "tfrsdet.api.ablate": ("ablate",),
    "tfrsdet.api.anchors": ("anchors",),
    "tfrsdet.api.convert": ("Records", "convert"),
    "tfrsdet.api.ensemble": ("ensemble",),
    "tfrsdet.api.evaluate": ("Evaluation", "evaluate"),
    "tfrsdet.api.export": ("export",),
    "tfrsdet.api.features": ("features",),
    "tfrsdet.api.inspect": ("inspect",),
    "tfrsdet.api.merge": ("Merged", "merge"),
    "tfrsdet.api.predict": ("Predictions", "predict"),
    "tfrsdet.api.stress": ("stress",),
    "tfrsdet.api.train": ("Run", "train"),
    "tfrsdet.inference.detector": ("Detector",),
    "tfrsdet.inference.runtimes.selection": ("RuntimeName",),
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module 'tfrsdet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# The imports below wait until they are needed, so that the command line starts at once.
def load(
    model: "str | PathLike[str]" = "aerial", runtime: "RuntimeName" = "auto", parts: "Parts | None" = None
) -> "Detector":
    """A detector from a shipped model's name, a run folder, a model file or a SavedModel.

    Args:
        runtime: ``tensorflow``; ``openvino``, which is bfloat16 on a CPU that has it; or ``openvino-float32``. By
            default, the first where there is an NVIDIA GPU and the second otherwise.
        parts: The classes of your own backbone, fusion or attention, if the model was trained with any.
    """
    from tfrsdet.inference.scanner import detector_of
    from tfrsdet.model_file import load_model

    return detector_of(load_model(model, parts), runtime)


def iou(first: "ArrayLike", second: "ArrayLike") -> "Floats":
    """The exact [n, m] intersection over union of [n, 5] and [m, 5] boxes, each (cx, cy, w, h, degrees)."""
    from tfrsdet.geometry import overlap

    return overlap.iou(first, second)


# Where Keras is in use, it is told of our networks and layers, so that it can load them from a file.
if "keras" in sys.modules:
    import tfrsdet.layers  # noqa: F401
