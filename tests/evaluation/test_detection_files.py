"""``evaluate --detections`` in each format. The files of other tools are laid out as their source code writes them."""

import json
import math
import random
import warnings

import cv2
import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine

import tfrsdet
from data_tools.detections import Detections
from data_tools.raster.reading import Raster
from data_tools.results import maps, tables
from tests.inputs.test_fuzz import ROUNDS, damaged
from tests.labels import BOX, CORNERS, DOTA_ROW, FLAT, coco, lay_out, yolo_row
from tests.support import UTM, pointing, write, write_raster

RBOX = [*BOX[:4], math.radians(BOX[4])]
YOLO_SET = {"data.yaml": "names: [plane, ship, tank]", "labels/007.txt": yolo_row(1)}
# A plane that is wider than it is long, a ship and a false alarm, by their headings.
OBJECTS = pointing([[50, 50, 30, 36, 200], [140, 40, 50, 12, 75], [100, 80, 20, 8, 0]])
FOUND = Detections(OBJECTS, np.array([0.9, 0.7, 0.8]), np.array([0, 1, 1]), ("plane", "ship"), None, ("plane", "ship"))
PLACES = {
    "utm": UTM,
    "rotated": {**UTM, "transform": UTM["transform"] * Affine.rotation(40)},
    "across 180": {"crs": "EPSG:4326", "transform": Affine(1e-5, 0, 180 - 50e-5, 0, -1e-5, 0)},
}


def score(folder, detections="found", **options):
    return tfrsdet.evaluate(folder / "data", detections=folder / detections, **options)


def two_dates(folder, place=UTM):
    """Two scenes of one ground, of which only May has objects. Returns their georeference."""
    rows = [
        " ".join(map(str, [*corners.ravel(), name, 0]))
        for corners, name in zip(OBJECTS, ("plane", "ship"), strict=False)
    ]
    for name, text in (("may", "\n".join(rows)), ("june", "")):
        image = write_raster(folder / "data/images" / f"{name}.tif", np.zeros((100, 200, 3), np.uint8), **place)
        write(folder / "data/labelTxt" / f"{name}.txt", text)
    with Raster(image) as raster:
        return raster.georeference


def write_layer(file, place, **fields):
    shapes = shapely.to_wkb(shapely.polygons(place.to_map(OBJECTS)))
    columns = [np.array(values, object if isinstance(values[0], str) else float) for values in fields.values()]
    pyogrio.raw.write(file, shapes, columns, list(fields), geometry_type="Polygon", crs=place.crs.to_wkt())


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("suffix", ["json", "geojson", "gpkg"])
def test_our_files_give_back_boxes_scores_and_headings(tmp_path, suffix, place):
    ground = two_dates(tmp_path, PLACES[place])
    for name, found in (("may", FOUND), ("june", FOUND[:0])):
        if suffix == "json":
            content = tables.to_json(found, f"elsewhere/{name}.tif", (200, 100))
        else:
            content = (maps.to_geojson if suffix == "geojson" else maps.to_geopackage)(found, ground)
        write(tmp_path / "found" / f"{name}.{suffix}", content)
    figures = score(tmp_path, report=tmp_path / "report.html").per_class
    # The false alarm outscores the ship, which halves its precision.
    assert [(each["ap_50_95"], each["right_headings"]) for each in figures.values()] == [(1, 1), (0.5, 1)]


def test_one_layer_for_all_scenes(tmp_path, command):
    ground, fields = two_dates(tmp_path), {"class": FOUND.names, "score": FOUND.scores}
    write_layer(tmp_path / "all.gpkg", ground, **fields, scene=["may", "june", "other"])
    assert [each["ap_voc12"] for each in score(tmp_path, "all.gpkg").per_class.values()] == [1, 0]
    outcome = command("evaluate", tmp_path / "data", "--detections", tmp_path / "all.gpkg")
    assert "are ignored (1): other" in outcome.err
    # Without the field, both dates get every object.
    write_layer(tmp_path / "theirs.shp", ground, label=FOUND.names, Confidence=["0.9", "0.7", "0.8"])
    assert [each["detections"] for each in score(tmp_path, "theirs.shp").per_class.values()] == [2, 4]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"score": [0.9, np.nan, 0.5]}, "feature 2: has no number in a field 'score'"),
        ({}, "feature 1: has no number in a field 'score'"),
        ({"score": [0.9] * 3, "scene": ["may", "", "may"]}, "feature 2: the field 'scene' is empty"),
        ({"score": [0.9] * 3, "scene": ["x"] * 3}, r"none of its scenes \(x\)"),
    ],
)
def test_a_faulty_layer(tmp_path, fields, message):
    write_layer(tmp_path / "all.gpkg", two_dates(tmp_path), category=FOUND.names, **fields)
    with pytest.raises(tfrsdet.InputError, match=message):
        score(tmp_path, "all.gpkg")


def test_namesakes_are_told_apart(tmp_path):
    lay_out(tmp_path / "data", "train/a.png val/a.png", {"train/a.txt": DOTA_ROW, "val/a.txt": DOTA_ROW})
    found = Detections(CORNERS[None], np.ones(1), np.zeros(1, int), ("ship",))
    write(tmp_path / "found/train__a.json", tables.to_json(found[:0], "moved", (200, 100)))
    write(tmp_path / "found/val__a.json", tables.to_json(found, "moved", (200, 100)))
    assert [score(tmp_path, split=split).map_voc12 for split in ("train", "val")] == [0, 1]
    (tmp_path / "found/val__a.json").rename(tmp_path / "found/a.json")
    with pytest.raises(tfrsdet.InputError, match="could be those of several scenes"):
        score(tmp_path, split="trainval")


@pytest.mark.parametrize(
    ("row", "upright"),
    [
        (yolo_row(1), False),
        (yolo_row(1, [*CORNERS, CORNERS[[0, 3]].mean(0)]), False),
        (yolo_row(1, [CORNERS.mean(0), np.ptp(CORNERS, axis=0)]), True),
    ],
    ids=["rotated", "segment", "horizontal"],
)
def test_yolo_results(tmp_path, command, row, upright):
    lay_out(tmp_path / "data", "images/007.png", YOLO_SET)
    write(tmp_path / "found/labels/007.txt", f"{row.strip()} 0.87\n")
    assert score(tmp_path, upright=upright).per_class["ship"]["ap_50_95"] == 1
    assert ("--upright" in command("evaluate", tmp_path / "data", "--detections", tmp_path / "found").err) == upright
    write(tmp_path / "found/labels/classes.txt", "ship\nplane\n")
    assert score(tmp_path, upright=upright).map_voc12 == 0


def mask_runs():
    mask = cv2.fillPoly(np.zeros((100, 200), np.uint8), [np.rint(CORNERS - 0.5).astype(np.int32)], 1).ravel("F")
    return np.diff([0, *np.flatnonzero(np.diff(mask)) + 1, mask.size]).tolist()


@pytest.mark.parametrize(
    "shape",
    [
        {"bbox": RBOX},
        {"bbox": [*BOX[:4], -BOX[4]]},
        {"bbox": FLAT},
        {"bbox": [0, 0, 1, 1], "segmentation": [FLAT]},
        {"bbox": [0, 0, 1, 1], "segmentation": {"size": [100, 200], "counts": mask_runs()}},
    ],
    ids=["mmrotate", "detectron2", "corners", "polygon", "mask"],
)
def test_coco_results_have_the_ids_of_the_labels(tmp_path, shape):
    lay_out(tmp_path / "data", "", {"labels.json": coco()})
    write(tmp_path / "r.json", json.dumps([{"image_id": 4, "category_id": 7, "score": 0.9, **shape}]))
    assert score(tmp_path, "r.json").map_50_95 >= (0.6 if "counts" in str(shape) else 1)


@pytest.mark.parametrize(
    "results",
    [
        [{"file_name": "007.png", "category_id": 2, "poly": FLAT}],
        [{"category_id": 2}, {"category_id": 3}],
        [{"category_id": 1}, {"category_id": 0}],
        [{"category_id": 1, "category_name": "ship"}],
    ],
    ids=["recent", "from 1", "from 0", "named"],
)
def test_ultralytics_json(tmp_path, results):
    lay_out(tmp_path / "data", "images/007.png", YOLO_SET)
    rows = [{"image_id": 7, "score": 0.9, "rbox": RBOX, **each} for each in results]
    write(tmp_path / "found/predictions.json", "\ufeff" + json.dumps(rows, indent=1))
    assert score(tmp_path).map_50_95 == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"007.txt": "\n" + yolo_row(1)}, r"007\.txt:2: .*save_conf=True"),
        ({"007.txt": yolo_row(5).strip() + " 0.5"}, r"007\.txt:1: unknown class 5, as only 3"),
        ({"007.txt": " ".join(map(str, [1, *FLAT, 0.5]))}, "look like pixels"),
        ({"p.json": [{"image_id": 7, "category_id": 1, "score": 1, "rbox": RBOX}]}, "from 0 or 1"),
        ({"p.json": [{"image_id": 7, "category_id": 3, "score": 1}]}, "result 0: has no poly"),
        ({"p.json": [{"image_id": 7, "category_id": 3, "poly": FLAT}]}, "result 0: not a COCO result: score"),
        ({"p.json": [], "q.json": []}, "several lists"),
        ({"007.json": {"detections": [{"class": "ship", "score": 1, "polygon": []}]}}, "detections.0.polygon"),
        ({"007.json": {"version": 9, "detections": []}}, "later release"),
        ({"007.geojson": {"type": "FeatureCollection", "features": []}}, "is not georeferenced"),
        ({"007.csv": "a,b"}, "no detections found"),
    ],
)
def test_faulty_results(tmp_path, files, message):
    lay_out(tmp_path / "data", "images/007.png", YOLO_SET)
    lay_out(tmp_path / "found", "", files)
    with pytest.raises(tfrsdet.InputError, match=message):
        score(tmp_path)


@pytest.mark.parametrize("name", ["may.json", "may.geojson", "may.txt", "results.json"])
def test_a_damaged_file_is_read_or_named(tmp_path, name):
    ground = two_dates(tmp_path)
    result = {"image_id": "may", "category_id": 2, "score": 0.9}
    shapes = ({"rbox": RBOX}, {"poly": FLAT}, {"segmentation": [FLAT]}, {"bbox": BOX}, {"bbox": BOX[:4]})
    text = {
        "may.json": tables.to_json(FOUND, "may.tif", (200, 100)),
        "may.geojson": maps.to_geojson(FOUND, ground),
        "may.txt": f"{yolo_row(1).strip()} 0.9\n0 0.5 0.5 0.1 0.1 0.8\n",
        "results.json": json.dumps([result | shape for shape in shapes]),
    }[name]
    write(tmp_path / "found/classes.txt", "plane\nship\n")
    for seed in range(ROUNDS):
        write(tmp_path / "found" / name, content := damaged(text, random.Random(seed)))
        print(seed, repr(content[:2000]))
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                score(tmp_path)
        except tfrsdet.InputError as error:
            message = str(error)
        else:
            continue
        assert str(tmp_path) in message


def test_geojson_in_metres_that_names_no_crs(tmp_path):
    ring = two_dates(tmp_path).to_map(OBJECTS[0, [0, 1, 2, 3, 0]]).tolist()
    geometry, fields = {"type": "Polygon", "coordinates": [ring]}, {"class": "ship", "score": 1}
    features = [{"type": "Feature", "properties": fields, "geometry": geometry}]
    write(tmp_path / "found/may.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(tfrsdet.InputError, match=r"may\.geojson: .*check the layer's CRS"):
        score(tmp_path)
