"""Records, a run and its model as each release wrote them. To keep the archives small, larger arrays were zeroed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from data_tools import records
from data_tools.samples import RECORDS_VERSION, read_manifest
from tests.support import write, write_picture
from tfrsdet.models.building import network_of
from tfrsdet.models.stored import MODEL_VERSION, load_model, read_arrays
from tfrsdet.training.runs import RUN_VERSION, RunFolder


def unpacked(version, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"format{version}.zip"), folder)
    return folder


@pytest.mark.parametrize("version", range(1, MODEL_VERSION + 1))
def test_each_opens_whole(tmp_path, version):
    run = unpacked(version, tmp_path) / "run"
    model, (arrays, header) = load_model(run), read_arrays(run / "model.safetensors")
    assert json.loads(header)["version"] == RunFolder(run).earlier().version == version <= RUN_VERSION
    assert (model.info.classes, model.info.network.width, model.info.min_score) == (("vehicle",), 16, 0.3)
    np.testing.assert_equal({weight.path: weight.numpy() for weight in network_of(model).weights}, dict(arrays))
    manifest = read_manifest(tmp_path / "records")
    samples = list(records.read_shards(tmp_path / "records" / shard.file for shard in manifest.shards))
    assert (manifest.version, len(samples)) == (RECORDS_VERSION, 2)
    assert sum(len(sample.boxes) for sample in samples) == sum(shard.objects for shard in manifest.shards) > 0


@pytest.mark.parametrize("version", range(1, RUN_VERSION + 1))
def test_each_run_resumes_on_its_records(tmp_path, command, version):
    stored = unpacked(version, tmp_path)
    words = ["train", "demo", "--data", stored / "records", "--out", stored / "run", "--from", "ships", "--steps", 2]
    outcome = command(*words, "--set", "network.width=16", "train.batch=2", "augment.crop=64")
    assert (outcome.status, "steps 2 to 2" in outcome.err, "from 2 samples" in outcome.err) == (0, True, True)
    assert read_arrays(stored / "run" / "checkpoint.safetensors")[0]["optimizer/muon/iteration"] == 2


def test_a_folder_of_results_with_a_ledger_of_format_1_is_still_ours(tmp_path, command):
    image = write_picture(tmp_path / "a.png")
    ledger = {"version": 1, "files": ["a.json"], "scenes": {"a": str(image)}}
    write(tmp_path / "out" / ".tfrsdet" / "ledger.json", json.dumps(ledger))
    result = write(tmp_path / "out" / "a.json", "an earlier result")
    assert command("predict", image, "--format", "json", "--out", tmp_path / "out").status == 0
    assert json.loads(result.read_text())["width"] == 100
