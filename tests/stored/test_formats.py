"""What release 0.3.0 stored.

``format3.zip`` has records, a run and its model, whose larger arrays were zeroed to keep it small. ``results2.zip`` has
ten labelled images, half of them blank; their records, with two held out; and that model's results for s1 and s3.
``aerial-run3.zip`` has a run of that release's ``aerial``, with the paper's objective, on the first records.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from data_tools.formats.sources import read_sources
from data_tools.records import reader as records
from data_tools.records.held_out import held_out_part
from data_tools.records.samples import read_manifest
from tests.support import detections, write
from tfrsdet.inference.detector import Detector
from tfrsdet.model_file import load_model, read_arrays, write_arrays
from tfrsdet.models.building import network_of
from tfrsdet.training.runs import RUN_VERSION, RunFolder

IMAGES_TIME = 1_700_000_000


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format3.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def sample(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("results2.zip"), tmp_path / "sample")
    for image in (tmp_path / "sample" / "images").glob("*.jpg"):
        os.utime(image, (IMAGES_TIME, IMAGES_TIME))
    return tmp_path / "sample"


def test_records_and_a_model_open_whole(stored):
    run = stored / "run"
    model, (arrays, header) = load_model(run), read_arrays(run / "model.safetensors")
    assert json.loads(header)["version"] == RunFolder(run).earlier().version == 3
    assert (model.info.classes, model.info.network.width, model.info.min_score) == (("vehicle",), 16, 0.3)
    np.testing.assert_equal({weight.path: weight.numpy() for weight in network_of(model).weights}, dict(arrays))
    manifest = read_manifest(stored / "records")
    samples = list(records.read_shards(stored / "records" / shard.file for shard in manifest.shards))
    assert (manifest.version, len(samples)) == (1, 2)
    assert sum(len(sample.boxes) for sample in samples) == sum(shard.objects for shard in manifest.shards) > 0


def test_a_run_resumes_on_its_records(stored, command):
    words = ["train", "demo", "--data", stored / "records", "--out", stored / "run", "--from", "ships", "--steps", 2]
    outcome = command(*words, "--set", "network.width=16", "train.batch=2", "augment.crop=64")
    assert (outcome.status, "steps 2 to 2" in outcome.err, "from 2 samples" in outcome.err) == (0, True, True)
    assert read_arrays(stored / "run" / "checkpoint.safetensors")[0]["optimizer/muon/iteration"] == 2


def test_a_run_keeps_its_settings_though_its_experiment_has_changed(stored, command):
    shutil.unpack_archive(Path(__file__).with_name("aerial-run3.zip"), stored)
    run = RunFolder(stored / "aerial-run")
    before = json.loads((run.path / "run.json").read_text())["experiment"]
    settings = ["train.batch=2", "augment.crop=64", "network.width=16", "network.objective=paper"]
    words = ["--data", stored / "records", "--out", run.path, "--from", "aerial", "--steps", 1, "--set", *settings]
    for _ in range(2):  # The first time rewrites run.json.
        outcome = command("train", "aerial", *words, "train.optimizer=adamw")
        assert (outcome.status, "already at step 1" in outcome.err) == (0, True)
        assert "keeps its own data.size" in outcome.err
    after = json.loads((run.path / "run.json").read_text())["experiment"]
    assert {group: {key: after[group][key] for key in values} for group, values in before.items()} == before
    assert (run.earlier().version, after["network"]["csl_weight"], after["predict"]["tile"]) == (RUN_VERSION, 1, None)
    assert "differs in train.rate, so" in command("train", "aerial", *words, "train.rate=0.1").err
    assert "cannot be resumed" in command("train", "yolov2", *words[:-2]).err


def test_shards_are_checked_and_keep_their_names_for_runs_when_converted_again(sample, command):
    folder = sample / "records"
    train, val = read_manifest(folder).shards
    assert (train.is_whole(folder), val.is_whole(folder)) == (True, True)
    for content in ((folder / val.file).read_bytes()[:-1], b""):
        write(folder / val.file, content)
        assert not val.is_whole(folder)
    for _ in range(2):
        assert command("convert", sample / "images", "--tile", 128, "--seed", 1, "--out", folder).status == 0
        shards = read_manifest(folder).shards
        assert [shard.former_file for shard in shards] == [train.file, val.file]
        assert sorted(file.name for file in folder.glob("*.tfrecord")) == [shard.file for shard in shards]


def test_what_was_held_out_is_found_as_far_as_it_can_be_told_from_the_rest(stored, sample):
    manifest = read_manifest(sample / "records")
    val = {
        record.scene.numpy().decode() for record in records.read_shards([sample / "records" / manifest.shards[1].file])
    }
    not_blank = val & {"s1", "s3", "s5", "s7", "s9"}
    arrays, header = read_arrays(stored / "run" / "model.safetensors")
    held_out = json.loads((sample / "records" / "records.json").read_text())["held_out"]
    values = json.loads(header) | {"held_out": held_out, "trained_on": manifest.shards[0].likenesses}
    write_arrays(stored / "run" / "model.safetensors", arrays, json.dumps(values))
    for training in (manifest, load_model(stored / "run").info):
        part = held_out_part(read_sources([sample / "images"]), training.our_split, training.framing.colouring)
        assert {scene.name for scene in part.scenes} == not_blank


def test_a_folder_of_results_goes_on_with_its_model_and_no_other(stored, sample, command, monkeypatch):
    searched, found = [], detections([(30, 30, 30, 10, 20)], [0.9], classes=("vehicle",))
    monkeypatch.setattr(Detector, "search", lambda _, raster, *a, **k: searched.append(Path(raster.name).stem) or found)

    def predict(model, *names):
        options = "--runtime", "tensorflow", "--min-score", 0.001, "--format", "json,yolo,dota"
        images = (sample / "images" / f"{name}.jpg" for name in names)
        return command("predict", *images, "--model", model, *options, "--out", sample / "found")

    rows = (sample / "found" / "Task1_vehicle.txt").read_text().splitlines()
    corrected = write(sample / "found" / "s1.txt", "")
    assert "holds results of another model" in predict("ships", "s5").err
    assert predict(stored / "run", "s1", "s3", "s5").status == 0
    assert (searched, corrected.read_text()) == (["s5"], "")
    *earlier, new = (sample / "found" / "Task1_vehicle.txt").read_text().splitlines()
    assert (earlier, new.split()[0]) == (rows, "s5")
