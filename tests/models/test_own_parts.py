"""A researcher's own parts, and the examples of docs/extending.md."""

import functools
import re
from pathlib import Path
from unittest.mock import Mock

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import tfrsdet
from data_tools.synthetic import draw_scene, write_scenes
from tests.support import drawn_batch, tiny_experiment
from tfrsdet.config.experiment_files import load_experiment
from tfrsdet.config.own_parts import as_settings
from tfrsdet.models import new_network
from tfrsdet.training.step import Trainer

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
IMAGES = draw_scene(9, 96, 96)[0][None]


def example(word):
    return next(code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if word in code)


def run(code):
    names = {"__name__": "example"}
    exec(code, names)
    return names


def experiment_with(**parts):
    return load_experiment("demo", {**tiny_experiment().flat(), "train.warmup": 0, **as_settings(parts)})


def small_backbone(strides=(8, 2, 2)):
    features = images = keras.Input((None, None, 3))
    maps = []
    for stride in strides:
        features = keras.layers.BatchNormalization()(keras.layers.Conv2D(8, 3, stride, "same")(features))
        maps.append(features)
    return keras.Model(images, maps)


class Laterals(keras.layers.Layer):
    def __init__(self, width, levels):
        super().__init__()
        self.convolutions = [keras.layers.Conv2D(width, 1) for _ in levels]

    def call(self, stages):
        return [convolution(stage) for convolution, stage in zip(self.convolutions, stages, strict=True)]


@pytest.mark.slow
def test_the_eca_example(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_scenes(Path("my-data"), {"train": range(3), "val": range(3, 4)}, 96, 96)
    quickly = 'steps=2, settings={"train.batch": 2, "train.validate_every": 0}'
    names = run(example("class ECA").replace("steps=500", quickly))
    eca, detector = names["ECA"], names["detector"]
    assert names["scores"].images == 1
    assert list(Path("found").glob("*.json"))
    assert detector.model.weights["detector/attention3/0_kernel"].shape == (3, 1, 1)
    assert not any("selection" in path for path in detector.model.weights)
    session = onnxruntime.InferenceSession("eca.onnx")
    assert session.run(["count"], {"images": IMAGES})[0].shape == (1,)
    plain, converted = (tfrsdet.load("run", name, names["parts"]) for name in ("tensorflow", "openvino-float32"))
    np.testing.assert_allclose(converted.predict(IMAGES[0], 0).scores[:5], plain.predict(IMAGES[0], 0).scores[:5], 1e-3)

    assert 'parts={"attention": ECA}' in command("predict", "my-data/val", "--model", "run", "--out", "other").err
    with pytest.raises(tfrsdet.InputError, match="the attention ECA, not Laterals"):
        tfrsdet.load("run", parts={"attention": Laterals})
    with pytest.raises(tfrsdet.InputError, match="not trained with its own attention"):
        tfrsdet.load("ships", parts={"attention": eca})
    with pytest.raises(tfrsdet.InputError, match=r"differs in network\.attention"):
        tfrsdet.train(data="records", out="run", start="aerial", steps=2, settings={"train.batch": 2})

    detector.network.save("eca.keras")
    loaded = keras.models.load_model("eca.keras", custom_objects={"ECA": eca})
    np.testing.assert_array_equal(loaded(IMAGES)["scores"], detector.network(IMAGES)["scores"])


def test_an_own_backbone_fusion_and_loss_learn_and_keep_their_paths():
    loss = run(example("def with_centre_loss"))["with_centre_loss"]
    experiment = experiment_with(backbone=small_backbone, fusion=Laterals, loss=loss)
    network, other = (new_network(experiment.network, 3) for _ in range(2))
    paths = [weight.path for weight in network.weights]
    assert paths == [weight.path for weight in other.weights]
    assert len(set(paths)) == len(paths)

    images, truth, _ = drawn_batch(2, 96)
    other.set_weights(before := network.get_weights())
    plain = other.objective(other.forward(images[0], training=True), tf.nest.map_structure(lambda each: each[0], truth))
    losses = Trainer(network, experiment.train, xla=False).step(images, truth)
    assert losses.boxes > plain.boxes * 1.01
    np.testing.assert_allclose(losses.classes, plain.classes, rtol=1e-4)
    pairs = zip(network.weights, before, strict=True)
    moved = " ".join(weight.path for weight, old in pairs if not np.array_equal(weight, old))
    assert all(part in moved for part in ("backbone/0_kernel", "moving_mean", "fusion/0_kernel"))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"backbone": functools.partial(small_backbone, (4, 2, 2))}, r"small_backbone: must return maps \[16, 8, 4\]"),
        ({"backbone": keras.layers.Identity}, "must return a list"),
        ({"attention": lambda: keras.layers.Conv2D(3, 1)}, "must keep the shape"),
        ({"attention": keras.layers.Identity()}, "pass its class"),
        ({"attention": dict}, "must make a Keras layer"),
    ],
)
def test_a_part_that_does_not_fit_is_explained(parts, message):
    with pytest.raises(tfrsdet.InputError, match=message):
        new_network(experiment_with(**parts).network, 1)


def test_an_ablation_gives_each_own_part_a_row(tmp_path, monkeypatch):
    def trials(jobs, *_):
        experiments.update({job.out.name: job.experiment() for job in jobs})
        return [Mock() for _ in jobs]

    experiments = {}
    monkeypatch.setattr("tfrsdet.studies.ablation.run_trials", trials)
    write_scenes(tmp_path / "data", {"train": range(1), "val": range(1, 2)}, 96, 96)
    records = tfrsdet.convert(tmp_path / "data", out=tmp_path / "records", exp="demo")
    parts = {"attention": keras.layers.Identity, "backbone": small_backbone, "loss": len}
    rows = tfrsdet.ablate("demo", tmp_path / "data", data=records, out=tmp_path / "out", seeds=1, parts=parts)
    assert list(rows) == list(experiments)
    assert all(each.network.backbone.code is small_backbone for each in experiments.values())

    def differences(first, second):
        return {name for name, value in experiments[first].flat().items() if value != experiments[second].flat()[name]}

    assert differences("own-attention", "retinanet") == {"network.attention"}
    assert differences("own-loss", "proposed-aligned") == {"train.loss"}


def test_the_keras_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(example("network.summary"))["outputs"]["boxes"].shape[2] == 5
    assert np.isfinite(run(example("keras.Sequential"))["model"].train_on_batch(IMAGES, np.array([30.0])))
