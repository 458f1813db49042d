"""Which bands of a raster are red, green and blue."""

import re

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from data_tools.errors import InputError
from data_tools.raster.input_spec import BandSelection

_COLOURS = ("red", "green", "blue")
# "Red edge", "near infra-red" and "coastal blue" are not the colours that they mention.
_OTHER_LIGHT = frozenset({"edge", "infra", "near", "far", "coastal", "deep", "ultra"})
# Sentinel-2 and Landsat 8 and 9 number red, green and blue 4, 3 and 2.
_NUMBERED = re.compile(r"(?:.*[^a-z])?b(0?\d)(?:[^a-z\d].*)?")


def choose_bands(dataset: DatasetReader, colouring: BandSelection, name: str) -> list[int]:
    """Three bands for red, green and blue, or one for grey or a palette. An unclear order is never guessed."""
    if colouring.bands and (not colouring.band_counts or dataset.count in colouring.band_counts):
        if len(colouring.bands) not in (1, 3) or not set(colouring.bands) <= set(dataset.indexes):
            asked = ",".join(map(str, colouring.bands))
            raise InputError(f"{name}: --bands {asked} must be one or three of its bands, 1 to {dataset.count}")
        return list(colouring.bands)
    # Writers tag the first three bands as RGB by default, so names that someone chose come first.
    described = [(text or "").casefold() for text in dataset.descriptions]
    tagged = [meaning.name for meaning in dataset.colorinterp]
    if named := _by_colour(described) or _by_number(described) or _by_colour(tagged):
        return named
    bands = [band for band, meaning in enumerate(dataset.colorinterp, 1) if meaning != ColorInterp.alpha]
    if len(bands) not in (1, 3):
        raise InputError(
            f"{name}: has {len(bands)} bands and does not say which are red, green and blue; "
            "name them with --bands R,G,B, counting from 1, or one band with --bands N"
        )
    return bands


def _by_colour(names: list[str]) -> list[int]:
    """By names such as ``Red``, ``B04 (red)`` or ``R``. Of ``green`` and ``green_i``, the plainer is taken."""
    words = [re.findall("[a-z]+", name) for name in names]
    bands = []
    for colour in _COLOURS:
        matches = [
            (len(words[index]), index + 1)
            for index, name in enumerate(names)
            if name == colour[0] or (colour in words[index] and _OTHER_LIGHT.isdisjoint(words[index]))
        ]
        if not matches:
            return []
        bands.append(min(matches)[1])
    return bands if len(set(bands)) == 3 else []


def _by_number(names: list[str]) -> list[int]:
    """By names such as ``B04`` or ``SR_B4``. ``B1`` to ``B4`` may only count the bands, and say nothing."""
    numbers = [int(match[1]) if (match := _NUMBERED.fullmatch(name)) else None for name in names]
    if 1 in numbers or not {2, 3, 4} <= set(numbers):
        return []
    return [numbers.index(number) + 1 for number in (4, 3, 2)]
