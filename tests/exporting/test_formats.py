"""How the output's name chooses a format, and what is refused before any work."""

import sys

import keras
import pytest

import tfrsdet
from data_tools.raster.input_spec import InputSpec
from tests.support import NO_WEIGHTS, write
from tfrsdet.config.settings import ScanSettings
from tfrsdet.model_file import Model, ModelInfo


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m.h5", "unknown suffix .h5; use one of .onnx, .tflite, .keras, .safetensors, or none for a SavedModel"),
        ("m.onxx", "unknown suffix .onxx"),
        ("m.onnx --size 640", "--size is only for .tflite"),
        *((f"mine{suffix}", "exists already") for suffix in (".onnx", ".TFLITE", ".keras")),
    ],
)
def test_a_wrong_output_is_refused_and_nothing_is_written(tmp_path, monkeypatch, command, words, message):
    monkeypatch.chdir(tmp_path)
    mine = {write(tmp_path / f"mine{suffix}", "mine") for suffix in (".onnx", ".TFLITE", ".keras")}
    outcome = command("export", "ships", "--out", *words.split())
    assert (outcome.status, message in outcome.err) == (1, True)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(mine, "mine")


@pytest.mark.parametrize("size", ["wide", "640x480x3", "0", "640x99999"])
def test_a_wrong_size_is_refused(tmp_path, command, capfd, size):
    with pytest.raises(SystemExit):
        command("export", "ships", "--out", tmp_path / "m.tflite", "--size", size)
    assert "--size: must be" in capfd.readouterr().err


def test_a_version_number_or_a_folder_that_is_there_gets_a_savedmodel(tmp_path, monkeypatch):
    monkeypatch.setattr("tfrsdet.exporting.saved_model._save", lambda _, new: write(new / "saved_model.pb", "graph"))
    (tmp_path / "ships.old").mkdir()
    for name in ("ships-1.0", "ships.old"):
        assert (tfrsdet.export("ships", out=tmp_path / name) / "saved_model.pb").is_file()


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_a_scanning_model_is_told_what_it_can_be(tmp_path, suffix):
    framing = InputSpec(mode="tile", size=66, overlap=46)
    Model(ModelInfo(classes=("a",), network=ScanSettings(kind="scan"), framing=framing), NO_WEIGHTS).save(
        tmp_path / "m"
    )
    with pytest.raises(tfrsdet.InputError, match=r"a scanning model cannot be written as .* for a SavedModel"):
        tfrsdet.export(tmp_path / "m", out=tmp_path / f"m{suffix}")


def test_without_the_converter_its_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(tfrsdet.InputError, match="export extra"):
        tfrsdet.export("ships", out=tmp_path / "m.onnx")


def test_a_keras_file_has_its_class_names(tmp_path):
    assert keras.models.load_model(tfrsdet.export("ships", out=tmp_path / "m.keras")).class_names == ("ship",)
