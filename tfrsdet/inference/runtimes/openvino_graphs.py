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
from tfrsdet.config.own_parts import own_parts_of
from tfrsdet.model_file import Model, load_model, shipped_models

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Importing it would otherwise report to Intel.

import openvino
import openvino.opset13 as ops
import openvino.passes

# Raise this when a network of the same settings comes to compute something else, so that no stored graph is reused.
GRAPH_VERSION = 2

_SHIPPED = Path(str(resources.files("tfrsdet") / "weights"))
_PARTS = ("graph.xml", "graph.bin")
_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
# A user's code can change while its name does not, so its graphs are kept by class and only within this process.
_WITH_OWN_PARTS: dict[object, bytes] = {}

core = openvino.Core()


def with_weights(model: Model, step: int) -> openvino.Model:
    """The function of (an image's planes, lowest score), with batch norm folded into the kernels."""
    graph = _graph(model, step)
    for parameter, path in zip(graph.get_parameters()[2:], sorted(model.weights), strict=True):
        parameter.output(0).replace(openvino.op.Constant(model.weights[path].astype(np.float32)).output(0))
        graph.remove_parameter(parameter)
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.ConstantFolding())
    passes.run_passes(graph)
    _take_planes(graph)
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
    if own_parts_of(model.info.network):
        key = shipped_path(model, step), model.info.network
        if key not in _WITH_OWN_PARTS:
            _WITH_OWN_PARTS[key] = _converted(model, step)
        return _unpacked(_WITH_OWN_PARTS[key])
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
    for node in graph.get_ops():
        if _order(node) == _CHANNELS_FIRST and _order(earlier := node.input_value(0).get_node()) == _CHANNELS_LAST:
            node.output(0).replace(earlier.input_value(0))


def _take_planes(graph: openvino.Model) -> None:
    """Makes the input one image of [1, 3, height, width]. OpenCV splits it ten times as fast as the graph would."""
    planes = ops.parameter([1, 3, -1, -1], np.uint8)
    graph.replace_parameter(0, planes)
    for user in planes.output(0).get_target_inputs():
        node = user.get_node()
        if node.get_type_name() == "ShapeOf":
            shape = ops.gather(ops.shape_of(planes, node.get_element_type()), _CHANNELS_LAST, 0)
            node.output(0).replace(shape.output(0))
        elif _order(node) == _CHANNELS_FIRST:
            node.output(0).replace(planes.output(0))
        else:
            user.replace_source_output(ops.transpose(planes, _CHANNELS_LAST).output(0))
    graph.validate_nodes_and_infer_types()


def for_any_shape(graph: openvino.Model) -> None:
    """Flattens the feature maps by the one order of transpose that is fast while their shapes are left open."""
    for node in graph.get_ops():
        if _order(node) == _CHANNELS_LAST and (channels := node.get_output_partial_shape(0)[3]).is_static:
            users = {user.get_node().get_type_name() for user in node.output(0).get_target_inputs()}
            if users == {"Reshape"}:
                row = ops.reshape(node.input_value(0), [1, channels.get_length(), 1, -1], False)
                node.output(0).replace(ops.transpose(row, _CHANNELS_FIRST).output(0))
    graph.validate_nodes_and_infer_types()


def _order(node: openvino.Node) -> list[int]:
    """The axes of a transpose, and none for any other node."""
    constant = node.get_type_name() == "Transpose" and node.input_value(1).get_node()
    return list(constant.get_vector()) if constant and constant.get_type_name() == "Constant" else []


def _unpacked(content: bytes) -> openvino.Model:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return core.read_model(*map(archive.read, _PARTS))


if __name__ == "__main__":
    graphs = {shipped_path(model): _converted(model, 1) for model in map(load_model, shipped_models())}
    for stale in _SHIPPED.glob("*.graph.zip"):
        stale.unlink()
    for graph_path, graph_bytes in graphs.items():
        write_bytes(graph_path, graph_bytes)
