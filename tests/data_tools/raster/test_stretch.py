from functools import partial

import numpy as np
import pytest

from benchmarks.deep_scenes import RENDERINGS, Rendering, as_read, cloud
from data_tools.raster.reading import Raster
from data_tools.synthetic import draw_scene

GROUND = draw_scene(3, 400, 400)[0]


def read(values):
    with Raster(values) as raster:
        return raster.read()


@pytest.mark.parametrize("name", [name for name, each in RENDERINGS.items() if each.covers or each.sea > 1])
def test_cloud_fill_glint_and_water_leave_the_clear_ground_much_as_it_is(name):
    rendering = RENDERINGS[name]
    values, clear = rendering.of(GROUND, np.random.default_rng(0))
    alone = as_read(Rendering(rendering.sensor).of(GROUND, np.random.default_rng(0))[0])[clear].astype(float)
    covered = as_read(values)[: len(GROUND)][clear]
    assert 1 / 1.5 < covered.std() / alone.std() < 1.5
    assert np.corrcoef(covered.ravel(), alone.ravel())[0, 1] > 0.9


def test_a_clear_scene_is_linear_between_its_percentiles():
    rows = np.random.default_rng(0).uniform(200, 1700, (200, 1)).astype(np.float32)
    values = np.tile(rows, 200)
    low, high = np.percentile(values, (0.1, 99.9))
    np.testing.assert_allclose(read(values)[..., 0], np.clip((values - low) / (high - low), 0, 1) * 255, atol=2)


@pytest.mark.parametrize("gain", [1e-4, 30])
def test_the_unit_does_not_matter(gain):
    values, _ = Rendering(covers=(partial(cloud, share=0.2, level=8000),)).of(GROUND, np.random.default_rng(1))
    np.testing.assert_allclose(read(values * np.float32(gain)), read(values), atol=2)


def test_a_few_levels_are_well_spread():
    assert read(np.tile(np.array([0, 300, 2047], np.uint16), (30, 10)))[0, :3, 0].tolist() == [0, 37, 255]


@pytest.mark.parametrize("ship", [300, 1500])
def test_open_water_is_not_stretched_into_noise(ship):
    sea = np.random.default_rng(0).normal(300, 5, (500, 500)).astype(np.uint16)
    sea[:5, :20] = ship
    pixels = read(sea)
    assert pixels[10:].std() < 6
    assert (pixels[0, 0, 0] == 255) == (ship > 300)


def test_decibels_are_spread():
    pixels = read(10 * np.log10(GROUND[..., 1] / 1000 + 1e-3))
    assert (pixels.min(), pixels.max()) == (0, 255)
    assert pixels.std() > 15


@pytest.mark.parametrize("seed", range(40))
def test_any_values_keep_their_order(seed):
    rng = np.random.default_rng(seed)
    levels = rng.choice([0, 1, -1, 7, 65535, -3e3, 1e-40, 3e38, np.nan, np.inf], rng.integers(1, 5))
    values = rng.choice(levels, rng.integers(1, 12, 2)).astype(np.float32)
    data = np.isfinite(values)
    assert (np.diff(read(values)[..., 0][data][values[data].argsort()].astype(int)) >= 0).all()
