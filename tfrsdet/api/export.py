"""``tfrsdet.export``: writes a model for another runtime."""

import logging
from pathlib import Path

from data_tools.errors import InputError
from data_tools.files.writing import clear_scratch
from data_tools.startup import start_tensorflow
from tfrsdet.api.arguments import (
    PathLike,
    Share,
    checked,
)
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import Model, load_model

logger = logging.getLogger(__name__)


@checked
def export(model: PathLike | Detector, *, out: PathLike, min_score: Share | None = None) -> Path:
    """Writes a model as a SavedModel that plain TensorFlow runs, or as one small file, and returns its path.

    Args:
        model: A shipped model's name, a run, a model file, a SavedModel or a detector.
        out: A folder for a SavedModel, or a ``.safetensors`` file, which holds float16 weights.
        min_score: Store this threshold as the default of every class.

    Raises:
        InputError: The model cannot be read, or ``out`` holds something that is not an earlier export.
    """
    stored, path = model.model if isinstance(model, Detector) else load_model(model), Path(out)
    if min_score is not None:
        info = stored.info.model_copy(update={"min_score": min_score, "class_min_scores": {}})
        stored = Model(info, stored.weights)
    if path.suffix == ".safetensors":
        if path.exists():
            raise InputError(f"{path}: exists already; remove it, or choose another --out")
        clear_scratch(path.parent, path.name)
        stored.save(path, half=True)
    else:
        start_tensorflow()
        from tfrsdet.exporting import saved_model

        saved_model.export(stored, path)
    logger.info(f"The model is in {path}")
    return path.absolute()
