"""``tfrsdet.export``: writes a model for another runtime."""

import logging
from pathlib import Path

from tfrsdet.api.arguments import PathLike, Share, TileSize, checked
from tfrsdet.config.own_parts import Parts
from tfrsdet.exporting.formats import write_model
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import Model, load_model

logger = logging.getLogger(__name__)


@checked
def export(
    model: PathLike | Detector,
    *,
    out: PathLike,
    size: TileSize | tuple[TileSize, TileSize] | None = None,
    min_score: Share | None = None,
    parts: Parts | None = None,
) -> Path:
    """Writes a model in the format that the suffix of ``out`` names, and returns its path.

    Args:
        model: A shipped model's name, a run, a model file, a SavedModel or a detector.
        out: A folder for a SavedModel, or a ``.onnx``, ``.tflite``, ``.keras`` or ``.safetensors`` file.
        size: The side, or the (width, height), of a ``.tflite`` file's input; by default the model's input size.
        min_score: Store this threshold as the default of every class.
        parts: The classes of your own backbone, fusion or attention, if the model was trained with any.

    Raises:
        InputError: The model cannot be read, the suffix is unknown, or ``out`` exists and is no earlier SavedModel.
    """
    stored, path = model.model if isinstance(model, Detector) else load_model(model, parts), Path(out)
    if min_score is not None:
        info = stored.info.model_copy(update={"min_score": min_score, "class_min_scores": {}})
        stored = Model(info, stored.weights)
    write_model(stored, path, (size, size) if isinstance(size, int) else size)
    logger.info(f"The model is in {path}")
    return path.absolute()
