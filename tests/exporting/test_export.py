import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import tfrsdet
from data_tools.raster.input_spec import InputSpec
from data_tools.raster.reading import resize
from data_tools.synthetic import draw_scene
from tests.support import write
from tfrsdet.exporting.serving import serve
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import load_model
from tfrsdet.models.building import network_of

PLAIN_TENSORFLOW = """
import sys
sys.modules["tfrsdet"] = sys.modules["data_tools"] = None
import numpy as np, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
assert serve(images=tf.zeros([1, 1, 7, 3], tf.uint8))["boxes"].shape[::2] == (1, 5)
np.savez(sys.argv[3], **serve(images=tf.constant(np.load(sys.argv[2]))))
"""


def assert_same(answer, index, found, tolerance):
    count = answer["count"][index]
    sure = np.asarray(answer["scores"][index][:count]) > 0.3
    overlaps = tfrsdet.iou(np.asarray(answer["boxes"][index][:count])[sure], found.boxes)
    assert sure.sum() >= 3
    assert overlaps.max(1).min() > 1 - tolerance
    twins = found[overlaps.argmax(1)]
    np.testing.assert_allclose(np.asarray(answer["scores"][index][:count])[sure], twins.scores, atol=tolerance)
    np.testing.assert_array_equal(np.asarray(answer["labels"][index][:count])[sure], twins.labels)


def test_plain_tensorflow_gets_the_python_apis_boxes(demo, tmp_path):
    images = np.stack(
        [draw_scene(7000, 250, 210)[0], np.full((210, 250, 3), 70, np.uint8), draw_scene(7001, 250, 210)[0]]
    )
    np.save(tmp_path / "in.npy", images)
    paths = demo / "savedmodel", tmp_path / "in.npy", tmp_path / "out.npz"
    subprocess.run([sys.executable, "-c", PLAIN_TENSORFLOW, *paths], check=True)
    answer, detector = np.load(paths[2]), tfrsdet.load(demo / "run", "tensorflow")
    assert sorted(answer) == ["boxes", "count", "labels", "scores"]
    assert answer["scores"][1].max() < 0.3
    for index in (0, 2):
        found = detector.predict(images[index], 0.01)
        assert answer["count"][index] == len(found)
        assert_same(answer, index, found, 1e-3)


@pytest.mark.parametrize("size", [(333, 260), (200, 156)])
def test_a_model_of_resized_images_resizes_in_the_graph(demo, size):
    model = load_model(demo / "run")
    framing = InputSpec(mode="resize", size=256, overlap=0)
    model = replace(model, info=model.info.model_copy(update={"framing": framing}))
    image = resize(draw_scene(7002, 256, 200)[0], size)
    answer = serve(network_of(model), model.info, tf.constant(image[None]))
    assert_same(answer, 0, Detector(model, "tensorflow").predict(image, 0.01), 0.03)


@pytest.mark.parametrize("scale", [0.5, 1.6])
def test_the_models_scale_is_applied_in_the_graph(demo, scale):
    model = load_model(demo / "run")
    model = replace(model, info=model.info.model_copy(update={"scale": scale}))
    image = resize(draw_scene(7002, 256, 200)[0], (round(256 / scale), round(200 / scale)))
    answer = serve(network_of(model), model.info, tf.constant(image[None]))
    assert_same(answer, 0, Detector(model, "tensorflow").predict(image, 0.01), 0.05)


def test_weights_are_stored_once_and_read_back_with_no_python_op(demo):
    exported, model = demo / "savedmodel", load_model(demo / "run")
    assert load_model(exported).digest() == model.digest()
    stored = sum(file.stat().st_size for file in (exported / "variables").iterdir())
    assert stored < 1.05 * sum(weight.nbytes for weight in model.weights.values())
    assert b"PyFunc" not in (exported / "saved_model.pb").read_bytes()
    assert (exported / "assets.extra" / "classes.txt").read_text() == "plane\nship\nvehicle\n"


def test_export_replaces_only_its_own_output(demo, tmp_path, command):
    write(tmp_path / "notes.txt", "mine")
    assert "not an earlier export" in command("export", demo / "run", "--out", tmp_path).err
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
