"""Tells whether images look alike, as they do after being saved in another format. It is never proof."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated

import cv2
import numpy as np
import pydantic

from data_tools.raster.reading import Raster

PerceptualHash = Annotated[str, pydantic.Field(pattern=r"^\d+x\d+:[0-9a-f]+$")]

_SAMPLE_SIDE, _GRID = 256, 16
# Smaller steps are noise, as on water. Of the bits that either of two hashes has, this share may differ.
_LEAST_STEP, _MOST_DIFFERING = 2.0, 0.3


def perceptual_hash(raster: Raster) -> str:
    """The raster's size, and a bit for whether each cell of a coarse grid is clearly brighter than the next."""
    grey = raster.read(_SAMPLE_SIDE).astype(np.float32) @ np.full(3, 1 / 3, np.float32)
    cells = cv2.resize(grey, (_GRID + 1, _GRID), interpolation=cv2.INTER_AREA)
    return f"{_size(raster)}:{np.packbits(np.diff(cells) > _LEAST_STEP).tobytes().hex()}"


def is_blank(text: str) -> bool:
    """Whether a perceptual hash tells nothing but the size, as that of open water does."""
    return not _bits(text)


class KnownImages:
    """A set of perceptual hashes. A raster's pixels are read only if one of them has its size."""

    def __init__(self, hashes: Iterable[str]) -> None:
        self.by_size: dict[str, dict[str, int]] = defaultdict(dict)
        for text in sorted(hashes):
            self.by_size[text.partition(":")[0]][text] = _bits(text)

    def nearest(self, raster: Raster) -> str | None:
        """The perceptual hash that is most like the raster, if one is like it at all. No blank one is."""
        if _size(raster) not in self.by_size:
            return None
        bits = _bits(perceptual_hash(raster))
        differences = {
            text: (bits ^ known).bit_count() / (bits | known).bit_count() if bits | known else 1
            for text, known in self.by_size[_size(raster)].items()
        }
        best = min(differences, key=differences.__getitem__)
        return best if differences[best] < _MOST_DIFFERING else None


def _size(raster: Raster) -> str:
    return f"{raster.size[0]}x{raster.size[1]}"


def _bits(text: str) -> int:
    return int(text.partition(":")[2], 16)
