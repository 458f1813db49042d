import csv
import io
import json
import subprocess
import zipfile
from shutil import which

import numpy as np
import pytest
import shapely
import shapely.geometry
from rasterio.crs import CRS
from rasterio.transform import Affine, from_origin

from data_tools.errors import InputError
from data_tools.raster.georeference import Georeference
from data_tools.results import maps, tables, tasks
from tests.support import UTM, detections, write

CLASSES = ("=ship", "a/b 船", "unused")
FOUND = detections([[100, 200, 80, 20, 30], [300, 50, 40, 10, -90]], [0.9, 0.5], [0, 1], CLASSES)
PLACE = Georeference(CRS.from_epsg(32631), UTM["transform"])


def test_geojson_has_ground_measures_and_anticlockwise_rings():
    collection = json.loads(maps.to_geojson(FOUND, PLACE))
    first, second = collection["features"]
    # On the central meridian, grid north is true north, and UTM's scale is 0.9996.
    expected = {"class": "=ship", "score": 0.9, "length_m": 40.02, "width_m": 10.0, "bearing_deg": 120.0}
    assert first["properties"] == expected
    assert second["properties"]["bearing_deg"] == 0
    shape = shapely.geometry.shape(first["geometry"])
    assert shape.exterior.is_ccw
    assert "crs" not in collection
    np.testing.assert_allclose(shape.centroid.coords[0], [3.00072, 51.45028], atol=1e-5)


def test_bearing_follows_a_rotated_transform():
    place = Georeference(PLACE.crs, UTM["transform"] * Affine.rotation(40))
    assert json.loads(maps.to_geojson(FOUND, place))["features"][0]["properties"]["bearing_deg"] == 160


def test_a_box_is_cut_at_the_antimeridian():
    place = Georeference(CRS.from_epsg(4326), from_origin(179.999, 0, 1e-5, 1e-5))
    feature = json.loads(maps.to_geojson(FOUND, place))["features"][0]
    west, east = shapely.geometry.shape(feature["geometry"]).geoms
    assert (west.bounds[2], east.bounds[0]) == (180, -180)
    assert west.area + east.area == pytest.approx(1600e-10, rel=1e-3)
    assert feature["properties"]["length_m"] == pytest.approx(88.9, abs=0.1)


@pytest.mark.skipif(not which("ogrinfo"), reason="GDAL's programs are not installed")
@pytest.mark.parametrize("count", [0, 2])
def test_ogrinfo_reads_the_maps(tmp_path, count):
    files = {"a.geojson": maps.to_geojson(FOUND[:count], PLACE), "a.gpkg": maps.to_geopackage(FOUND[:count], PLACE)}
    for (name, content), code in zip(files.items(), (4326, 32631), strict=True):
        words = ["ogrinfo", "-al", write(tmp_path / name, content)]
        result = subprocess.run(words, capture_output=True, text=True, check=True)
        assert not result.stderr
        assert f"Feature Count: {count}" in result.stdout
        assert f'ID["EPSG",{code}]' in result.stdout
        assert ("class (String) = a/b 船" in result.stdout) == bool(count)
    assert ("Extent: (500030.1" in result.stdout) == bool(count)


def test_json_and_csv():
    objects = json.loads(tables.to_json(FOUND, "a.tif", (400, 300)))["detections"]
    assert [(each["class"], each["box"]) for each in objects] == [
        ("=ship", [100, 200, 80, 20, 30]),
        ("a/b 船", [300, 50, 40, 10, -90]),
    ]
    row = next(csv.DictReader(io.StringIO(tables.to_csv(FOUND, "a,b.tif", PLACE))))
    assert (row["image"], row["class"], row["angle"], row["bearing_deg"]) == ("a,b.tif", "'=ship", "30.0", "120.0")
    assert json.loads(tables.to_json(FOUND[:0], "a.tif", (1, 1)))["detections"] == []
    assert len(tables.to_csv(FOUND[:0], "a.tif", PLACE).splitlines()) == 1


def test_task_files_are_flat_complete_and_read_back(tmp_path):
    files = dict(tasks.to_files(1, tasks.Rows.of({"my scene.v2": FOUND}, CLASSES)))
    archive = zipfile.ZipFile(io.BytesIO(files.pop("Task1.zip")))
    assert archive.namelist() == ["Task1_=ship.txt", "Task1_a%2Fb 船.txt", "Task1_unused.txt"]
    assert {name: archive.read(name) for name in archive.namelist()} == files
    archive.extractall(tmp_path)
    rows = tasks.read_task1(tmp_path)
    assert rows.found.classes == CLASSES
    np.testing.assert_allclose(rows.by_scene()["my scene.v2"].polygons, FOUND.polygons, atol=0.005)
    upright = dict(tasks.to_files(2, tasks.Rows.of({"s": FOUND}, CLASSES)))
    assert upright["Task2_a%2Fb 船.txt"] == b"s 0.5 295.00 30.00 305.00 70.00\n"


@pytest.mark.parametrize(
    "row", ["P1 0.5 1 2 3", "0.5 1 2 3 4 5 6 7 8", "P1 0.5 1 2 3 4 5 6 7 x", "P1 nan 1 2 3 4 5 6 7 8"]
)
def test_a_malformed_result_is_named(tmp_path, row):
    write(tmp_path / "Task1_ship.txt", f"P1 0.5 1 2 3 4 5 6 7 8\n\n{row}\n")
    with pytest.raises(InputError, match=r"Task1_ship\.txt:3: expected"):
        tasks.read_task1(tmp_path)
