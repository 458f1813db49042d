"""A model's TensorFlow graph in OpenVINO's form.

The weights are left out of the conversion, so it is small and serves every model of one shape. Those of the shipped
models come with them, and others are cached, so predicting needs no TensorFlow. Running this module renews the former.
"""

import io
import os
import tempfile
import zipfile
import zlib
from contextlib import suppress
from importlib import resources
from pathlib import Path

import numpy as np
import platformdirs

from data_tools.files.writing import fingerprint, write_bytes
from data_tools.startup import start_tensorflow
from tfrsdet.model_file import Model, load_model, shipped_models

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Importing it would otherwise report to Intel.

import openvino
import openvino.passes

# Raise this when a network of the same settings comes to compute something else, so that no stored graph is reused.
GRAPH_VERSION = 2

_SHIPPED = Path(str(resources.files("tfrsdet") / "weights"))
_PARTS = ("graph.xml", "graph.bin")

core = openvino.Core()


def with_weights(model: Model, step: int) -> openvino.Model:
    """The function of (images, lowest score), with batch norm folded into the kernels."""
    graph = _graph(model, step)
    for parameter, path in zip(graph.get_parameters()[2:], sorted(model.weights), strict=True):
        parameter.output(0).replace(openvino.op.Constant(model.weights[path].astype(np.float32)).output(0))
        graph.remove_parameter(parameter)
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.ConstantFolding())
    passes.run_passes(graph)
    return graph


def shipped_path(model: Model, step: int = 1) -> Path:
    """Where the package would have the model's graph. OpenVINO reads what its earlier releases wrote."""
    shapes = sorted((path, value.shape) for path, value in model.weights.items())
    key = fingerprint(GRAPH_VERSION, model.info.network, model.info.margins(0), shapes, step)
    return _SHIPPED / f"{key}.graph.zip"


def cached_path(model: Model, step: int = 1) -> Path:
    """Where the user's cache would have it. Environments share that cache, so each OpenVINO has its own graphs."""
    key = fingerprint(shipped_path(model, step).name, openvino.get_version())
    return platformdirs.user_cache_path("tfrsdet") / "graphs" / f"{key}.graph.zip"


def _graph(model: Model, step: int) -> openvino.Model:
    cached = cached_path(model, step)
    for path in (shipped_path(model, step), cached):
        with suppress(OSError, RuntimeError, KeyError, zipfile.BadZipFile, zlib.error):  # Not there, or damaged.
            return _unpacked(path.read_bytes())
    content = _converted(model, step)
    with suppress(OSError):  # A cache that cannot be written only costs time.
        write_bytes(cached, content)
    return _unpacked(content)


def _converted(model: Model, step: int) -> bytes:
    start_tensorflow()
    from tfrsdet.inference.graph import without_weights

    function = without_weights(model, step)
    graph = openvino.convert_model(function)
    for unused in graph.get_results()[len(function.outputs) :]:  # The converter appends what nothing reads.
        graph.remove_result(unused)
    _cancel_transposes(graph)
    content = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(content, "w") as archive:
        try:
            openvino.save_model(graph, Path(folder, _PARTS[0]), compress_to_fp16=False)
        except RuntimeError:
            raise OSError(f"{folder}: cannot be written; is the disk full?") from None
        for part in _PARTS:
            archive.writestr(zipfile.ZipInfo(part), Path(folder, part).read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _cancel_transposes(graph: openvino.Model) -> None:
    """Where a feature map has two users, the converter takes it to TensorFlow's layout and straight back."""

    def order(node: openvino.Node) -> list[int]:
        constant = node.get_type_name() == "Transpose" and node.input_value(1).get_node()
        return list(constant.get_vector()) if constant and constant.get_type_name() == "Constant" else []

    for node in graph.get_ops():
        if order(node) == [0, 3, 1, 2] and order(earlier := node.input_value(0).get_node()) == [0, 2, 3, 1]:
            node.output(0).replace(earlier.input_value(0))


def _unpacked(content: bytes) -> openvino.Model:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return core.read_model(*map(archive.read, _PARTS))


if __name__ == "__main__":
    graphs = {shipped_path(model): _converted(model, 1) for model in map(load_model, shipped_models())}
    for stale in _SHIPPED.glob("*.graph.zip"):
        stale.unlink()
    for graph_path, graph_bytes in graphs.items():
        write_bytes(graph_path, graph_bytes)
