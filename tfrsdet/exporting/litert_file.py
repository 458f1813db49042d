"""Writes a model as a ``.tflite`` file that LiteRT runs with its built-in ops."""

import io
import json
import zipfile
from pathlib import Path

import tensorflow as tf

from data_tools.files.writing import write_bytes
from tfrsdet.exporting.serving import serving_module
from tfrsdet.model_file import Model


def write_litert(model: Model, out: Path, width: int, height: int) -> None:
    """Writes the SavedModel's graph for one image of this size, whole or not at all."""
    # LiteRT's Python interpreter cannot return an empty tensor.
    module = serving_module(model, tf.TensorSpec([1, height, width, 3], tf.uint8, "images"), fewest_rows=1)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.serve.get_concrete_function()], module)
    content = io.BytesIO(converter.convert())
    # By LiteRT's convention, the files that go with a model are a zip archive at its end.
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr(zipfile.ZipInfo("classes.txt"), "".join(f"{name}\n" for name in model.info.classes))
        archive.writestr(zipfile.ZipInfo("thresholds.json"), json.dumps(model.info.thresholds))
    write_bytes(out, content.getvalue())
