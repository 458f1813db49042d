"""From many scenes to one layer, a mosaic, an area and counts by zone."""

import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing
from xml.etree import ElementTree

import cv2
import distributed
import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from rasterio.transform import from_origin

import tfrsdet
from data_tools.drawing import colour_of
from data_tools.formats.zones import Zones
from data_tools.results import maps
from tests.painted import CLASSES, World, read_layer, zones
from tests.support import detections, write, write_picture
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.scene_jobs import SceneJob

WORLD = World()
ALL = list(range(40))
WEST, EAST = (0, 0, 320, 400), (320, 0, 640, 400)  # No object is cut there.
NEXT_ZONE = "EPSG:32632"
FIELDS = ["class", "score", "length_m", "width_m", "bearing_deg", "heading_deg", "scene"]


@pytest.fixture
def predict(command, finder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        outcome = command("predict", *words, "--model", finder.model)
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def halves(tmp_path):
    WORLD.write(tmp_path / "in" / "west.tif", WEST)
    WORLD.write(tmp_path / "in" / "east.tif", EAST)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def visible(folder):
    return sorted(file.name for file in folder.glob("[!.]*"))


@pytest.mark.parametrize(
    ("name", "crs", "code"), [("a.gpkg", None, 32631), ("a.gpkg", NEXT_ZONE, 4326), ("a.geojson", NEXT_ZONE, 4326)]
)
def test_one_layer_has_every_object_and_its_scene(predict, tmp_path, monkeypatch, name, crs, code):
    monkeypatch.setattr(maps, "BATCH", 1)
    WORLD.write(tmp_path / "in" / "west.tif", WEST)
    WORLD.write(tmp_path / "in" / "east.tif", EAST, crs)
    outcome = predict("in", "--out", name)
    layer = read_layer(tmp_path / name)
    assert (WORLD.matches(layer), layer.crs.to_epsg(), list(layer)) == (ALL, code, [*FIELDS, "geometry"])
    assert WORLD.matches(layer[layer.scene == "west"]) == ALL[:20]
    assert shapely.is_ccw(layer.exterior).all()
    assert visible(tmp_path) == [name, "in"]
    assert crs or "warning" not in outcome.err  # Scenes that only abut do not overlap.


def test_one_table_takes_images_without_a_map_too(predict, finder, halves, tmp_path):
    cv2.imwrite(tmp_path / "in" / "=photo.png", WORLD.pixels[:, :80, ::-1])
    assert "=photo.png: has no CRS" in predict("in", "--out", "all.gpkg", status=1).err
    assert WORLD.matches(read_layer(tmp_path / "all.gpkg")) == ALL
    assert "Skipping 2 finished" in predict("in", "--out", "all.csv").err
    rows = rows_of(tmp_path / "all.csv")
    assert Counter((row["scene"], bool(row["longitude"])) for row in rows) == {
        ("'=photo", False): 5,
        ("east", True): 20,
        ("west", True): 20,
    }
    centres = read_layer(tmp_path / "all.gpkg").centroid.to_crs(4326).get_coordinates()
    np.testing.assert_allclose(
        [[float(row["longitude"]), float(row["latitude"])] for row in rows[5:]], centres, 0, 1e-7
    )


def test_a_geopackage_holds_the_style_that_qgis_applies(predict, halves, tmp_path):
    predict("in", "--classes", "Plane,storage_tank", "--out", "all.gpkg")
    assert WORLD.matches(read_layer(tmp_path / "all.gpkg")) == ALL[3::4]
    with closing(sqlite3.connect(tmp_path / "all.gpkg")) as package:
        ((text,),) = package.execute(
            "SELECT styleQML FROM layer_styles JOIN gpkg_geometry_columns ON f_table_name = table_name "
            "WHERE f_geometry_column = column_name AND f_table_schema = '' AND useAsDefault"
        )
    style = ElementTree.fromstring(text).find("renderer-v2[@attr='class']")
    colours = {
        category.get("value"): style.find(f".//symbol[@name='{category.get('symbol')}']//*[@k='outline_color']").get(
            "v"
        )
        for category in style.iter("category")
    }
    assert list(colours) == ["plane", "storage-tank", ""]
    assert colours["plane"] == "{},{},{},255".format(*colour_of(1))


def test_an_empty_result_has_its_fields(predict, halves, tmp_path):
    for out in ("all.gpkg", "all.csv", "all.geojson"):
        predict("in", "--classes", "storage-tank", "--out", out)
    predict("in", "--classes", "storage-tank", "--format", "gpkg", "--out", "found")
    for file, fields in {"all.gpkg": FIELDS, "found/west.gpkg": FIELDS[:-1]}.items():
        info = pyogrio.read_info(tmp_path / file, "detections")
        assert (info["features"], list(info["fields"]), info["geometry_type"]) == (0, fields, "Polygon")
        assert list(info["dtypes"][:2]) == ["object", "float64"]
    assert set(FIELDS) < set((tmp_path / "all.csv").read_text().strip().split(","))
    assert json.loads((tmp_path / "all.geojson").read_text())["features"] == []


def test_an_interrupted_run_leaves_no_layer_and_is_carried_on(predict, halves, tmp_path, monkeypatch):
    predict("in", "--out", "whole/all.geojson")

    def only_the_first(job, run=SceneJob.run):
        if job.name != "east":
            raise KeyboardInterrupt
        run(job)

    with monkeypatch.context() as patch:
        patch.setattr(SceneJob, "run", only_the_first)
        predict("in", "--out", "all.geojson", status=130)
    assert not (tmp_path / "all.geojson").exists()
    assert "Skipping 1 finished" in predict("in", "--out", "all.geojson").err
    assert (tmp_path / "all.geojson").read_bytes() == (tmp_path / "whole" / "all.geojson").read_bytes()


def test_a_layer_holds_the_scenes_given_and_never_replaces_an_edited_file(predict, finder, halves, tmp_path):
    predict("in", "--out", "all.geojson")
    predict("in/west.tif", "--out", "all.geojson")
    assert WORLD.matches(read_layer(tmp_path / "all.geojson")) == ALL[:20]
    predict(write(tmp_path / "bad.tif", "text"), "--out", "all.geojson", status=1)
    predict("in", "--bands", "7,8,9", "--out", "all.geojson", status=1)
    assert len(read_layer(tmp_path / "all.geojson")) == 20
    edited, finder.tiles = write(tmp_path / "all.geojson", "edited"), 0
    assert "was changed since" in predict("in", "--flips", "--out", edited, status=1).err
    assert (edited.read_text(), finder.tiles) == ("edited", 0)


def test_overlapping_scenes_keep_their_objects_and_are_named(predict, finder, tmp_path):
    for day in ("monday", "tuesday"):
        WORLD.write(tmp_path / "in" / day / "port.tif", WEST)
    WORLD.write(tmp_path / "in" / "east.tif", EAST)
    assert "there: monday__port with tuesday__port. " in predict("in", "--out", "all.gpkg").err
    assert WORLD.matches(read_layer(tmp_path / "all.gpkg")) == sorted(ALL + ALL[:20])
    found = tfrsdet.predict("in", model=finder.model, out="all.gpkg", mosaic=True)
    assert (found.counts, found.overlaps) == ({"ship": 30, "plane": 10}, [])


@pytest.mark.parametrize(
    ("seed", "overlap", "crs"), [(0, 0, None), (1, 6, NEXT_ZONE), (2, 50, "EPSG:4326"), (3, 9, None)]
)
def test_a_mosaic_has_each_object_once_and_whole(predict, tmp_path, seed, overlap, crs):
    world = World(seed)
    for index, (left, right) in enumerate([(0, 280 + overlap), (280, 640)]):
        world.write(tmp_path / "in" / f"north{index}.tif", (left, 0, right, 200 + overlap))
        world.write(tmp_path / "in" / f"south{index}.tif", (left, 200, right, 400), crs if index else None)
    predict("in", "--out", "apart.gpkg")
    assert len(read_layer(tmp_path / "apart.gpkg")) > 48
    assert "warning" not in predict("in", "--mosaic", "--out", "all.gpkg").err
    assert world.matches(read_layer(tmp_path / "all.gpkg")) == ALL


def test_a_mosaic_follows_an_object_longer_than_a_tile_and_a_neighbour_that_changes(predict, tmp_path):
    world = World().paint([[330, 200, 260, 20, 0]], [0])
    world.write(tmp_path / "in" / "west.tif", WEST)
    predict("in", "--mosaic", "--out", "all.gpkg")
    world.write(tmp_path / "in" / "east.tif", EAST)
    assert "Skipping" not in predict("in", "--mosaic", "--out", "all.gpkg").err
    layer = read_layer(tmp_path / "all.gpkg")
    assert (world.matches(layer), list(layer.scene)) == ([0], ["east"])
    assert "Skipping 2 finished" in predict("in", "--mosaic", "--out", "all.gpkg").err


@pytest.mark.parametrize("area", [None, zones([shapely.box(200, 100, 400, 300)])])
def test_an_object_that_each_scene_sees_centred_on_the_other_is_kept_once(finder, halves, tmp_path, monkeypatch, area):
    def search(detector, view, *_, **__):
        x = 322 if view.name.endswith("west.tif") else -2
        return detections([[x, 200, 40, 10, 0]], [0.9], classes=CLASSES).moved(offset=view.offset)

    monkeypatch.setattr(Detector, "search", search)
    found = tfrsdet.predict(tmp_path / "in", model=finder.model, out=tmp_path / "a.gpkg", mosaic=True, area=area)
    assert found.counts == {"ship": 1}


def test_a_mosaic_an_area_and_zones_across_the_antimeridian(predict, tmp_path):
    ground = {"crs": "EPSG:32660", "transform": from_origin(833_838, 1000, 0.5, 0.5)}
    WORLD.write(tmp_path / "in" / "west.tif", (0, 0, 360, 400), ground=ground)
    WORLD.write(tmp_path / "in" / "east.tif", (350, 0, 640, 400), "EPSG:32601", ground)
    area = shapely.box(160, 0, 480, 400)
    zones([area], "EPSG:3832", ground).to_file("area.gpkg")
    outcome = predict("in", "--mosaic", "--area", "area.gpkg", "--count-by", "area.gpkg", "--out", "all.gpkg")
    assert outcome.out.split() == ["zone", "ship", "plane", "all", "1", "15", "5", "20"]
    layer = read_layer(tmp_path / "all.gpkg")
    assert WORLD.matches(layer, ground) == ALL[10:30]
    assert (layer.total_bounds[::2].tolist(), layer.count_geometries().max()) == ([-180, 180], 2)
    assert sum(int(row["count"]) for row in rows_of(tmp_path / "all.counts.csv")) == 20


def test_a_cluster_gives_the_same_layer(predict, halves, tmp_path):
    zones([shapely.box(90, 90, 500, 300)]).to_file("area.geojson")
    options = ["in", "--mosaic", "--area", "area.geojson", "--runtime", "openvino"]
    predict(*options, "--out", "alone.geojson")
    settings = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(protocol="tcp", host="127.0.0.1", **settings) as cluster:
        predict(*options, "--scheduler", cluster.scheduler_address, "--out", "cluster.geojson")
    assert len(read_layer(tmp_path / "alone.geojson")) == 15
    assert (tmp_path / "alone.geojson").read_bytes() == (tmp_path / "cluster.geojson").read_bytes()


@pytest.mark.parametrize(("name", "crs"), [("a.geojson", 4326), ("a.shp", 3857), ("a.gpkg", 32632)])
def test_an_area_costs_only_its_tiles_and_its_scenes(predict, finder, halves, tmp_path, monkeypatch, name, crs):
    predict("in", "--out", "found")
    every_tile, finder.tiles = finder.tiles, 0
    area = shapely.Polygon([(10, 10), (150, 20), (20, 150)])
    zones([area], crs).to_file(name)
    monkeypatch.setattr("tfrsdet.inference.scene_jobs.identity", None)  # It would read the whole file.
    assert "Leaving out 1 of 2 scenes" in predict("in", "--area", name, "--out", "found").err
    assert WORLD.matches(read_layer(tmp_path / "found" / "west.geojson")) == np.flatnonzero(WORLD.inside(area)).tolist()
    assert finder.tiles <= 4 < every_tile / 5
    assert visible(tmp_path / "found") == ["west.boxes.jpg", "west.geojson", "west.json"]
    assert "Skipping 1 finished" in predict("in", "--area", name, "--out", "found").err
    World(1).write(tmp_path / "in" / "west.tif", WEST)
    assert "Skipping" not in predict("in", "--area", name, "--out", "found").err
    (tmp_path / "in").rename(tmp_path / "moved")
    predict("moved", "--area", name, "--out", "found")
    assert len(visible(tmp_path / "found")) == 3


def test_counts_by_zone_scene_and_class(predict, finder, halves, tmp_path):
    shapes = {
        "=north": shapely.box(0, 0, 640, 160),
        "inner": shapely.box(0, 0, 160, 320),
        "water": shapely.box(76, 76, 84, 84),
        "half": shapely.box(560, 0, 720, 400),
        "far": shapely.box(9000, 0, 9100, 100),
    }
    zones(list(shapes.values()), code=range(5), Name=list(shapes)).to_file("zones.gpkg")
    outcome = predict("in", "--count-by", "zones.gpkg", "--out", "found")
    scenes = {"west": shapely.box(*WEST), "east": shapely.box(*EAST)}
    expected = {
        (zone.replace("=", "'="), scene, name): int((WORLD.inside(shape & frame) & (WORLD.labels == label)).sum())
        for zone, shape in shapes.items()
        for scene, frame in scenes.items()
        for label, name in enumerate(CLASSES)
        if (shape & frame).area
    }
    rows = rows_of(tmp_path / "found" / "counts.csv")
    assert {(row["zone"], row["scene"], row["class"]): int(row["count"]) for row in rows} == expected
    assert "have no count: far\n" in outcome.err
    assert "a part of these zones: half (50%)\n" in outcome.err
    lines = [line.split() for line in outcome.out.splitlines()]
    assert (lines[0], lines[3]) == (["zone", "scene", "ship", "plane", "all"], ["inner", "west", "6", "2", "8"])
    predict("in", "--classes", "plane", "--out", "found")
    assert "counts.csv" not in visible(tmp_path / "found")


def test_zones_that_share_a_name_stay_apart_and_a_border_counts_once(finder, tmp_path):
    scene = World().paint([[100, 100, 40, 10, 0]], [0]).write(tmp_path / "a.tif")
    centre = tfrsdet.load(finder.model).predict(scene).boxes[0, 0]
    pair = zones([shapely.box(0, 0, centre, 200), shapely.box(centre, 0, 200, 200)], 32631, port=["Cork", "Cork"])
    found = tfrsdet.predict(scene, model=finder.model, out=tmp_path / "a.csv", classes="ship", count_by=pair)
    assert found.zone_counts == [("Cork (0)", "a", "ship", 0), ("Cork (1)", "a", "ship", 1)]


def test_a_zone_without_a_name_gets_its_number():
    frame = zones([shapely.box(*WEST), shapely.box(*EAST)], name=["Cork", None]).astype({"name": "string"})
    assert Zones.read(frame).names == ["Cork", "1"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out all.shp", "one file can be .gpkg, .geojson, .csv"),
        ("--out all.gpkg --format json", "leave out --format"),
        ("--out found --mosaic", "must be a file"),
        ("--out found --classes boat", "unknown class 'boat'; the model has ship, plane, storage-tank"),
        ("--out found --area absent.gpkg", "absent.gpkg: no such file"),
        ("--out found --area far.gpkg", "far.gpkg: touches none of the scenes"),
        ("--out found --area metres.geojson", "must hold longitudes"),
        ("--out found --area points.gpkg", "has no polygons"),
        ("--out found --area two.gpkg", "has the layers near, far; name one of them, as in two.gpkg:LAYER"),
        ("--out found --area two.gpkg:far", "touches none"),
        ("--out found --count-by in/west.tif", "polygons are read from"),
        ("--out far.gpkg --count-by far.gpkg", "was not written by tfrsdet"),
    ],
)
def test_a_wrong_request_is_refused_before_any_work(predict, finder, halves, tmp_path, words, message):
    far = geopandas.GeoSeries([shapely.box(500_000, 6_000_000, 501_000, 6_001_000)], crs=32756)
    far.to_file("far.gpkg")
    far.centroid.to_file("points.gpkg")
    zones([shapely.box(*WEST)]).to_file("two.gpkg", layer="near")
    far.to_file("two.gpkg", layer="far")
    write(tmp_path / "metres.geojson", shapely.to_geojson(far[0]))
    before = sorted(tmp_path.iterdir())
    assert message in predict("in", *words.split(), status=1).err
    assert (sorted(tmp_path.iterdir()), finder.tiles) == (before, 0)


def test_an_area_needs_a_georeference(predict, halves, tmp_path):
    zones([shapely.box(*WEST)]).to_file("area.gpkg")
    write_picture(tmp_path / "in" / "photo.png")
    assert "photo.png: has no CRS" in predict("in", "--area", "area.gpkg", "--out", "found", status=1).err
    assert "west.geojson" in visible(tmp_path / "found")
