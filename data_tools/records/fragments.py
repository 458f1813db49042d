"""The second paper's YOLORotate: a scene is turned in steps, and cut at random into fragments that hold objects."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import shapely

from data_tools.boxes import Bools, Floats
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster
from data_tools.raster.tiles import Grid, Tile
from data_tools.records.labelling import Labeller
from data_tools.records.samples import Sample

# A large scene is turned block by block. A block's side is this many times a fragment's diagonal.
_BLOCK_DIAGONALS = 6


def fragments(raster: Raster, grid: Grid, turns: Sequence[Labeller], rng: np.random.Generator) -> Iterator[Sample]:
    """At each turn, fragments of the grid's tile size until every object is whole in one, or centred if larger."""
    diagonal = math.ceil(grid.tile * 2**0.5)
    blocks = Grid(grid.size, _BLOCK_DIAGONALS * diagonal, 2 * diagonal)
    centres = np.clip(turns[0].scene.polygons.mean(1) * turns[0].scale, 0, grid.size)
    waiting = [shapely.area(turns[0].cutter.shapes) > 0 for _ in turns]
    for block in blocks.cut(raster):
        start, end = blocks.window(block.x, block.y).reshape(2, 2)
        inner = ((centres >= start + diagonal) | (start == 0)) & ((centres <= end - diagonal) | (end == grid.size))
        for labeller, unseen in zip(turns, waiting, strict=True):
            for corner in _corners(labeller, grid, unseen, inner.all(1), rng):
                sample = labeller.sample(_cut(block, labeller.rotation, corner, grid.tile))
                if sample and len(sample.labels):
                    yield sample


def _corners(labeller: Labeller, grid: Grid, unseen: Bools, near: Bools, rng: np.random.Generator) -> Iterator[Floats]:
    """Top-left corners of fragments for the ``near`` objects. Those that a fragment holds whole leave ``unseen``."""
    bounds = shapely.bounds(labeller.cutter.shapes).reshape(-1, 2, 2)
    outline = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * grid.size) @ labeller.rotation
    # A fragment stays over the turned scene, as far as it can.
    limits = np.sort([outline.min(0), outline.max(0) - grid.tile], 0)
    for index in rng.permutation(np.flatnonzero(unseen & near)):
        if unseen[index]:
            earliest, latest = np.ceil(bounds[index, 1] - grid.tile), np.floor(bounds[index, 0])
            middle = (earliest + latest) / 2
            corner = np.rint(rng.uniform(*np.clip(limits, np.minimum(earliest, middle), np.maximum(latest, middle))))
            unseen &= ~((bounds[:, 0] >= corner) & (bounds[:, 1] <= corner + grid.tile)).all(1)
            unseen[index] = False
            yield corner


def _cut(block: Tile, rotation: Floats, corner: Floats, side: int) -> Tile:
    # OpenCV counts from the centres of pixels, and we from their corners.
    shift = (np.array([block.x, block.y]) + 0.5) @ rotation - corner - 0.5
    pixels = cv2.warpAffine(
        block.pixels, np.column_stack([rotation.T, shift]), (side, side), borderValue=(PAD_VALUE,) * 3
    )
    return Tile(int(corner[0]), int(corner[1]), np.asarray(pixels, np.uint8))
