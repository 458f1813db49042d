import gc
import itertools
import shutil
import subprocess
import sys
import time
from unittest.mock import Mock

import filelock
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from data_tools.formats.sources import read_sources
from data_tools.parallel import Workers
from data_tools.raster.input_spec import InputSpec
from data_tools.records.conversion import convert
from data_tools.records.samples import read_manifest
from data_tools.synthetic import write_scenes
from tests.support import OUT_OF_MEMORY, tiny_experiment
from tfrsdet.model_file import load_model, read_arrays
from tfrsdet.models.targets import Losses
from tfrsdet.training import loop, validation
from tfrsdet.training.data import TrainingData
from tfrsdet.training.pipeline import batches

SETTINGS = ["network.width=16", "train.batch=2", "augment.crop=64", "train.optimizer=adamw", "train.checkpoint_every=4"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_scenes(folder, {"train": range(5), "val": range(5, 7)}, 96, 96)
    convert(read_sources([folder]), folder / "records", InputSpec(mode="tile", size=96, overlap=0), [1], Workers())
    return folder / "records"


def words(data, out, *settings, steps=40):
    return ["train", "demo", "--data", data, "--out", out, "--steps", str(steps), "--set", *SETTINGS, *settings]


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    subprocess.run([sys.executable, "-m", "tfrsdet", *words(data, out, "train.validate_every=40")], check=True)
    return out


def test_a_batch_depends_only_on_its_step(data, monkeypatch):
    monkeypatch.setattr("tfrsdet.training.pipeline.CROPS_PLANNED_AT_ONCE", 8)
    experiment = tiny_experiment("train.splits=[train, val]", "augment.mosaic=0.5", "augment.weather=0.5")
    arguments = TrainingData(data, read_manifest(data), experiment), experiment
    whole = list(itertools.islice(batches(*arguments), 9))
    for (images, truth), later in zip(whole[5:], batches(*arguments, 5), strict=False):
        np.testing.assert_array_equal(images, later[0])
        np.testing.assert_array_equal(truth.targets.boxes, later[1].targets.boxes)
    assert len({images.numpy().tobytes() for images, _ in whole}) == 9


def test_a_killed_run_resumes_as_if_unbroken(data, unbroken, tmp_path):
    checkpoint = tmp_path / "checkpoint.safetensors"
    program = [sys.executable, "-m", "tfrsdet", *words(data, tmp_path)]
    with subprocess.Popen(program) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 0 < read_arrays(checkpoint)[0]["steps_done"] < 40
    subprocess.run(program, check=True)
    resumed, expected = read_arrays(checkpoint)[0], read_arrays(unbroken / checkpoint.name)[0]
    assert resumed.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(resumed[name], expected[name], rtol=1e-5, atol=1e-7, err_msg=name)


def test_tensorboard_has_losses_and_validation(unbroken):
    tags = EventAccumulator(str(unbroken / "logs")).Reload().Tags()["tensors"]
    assert {"loss/total", "loss/angles", "rate", "val/map_voc07"} <= set(tags)


def test_other_settings_or_a_second_process_are_refused(data, unbroken, command):
    assert "differs in train.rate" in command(*words(data, unbroken, "train.rate=0.1")).err
    assert "differs in the training records" in command(*words(data, unbroken, "train.splits=[val]")).err
    assert "has no split 'test'" in command(*words(data, unbroken, "train.splits=[test]")).err
    with filelock.FileLock(unbroken / ".tfrsdet" / "lock"):
        assert "another process is training" in command(*words(data, unbroken)).err


def test_a_non_finite_loss_stops_and_keeps_the_checkpoint(data, unbroken, tmp_path, command, monkeypatch):
    run = shutil.copytree(unbroken, tmp_path / "run")
    monkeypatch.setattr("tfrsdet.training.step.Trainer._step", lambda *_: (np.nan, 0.0, 0.0))
    outcome = command(*words(data, run, steps=48))
    assert (outcome.status, "not finite at step 41" in outcome.err) == (1, True)
    assert (run / "checkpoint.safetensors").read_bytes() == (unbroken / "checkpoint.safetensors").read_bytes()


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_running_out_of_memory_names_the_setting(data, tmp_path, command, monkeypatch, error):
    monkeypatch.setattr("tfrsdet.training.loop._Run", Mock(side_effect=error))
    assert "out of memory: lower train.batch" in command(*words(data, tmp_path)).err


def test_running_out_of_memory_in_validation_says_how_to_go_on(data, unbroken, tmp_path, command, monkeypatch):
    monkeypatch.setattr(
        "tfrsdet.inference.runtimes.tensorflow_runtime._traced", lambda *_: Mock(side_effect=OUT_OF_MEMORY[1])
    )
    run = shutil.copytree(unbroken, tmp_path / "run")
    assert "resume with --set train.validate_every=0" in command(*words(data, run, "train.validate_every=40")).err


def test_neither_a_validation_nor_a_finished_run_leaves_variables_alive(data, tmp_path, command, monkeypatch):
    def alive():
        return sum(issubclass(type(each), tf.Variable) for each in gc.get_objects())

    def counting(*arguments):
        counts.append(alive())
        return validate(*arguments)

    counts, validate = [], validation.validate
    monkeypatch.setattr(validation, "validate", counting)
    gc.collect()
    before = alive()
    gc.disable()  # As it nearly is in the command's process.
    try:
        assert command(*words(data, tmp_path, "train.validate_every=1", steps=2)).status == 0
        after = alive()
    finally:
        gc.enable()
    assert counts[0] == counts[1] > before + 300
    assert after <= before + 10


def test_losses_are_read_only_now_and_then(data, unbroken, tmp_path, command, monkeypatch):
    class Loss:
        def __array__(self, *_, **__):
            read_at.add(len(taken))
            return np.array(np.nan if self is taken[min(29, len(taken) - 1)] and len(taken) > 29 else 1.0)

        def __float__(self):
            return float(self.__array__())

    def step(*_):
        taken.append(Loss())
        return Losses(taken[-1], 0.0)

    taken, read_at = [], set()
    monkeypatch.setattr("tfrsdet.training.step.Trainer.step", step)
    monkeypatch.setattr("tfrsdet.training.loop.batches", lambda *_: itertools.repeat(()))
    monkeypatch.setattr("tensorflow.summary.scalar", lambda *_: None)
    run = shutil.copytree(unbroken, tmp_path / "run")
    assert "not finite at step 70" in command(*words(data, run, "train.checkpoint_every=200", steps=100)).err
    assert read_at == {1, 20, 40}


def test_fine_tuning_takes_the_models_network_onto_new_classes(data, tmp_path, command):
    settings = ["--set", "train.batch=1", "train.accumulate=1", "train.validate_every=0"]
    assert (
        command("train", "dota", "--data", data, "--out", tmp_path, "--from", "ships", "--steps", 1, *settings).status
        == 0
    )
    tuned, start = load_model(tmp_path), load_model("ships")
    assert (tuned.info.classes, tuned.info.framing.mode) == (("plane", "ship", "vehicle"), "tile")
    assert tuned.info.network == start.info.network
    kernel = "detector/class_output/kernel"
    np.testing.assert_allclose(tuned.weights[kernel][..., 1:2], start.weights[kernel], atol=2e-3)


def test_the_time_left_leaves_out_the_first_step(monkeypatch):
    now, told = 0, Mock()
    monkeypatch.setattr(loop, "time", Mock(monotonic=lambda: now))
    monkeypatch.setattr(loop, "logger", told)
    for step in loop._timed_steps(1, 64, lambda: 0.0):
        now += 100 if step == 1 else 2
    told.info.assert_called_once_with("A step takes 2 s, so about 0:02:00 is left, apart from validation")
