import subprocess
import sys

import numpy as np
import platformdirs
import pytest

import tfrsdet
from data_tools.raster.input_spec import InputSpec
from data_tools.synthetic import draw_scene
from tfrsdet.config.experiment_files import load_experiment
from tfrsdet.inference.runtimes import openvino_graphs
from tfrsdet.inference.runtimes.selection import start_runtime
from tfrsdet.model_file import Model, ModelInfo, load_model, shipped_models
from tfrsdet.models.building import new_network

PIXELS = draw_scene(8000, 1500, 210)[0]


@pytest.mark.parametrize(("runtime", "tolerance"), [("openvino-float32", 1e-3), ("openvino", 0.05)])
def test_openvino_finds_tensorflows_boxes(demo, runtime, tolerance):
    plain, fast = (
        tfrsdet.load(demo / "run", name).predict(PIXELS, 0.01, tile=2048) for name in ("tensorflow", runtime)
    )
    sure = plain.above(0.5)
    overlaps = tfrsdet.iou(sure.boxes, fast.boxes)
    assert len(sure) > 20
    # Where two cells score alike, rounding may pick the other's box.
    assert np.median(overlaps.max(1)) > 1 - tolerance / 2
    assert overlaps.max(1).min() > 1 - 5 * tolerance
    np.testing.assert_allclose(fast.scores[overlaps.argmax(1)], sure.scores, atol=tolerance)


def test_the_papers_network_converts_too():
    info = ModelInfo(
        classes=("a", "b"),
        network=load_experiment("dota_paper", {"network.width": 16, "network.backbone": "mobilenetv4_small"}).network,
        framing=InputSpec(mode="tile", size=600, overlap=150),
    )
    weights = {weight.path: weight.numpy() for weight in new_network(info.network, 2).weights}
    model = Model(info, weights)
    images = np.stack([PIXELS[:40, :70], PIXELS[40:80, :70]])
    plain, fast = (
        list(map(np.concatenate, zip(*start_runtime(model, name).each(images, (40, 70), 2, 0.0), strict=True)))
        for name in ("tensorflow", "openvino-float32")
    )
    np.testing.assert_allclose(fast[0][:, :4], plain[0][:, :4], rtol=1e-3, atol=1e-2)
    np.testing.assert_allclose(fast[1], plain[1], rtol=1e-3)
    assert np.mean(np.abs(fast[0][:, 4] - plain[0][:, 4]) < 0.1) > 0.999
    np.testing.assert_array_equal(fast[2], plain[2])


def assert_alike(fast, plain):
    assert len(plain) > 3
    np.testing.assert_allclose(fast.polygons, plain.polygons, atol=0.05)
    np.testing.assert_allclose(fast.scores, plain.scores, atol=1e-3)


@pytest.mark.parametrize("pixels", [0, 10**9], ids=["fixed", "any shape"])
@pytest.mark.parametrize("size", [(200, 150), (1500, 210)], ids=["one", "many"])
def test_each_way_of_compiling_gives_tensorflows_answer(demo, monkeypatch, size, pixels):
    monkeypatch.setattr("tfrsdet.inference.runtimes.openvino_runtime.MANY_PIXELS", pixels)
    search = {"tile": 128, "overlap": 64, "flips": True} if size[0] > 256 else {}
    fast, plain = (
        tfrsdet.load(demo / "run", name).predict(PIXELS[: size[1], : size[0]], 0.3, **search)
        for name in ("openvino-float32", "tensorflow")
    )
    assert_alike(fast, plain)


@pytest.mark.parametrize("name", shipped_models())
def test_the_shipped_graphs_give_tensorflows_answer(name):
    """If this fails after a change to a network, raise ``GRAPH_VERSION`` and run ``make graphs``."""
    model = load_model(name)
    assert openvino_graphs.shipped_path(model).is_file()
    fast, plain = (
        next(start_runtime(model, runtime).each([PIXELS[:90, :130]], (90, 130), 1, 0.0))
        for runtime in ("openvino-float32", "tensorflow")
    )
    np.testing.assert_allclose(fast[0][:, :4], plain[0][:, :4], rtol=1e-3, atol=0.01)
    np.testing.assert_allclose(fast[1], plain[1], atol=1e-4)
    np.testing.assert_array_equal(fast[2], plain[2])
    # Where two angles score alike, rounding may pick the other.
    assert np.isclose(fast[0][:, 4], plain[0][:, 4], atol=0.1).mean() > 0.99
    assert np.isclose(fast[3], plain[3], atol=0.1, equal_nan=True).mean() > 0.99


def test_a_graphs_key_follows_what_the_graph_depends_on(monkeypatch):
    model = load_model("ships")

    def paths(step=1, weights=model.weights, **changes):
        changed = Model(model.info.model_copy(update=changes), weights)
        return openvino_graphs.shipped_path(changed, step), openvino_graphs.cached_path(changed, step)

    before = paths()
    assert paths(weights={path: value + 1 for path, value in model.weights.items()}, min_score=0.9) == before
    others = [
        paths(step=2),
        paths(network=model.info.network.model_copy(update={"csl_radius": 3})),
        paths(framing=model.info.framing.model_copy(update={"size": model.info.framing.size + 1})),
        paths(weights=dict(list(model.weights.items())[1:])),
    ]
    monkeypatch.setattr("openvino.get_version", lambda: "another")
    assert (paths()[0] == before[0], paths()[1] == before[1]) == (True, False)
    monkeypatch.undo()
    monkeypatch.setattr(openvino_graphs, "GRAPH_VERSION", 0)
    assert not {path for pair in [*others, paths()] for path in pair} & set(before)


def test_xla_gives_the_plain_answer(demo, monkeypatch):
    plain = tfrsdet.load(demo / "run", "tensorflow").predict(PIXELS, 0.3)
    for name, value in {"XLA_FROM_IMAGES": 2, "XLA_DEVICE": "CPU", "BATCH_PIXELS": 4 * 210 * 256}.items():
        monkeypatch.setattr(f"tfrsdet.inference.runtimes.tensorflow_runtime.{name}", value)
    assert_alike(tfrsdet.load(demo / "run", "tensorflow").predict(PIXELS, 0.3), plain)


def test_a_damaged_cache_is_rebuilt_and_a_good_one_needs_no_tensorflow(demo):
    for file in platformdirs.user_cache_path("tfrsdet").glob("graphs/*"):
        file.write_text("damaged")
    assert len(tfrsdet.load(demo / "run", "openvino").predict(PIXELS)) > 20
    program = (
        "import sys; sys.modules['tensorflow'] = None; import tfrsdet\n"
        "assert len(tfrsdet.load(sys.argv[1], 'openvino').predict(sys.argv[2]))"
    )
    image = demo / "scenes" / "val" / "images" / "scene1000.png"
    subprocess.run([sys.executable, "-c", program, demo / "run", image], check=True)
