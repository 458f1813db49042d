"""Knows an image again after it has been renamed or saved in another format."""

from collections import defaultdict
from collections.abc import Iterable

import cv2
import numpy as np

from data_tools.rasters import Raster

_SAMPLE_SIDE, _GRID = 256, 16
# Smaller steps are noise, as on water. Of the bits that either of two likenesses has, this share may differ.
_LEAST_STEP, _MOST_DIFFERING = 2.0, 0.3


def likeness(raster: Raster) -> str:
    """The raster's size, and a bit for whether each cell of a coarse grid is clearly brighter than the next."""
    grey = raster.read(_SAMPLE_SIDE).mean(2, np.float32)
    cells = cv2.resize(grey, (_GRID + 1, _GRID), interpolation=cv2.INTER_AREA)
    return f"{_size(raster)}:{np.packbits(np.diff(cells) > _LEAST_STEP).tobytes().hex()}"


class KnownImages:
    """A set of likenesses. A raster's pixels are read only if one of them has its size."""

    def __init__(self, likenesses: Iterable[str]) -> None:
        self.by_size: dict[str, list[int]] = defaultdict(list)
        for size, bits in map(_parse, likenesses):
            self.by_size[size].append(bits)

    def __contains__(self, raster: Raster) -> bool:
        if _size(raster) not in self.by_size:
            return False
        size, bits = _parse(likeness(raster))
        return any(
            (bits ^ known).bit_count() < _MOST_DIFFERING * (bits | known).bit_count() for known in self.by_size[size]
        )


def _size(raster: Raster) -> str:
    return f"{raster.size[0]}x{raster.size[1]}"


def _parse(text: str) -> tuple[str, int]:
    size, _, bits = text.partition(":")
    return size, int(bits, 16)
