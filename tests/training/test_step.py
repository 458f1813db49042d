import numpy as np
import pytest
import tensorflow as tf

from data_tools.raster.input_spec import InputSpec
from data_tools.synthetic import CLASSES, draw_scene
from tests.support import drawn_batch, tiny_experiment, truth_of
from tfrsdet.config.experiment_files import load_experiment, parse_overrides
from tfrsdet.config.settings import TrainSettings
from tfrsdet.devices import Gpu
from tfrsdet.evaluation.results import Results
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import Model, ModelInfo
from tfrsdet.models.building import new_network
from tfrsdet.training import hardware
from tfrsdet.training.defaults import suited_steps
from tfrsdet.training.optimizer import Optimizer, in_vector_order, learning_rate, to_vector
from tfrsdet.training.step import INITIAL_LOSS_SCALE, Trainer


def tiny_trainer(*overrides, precision="float32", xla=False):
    experiment = tiny_experiment("train.optimizer=adamw", "train.warmup=0", *overrides)
    tf.keras.utils.set_random_seed(0)
    tf.random.set_seed(None)
    return Trainer(new_network(experiment.network, len(CLASSES), precision), experiment.train, xla)


def test_the_schedule():
    settings = TrainSettings(steps=1100, warmup=100, rate=1.0)
    rates = [float(learning_rate(step, settings)) for step in (0, 100, 600, 1100)]
    np.testing.assert_allclose(rates, [1 / 101, 1, 0.505, 0.01], rtol=1e-4)
    assert float(learning_rate(1100, settings.model_copy(update={"final_rate": 1.0}))) == 1


def test_steps_follow_the_objects():
    settings = TrainSettings(batch=8, accumulate=2)
    # 1,000 objects to the power 2/3 is 100, times 600 or 200 crops, in steps of 16.
    assert [suited_steps(1000, settings, fine_tuning) for fine_tuning in (False, True)] == [3750, 1250]
    assert [suited_steps(objects, settings, False) for objects in (1, 250_000)] == [200, 60_000]


@pytest.mark.parametrize(
    ("capability", "expected"), [((6, 1), "mixed_float16"), ((7, 5), "mixed_float16"), ((8, 6), "mixed_bfloat16")]
)
def test_a_gpu_gets_mixed_precision_and_xla(monkeypatch, capability, expected):
    monkeypatch.setattr(hardware, "start_gpu", lambda: Gpu("card", capability))
    assert hardware.choose_hardware(TrainSettings())[1:] == (expected, True)
    assert hardware.choose_hardware(TrainSettings(precision="float32", xla=False))[1:] == ("float32", False)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_the_optimizer_is_keras_own_weight_by_weight(name):
    if name == "muon" and not hasattr(tf.keras.optimizers.Muon, "lr_adjust"):
        pytest.skip("this Keras's Muon does not yet scale its update as AdamW's")
    random = np.random.default_rng(0)
    # A wide matrix and two tall ones; then a depthwise kernel and a bias, which Muon leaves to AdamW.
    shapes = [(1, 1, 16, 40), (3, 3, 16, 24), (3, 3, 16, 24), (3, 3, 16, 1), (24,)]
    flat_shapes = [(16, 40), (144, 24), (144, 24), *shapes[3:]]
    ours = [tf.keras.Variable(random.normal(size=shape).astype(np.float32)) for shape in shapes]
    assert [id(weight) for weight in in_vector_order(ours)] == [id(weight) for weight in ours]
    theirs = [tf.keras.Variable(each.numpy().reshape(shape)) for each, shape in zip(ours, flat_shapes, strict=True)]
    optimizer, values = Optimizer(TrainSettings(optimizer=name, weight_decay=0.5), ours), to_vector(ours)
    oracle = tf.keras.optimizers.AdamW(0.1, weight_decay=0.5)
    if name == "muon":
        oracle = tf.keras.optimizers.Muon(0.1, weight_decay=0.5, adam_weight_decay=0.5)
    oracle.exclude_from_weight_decay(theirs[-1:])
    for _ in range(3):
        gradients = [tf.constant(random.normal(size=shape), tf.float32) for shape in flat_shapes]
        values = optimizer.updated(values, to_vector(gradients), 0.1)
        oracle.apply(gradients, theirs)
    np.testing.assert_allclose(values, to_vector(theirs), atol=1e-5)


def test_xla_and_accumulation_give_the_plain_update():
    images, targets, _ = drawn_batch(2, 96)
    plain, compiled = tiny_trainer(), tiny_trainer(xla=True)
    twice = tf.nest.map_structure(lambda tensor: tf.concat([tensor, tensor], 0), (images, targets))
    np.testing.assert_allclose(compiled.step(*twice), plain.step(images, targets), rtol=1e-3)
    # After one step, Adam's first moments are the clipped gradients, scaled.
    ours, theirs = (trainer.optimizer.momentum.numpy() for trainer in (compiled, plain))
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)


def test_float16_takes_a_huge_box_and_an_empty_batch_and_skips_an_overflow():
    trainer = tiny_trainer(precision="mixed_float16", xla=True)
    images = tf.constant(draw_scene(0, 64, 64)[0])[None, None]
    truths = truth_of([32, 32, 300, 300, 10], [0], labelled=[True] * 3), truth_of([], [], labelled=[True] * 3)
    huge, empty = tf.nest.map_structure(lambda field: field[None], truths)
    trainer.loss_scale.assign(1.0)
    for count, targets in enumerate((huge, empty), 1):
        assert np.isfinite(trainer.step(images, targets)).all()
        assert int(trainer.optimizer.iterations) == count

    before = [weight.numpy() for weight in trainer.learnt]
    trainer.loss_scale.assign(INITIAL_LOSS_SCALE**4)
    trainer.step(images, huge)
    assert (float(trainer.loss_scale), int(trainer.skipped_in_a_row)) == (INITIAL_LOSS_SCALE**4 / 2, 1)
    assert all(np.array_equal(weight.numpy(), old) for weight, old in zip(trainer.learnt, before, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "steps"), [("dota", 120), ("dota_paper", 120), ("yolov2", 60)])
def test_resnet50_and_darknet19_overfit_a_few_drawn_images(name, steps):
    overrides = [f"train.steps={steps}", "train.warmup=10", "train.rate=3e-4", "train.average=0"]
    overrides += ["network.anchors=[[24, 24], [45, 45], [70, 35], [35, 70]]"] * (name == "yolov2")
    experiment, (images, targets, scenes) = load_experiment(name, parse_overrides(overrides)), drawn_batch(3, 96)
    tf.keras.utils.set_random_seed(0)
    tf.random.set_seed(None)
    network = new_network(experiment.network, len(CLASSES), hardware.choose_hardware(experiment.train).precision)
    trainer = Trainer(network, experiment.train, xla=False)
    for _ in range(experiment.train.steps):
        trainer.step(images, targets)
    settle = tf.function(lambda: network.forward(images[0], training=True).offsets)
    for _ in range(150):  # Batch norm's running statistics lag far behind so short a run.
        settle()
    info = ModelInfo(classes=CLASSES, network=experiment.network, framing=InputSpec(mode="tile", size=96, overlap=0))
    detector = Detector(Model(info, {weight.path: weight.numpy() for weight in network.weights}), "tensorflow")
    found = {index: detector.predict(image, 0.01) for index, image in enumerate(images[0].numpy())}
    results = Results(scenes, found, CLASSES)
    assert (results.made_upright() if info.upright else results).scores().map_voc12 > 0.9
