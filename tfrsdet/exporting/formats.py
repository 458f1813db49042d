"""The formats of an export, of which the output's suffix chooses one."""

import logging
import re
from importlib.util import find_spec
from pathlib import Path

from data_tools.errors import InputError
from data_tools.files.writing import clear_scratch
from data_tools.startup import start_tensorflow
from tfrsdet.model_file import Model

SUFFIXES = (".onnx", ".tflite", ".keras", ".safetensors")

logger = logging.getLogger(__name__)


def write_model(model: Model, out: Path, size: tuple[int, int] | None = None) -> None:
    """Writes a SavedModel folder or one file. ``size`` is the (width, height) of a ``.tflite`` file's input."""
    suffix = _suffix_of(out)
    _check(model, out, suffix, size)
    if suffix:
        clear_scratch(out.parent, out.name)
    if suffix == ".safetensors":
        model.save(out, half=True)
        return
    start_tensorflow()
    if suffix == ".onnx":
        from tfrsdet.exporting.onnx_file import write_onnx

        write_onnx(model, out)
    elif suffix == ".tflite":
        from tfrsdet.exporting.litert_file import write_litert

        width, height = size or (model.info.framing.size,) * 2
        write_litert(model, out, width, height)
        logger.info(f"It takes one image of {width} x {height} pixels; --size chooses another size")
    elif suffix == ".keras":
        from tfrsdet.exporting.keras_file import write_keras

        write_keras(model, out)
    else:
        from tfrsdet.exporting.saved_model import write_saved_model

        write_saved_model(model, out)


def _suffix_of(out: Path) -> str:
    """Empty for a folder. The end of a version number, as in ``ships-1.0``, is no suffix."""
    suffix = out.suffix.lower()
    if suffix in SUFFIXES:
        return suffix
    if re.match(r"\.[a-z]", suffix) and not out.is_dir():
        raise InputError(
            f"{out}: unknown suffix {out.suffix}; use one of {', '.join(SUFFIXES)}, or none for a SavedModel folder"
        )
    return ""


def _check(model: Model, out: Path, suffix: str, size: tuple[int, int] | None) -> None:
    if size and suffix != ".tflite":
        raise InputError(f"{out}: takes images of any size; --size is only for .tflite")
    if suffix and out.exists():
        raise InputError(f"{out}: exists already; remove it, or choose another --out")
    if suffix in (".onnx", ".tflite") and model.info.network.per_pixel:
        raise InputError(
            f"{out}: a scanning model cannot be written as {suffix}, because the ops that join its pixels into "
            "regions do not convert; give a folder as --out, for a SavedModel"
        )
    if suffix == ".onnx" and not find_spec("tf2onnx"):
        raise InputError(f"{out}: writing ONNX needs tf2onnx: install tfrsdet with its export extra")
