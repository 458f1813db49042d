import subprocess
from shutil import which

import numpy as np
import pytest
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine, from_origin

from data_tools.georeference import metres_between
from data_tools.rasters import Raster
from tests.support import write_raster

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
