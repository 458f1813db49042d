"""The one tile grid, for pixels and for objects."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from data_tools.boxes import Floats, Ints, Pixels, Shapes, enclose, from_polygons, normalise
from data_tools.raster.input_spec import WHOLE_ABOVE
from data_tools.raster.opening import check_size
from data_tools.raster.reading import Raster

# An even grid adds a tile to a row once it lacks more than 1 - _ROUNDED_UP of one. A long row has little to gain.
_ROUNDED_UP, _MOST_EVENED, _SIDE_STEP = 0.4, 8, 32


class Tile(NamedTuple):
    """The [height, width, 3] pixels whose top-left corner is at (x, y) of the scaled scene."""

    x: int
    y: int
    pixels: Pixels

    def is_blank(self) -> bool:
        """Whether it has one colour, as where there is no data."""
        top = self.pixels[0]
        return bool((top == top[0]).all()) and all((self.pixels[::step] == top).all() for step in (64, 1))


@dataclass(frozen=True)
class Grid:
    """Overlapping tiles over a scene scaled to ``size``, (width, height).

    As in the devkit, the last tile of a row or column is moved back to end at the edge. A scene smaller than a tile
    gives a smaller tile. If the grid is ``even``, the tiles of a short row or column grow or shrink to fit it instead,
    so that they overlap no more than they must.
    """

    size: tuple[int, int]
    tile: int
    overlap: int
    even: bool = False

    @classmethod
    def over(cls, raster: Raster, scale: ArrayLike, tile: int, overlap: int) -> Grid:
        """The grid over a raster scaled by one factor, or by (x, y) factors."""
        width, height = np.maximum(np.rint(np.multiply(raster.size, scale)), 1).astype(int).tolist()
        check_size(f"{raster.name}, once scaled", width, height)
        return cls((width, height), tile, overlap)

    def __len__(self) -> int:
        return len(self.starts(0)) * len(self.starts(1))

    def side(self, axis: int) -> int:
        """The width (0) or height (1) of every tile."""
        length = self.size[axis]
        count = max(1, int((length - self.overlap) / (self.tile - self.overlap) + _ROUNDED_UP))
        if not self.even or count > _MOST_EVENED:
            return min(self.tile, length)
        needed = (length + (count - 1) * self.overlap) / count
        return min(math.ceil(needed / _SIDE_STEP) * _SIDE_STEP, length)

    def starts(self, axis: int) -> list[int]:
        """Where tiles begin along x (0) or y (1)."""
        last = self.size[axis] - self.side(axis)
        return [*range(0, last, self.side(axis) - self.overlap), last] if last else [0]

    def shape(self) -> tuple[int, int]:
        """The height and width of every tile."""
        return self.side(1), self.side(0)

    def window(self, x: int, y: int) -> Floats:
        """(left, top, right, bottom) of the tile at (x, y)."""
        return np.array([x, y, min(x + self.side(0), self.size[0]), min(y + self.side(1), self.size[1])], np.float64)

    def cut(self, raster: Raster) -> Iterator[Tile]:
        """The raster's tiles, row by row. It is read once, and only the rows under one row of tiles are held.

        Overlapping tiles may share their pixels, so copy them before changing them.
        """
        strips = raster.strips(self.size)
        held: list[tuple[int, Pixels]] = []
        rows_read = 0
        for y in self.starts(1):
            bottom = y + self.side(1)
            held = [(top, strip) for top, strip in held if top + len(strip) > y]
            while rows_read < bottom:
                held.append((rows_read, next(strips)))
                rows_read += len(held[-1][1])
            for x in self.starts(0):
                parts = [strip[max(y - top, 0) : bottom - top, x : x + self.side(0)] for top, strip in held]
                yield Tile(x, y, np.concatenate(parts) if len(parts) > 1 else parts[0])


@dataclass(frozen=True)
class PartialGrid(Grid):
    """Only the tiles of a grid that begin at the ``chosen`` (x, y). Nothing else of the raster is read."""

    chosen: frozenset[tuple[int, int]] = frozenset()

    @classmethod
    def touching(cls, grid: Grid, area: shapely.Geometry, done: Collection[tuple[int, int]] = ()) -> PartialGrid:
        """The tiles that show more than a pixel's width of an area of the scaled scene, but for those that are done."""
        corners = np.stack(np.meshgrid(grid.starts(0), grid.starts(1)), -1).reshape(-1, 2)
        # Where tiles only abut, an area within a pixel of their seam must still get one.
        inset, sides = min(grid.overlap / 2, 1), grid.shape()[::-1]
        starts = np.where(corners > 0, corners + inset, 0)
        ends = np.where(corners + sides < grid.size, corners + sides - inset, grid.size)
        shapely.prepare(area)
        chosen = corners[shapely.intersects(area, shapely.box(*starts.T, *ends.T))].tolist()
        return cls(**vars(grid), chosen=frozenset(map(tuple, chosen)).difference(done))

    def __len__(self) -> int:
        return len(self.chosen)

    def cut(self, raster: Raster) -> Iterator[Tile]:
        """Row by row. Tiles that meet in a row are read together."""
        (height, width), runs = self.shape(), list[tuple[int, list[int]]]()
        for y, x in sorted((y, x) for x, y in self.chosen):
            if not (runs and runs[-1][0] == y and x <= runs[-1][1][-1] + width):
                runs.append((y, []))
            runs[-1][1].append(x)
        for y, starts in runs:
            pixels = np.concatenate(list(raster.strips(self.size, (starts[0], y, starts[-1] + width, y + height))))
            yield from (Tile(x, y, pixels[:, x - starts[0] :][:, :width]) for x in starts)


class Pieces(NamedTuple):
    """The objects in a window: their indices, their boxes in the window's pixels, and the share of each in it."""

    indices: Ints
    boxes: Floats
    visible: Floats


class ObjectCutter:
    """Finds the objects in a window of a scene, and trims those that the window cuts badly.

    Shares are of what lies in the scene, so a label that only overhangs the scene's own edge stays as it is.
    """

    def __init__(self, polygons: Floats, scene_size: tuple[int, int] | None) -> None:
        self.boxes = from_polygons(polygons)
        self.shapes = shapely.convex_hull(shapely.multipoints(polygons)) if len(polygons) else np.empty(0, object)
        if scene_size:
            self.shapes = shapely.clip_by_rect(self.shapes, 0, 0, *scene_size)
        self.tree, self.areas = shapely.STRtree(self.shapes), shapely.area(self.shapes)

    def within(self, window: Floats) -> Pieces:
        """The objects in (left, top, right, bottom)."""
        near = np.sort(self.tree.query(shapely.box(*window)))
        if not len(near):
            return Pieces(near, np.empty((0, 5)), np.empty(0))
        parts = shapely.clip_by_rect(self.shapes[near], *window)
        areas = shapely.area(parts)
        indices, parts = near[areas > 0], parts[areas > 0]
        boxes, visible = self.boxes[indices], areas[areas > 0] / self.areas[indices]
        if (cut := visible <= WHOLE_ABOVE + 1e-9).any():
            boxes[cut] = normalise(enclose(_corners(parts[cut]), boxes[cut, 4]))
        boxes[:, :2] -= window[:2]
        return Pieces(indices, boxes, np.round(visible, 9))


def _corners(shapes: Shapes) -> Floats:
    """[n, k, 2]; a shape with fewer corners than the others repeats its last."""
    counts = shapely.get_num_coordinates(shapes)[:, None]
    places = counts.cumsum(0) - counts + np.minimum(np.arange(counts.max()), counts - 1)
    return np.asarray(shapely.get_coordinates(shapes)[places])
