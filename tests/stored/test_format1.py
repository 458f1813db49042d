"""Records and a run as the first release wrote them. To keep the archive small, its larger arrays were zeroed."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tfrsdet.models.building import network_of
from tfrsdet.models.stored import load_model, read_arrays


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    return tmp_path


def test_its_model_opens_whole(stored):
    model = load_model(stored / "run")
    assert (model.info.classes, model.info.network.width, model.info.min_score) == (("vehicle",), 16, 0.3)
    weights = {weight.path: weight.numpy() for weight in network_of(model).weights}
    np.testing.assert_equal(weights, dict(read_arrays(stored / "run" / "model.safetensors")[0]))


def test_its_run_resumes_on_its_records(stored, command):
    words = ["train", "demo", "--data", stored / "records", "--out", stored / "run", "--from", "ships", "--steps", 2]
    outcome = command(*words, "--set", "network.width=16", "train.batch=2", "augment.crop=64")
    assert (outcome.status, "steps 2 to 2" in outcome.err, "from 2 samples" in outcome.err) == (0, True, True)
    assert read_arrays(stored / "run" / "checkpoint.safetensors")[0]["optimizer/muon/iteration"] == 2
