"""A network as Keras's users meet it."""

import subprocess
import sys

import keras
import numpy as np
import pytest

import tfrsdet
from data_tools.synthetic import draw_scene
from tests.support import tiny_experiment
from tfrsdet.config.settings import ScanSettings, YoloSettings
from tfrsdet.exporting.keras_file import write_keras
from tfrsdet.model_file import Member, MixedSettings
from tfrsdet.models.building import new_network

IMAGES = np.stack([draw_scene(seed, 96, 72)[0] for seed in (0, 1)])
ROTATED = tiny_experiment("network.headings=true").network
REGRESSING = tiny_experiment("network.angle=regression", "network.objective=paper", "network.attention=cbam").network
YOLO = YoloSettings(kind="yolov2", backbone="mobilenetv4_small", width=16, anchors=((20, 10), (30, 40)))
MEMBERS = Member(network=ROTATED, answers=(1,)), Member(network=YOLO, answers=(-1, 0))
MIXED = MixedSettings(kind="mixed", members=MEMBERS, nms_iou=0.3)


@pytest.mark.parametrize("settings", [ROTATED, REGRESSING, YOLO], ids=["csl", "regression", "yolov2"])
def test_its_tensors_are_the_candidates_of_prediction(settings):
    network = new_network(settings, 2)
    tensors, candidates = network(IMAGES), network.candidates(IMAGES, 0.0)
    np.testing.assert_allclose(np.reshape(tensors["boxes"], (-1, 5))[:, :4], candidates.boxes[:, :4], atol=1e-3)
    np.testing.assert_allclose(np.max(tensors["scores"], -1).ravel(), candidates.scores, atol=1e-6)


@pytest.mark.parametrize("settings", [MIXED, ScanSettings(kind="scan", maps=(4, 4, 4))], ids=["mixed", "scan"])
def test_every_family_has_a_summary_and_is_saved(settings, tmp_path, capsys):
    network = new_network(settings, 2)
    network.summary()
    assert "?" not in capsys.readouterr().out
    network.save(tmp_path / "m.keras")
    loaded = keras.models.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(IMAGES)["scores"], network(IMAGES)["scores"])


def test_a_shipped_network_loads_in_another_process(tmp_path):
    detector = tfrsdet.load("aerial")
    assert isinstance(detector.network, keras.Model)
    write_keras(detector.model, tmp_path / "m.keras")
    np.save(tmp_path / "images.npy", IMAGES)
    program = (
        f"import os, keras, numpy, tfrsdet; os.chdir({str(tmp_path)!r}); network = keras.models.load_model('m.keras');"
        "numpy.savez('out.npz', names=network.class_names, **network.predict(numpy.load('images.npy')))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    loaded = np.load(tmp_path / "out.npz")
    assert tuple(loaded["names"]) == detector.classes
    np.testing.assert_allclose(loaded["scores"], detector.network(IMAGES)["scores"], atol=1e-5)


def test_built_in_a_graph_it_is_the_same_network(monkeypatch):
    outputs = []
    for asked in ("0", "1"):
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", asked)
        keras.utils.set_random_seed(0)
        outputs.append(new_network(MIXED, 2)(IMAGES))
    for name, expected in outputs[0].items():
        np.testing.assert_array_equal(outputs[1][name], expected)
