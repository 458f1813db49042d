"""ONNX and LiteRT files, run without tfrsdet or TensorFlow, against the SavedModel's graph."""

import json
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import onnx
import pytest

import tfrsdet
from data_tools.raster.input_spec import InputSpec
from data_tools.synthetic import draw_scene
from tests.exporting import plain_runtimes
from tests.support import tiny_experiment
from tfrsdet.cli.main import main
from tfrsdet.config.settings import YoloSettings
from tfrsdet.exporting import serving
from tfrsdet.model_file import Member, MixedSettings, Model, ModelInfo
from tfrsdet.models.building import new_network

FILES = {"onnxruntime": "m.onnx", "openvino": "m.onnx", "litert": "m.tflite"}
CLASSES = ("бомбардировщик", 'say "ship", twice')
WIDTH, HEIGHT = 230, 170
BLANK = np.full((HEIGHT, WIDTH, 3), 114, np.uint8)


def scene(seed, width=WIDTH, height=HEIGHT):
    return cv2.resize(draw_scene(seed, WIDTH, HEIGHT)[0], (width, height))


def untrained(settings, seed, gain, **info):
    """With the ``gain`` of its output layers right, it finds both classes in a scene, and nothing in a blank image."""
    random, weights = np.random.default_rng(seed), {}
    for weight in sorted(new_network(settings, len(CLASSES)).weights, key=lambda weight: weight.path):
        weights[weight.path] = weight.numpy()
        if weight.path.endswith("kernel"):
            fan_in = np.prod(weight.shape[: 2 if weight.shape[-1] == 1 else 3])
            deviation = gain if "_output" in weight.path else (1.3 / fan_in) ** 0.5
            weights[weight.path] = random.normal(0, deviation, weight.shape).astype(np.float32)
    return Model(ModelInfo(classes=CLASSES, network=settings, **info), weights)


def assert_same(answer, expected):
    assert answer.keys() == expected.keys()
    np.testing.assert_array_equal(answer["count"], expected["count"])
    for image, count in enumerate(answer["count"]):
        assert (np.diff(answer["scores"][image]) <= 0).all()
        assert not answer["boxes"][image, count:].any()
        # Two boxes of nearly the same score may change places.
        centres = answer["boxes"][image, :count, :4], expected["boxes"][image, :count, None, :4]
        twins = np.abs(np.subtract(*centres)).sum(-1).argmin(1) if count else []
        for name in answer.keys() - {"count"}:
            tolerance = 1e-3 if name == "scores" else 0.2
            np.testing.assert_allclose(answer[name][image][twins], expected[name][image, :count], 2e-3, tolerance)


def export_both(model, folder, inputs):
    """Returns what the SavedModel's graph gives for the inputs."""
    model.save(folder / "m.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfrsdet.ops.graph_nms.BLOCK", 16)  # So that NMS takes several rounds.
        tfrsdet.export(folder / "m.safetensors", out=folder / "m.onnx")
        assert (
            main(["export", f"{folder}/m.safetensors", "--out", f"{folder}/m.tflite", "--size", f"{WIDTH}x{HEIGHT}"])
            == 0
        )
    serve = serving.serving_module(model).serve
    return {key: {name: value.numpy() for name, value in serve(images).items()} for key, images in inputs.items()}


def assert_runs_alike(runtime, folder, inputs, expected):
    inputs = {key: value for key, value in inputs.items() if runtime != "litert" or value.shape == (1, *BLANK.shape)}
    np.savez(folder / "in.npz", **inputs)
    paths = [folder / name for name in (FILES[runtime], "in.npz", "out.npz")]
    subprocess.run([sys.executable, plain_runtimes.__file__, runtime, *paths], check=True)
    with np.load(folder / "out.npz") as saved:
        assert tuple(saved["classes"]) == CLASSES
        for key in inputs:
            assert_same({name.split()[1]: saved[name] for name in saved if name.startswith(f"{key} ")}, expected[key])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A model that resizes, and has headings for one class of two."""
    settings, framing = tiny_experiment("network.headings=true").network, InputSpec(mode="resize", size=200, overlap=0)
    model = untrained(settings, 1, 1, framing=framing, headings=CLASSES[:1], class_min_scores={CLASSES[0]: 0.5})
    inputs = {
        "one": scene(0)[None],
        "blank": BLANK[None],
        "batch": np.stack([scene(1), BLANK, scene(2)]),
        "large": scene(3, 701, 530)[None],
        "sliver": scene(4, 7, 1)[None],
    }
    folder = tmp_path_factory.mktemp("exported")
    return folder, inputs, export_both(model, folder, inputs)


@pytest.mark.xdist_group("exported")
@pytest.mark.parametrize("runtime", FILES)
def test_a_plain_runtime_gives_the_savedmodels_tensors(exported, runtime):
    expected = exported[2]
    assert expected["blank"]["count"] == 0
    assert set(np.isnan(expected["one"]["headings"][0])) == {False, True}
    assert_runs_alike(runtime, *exported)


@pytest.mark.xdist_group("exported")
def test_the_files_describe_themselves(exported):
    thresholds, model = {CLASSES[0]: 0.5, CLASSES[1]: 0.3}, onnx.load(exported[0] / "m.onnx")
    assert {entry.key: json.loads(entry.value) for entry in model.metadata_props}["thresholds"] == thresholds
    assert [onnx.helper.printable_value_info(tensor) for tensor in (*model.graph.input, model.graph.output[0])] == [
        "%images[UINT8, batchxheightxwidthx3]",
        "%boxes[FLOAT, batchxnx5]",
    ]
    with zipfile.ZipFile(exported[0] / "m.tflite") as archive:
        assert json.loads(archive.read("thresholds.json")) == thresholds


@pytest.mark.slow
def test_a_mixed_model_of_yolov2_and_a_rotated_network_converts(tmp_path):
    yolo = YoloSettings(kind="yolov2", backbone="mobilenetv4_small", width=16, anchors=((20, 10), (30, 40)))
    rotated = tiny_experiment("network.objective=paper", "network.anchors=[[30, 10], [20, 20]]").network
    members = Member(network=rotated, answers=(0, -1)), Member(network=yolo, answers=(-1, 1))
    settings = MixedSettings(kind="mixed", members=members, nms_iou=0.3)
    model = untrained(settings, 1, 0.8, framing=InputSpec(mode="tile", size=128, overlap=32), scale=0.8)
    inputs = {"one": scene(0)[None], "blank": BLANK[None]}
    expected = export_both(model, tmp_path, inputs)
    assert set(expected["one"]["labels"][0]) == {0, 1}
    assert expected["blank"]["count"] == 0
    for runtime in FILES:
        assert_runs_alike(runtime, tmp_path, inputs, expected)


@pytest.mark.parametrize("seed", range(8))
def test_shrinking_is_opencvs_by_area(seed):
    random = np.random.default_rng(seed)
    before = random.integers(1, 90, 2)
    height, width = random.integers(1, before + 1).tolist()
    images = random.integers(0, 256, (2, *before, 3), np.uint8)
    shrunk = serving._shrink_and_transpose(serving._shrink_and_transpose(images, height), width)
    expected = [cv2.resize(image.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA) for image in images]
    np.testing.assert_allclose(shrunk, expected, atol=0.01)
