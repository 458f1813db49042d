"""A command that dies, or fills the disk, at any file that it writes. ``benchmarks.interruptions`` does it for real."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import filelock
import pytest

from data_tools.records.samples import read_manifest
from data_tools.synthetic import write_scenes
from tests.support import write


class Killed(BaseException):
    pass


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {
        str(name): file.read_bytes() for file in files if ".tfrsdet" not in (name := file.relative_to(folder)).parts
    }


def failing_at(monkeypatch, count, full):
    """From the ``count``-th rename on, the disk is full, or else the process is dead and cleans nothing up."""
    calls = itertools.count()

    def guarded(function):
        def call(source, target):
            if next(calls) < count:
                return function(source, target)
            if full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(source))
            monkeypatch.setattr("data_tools.files.writing._remove", lambda path: None)
            raise Killed

        return call

    for name in ("replace", "rename"):
        monkeypatch.setattr(Path, name, guarded(getattr(Path, name)))


@pytest.mark.parametrize("full", [False, True], ids=["killed", "full"])
@pytest.mark.parametrize("name", ["convert", "predict", "export"])
def test_earlier_output_survives_and_a_rerun_finishes(tmp_path, command, monkeypatch, name, full):
    write_scenes(tmp_path / "in", {"train": range(2)}, 160, 160)
    # What TensorFlow writes goes to a hidden folder, and is slow; it is the moves after it that are under test.
    monkeypatch.setattr(
        "tfrsdet.exporting.saved_model._save", lambda *given: write(given[-1] / "saved_model.pb", "graph")
    )
    first, second = {
        "convert": ([tmp_path / "in", "--workers", 1, "--tile", size] for size in (128, 96)),
        "predict": ([tmp_path / "in", "--format", "json,dota", "--min-score", score] for score in (0.02, 0.01)),
        "export": ([model] for model in ("ships", "aerial")),
    }[name]
    for folder, words in (("earlier", first), ("expected", second)):
        assert command(name, *words, "--out", tmp_path / folder / "out").status == 0
    earlier, expected = contents(tmp_path / "earlier"), contents(tmp_path / "expected")
    for count in itertools.count():
        out = shutil.copytree(tmp_path / "earlier", tmp_path / str(count)) / "out"
        with monkeypatch.context() as patch, suppress(Killed):
            failing_at(patch, count, full)
            outcome = command(name, *second, "--out", out)
            if outcome.status == 0:
                break
            assert "No space left on device" in outcome.err
            assert "partial" not in outcome.err
        left = {file.replace(".replaced-by-tfrsdet", ""): content for file, content in contents(out.parent).items()}
        for file in earlier.keys() & expected.keys():
            assert left[file] in (earlier[file], expected[file])
        if name == "convert":
            assert all((out / shard.file).is_file() for shard in read_manifest(out).shards)
        assert command(name, *second, "--out", out).status == 0
        assert contents(out.parent) == expected
    assert count >= 4


def test_two_conversions_into_one_folder_are_refused(tmp_path, command):
    write_scenes(tmp_path / "in", {"train": range(1)}, 96, 96)
    with filelock.FileLock(tmp_path / "out" / ".tfrsdet" / "lock"):
        assert "another process is converting" in command("convert", tmp_path / "in", "--out", tmp_path / "out").err


INTERRUPTED_IMPORT = """
import os, signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == module:
            try:
                os.kill(os.getpid(), signal.SIGINT)
                sum(range(1000))
            except KeyboardInterrupt:
                raise ImportError("as an extension module reports it")

signal.signal(signal.SIGINT, signal.default_int_handler)
module = sys.argv.pop(1)
sys.meta_path.insert(0, Interrupting())
from tfrsdet.__main__ import run
sys.exit(run())
"""


@pytest.mark.parametrize("module", ["absl", "tfrsdet.cli.train", "numpy"])
def test_ctrl_c_during_an_import_prints_nothing(tmp_path, module):
    words = [sys.executable, "-c", INTERRUPTED_IMPORT, module, "predict", tmp_path, "--out", tmp_path / "out"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
