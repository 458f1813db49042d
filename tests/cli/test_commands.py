import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from data_tools.results.outputs import SCENE_FORMATS, TASK_FORMATS
from data_tools.synthetic import draw_scene
from tests.support import UTM, write, write_raster
from tfrsdet.cli import predict
from tfrsdet.cli.main import COMMANDS, build_parser
from tfrsdet.inference.detector import Detector

PIXELS, SCENE = draw_scene(6000, 300, 280)
ROOT = Path(__file__).parents[2]


def visible(folder):
    return sorted(file.name for file in folder.glob("[!.]*"))


@pytest.fixture
def find(command, demo, tmp_path):
    return lambda *words: command("predict", *words, "--model", demo / "run", "--out", tmp_path / "out")


def test_the_demo_learns_and_leaves_pictures(demo, command):
    scores = json.loads(command("evaluate", demo / "scenes", "--model", demo / "savedmodel", "--json").out)
    assert scores["images"] == 30
    assert min(scores["map_voc07"], scores["map_voc12"]) > 0.8
    assert cv2.imread(str(demo / "found" / "scene2000.boxes.jpg")).shape == (600, 900, 3)


def test_inspect_prints_only_json(demo, command):
    report = json.loads(command("inspect", demo / "scenes", "--json").out)
    rows = [row for file in (demo / "scenes").glob("*/labelTxt/*") for row in file.read_text().splitlines()]
    assert (report["images"], report["objects"]["ship"]) == (150, sum("ship" in row for row in rows))


def test_a_map_is_written_where_there_are_coordinates(find, tmp_path):
    write_raster(tmp_path / "in" / "photo é.png", PIXELS, "PNG")
    write_raster(tmp_path / "in" / "scene.tif", PIXELS, **UTM)
    assert find(tmp_path / "in").status == 0
    names = ["photo é.boxes.jpg", "photo é.json", "scene.boxes.jpg", "scene.geojson", "scene.json"]
    assert visible(tmp_path / "out") == names
    features = json.loads((tmp_path / "out" / "scene.geojson").read_text())["features"]
    assert abs(len(features) - len(SCENE.classes)) <= 3
    outcome = find(tmp_path / "in", "--format", "gpkg")
    assert re.search(r"photo é\.png: has no CRS.*\n1 of 2 images failed", outcome.err)
    assert visible(tmp_path / "out") == sorted([*names, "scene.gpkg"])


def test_every_format_and_a_round_trip_through_task_1(find, command, demo, tmp_path):
    assert set(predict.FORMATS) == {*SCENE_FORMATS, *TASK_FORMATS}
    assert find(demo / "scenes" / "val", "--format", "dota,dota-task2", "--format", "csv,yolo").status == 0
    assert len(visible(tmp_path / "out")) == 2 * 30 + 1 + 2 * 4
    by_files, by_model = (
        json.loads(command("evaluate", demo / "scenes", *subject, "--json").out)
        for subject in (("--detections", tmp_path / "out"), ("--model", demo / "run"))
    )
    assert by_files["map_voc12"] == pytest.approx(by_model["map_voc12"], abs=1e-3)
    assert by_files["per_class"]["ship"]["detections"] == by_model["per_class"]["ship"]["detections"]


def test_bad_images_fail_the_run_but_not_the_good_ones(find, tmp_path):
    good = write_raster(tmp_path / "in" / "good.jpg", PIXELS, "JPEG")
    write(tmp_path / "in" / "cut.jpg", good.read_bytes()[:4000])
    write(tmp_path / "in" / "text.tif", "not a picture")
    outcome = find(tmp_path / "in", "--format", "json,dota")
    assert outcome.status == 1
    assert re.search(r"cut\.jpg: cannot be read.*\n.*text\.tif: cannot be read.*\n2 of 3 images failed", outcome.err)
    assert json.loads((tmp_path / "out" / "good.json").read_text())["detections"]
    assert (tmp_path / "out" / "Task1_ship.txt").read_text().startswith("good ")


def test_a_rerun_searches_only_what_changed(find, tmp_path, monkeypatch):
    images = [write_raster(tmp_path / "in" / f"{name}.tif", PIXELS) for name in "abc"]
    find(tmp_path / "in")
    expected = (tmp_path / "out" / "c.json").read_bytes()
    searched, search = [], Detector.search
    monkeypatch.setattr(Detector, "search", lambda *args, **kw: searched.append(args[1].name) or search(*args, **kw))
    write_raster(images[1], np.flipud(PIXELS))
    (tmp_path / "out" / "c.json").unlink()
    find(tmp_path / "in")
    assert searched == [str(images[1])]
    assert (tmp_path / "out" / "c.json").read_bytes() == expected
    find(tmp_path / "in", "--min-score", "0.5")
    assert len(searched) == 4


def test_nothing_is_overwritten(find, tmp_path):
    for folder in ("north", "south", "west"):
        write_raster(tmp_path / folder / "a.tif", PIXELS)
    find(tmp_path / "west", "--format", "json")
    find(tmp_path / "north", tmp_path / "south", "--format", "json")
    images = {
        file.name: Path(json.loads(file.read_text())["image"]).parent.name for file in tmp_path.glob("out/*.json")
    }
    assert images == {"a.json": "west", "north__a.json": "north", "south__a.json": "south"}
    labels = write(tmp_path / "out" / "a.txt", "my labels")
    assert "a.txt: was not written by tfrsdet" in find(tmp_path / "west", "--format", "yolo").err
    assert labels.read_text() == "my labels"


def test_a_result_that_was_edited_is_the_users(find, tmp_path):
    image = write_raster(tmp_path / "a.tif", PIXELS)
    find(image, "--format", "yolo")
    corrected = write(tmp_path / "out" / "a.txt", "corrected")
    assert find(image, "--format", "yolo").status == 0
    assert "a.txt: was changed since" in find(image, "--format", "yolo", "--min-score", "0.9").err
    assert corrected.read_text() == "corrected"


@pytest.mark.parametrize(
    ("words", "theirs"),
    [
        ("train demo --data {demo}/records", "run.json"),
        ("train demo --data {demo}/records", "model.safetensors"),
        ("convert {demo}/large-scenes", "records.json"),
        ("export ships", "variables/mine"),
        ("demo", "scenes/train/labelTxt/scene0000.txt"),
    ],
)
def test_no_command_replaces_a_file_of_the_users(command, demo, tmp_path, words, theirs):
    file = write(tmp_path / theirs, '{"version": 1}')
    assert command(*(word.format(demo=demo) for word in words.split()), "--out", tmp_path).status == 1
    assert file.read_text() == '{"version": 1}'


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([name, "--help"])
    examples = re.findall(r"(?m)^  tfrsdet (.*?)(?: {2,}\(.*)?$", capsys.readouterr().out)
    assert examples
    for example in examples:
        assert build_parser().parse_args(example.split()).run.__module__ == f"tfrsdet.cli.{name}"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect missing", "missing: no such file or folder"),
        ("convert bad --out out", r"a\.txt:1: expected"),
        ("convert good --out out", "images are missing: a"),
        ("convert good --classes boat --out out", "unknown class 'boat'"),
        ("convert good --tile 100 --overlap 100 --out out", "must be less than the tile size"),
        ("train dotta --data good --out out", "dotta: no such experiment"),
        ("train dota --data good --out out --set train.stesp=1", "unknown setting 'train.stesp'"),
        ("train dota --data good --out out", "good: no finished records"),
        ("evaluate good --detections bad", r"a\.txt:1: expected .class x1"),
        ("export good --out out", "good: no such model"),
        ("predict missing.jpg --out out", r"missing\.jpg: no such file"),
        ("predict good --out out", "good: has no images"),
        ("merge missing --out out", "missing: no such folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_output(command, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "bad" / "a.txt", "1 2 3")
    write(tmp_path / "good" / "a.txt", "0 0 9 0 9 9 0 9 ship 0")
    outcome = command(*words.split())
    assert (outcome.status, outcome.out, outcome.err.count("error:")) == (1, "", 1)
    assert re.search(f"error: .*{message}", outcome.err)
    assert not (tmp_path / "out").exists()


def test_only_training_and_new_networks_import_tensorflow(tmp_path, monkeypatch):
    write(tmp_path / "a.txt", "0 0 9 0 9 9 0 9 ship 0")
    write_raster(tmp_path / "a.tif", PIXELS)
    write(tmp_path / "tiles" / "Task1_ship.txt", "a__1__0___0 0.9 0 0 9 0 9 9 0 9")
    program = (
        "import sys; sys.modules['tensorflow'] = None; from tfrsdet.cli.main import main\n"
        "for words in ('inspect .', 'merge tiles --out out', 'evaluate . --detections out', 'convert . --out r',\n"
        "              'predict a.tif --out found', 'evaluate . --model ships'):\n"
        "    assert not main(words.split())"
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert not result.returncode, f"{result.stderr}\nAfter a change to the networks' code, run make graphs."


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize(("cards", "cuda", "pinned"), [("", 0, 0), ("6.1", 1, 1), ("7.5", 1, 0), ("12.0 6.1", 1, 1)])
def test_setup_installs_cuda_for_the_card(tmp_path, monkeypatch, cards, cuda, pinned):
    write(tmp_path / "nvidia-smi", f"#!/bin/sh\nprintf '%s\\n' {cards}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    plan = subprocess.run(["make", "-nB", "setup"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert (plan.count(",cuda]"), plan.count("nvidia-cudnn-cu12==9.10.2.21")) == (cuda, pinned)


def test_a_first_prediction_prints_only_the_device_and_its_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_raster(tmp_path / "photo.jpg", PIXELS, "JPEG")
    program = [sys.executable, "-m", "tfrsdet", "predict", "photo.jpg", "--out", "found"]
    result = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.fullmatch(
        r"Predicting on CPU, .*\nFound in 1 image: .* The results are in found\n", result.stdout + result.stderr
    )
    assert visible(tmp_path / "found") == ["photo.boxes.jpg", "photo.json"]
