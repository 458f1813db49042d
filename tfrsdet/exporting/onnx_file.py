"""Writes a model as an ONNX file that plain ONNX Runtime and OpenVINO can run."""

import json
from pathlib import Path

import onnx
import tf2onnx

from data_tools.files.writing import write_bytes
from tfrsdet.exporting.serving import serving_module
from tfrsdet.model_file import Model

OPSET = 18


def write_onnx(model: Model, out: Path) -> None:
    """Writes the SavedModel's graph, with the class names and thresholds as metadata, whole or not at all."""
    module = serving_module(model)
    converted, _ = tf2onnx.convert.from_function(module.serve, module.serve.input_signature, OPSET)
    _name_axes(converted.graph.input[0], "batch", "height", "width")
    for output in converted.graph.output:
        _name_axes(output, "batch", "n")
    metadata = {"classes": model.info.classes, "thresholds": model.info.thresholds}
    onnx.helper.set_model_props(converted, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(converted)  # The converter only logs an op that it cannot convert.
    write_bytes(out, converted.SerializeToString())


def _name_axes(tensor: onnx.ValueInfoProto, *names: str) -> None:
    for axis, name in zip(tensor.type.tensor_type.shape.dim, names, strict=False):
        axis.dim_param = name
