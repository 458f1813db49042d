import inspect
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import tfrsdet
from data_tools.synthetic import write_scenes
from tests.support import write
from tfrsdet.cli.main import COMMANDS, build_parser

REQUIRED = {
    "inspect": "a",
    "convert": "a --out b",
    "train": "--data a --out b",
    "evaluate": "a --model b",
    "ablate": "a b --data c --out d",
    "export": "a --out b",
    "predict": "a --out b",
    "merge": "a --out b",
    "anchors": "a",
    "features": "a --out b",
    "stress": "a --model b",
    "ensemble": "a b --data c --out d",
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": range(3), "val": range(3, 5)}, 200, 200)
    return folder


def label_rows(folder):
    return [row for file in folder.rglob("labelTxt/*") for row in file.read_text().splitlines() if ":" not in row]


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "demo"])
def test_a_function_has_its_commands_options_and_defaults(name):
    options = vars(build_parser().parse_args([name, *REQUIRED[name].split()]))
    parameters = inspect.signature(getattr(tfrsdet, name)).parameters
    assert options.keys() - {"run", "parser", "json"} <= parameters.keys()
    for key, parameter in parameters.items():
        if parameter.default is not parameter.empty and key in options and (name, key) != ("evaluate", "model"):
            assert (options[key] or None) == (parameter.default or None), key


def test_importing_is_light_and_the_version_is_one(capsys):
    program = "import sys, tfrsdet; assert not {'numpy', 'pydantic', 'rasterio'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", program], check=True)
    with pytest.raises(SystemExit):
        build_parser().parse_args(["--version"])
    assert capsys.readouterr().out == f"tfrsdet {tfrsdet.__version__}\n"
    assert all(hasattr(tfrsdet, name) for name in tfrsdet.__all__)


def test_inspect_and_convert_count_what_the_files_hold(scenes, tmp_path):
    ships = sum("ship" in row for row in label_rows(scenes))
    assert tfrsdet.inspect(str(scenes), rename={"ship": "boat"}, classes="boat").objects == {"boat": ships}
    records = tfrsdet.convert(
        scenes.parent.glob(scenes.name), out=tmp_path / "records", tile=256, settings={"data.classes": ["ship"]}
    )
    assert (records.classes, records.samples) == (("ship",), {"train": 3, "val": 2})
    assert sum(records.objects.values()) == ships


def test_a_script_without_a_main_guard_can_use_processes(scenes, tmp_path):
    script = write(
        tmp_path / "script.py", f"import tfrsdet\nprint(tfrsdet.convert({str(scenes)!r}, out='r', workers=2).path.name)"
    )
    assert subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True).stdout == "r\n"


def test_predict_and_evaluate_return_what_they_write_and_print(scenes, tmp_path, command):
    found = tfrsdet.predict(scenes / "val", out=tmp_path, format=["json", "dota"], min_score=0.01)
    written = {file.stem: len(json.loads(file.read_text())["detections"]) for file in tmp_path.glob("*.json")}
    assert {name: len(each) for name, each in found.scenes.items()} == written
    assert sum(found.counts.values()) == sum(written.values()) > 0
    printed = json.loads(command("evaluate", scenes, "--model", "aerial", "--json").out)
    result = tfrsdet.evaluate(scenes, model=tfrsdet.load("aerial"))
    assert {name: getattr(result, name) for name in printed} == printed
    from_files = tfrsdet.evaluate(scenes, detections=found)
    assert from_files.per_class["ship"]["detections"] == found.counts.get("ship", 0)


def test_merge_and_export(tmp_path):
    rows = "a__1__0___0 0.9 50 0 59 0 59 9 50 9\na__1__40___0 0.8 10 0 19 0 19 9 10 9"
    merged = tfrsdet.merge(write(tmp_path / "tiles" / "Task1_ship.txt", rows).parent, out=tmp_path / "out")
    assert (merged.scenes, merged.tile_detections, merged.detections) == (1, 2, 1)
    exported = tfrsdet.export(tfrsdet.load("ships"), out=tmp_path / "m.safetensors", min_score=0.25)
    assert tfrsdet.load(exported).info.thresholds == {"ship": 0.25}


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "message"),
    [
        ("inspect", [None], {}, "sources=None: expected a path"),
        ("inspect", [[]], {}, r"sources=\[\]"),
        ("inspect", ["."], {"level": 4}, "level=4"),
        ("inspect", ["."], {"clases": "a"}, "unknown option 'clases'; choose from .*classes"),
        ("convert", ["."], {}, "missing .* 'out'"),
        ("convert", ["."], {"out": "out", "val_share": 20}, "val_share=20: .* 0.5"),
        ("convert", ["."], {"out": "out", "scales": [float("nan")]}, "scales="),
        ("train", [], {"data": ".", "out": "out", "steps": 0}, "steps=0"),
        ("train", [], {"data": ".", "out": "out", "settings": ["train.batch=8"]}, "settings="),
        ("train", [], {"data": ".", "out": "out", "settings": {"batch": 8}}, "unknown setting 'batch'"),
        ("train", [], {"data": ".", "out": "out", "settings": {"train.batch": 0}}, "train.batch=0: .*greater than 0"),
        ("evaluate", ["."], {}, "either model or detections"),
        ("evaluate", ["."], {"model": "ships", "runtime": "torch"}, "runtime='torch'"),
        ("export", ["ships"], {"out": "file/m.safetensors"}, "file.*: (Not a directory|File exists)"),
        ("predict", ["."], {"out": "out", "format": "shp"}, "unknown format 'shp'"),
        ("predict", ["a\0"], {"out": "out"}, "expected a path"),
        ("load", [None], {}, "expected a model's name or path"),
        ("load", ["x" * 300], {}, "xxx: File name too long"),
        ("merge", ["x" * 300], {"out": "out"}, "xxx: "),
    ],
)
def test_bad_input_raises_only_an_input_error(tmp_path, monkeypatch, name, arguments, keywords, message):
    monkeypatch.chdir(write(tmp_path / "file", "").parent)
    with pytest.raises(tfrsdet.InputError, match=message):
        getattr(tfrsdet, name)(*arguments, **keywords)
    assert not (tmp_path / "out").exists()


def test_an_error_does_not_show_the_secrets_of_a_url():
    with pytest.raises(tfrsdet.InputError, match="no such") as error:
        tfrsdet.inspect("https://user:word@host.invalid/labels?key=secret")
    assert not {"word", "secret"} & set(re.findall(r"\w+", str(error.value)))


def test_several_images_each_get_what_they_would_alone(scenes):
    detector, files = tfrsdet.load("aerial"), sorted((scenes / "val" / "images").iterdir())
    batch = np.stack([Image.open(file) for file in files])
    alone = [detector.predict(pixels, 0.05).boxes.tolist() for pixels in batch]
    assert alone[0] != alone[1]
    for images in (batch, batch.transpose(0, 3, 1, 2), list(batch), (files[0], Image.open(files[1])), iter(files)):
        assert [found.boxes.tolist() for found in detector.predict(images, 0.05)] == alone
    assert detector.predict([]) == []
    for wrong, message in (("x" * 300, "File name too long"), ([[1], [1, 2]], "rows of different lengths")):
        with pytest.raises(tfrsdet.InputError, match=message):
            detector.predict(wrong)


def test_anchors_stress_and_features(scenes, tmp_path):
    assert tfrsdet.anchors(scenes, count=2, out=tmp_path / "mine.yaml").boxes == len(label_rows(scenes / "train"))
    clear, cloudy = tfrsdet.stress(scenes, model="aerial", cover=[0, 1])
    assert (cloudy.cover, clear.scores.map_voc12) == (1, tfrsdet.evaluate(scenes, model="aerial").map_voc12)
    with pytest.raises(tfrsdet.InputError, match=r"name a \.png file"):
        tfrsdet.features(next(scenes.rglob("*.png")), out=tmp_path / "maps.jpg")
