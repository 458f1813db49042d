import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from data_tools.synthetic import write_scenes
from tfrsdet.config.settings import TrainSettings
from tfrsdet.model_file import read_arrays
from tfrsdet.training.replicas import per_replica


@pytest.mark.parametrize(
    ("given", "devices", "expected"), [((2, 4), 2, (2, 4)), ((16, 1), 4, (4, 4)), ((4, 2), 4, (2, 4))]
)
def test_batches_are_split_only_if_they_must_be(given, devices, expected):
    settings = per_replica(TrainSettings(batch=given[0], accumulate=given[1]), devices)
    assert (settings.batch, settings.accumulate) == expected


@pytest.mark.slow
def test_two_devices_in_float16_update_and_skip_as_one():
    words = [sys.executable, "-m", "tests.training.two_devices"]
    outcome = subprocess.run(words, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert outcome.stdout == "the same update\n", outcome.stderr


def test_two_processes_train_as_one(tmp_path, command):
    write_scenes(tmp_path / "scenes", {"train": range(5)}, 96, 96)
    assert command("convert", tmp_path / "scenes", "--exp", "demo", "--out", tmp_path / "records").status == 0
    settings = ["network.width=16", "train.batch=2", "train.accumulate=2", "train.precision=float32", "augment.crop=96"]
    words = [
        "train",
        "demo",
        "--data",
        tmp_path / "records",
        "--steps",
        "1",
        "--set",
        "train.optimizer=adamw",
        *settings,
    ]
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    with ExitStack() as stack:
        workers = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            line = [sys.executable, "-m", "tfrsdet", *words, "--out", tmp_path / "two"]
            workers.append(stack.enter_context(subprocess.Popen(line, env={**os.environ, "TF_CONFIG": config})))
            stack.callback(workers[-1].kill)
        subprocess.run([sys.executable, "-m", "tfrsdet", *words, "--out", tmp_path / "one"], check=True)
        assert [worker.wait(300) for worker in workers] == [0, 0]
    one, two = (read_arrays(tmp_path / run / "checkpoint.safetensors")[0] for run in ("one", "two"))
    # After one step, Adam's first moments are the clipped gradients, scaled.
    for name in (name for name in one if "momentum" in name):
        np.testing.assert_allclose(two[name], one[name], atol=3e-5, err_msg=name)
    assert max(np.abs(value).max() for name, value in one.items() if "momentum" in name) > 1e-3
    assert any(value.any() for name, value in two.items() if name.endswith("/mean"))
