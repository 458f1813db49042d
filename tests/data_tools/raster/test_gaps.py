import cv2
import numpy as np
import pytest

from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster
from data_tools.synthetic import draw_scene
from tests.support import write_raster

RGB = draw_scene(0, 240, 180)[0].clip(1, 254)
SIZES = [(240, 180), (100, 75), (400, 300)]


def scaled(source, size):
    with Raster(source) as raster:
        return np.concatenate(list(raster.strips(size)))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("water", [0, 3])
def test_near_infrared_that_is_tagged_as_alpha_hides_nothing(tmp_path, size, water):
    infrared = np.random.default_rng(0).integers(0, water + 1, RGB.shape[:2], np.uint8)
    infrared[20:40, 20:90], infrared[20:22, 20:90] = 180, 255
    path = write_raster(tmp_path / "naip.tif", np.dstack([RGB, infrared]))
    np.testing.assert_allclose(scaled(path, size), scaled(RGB, size), atol=1)


def test_an_alpha_band_with_a_soft_edge_is_a_mask(tmp_path):
    alpha = cv2.blur(np.tile(np.where(np.arange(240) < 80, 0, 255).astype(np.uint8), (180, 1)), (5, 5))
    pixels = scaled(write_raster(tmp_path / "ortho.tif", np.dstack([RGB, alpha])), SIZES[0])
    np.testing.assert_array_equal(pixels, np.where(alpha[..., None], RGB, PAD_VALUE))


@pytest.mark.parametrize("size", SIZES)
def test_white_tanks_are_data_and_a_white_border_is_not(tmp_path, size):
    scene = RGB.copy()
    for centre in ((120, 90), (180, 40), (238, 100)):
        cv2.circle(scene, centre, 20, (255, 255, 255), -1)
    scene[:, :48] = 255
    pixels, border = scaled(write_raster(tmp_path / "a.tif", scene, nodata=255), size), size[0] // 5
    assert (pixels[:, : border - 2] == PAD_VALUE).all()
    np.testing.assert_allclose(pixels[:, border:], scaled(scene, size)[:, border:], atol=1)


def test_a_black_shadow_is_data_and_a_black_hole_is_not(tmp_path):
    scene = RGB.copy()
    scene[20:30, 20:40] = scene[80:140, 80:140] = scene[:3, 200:205] = 0
    expected = scene.copy()
    expected[80:140, 80:140] = expected[:3, 200:205] = PAD_VALUE
    np.testing.assert_array_equal(scaled(write_raster(tmp_path / "a.tif", scene, nodata=0), SIZES[0]), expected)
