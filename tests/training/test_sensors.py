import cv2
import numpy as np
import pytest
import tensorflow as tf

from data_tools.synthetic import draw_scene
from tfrsdet.training import sensors
from tfrsdet.training.order import SENSOR_DRAWS, Order, plan_crop

PIXELS = draw_scene(3, 96, 96)[0]
NOISE = np.random.default_rng(0).normal(size=(96, 96, 1)).astype(np.float32)
NAMES = ("blur", "grain", "grey", "gamma", "black", "white")


def rendered(pixels=PIXELS, **chosen):
    """Sharp, free of noise, in colour and linear, unless chosen otherwise."""
    draws = {**dict.fromkeys(NAMES, 0.5), "blur": 0, "grain": 0, **chosen}
    return sensors.resensed(pixels, tf.constant([*draws.values(), *[0.5] * 6], tf.float32), NOISE).numpy()


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("gamma", [0, 0.5, 1])
def test_each_band_is_stretched_in_order(gamma):
    result = rendered(gamma=gamma)
    for band in range(3):
        levels = result[..., band].ravel()[np.argsort(PIXELS[..., band].ravel(), kind="stable")].astype(int)
        assert np.diff(levels).min() >= 0
        assert np.ptp(levels) > 100


def test_the_blur_is_a_gaussian_that_moves_nothing():
    soft = cv2.GaussianBlur(PIXELS, (9, 9), sensors.MOST_BLUR, borderType=cv2.BORDER_REFLECT)
    np.testing.assert_allclose(rendered(blur=1), rendered(soft), atol=2)


def test_grey_is_the_luma_in_every_band_and_grain_is_the_noise():
    grey = rendered(grey=0)
    assert (grey == grey[..., :1]).all()
    assert correlation(grey[..., 0], cv2.cvtColor(PIXELS, cv2.COLOR_RGB2GRAY)) > 0.99
    assert correlation((rendered(grain=1).astype(int) - rendered())[..., 0], NOISE) > 0.95


@pytest.mark.parametrize("level", [0, 114, 255])
def test_a_blank_view_stays_blank_whatever_is_drawn(level):
    for draws in np.random.default_rng(0).random((10, SENSOR_DRAWS), np.float32):
        result = sensors.resensed(np.full_like(PIXELS, level), draws, NOISE * 0).numpy()
        assert np.ptp(result, (0, 1)).max() <= 1


def test_the_stated_share_of_views_gets_another_sensor():
    order = Order([np.array([0])] * 3, 0, 0)
    changed = [plan_crop(position, order, 64, 0, 0, 0.35).sensor.any() for position in range(1000)]
    assert np.mean(changed) == pytest.approx(0.35, abs=0.04)
