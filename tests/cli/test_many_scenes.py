"""Local processes and a real Dask cluster on loopback give the results of one process."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

import distributed
import pytest

from data_tools.synthetic import write_scenes


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": range(14)}, 700, 700)
    return folder


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and the processes of its two workers."""
    with ExitStack() as stack:

        def start(*words):
            program = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
            process = stack.enter_context(subprocess.Popen([*program, "--dashboard-address", "127.0.0.1:0"], **quiet))
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=240)
        yield address, workers


@pytest.mark.parametrize("name", ["convert", "predict"])
def test_a_worker_killed_midway_loses_nothing(name, scenes, cluster, demo, tmp_path, command):
    address, workers = cluster
    options = {"convert": ["--tile", "128"], "predict": ["--model", demo / "run", "--format", "json,dota"]}[name]
    assert command(name, scenes, *options, "--workers", 1, "--out", tmp_path / "alone").status == 0

    out = tmp_path / "cluster"
    program = [sys.executable, "-m", "tfrsdet", name, scenes, *options, "--scheduler", address, "--out", out]
    with subprocess.Popen(program) as process:

        def finished():
            return len(list(out.glob(".tfrsdet/" + ("staging/*.summary" if name == "convert" else "scenes/*.json"))))

        wait_for(lambda: finished() >= 2 or process.poll() is not None)
        workers[0].kill()
        assert 2 <= finished() < 14
    assert process.returncode == 0
    assert contents(out) == contents(tmp_path / "alone")


def test_local_processes_predict_the_same(scenes, demo, tmp_path, command):
    images = sorted(scenes.glob("*/images/*"))[:3]
    for count in "12":
        command("predict", *images, "--model", demo / "run", "--workers", count, "--out", tmp_path / count)
    assert len(contents(tmp_path / "1")) == 6
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
