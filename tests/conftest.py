import gc
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from data_tools.startup import start_tensorflow
from tfrsdet.cli.main import main

if "PYTEST_XDIST_WORKER" in os.environ:  # The processes have a core each.
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Tests compare numbers more closely than a GPU repeats them, and several processes would share its memory.
os.environ["CUDA_VISIBLE_DEVICES"] = "none"
gc.set_threshold(100_000)  # As in the command's process.
start_tensorflow()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """Public data sets, whose terms keep them out of this repository."""
    folder = Path(os.environ.get("TFRSDET_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; TFRSDET_TEST_DATA names their folder")
    return folder


@pytest.fixture
def command(capfd):
    """Runs the command line in this process."""

    def run(*words):
        capfd.readouterr()
        status = main([str(word) for word in words])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def finder(monkeypatch, tmp_path_factory):
    """Stands in for every network, and finds painted rectangles. Its ``model`` is the file to predict with."""
    from tests.painted import Finder

    runtime = Finder(tmp_path_factory.mktemp("finder"))
    monkeypatch.setattr("tfrsdet.inference.detector.start_runtime", lambda *_: runtime)
    monkeypatch.setattr("tfrsdet.inference.scene_jobs._LATEST", {})
    return runtime


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of one whole run of the demo. Its model serves every test that needs a trained one."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "tfrsdet", "demo", "--out", folder], check=True)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """When tests are shared out, those that need one trained model go to one process, so that it is trained once."""
    for item in items:
        for fixture in {"demo", "unbroken"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(fixture))
