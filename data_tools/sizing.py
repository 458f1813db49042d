"""The scale and the tiles that suit a data set."""

import math
from typing import NamedTuple

import numpy as np

from data_tools.boxes import Floats, from_polygons
from data_tools.scenes import NO_SPLIT, Source

# All but the longest twentieth of the objects are to fit this share of a tile.
LONG_OBJECTS, SHARE_OF_A_TILE = 95, 0.55
# Shrinking stops when a tenth of the objects are this thin, because the finest stride is 8 px.
THIN_OBJECTS, THINNEST = 10, 8.0
SMALLEST_TILE, LARGEST_TILE = 128, 1024


class Tiling(NamedTuple):
    """The factor that scenes are scaled by, then the side of a tile, and the length of the long objects."""

    scale: float
    tile: int
    long_objects: float


def suited_tiling(source: Source, usual: int, longest_image: float) -> Tiling:
    """Usual tiles, unless objects are too long for them or images too small. Shrinking is cheaper than larger tiles."""
    _, _, lengths, widths, _ = _training_boxes(source).T
    length, width = np.percentile(lengths, LONG_OBJECTS), np.percentile(widths, THIN_OBJECTS)
    scale = min(1.0, math.ceil(20 * max(SHARE_OF_A_TILE * usual / length, THINNEST / width)) / 20)
    needed = 32 * math.floor(scale * length / SHARE_OF_A_TILE / 32)
    tile = min(needed if needed > 1.2 * usual else usual, max(usual, LARGEST_TILE))
    whole_image = max(32 * math.ceil(scale * longest_image / 32), SMALLEST_TILE)
    return Tiling(scale, min(tile, whole_image), float(length))


def fitting_scale(source: Source, window: int) -> float:
    """The one factor, at most 1, at which the training objects fit a window, but for the rarest giants (1%)."""
    longest = float(np.percentile(np.append(0, _training_boxes(source)[:, 2]), 99, method="higher"))
    return math.floor(1e4 * window / max(longest, window)) / 1e4


def _training_boxes(source: Source) -> Floats:
    scenes = [scene for scene in source.scenes if scene.split in (NO_SPLIT, "train") and scene.classes]
    return from_polygons(np.concatenate([scene.polygons for scene in scenes or source.scenes]))
