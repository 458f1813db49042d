"""Which bands of a raster are red, green and blue, and how deep values become 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from data_tools.boxes import Pixels
from data_tools.errors import InputError
from data_tools.framing import Colouring

_COLOURS = ("red", "green", "blue")


def data_bands(dataset: DatasetReader) -> list[int]:
    """The bands that are not alpha, counted from 1."""
    return [band for band, meaning in enumerate(dataset.colorinterp, 1) if meaning != ColorInterp.alpha]


def choose_bands(dataset: DatasetReader, colouring: Colouring, name: str) -> list[int]:
    """Three bands for red, green and blue, or one for grey or a palette. An unclear order is never guessed."""
    if colouring.bands and (not colouring.band_counts or dataset.count in colouring.band_counts):
        if len(colouring.bands) not in (1, 3) or not set(colouring.bands) <= set(dataset.indexes):
            asked = ",".join(map(str, colouring.bands))
            raise InputError(f"{name}: --bands {asked} must be one or three of its bands, 1 to {dataset.count}")
        return list(colouring.bands)
    # Writers tag the first three bands as RGB by default, so names that someone chose come first.
    described = [(text or "").casefold() for text in dataset.descriptions]
    for names in (described, [meaning.name for meaning in dataset.colorinterp]):
        if set(_COLOURS) <= set(names):
            return [names.index(colour) + 1 for colour in _COLOURS]
    bands = data_bands(dataset)
    if len(bands) not in (1, 3):
        raise InputError(
            f"{name}: has {len(bands)} bands and does not say which are red, green and blue; "
            "name them with --bands R,G,B, counting from 1, or one band with --bands N"
        )
    return bands


def stretch_limits(values: NDArray[Any], percentiles: tuple[float, float]) -> tuple[float, float]:
    """The values of one band that become 0 and 255, from a sample of its valid pixels."""
    values = values.astype(np.float64)
    least, most = (values.min(), values.max()) if values.size else (0.0, 0.0)
    if least == most:
        return least, least + 1
    # Each limit ignores the opposite extreme, which may be a black border or a burnt-out cloud over most of the scene.
    low = np.percentile(values[values < most], percentiles[0])
    high = np.percentile(values[values > least], percentiles[1])
    # On open water the percentiles span only noise; a range as wide as the typical value leaves room for what floats.
    high = max(high, min(most, low + np.median(values)))
    return (float(low), float(high)) if high > low else (least, most)


def to_8_bits(values: NDArray[Any], limits: tuple[float, float]) -> Pixels:
    """Maps the limits linearly to 0 and 255. NaN becomes 0."""
    low, high = limits
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (values - np.float32(low)) * np.float32(255 / (high - low)) + 0.5
    pixels: Pixels = np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled).astype(np.uint8)
    return pixels
