import json
import subprocess
from shutil import which

import numpy as np
import pyogrio.raw
import pytest
import shapely
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import Affine, from_origin

from data_tools.boxes import from_polygons
from data_tools.errors import InputError
from data_tools.formats.sources import read_sources
from data_tools.raster.georeference import WGS84, metres_between, reproject
from data_tools.raster.reading import Raster
from data_tools.results import maps, tables
from tests.support import detections, write, write_picture, write_raster

PIXELS = np.array([[0, 0], [10.5, 20.25], [100, 100]])
TURNED = Affine.translation(500_000, 5_700_000) * Affine.rotation(30) * Affine.scale(0.5, -0.5)


def polynomial(*terms):
    return [*terms, *[0] * (20 - len(terms))]


# Columns run east and rows south, 1e-5 degrees a pixel, and the centre of pixel (50, 50) is at 3 E, 51 N.
RPCS = RPC(
    **{"height_off": 100, "height_scale": 100, "lat_off": 51, "lat_scale": 5e-4, "long_off": 3, "long_scale": 5e-4},
    **{"line_off": 50, "line_scale": 50, "samp_off": 50, "samp_scale": 50},
    line_num_coeff=polynomial(0, 0, -1),
    line_den_coeff=polynomial(1),
    samp_num_coeff=polynomial(0, 1, 0, 0.2),
    samp_den_coeff=polynomial(1),
)
GCPS = [GroundControlPoint(y, x, *(TURNED * (x, y))) for x in (0, 100) for y in (0, 100)]
PLACES = {
    "rotated": ({"crs": "EPSG:32631", "transform": TURNED}, [TURNED * tuple(point) for point in PIXELS]),
    "gcps": ({"crs": "EPSG:32631", "gcps": GCPS}, [TURNED * tuple(point) for point in PIXELS]),
    "rpcs": ({"rpcs": RPCS}, (PIXELS - 50.5) * [1e-5, -1e-5] + [3, 51]),
}


def opened(tmp_path, **profile):
    return Raster(write_raster(tmp_path / "scene.tif", np.zeros((100, 100), np.uint8), **profile))


@pytest.mark.parametrize("kind", PLACES)
def test_pixels_go_to_the_map_and_back(tmp_path, kind):
    profile, expected = PLACES[kind]
    with opened(tmp_path, **profile) as raster:
        np.testing.assert_allclose(raster.georeference.to_map(PIXELS), expected, rtol=0, atol=1e-7)
        np.testing.assert_allclose(raster.georeference.to_pixels(np.array(expected)), PIXELS, atol=1e-2)


@pytest.mark.skipif(not which("gdaltransform"), reason="GDAL's programs are not installed")
@pytest.mark.parametrize("name", ["gcp_only_sar_uint16", "sar_complex64_rotated", "palette_cog_large"])
def test_real_scenes_agree_with_gdaltransform(real_data, name):
    path = real_data / "geotiff" / f"{name}.tif"
    rows = "\n".join(f"{x} {y}" for x, y in PIXELS)
    words = ["gdaltransform", "-t_srs", "EPSG:4326", "-output_xy", path]
    answer = subprocess.run(words, input=rows, text=True, capture_output=True, check=True).stdout
    with Raster(path) as raster:
        np.testing.assert_allclose(raster.georeference.to_lonlat(PIXELS).ravel(), np.double(answer.split()), atol=1e-7)


def test_metres_match_the_published_lengths_of_a_degree():
    steps = metres_between(np.array([179.9995, 59.9995]), np.array([-179.9995, 60.0005]))
    np.testing.assert_allclose(steps, [55.800, 111.412], atol=1e-3)


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        ("EPSG:3857", from_origin(0, 8_399_738, 1, 1), [0.5013, 0.5004]),
        ("EPSG:4326", from_origin(10, 60, 1e-5, 1e-5), [0.558, 1.114]),
        ("EPSG:2263", from_origin(990_000, 200_000, 1, 1), [0.3048, 0.3048]),
    ],
)
def test_pixel_size_is_in_ground_metres(tmp_path, crs, transform, metres):
    with opened(tmp_path, crs=crs, transform=transform) as raster:
        np.testing.assert_allclose(raster.pixel_size, metres, rtol=1e-3)
        width, height = raster.pixel_size / raster.square_scale()
        assert width == pytest.approx(height, rel=0.02)


def test_a_transform_without_a_crs_is_no_place(tmp_path):
    with opened(tmp_path, transform=TURNED) as raster:
        assert raster.georeference is None


@pytest.mark.parametrize(("image", "world"), [("a.jpg", "a.jgw"), ("a.png", "a.pgw"), ("a.tif", "a.tfw")])
def test_a_world_file_and_a_prj_file_are_a_place(tmp_path, image, world):
    path = write_picture(tmp_path / image)
    write(tmp_path / world, "0.5\n0\n0\n-0.5\n500000.25\n5699999.75\n")
    with Raster(path) as raster:
        assert raster.lacks_crs
    write(tmp_path / "a.prj", CRS.from_epsg(32631).to_wkt(version="WKT1_ESRI"))
    with Raster(path) as raster:
        assert (raster.lacks_crs, raster.placement()["crs"].to_epsg()) == (False, 32631)
        # The zone's central meridian, and the latitude that a meridian arc of 5,700 km / 0.9996 reaches.
        np.testing.assert_allclose(raster.georeference.to_lonlat(np.zeros(2)), [3, 51.4512], atol=1e-4)
    write(tmp_path / "a.prj", "UTM, I think")
    with pytest.raises(InputError, match=r"a\.prj: is not a CRS"):
        Raster(path)


# In each, the 180th meridian runs down the middle of the scene, at 17 degrees south.
_EAST, _NORTH = reproject(np.array([180.0, -17]), WGS84, CRS.from_epsg(32760))
_CORNERS = [(y, x, 179.9995 if x == 0 else -179.9995, -16.9995 - y * 1e-5) for x in (0, 100) for y in (0, 100)]
ACROSS_180 = {
    "utm": {"crs": "EPSG:32760", "transform": from_origin(_EAST - 50, _NORTH + 50, 1, 1)},
    "degrees": {"crs": "EPSG:4326", "transform": from_origin(179.9995, -16.9995, 1e-5, 1e-5)},
    "gcps": {"crs": "EPSG:4326", "gcps": [GroundControlPoint(*corner) for corner in _CORNERS]},
    "rpcs": {"rpcs": RPC(**RPCS.to_dict() | {"long_off": 180, "lat_off": -17})},
}
BOXES = [[20, 20, 20, 8, 0], [50, 50, 20, 8, 0], [80, 80, 20, 8, 0]]


@pytest.mark.parametrize("kind", ACROSS_180)
def test_results_across_the_antimeridian_are_within_180_degrees(tmp_path, kind):
    found = detections(BOXES, [0.9, 0.8, 0.7])
    with opened(tmp_path, **ACROSS_180[kind]) as raster:
        place = raster.georeference
        np.testing.assert_allclose(raster.pixel_size, 1.05, atol=0.06)
    rows = [row.split(",") for row in tables.to_csv(found, "scene", place).splitlines()]
    longitudes = [float(row[rows[0].index("longitude")]) for row in rows[1::2]]
    np.testing.assert_allclose(longitudes, [179.9997, -179.9997], atol=5e-5)
    features = json.loads(maps.to_geojson(found, place))["features"]
    layers = [[shapely.geometry.shape(feature["geometry"]) for feature in features]]
    if place.crs.is_geographic:
        package = write(tmp_path / "found.gpkg", maps.to_geopackage(found, place))
        layers.append(shapely.from_wkb(pyogrio.raw.read(package, layer="detections")[2]))
    for shapes in layers:
        assert np.abs(shapely.get_coordinates(shapes)[:, 0]).max() == 180
        np.testing.assert_allclose(shapely.area(shapes), 160e-10, rtol=0.2)


@pytest.mark.parametrize("kind", ACROSS_180)
def test_labels_across_the_antimeridian_land_on_their_scene(tmp_path, kind):
    with opened(tmp_path, **ACROSS_180[kind]) as raster:
        write(tmp_path / "labels.geojson", maps.to_geojson(detections(BOXES, [1, 1, 1]), raster.georeference))
        assert raster.georeference.footprint(raster.size, CRS.from_epsg(3857)).area == pytest.approx(12e3, rel=0.1)
    (scene,) = read_sources([tmp_path]).scenes
    np.testing.assert_allclose(from_polygons(scene.polygons), BOXES, atol=0.1)
