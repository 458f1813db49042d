"""Predicting again into one folder, and reading that folder back as labels."""

import json
import os
import shutil

import numpy as np
import pyogrio.raw
import pytest
from rasterio.transform import from_origin

from data_tools.detections import Detections
from data_tools.formats.sources import read_sources
from tests.support import UTM, detections, write, write_raster
from tfrsdet.inference.detector import Detector

BOXES = [(30, 30, 30, 10, 20), (70, 60, 24, 8, -40)]
LABEL = "10 70 40 70 40 80 10 80 ship 0"
WORLD_FILE = "0.5\n0\n0\n-0.5\n{}\n5700000\n"
AUX_XML = "<PAMDataset><SRS>EPSG:32631</SRS><GeoTransform>{}, 0.5, 0, 5700000, 0, -0.5</GeoTransform></PAMDataset>"
VRT = """<VRTDataset rasterXSize="100" rasterYSize="100"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>
<SourceFilename relativeToVRT="1">../source.tif</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""


def write_image(path, seed=0, **profile):
    return write_raster(path, np.random.default_rng(seed).integers(1, 256, (100, 100, 3), np.uint8), **profile)


def write_maps(folder, names):
    for index, name in enumerate(names):
        place = {**UTM, "transform": from_origin(500_000 + 1000 * index, 5_700_000, 0.5, 0.5)}
        write_image(folder / f"{name}.tif", index, **place)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def counts(source):
    return {scene.name: len(scene.classes) for scene in read_sources([source]).scenes}


def scenes_in_task_1(out):
    rows = [row for file in out.glob("Task1_*") for row in file.read_text().splitlines()]
    return sorted(row.split()[0] for row in rows[:: len(BOXES)])


@pytest.fixture
def searched(monkeypatch):
    """The names of the images that were searched. Every model finds two ships, scored by the first pixel."""
    names = []

    def search(detector, raster, *_, **__) -> Detections:
        names.append(os.path.basename(raster.name))  # noqa: PTH119
        score = 0.9 + raster.read()[0, 0, 0] / 2560
        return detections(BOXES, [score] * 2, [detector.classes.index("ship")] * 2, detector.classes)

    monkeypatch.setattr(Detector, "search", search)
    return names


@pytest.fixture
def predict(command, searched, tmp_path):
    def run(*words, out=tmp_path / "out", status=0):
        outcome = command("predict", *words, "--out", out)
        assert outcome.status == status, outcome.err
        return outcome.err

    return run


def test_predictions_beside_labels_are_not_labels(predict, command, tmp_path):
    write_maps(tmp_path, "ab")
    for name in "ab":
        write(tmp_path / f"{name}.txt", LABEL)
    predict(tmp_path, "--format", "json,csv,geojson,gpkg,picture,dota", out=tmp_path)
    outcome = command("evaluate", tmp_path, "--model", "aerial", "--json")
    scores = json.loads(outcome.out)
    assert (scores["images"], scores["per_class"]["ship"]["objects"], scores["map_voc12"]) == (2, 2, 0)
    assert "warning" not in outcome.err


@pytest.mark.parametrize("formats", ["yolo", "geojson,gpkg"])
def test_predictions_alone_can_be_trained_on_but_not_scored_against(predict, command, tmp_path, formats):
    write_maps(tmp_path / "images", "ab")
    predict(tmp_path / "images", "--format", formats, out=tmp_path / "labels")
    assert counts(tmp_path) == {"a": 2, "b": 2}
    assert "no labels but predictions" in command("evaluate", tmp_path, "--model", "aerial").err
    stated = "yolo" if formats == "yolo" else "layers"
    assert command("evaluate", tmp_path, "--model", "aerial", "--format", stated).status == 0


def test_corrected_yolo_files_are_labels_with_those_that_needed_no_correction(predict, tmp_path):
    write_maps(tmp_path / "images", "abc")
    predict(tmp_path / "images", "--format", "yolo,geojson", out=tmp_path / "labels")
    file = tmp_path / "labels" / "a.txt"
    write(file, file.read_text().splitlines()[0])
    write(tmp_path / "labels" / "b.txt", "")
    assert (counts(tmp_path), read_sources([tmp_path]).classes) == ({"a": 1, "b": 0, "c": 2}, ("ship",))


def test_an_image_that_has_only_predictions_is_not_empty_ground(predict, tmp_path):
    write_maps(tmp_path / "images", "abc")
    write(tmp_path / "labels" / "a.txt", "0 0.1 0.1 0.4 0.1 0.4 0.2 0.1 0.2")
    predict(tmp_path / "images" / "b.tif", "--format", "yolo", out=tmp_path / "labels")
    assert counts(tmp_path) == {"a": 1, "c": 0}


@pytest.mark.parametrize("out", ["", "found"])
def test_deleted_false_alarms_stay_deleted(predict, tmp_path, out):
    write_maps(tmp_path, "abc")
    predict(tmp_path, "--format", "geojson,gpkg", out=tmp_path / out)
    file = tmp_path / out / "a.gpkg"
    meta, _, shapes, columns = pyogrio.raw.read(file, layer="detections")
    file.unlink()
    kept = [column[:1] for column in columns]
    pyogrio.raw.write(file, shapes[:1], kept, meta["fields"], crs=meta["crs"], geometry_type="Polygon")
    assert counts(tmp_path) == {"a": 1, "b": 2, "c": 2}
    write(tmp_path / out / "b.geojson", '{"type": "FeatureCollection", "features": []}')
    assert counts(tmp_path) == {"a": 1, "b": 0, "c": 2}


@pytest.mark.parametrize("kind", ["world file", "aux.xml", "VRT source", "same size and time"])
def test_a_change_to_any_file_of_a_scene_gives_what_a_fresh_folder_gets(predict, command, tmp_path, kind):
    def set_up(version):
        east = 500_000 + 100_000 * version
        if kind == "world file":
            write(tmp_path / "in" / "a.tfw", WORLD_FILE.format(east))
            write(tmp_path / "in" / "a.tif.aux.xml", "<PAMDataset><SRS>EPSG:32631</SRS></PAMDataset>")
        elif kind == "aux.xml":
            write(tmp_path / "in" / "a.tif.aux.xml", AUX_XML.format(east))
        elif kind == "VRT source":
            write_image(tmp_path / "source.tif", version)
        else:
            os.utime(write_image(tmp_path / "in" / "a.tif", version), (0, 0))

    write(tmp_path / "in" / "a.vrt", VRT) if kind == "VRT source" else write_image(tmp_path / "in" / "a.tif")
    set_up(0)
    predict(tmp_path / "in")
    first = contents(tmp_path / "out")
    set_up(1)
    for out in ("out", "fresh"):
        predict(tmp_path / "in", out=tmp_path / out)
    assert first != contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_touched_moved_and_renamed_images_are_each_there_once(predict, searched, tmp_path):
    write_maps(tmp_path / "old", "abc")
    predict(tmp_path / "old", "--format", "json,yolo,dota")
    corrected = write(tmp_path / "out" / "a.txt", "corrected")
    for image in (tmp_path / "old").iterdir():
        image.touch()
    assert "Skipping 3 finished" in predict(tmp_path / "old", "--format", "json,yolo,dota")
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "old")
    predict(tmp_path / "new", "--format", "json,yolo,dota")
    assert (scenes_in_task_1(tmp_path / "out"), len(searched), corrected.read_text()) == ([*"abc"], 3, "corrected")
    assert json.loads((tmp_path / "out" / "a.json").read_text())["image"] == str(tmp_path / "new" / "a.tif")
    (tmp_path / "new" / "c.tif").rename(tmp_path / "new" / "d.tif")
    predict(tmp_path / "new", "--format", "json,yolo,dota")
    assert (scenes_in_task_1(tmp_path / "out"), list((tmp_path / "out").glob("c.*"))) == ([*"abd"], [])


def test_another_image_never_takes_the_name_of_one_that_is_gone(predict, tmp_path):
    predict(write_image(tmp_path / "monday" / "a.tif", 0), "--format", "dota")
    shutil.rmtree(tmp_path / "monday")
    predict(write_image(tmp_path / "tuesday" / "a.tif", 1), "--format", "dota")
    assert scenes_in_task_1(tmp_path / "out") == ["a", "tuesday__a"]


def test_files_of_earlier_detections_do_not_outlive_them(predict, tmp_path):
    write_maps(tmp_path / "in", "a")
    predict(tmp_path / "in", "--format", "geojson,dota")
    predict(tmp_path / "in", "--format", "csv")
    assert {"a.geojson", "a.csv", "Task1.zip"} <= contents(tmp_path / "out").keys()
    write_image(tmp_path / "in" / "a.tif", 7, **UTM)
    predict(tmp_path / "in", "--format", "json")
    assert list(contents(tmp_path / "out")) == ["a.json"]


def test_a_second_model_replaces_the_first_whole(predict, tmp_path):
    write_maps(tmp_path / "in", "ab")
    predict(tmp_path / "in", "--format", "geojson,yolo,dota")
    notes = write(tmp_path / "out" / "notes.txt", "mine")
    for out in ("out", "fresh"):
        predict(tmp_path / "in", "--model", "ships", "--format", "json,dota", out=tmp_path / out)
    assert contents(tmp_path / "out") == {**contents(tmp_path / "fresh"), notes.name: b"mine"}


@pytest.mark.parametrize(
    ("words", "edited", "message"),
    [
        ("in/b.tif --format yolo", False, "holds results of another model, for a;"),
        ("in --format json", True, "a.txt: was changed since"),
        ("in --bands 7,8,9", False, "a.tif"),
    ],
)
def test_a_second_model_that_cannot_replace_all_changes_nothing(predict, tmp_path, monkeypatch, words, edited, message):
    monkeypatch.chdir(tmp_path)
    write_maps(tmp_path / "in", "ab")
    predict("in", "--format", "yolo")
    if edited:
        write(tmp_path / "out" / "a.txt", "")
    before = contents(tmp_path / "out")
    assert message in predict(*words.split(), "--model", "ships", status=1)
    assert contents(tmp_path / "out") == before
    assert "Skipping 2 finished" in predict("in", "--format", "yolo")


def test_merged_results_are_not_mixed_with_others(predict, command, tmp_path):
    for name in ("ship", "plane"):
        write(tmp_path / name / f"Task1_{name}.txt", "a__1__0___0 0.9 0 0 9 0 9 9 0 9")
        assert command("merge", tmp_path / name, "--out", tmp_path / "merged").status == 0
    assert sorted(contents(tmp_path / "merged")) == ["Task1.zip", "Task1_plane.txt"]
    image = write_image(tmp_path / "a.tif")
    assert "holds the results of merge" in predict(image, out=tmp_path / "merged", status=1)
    predict(image, "--format", "dota")
    assert "holds the results of predict" in command("merge", tmp_path / "plane", "--out", tmp_path / "out").err


def test_an_experiment_that_was_edited_is_not_overwritten(command, tmp_path):
    write_image(tmp_path / "in" / "a.tif")
    write(tmp_path / "in" / "a.txt", LABEL)
    out = write(tmp_path / "mine.yaml", "# Made by tfrsdet: as release 0.3.0 marked its files.")
    words = "anchors", tmp_path / "in", "--count", 1, "--out", out
    assert [command(*words).status for _ in range(2)] == [0, 0]
    write(out, out.read_text() + "train: {batch: 2}\n")
    assert "was changed since" in command(*words).err
