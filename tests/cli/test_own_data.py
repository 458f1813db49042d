"""One's own labels in three commands, as the README has them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import shapely

from data_tools.dataset import labels_among
from data_tools.detections import Detections
from data_tools.formats.sources import FORMATS
from data_tools.raster.reading import Raster
from data_tools.records.samples import read_manifest
from data_tools.results.maps import to_geopackage
from data_tools.synthetic import CLASSES, draw_scene
from tests.support import UTM, write, write_picture, write_raster
from tfrsdet.cli.main import build_parser

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()


def shell_lines(text):
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    return [words for line in blocks.splitlines() if (words := shlex.split(line, comments=True))]


def write_labelled_scene(folder):
    pixels, scene = draw_scene(1, 700, 500)
    image = write_raster(folder / "scene.tif", pixels.astype(np.uint16) * 8, **UTM)
    objects = Detections(scene.polygons, np.ones(len(scene.classes)), labels_among(scene.classes, CLASSES), CLASSES)
    with Raster(image) as raster:
        write(folder / "labels.gpkg", to_geopackage(objects, raster.georeference))
    return len(objects)


def test_the_readmes_examples_run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    count = write_labelled_scene(tmp_path / "my-data")
    for folder in (".", "scenes", "batch1", "batch2"):
        write(tmp_path / folder / "scene.tif", (tmp_path / "my-data" / "scene.tif").read_bytes())
    with rasterio.open("scene.tif") as scene:
        geopandas.GeoDataFrame({"name": ["port"]}, geometry=[shapely.box(*scene.bounds)], crs=scene.crs).to_file(
            "ports.gpkg"
        )
    cv2.imwrite("harbour.jpg", draw_scene(2, 300, 200)[0])
    # Only shorter than it would be.
    monkeypatch.setattr("tfrsdet.training.defaults.suited_steps", lambda *_: 2)
    outcomes = []
    for words in (words[1:] for words in shell_lines(README) if words[0] == "tfrsdet"):
        if words[0] == "convert":  # By now, the predictions have been corrected.
            write(tmp_path / "batch1" / "labels.gpkg", (tmp_path / "my-data" / "labels.gpkg").read_bytes())
        outcomes.append(command(*words))
    assert [outcome.status for outcome in outcomes] == [0] * 6
    printed = "".join(outcome.err for outcome in outcomes)
    for phrase in ("a block of 1 of the 1 images", "tiles have 704 px", "the schedule has 2 steps", "Training on CPU"):
        assert phrase in printed
    assert json.loads((tmp_path / "found" / "scene.geojson").read_text())["type"] == "FeatureCollection"

    outcome = command("evaluate", "my-data", "--model", "run", "--json")
    scored = sum(each["objects"] for each in json.loads(outcome.out)["per_class"].values())
    assert (f"with {scored} objects, will be val" in printed, 0 < scored < count / 3) == (True, True)
    assert "was trained on" not in outcome.err
    assert "1 of these 1 images look like" in command("evaluate", "my-data", "--model", "run", "--split", "train").err
    assert "already at step 2" in command("train", "--data", "records", "--out", "run", "--from", "aerial").err
    for block in re.findall(r"```python\n(.*?)```", README, re.DOTALL):
        subprocess.run([sys.executable, "-c", block], check=True)


def test_every_command_in_the_docs_parses():
    lines = [words for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) for words in shell_lines(page.read_text())]
    commands = [words[1:] for words in lines if words[0] == "tfrsdet"]
    assert len(commands) > 15
    for words in commands:
        build_parser().parse_args(words)
    for words in (words for words in lines if words[0] == "make"):
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)


def test_every_link_in_the_docs_leads_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page


def test_the_label_format_in_the_docs_works(tmp_path, command, monkeypatch):
    module = ModuleType("boxes")
    section = (ROOT / "docs" / "extending.md").read_text().partition("## A label format")[2]
    exec(re.findall(r"```python\n(.*?)```", section, re.DOTALL)[0], vars(module))
    monkeypatch.setitem(FORMATS, "boxes", module)
    write_picture(tmp_path / "a.png")
    write(tmp_path / "a.boxes", "ship,50,50,30,10,20\n")
    assert json.loads(command("inspect", tmp_path, "--json").out)["objects"] == {"ship": 1}


def test_a_class_that_only_val_has_is_named(tmp_path, command):
    for split, name in {"train": "ship", "val": "raft"}.items():
        write_picture(tmp_path / "in" / split / "images" / "a.png")
        write(tmp_path / "in" / split / "labelTxt" / "a.txt", f"10 10 50 10 50 30 10 30 {name} 0")
    assert "will not be learnt: raft\n" in command("convert", tmp_path / "in", "--out", tmp_path / "records").err


@pytest.mark.parametrize("name", ["yolo-obb", "roboflow-dota"])
def test_exports_of_other_tools_convert(real_data, tmp_path, command, name):
    assert "so the scale is" in command("convert", real_data / "formats" / name, "--out", tmp_path).err
    assert {"train", "val"} <= set(read_manifest(tmp_path).splits())
