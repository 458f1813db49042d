"""The scale and the tiles that suit a data set."""

import math
from typing import NamedTuple

import numpy as np

from data_tools.boxes import Floats, from_polygons
from data_tools.dataset import NO_SPLIT, Dataset

# All but the longest twentieth of the objects are to fit this share of a tile.
LONG_OBJECTS, SHARE_OF_A_TILE = 95, 0.55
# No more than a tenth of the objects are to be thinner than the finest stride.
THIN_OBJECTS, THINNEST = 10, 8.0
MOST_ENLARGING = 3.0
SMALLEST_TILE, LARGEST_TILE = 128, 1024


class Tiling(NamedTuple):
    """The factor that scenes are scaled by, the side of a tile, and the thin objects' width and long ones' length."""

    scale: float
    tile: int
    thin_objects: float
    long_objects: float


def suited_tiling(dataset: Dataset, usual: int, longest_image: float) -> Tiling:
    """Shrinks for long objects, or enlarges for thin ones, as far as the others allow. Then tiles adapt to the rest."""
    _, _, lengths, widths, _ = _training_boxes(dataset).T
    length, width = np.percentile(lengths, LONG_OBJECTS), np.percentile(widths, THIN_OBJECTS)
    largest, least = SHARE_OF_A_TILE * usual / length, min(THINNEST / width, MOST_ENLARGING)
    median = sorted([least, 1.0, largest])[1]
    scale = math.ceil(20 * median) / 20
    needed = 32 * math.floor(scale * length / SHARE_OF_A_TILE / 32)
    tile = min(needed if needed > 1.2 * usual else usual, max(usual, LARGEST_TILE))
    whole_image = max(32 * math.ceil(scale * longest_image / 32), SMALLEST_TILE)
    # Two tiles that overlap by more than the usual quarter would mostly repeat each other.
    if whole_image <= max(tile, min(1.75 * tile, LARGEST_TILE)):
        tile = whole_image
    return Tiling(scale, tile, float(width), float(length))


def fitting_scale(dataset: Dataset, window: int) -> float:
    """The one factor, at most 1, at which the training objects fit a window, but for the rarest giants (1%)."""
    longest = float(np.percentile(np.append(0, _training_boxes(dataset)[:, 2]), 99, method="higher"))
    return math.floor(1e4 * window / max(longest, window)) / 1e4


def _training_boxes(dataset: Dataset) -> Floats:
    scenes = [scene for scene in dataset.scenes if scene.split in (NO_SPLIT, "train") and scene.classes]
    return from_polygons(np.concatenate([scene.polygons for scene in scenes or dataset.scenes]))
