"""The stretch: how the values of a raster that is deeper than 8 bits become 8 bits.

It is fitted to the clear ground. Plain percentiles would give most of the range to fill, cloud or sun glint, or all of
it to the noise of open water. Ground is told from those by its detail: water and cloud are smooth, and glint is rare.
"""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from data_tools.boxes import Bools, Pixels

# A pixel has full detail if it differs from its neighbours by this share of their brightness, beyond the noise.
FULL_DETAIL = 0.04
# On a scale from the darkest ground (0) to typical ground (1): all is glare above the first, and smooth areas above the
# second.
GLARE_LEVEL, CLOUD_LEVEL = 5.0, 2.3
SMOOTH_BELOW = 0.15
# Thin cloud reaches beyond its margin. Where there is glare, white is at most this many times the bright ground.
HEADROOM = 1.5
# The range spans at least this many times the noise, which then stays within a few grey levels.
NOISES_IN_RANGE = 80
# Linear radiance is mostly dark. A gamma, at most that of sRGB, lifts typical ground to this share of white.
DARKEST_MIDDLE, LEAST_GAMMA = 0.3, 0.45
# Less than this share of a scene is a few specks.
_TRACE = 0.001
_QUANTILE_POINTS = 160_000

type Levels = NDArray[Any]


@dataclass(frozen=True)
class Stretch:
    """Each band's values that become 0 and 255, and the exponent of the curve between them."""

    lows: Levels
    highs: Levels
    gamma: float = 1.0

    @classmethod
    def fit(cls, sample: Levels, percentiles: tuple[float, float]) -> Self:
        """From an even [bands, rows, columns] sample of a scene, which is NaN where there is no data."""
        # Larger values are no measurements, and their sums would overflow.
        valid = (np.abs(sample) < 1e30).all(0)
        bands = np.where(valid, sample, 0).astype(np.float32)
        data = bands[:, valid] if valid.any() else bands[:, 0]
        least, most = data.min(1), data.max(1)
        brightness, ground = bands.mean(0), valid & ~_is_fill(bands, least, most)
        if not ground.any() or not np.ptp(brightness[ground]):
            return cls(least, most)
        detail, noise = _detail(brightness, ground)
        clear, has_glare = _clear_ground(brightness, ground, detail)
        values, weights = bands[:, clear], detail[clear]

        lows, highs = np.percentile(values, percentiles, 1)
        # Where most is water, the land and the ships would otherwise count for too little.
        shares = percentiles[0] / 100 + 0.01, 0.95, percentiles[1] / 100 - 0.01
        darkest, bright, brightest = np.transpose([_quantiles(band, weights, *shares) for band in values])
        lows, highs = np.minimum(lows, darkest), np.maximum(highs, brightest)
        if has_glare:
            highs = np.minimum(highs, lows + HEADROOM * (bright - lows))
        # Radar's speckle is as large as its signal, so the typical value bounds the widening.
        highs = np.maximum(highs, lows + np.minimum(NOISES_IN_RANGE * noise, np.median(values, 1)))
        if weights.mean() < _TRACE or (highs <= lows).all():
            return cls(lows, highs)
        middle = (_quantiles(brightness[clear], weights, 0.5)[0] - lows.mean()) / (highs - lows).mean()
        gamma = np.log(DARKEST_MIDDLE) / np.log(np.clip(middle, 0.01, DARKEST_MIDDLE))
        return cls(lows, highs, max(float(gamma), LEAST_GAMMA))

    def apply(self, values: NDArray[Any]) -> list[Pixels]:
        """[bands, rows, columns] values as a plane of 8 bits for each band. NaN becomes 0."""
        planes = []
        for band, low, high in zip(values, self.lows, self.highs, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                shares = (band - np.float32(low)) / np.float32(high - low if high > low else 1)
            np.fmin(np.fmax(shares, 0, out=shares), 1, out=shares)
            planes.append(np.asarray(cv2.convertScaleAbs(cv2.pow(shares, self.gamma), alpha=255)))
        return planes


def _is_fill(bands: NDArray[Any], least: Levels, most: Levels) -> Bools:
    """Where all bands are 0, at their greatest value, or at a negative least one: untagged fill, or saturation."""
    candidates = np.zeros_like(least), most, np.minimum(least, 0)
    fill: Bools = np.any([(bands == values[:, None, None]).all(0) for values in candidates], 0)
    return fill


def _detail(brightness: Levels, ground: Bools) -> tuple[Levels, float]:
    """How much each pixel counts, from nearly 0 where all is smooth to 1; and the noise of the darker ground."""
    around, inner = cv2.blur(brightness, (3, 3)), cv2.erode(ground.view(np.uint8), _square(3))
    roughness = cv2.blur(np.abs(brightness - around) * inner, (3, 3))
    darker = ground & (brightness <= np.median(brightness[ground]))
    noise = float(np.percentile(roughness[darker], 25))
    # Decibels and differences are negative, and are measured from their least value instead of from 0.
    full = np.maximum(FULL_DETAIL * np.abs(around - min(brightness[ground].min(), 0)), 1e-30)
    return (np.clip(roughness - 2 * noise, 0, full) / full) ** 2 + 1e-5, noise


def _clear_ground(brightness: Levels, ground: Bools, detail: Levels) -> tuple[Bools, bool]:
    """The ground that is not near cloud or glint, and whether there is more than a trace of those."""
    dark = np.percentile(brightness[ground], 0.5)
    unit = max(_quantiles(brightness[ground], detail[ground], 0.6)[0] - dark, dark / 4)
    if unit <= 0:
        return ground, False
    bright_and_smooth = (brightness > dark + CLOUD_LEVEL * unit) & (detail < SMOOTH_BELOW)
    cloud = cv2.morphologyEx(bright_and_smooth.view(np.uint8), cv2.MORPH_OPEN, _square(5)) > 0
    glare = ground & (cloud | (brightness > dark + GLARE_LEVEL * unit))
    clear = ground & (cv2.dilate(glare.view(np.uint8), _square(9)) == 0)
    return clear if clear.sum() > 0.1 * ground.sum() else ground & ~glare, bool(glare.sum() > _TRACE * ground.sum())


def _quantiles(values: Levels, weights: Levels, *shares: float) -> Levels:
    step = len(values) // _QUANTILE_POINTS + 1
    values, weights = values[::step], weights[::step]
    order = np.argsort(values)
    totals = np.cumsum(weights[order], dtype=np.float64)
    return np.asarray(values[order[np.searchsorted(totals, np.clip(shares, 0, 1) * totals[-1])]])


def _square(side: int) -> Pixels:
    return np.ones((side, side), np.uint8)
