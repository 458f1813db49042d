"""A scene of a mosaic amid its neighbours' pixels, so that an object on its edge can be seen whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from data_tools.boxes import Bools, Floats, Pixels
from data_tools.raster.ground import Ground
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.pieces import Bounds
from data_tools.raster.reading import Raster, fitted_size

# Across a block of this many pixels, the way from one CRS to another is affine to well within a pixel.
_BLOCK = 1024
_MOST_OPEN = 24


class Neighbour(NamedTuple):
    """Another scene of the mosaic, which is opened only if its pixels are needed."""

    ground: Ground
    open: Callable[[], Raster]


class Surrounded(Raster):
    """An open raster, widened by up to ``margin`` pixels where it has neighbours. They also fill its gaps.

    The neighbours may have any CRS and resolution, and each keeps its own stretch. Only ``strips`` and ``read`` work.

    Attributes:
        offset: Where the scene's own top-left corner is.
    """

    def __init__(self, raster: Raster, ground: Ground, neighbours: Sequence[Neighbour], margin: int) -> None:
        self.name, self.pixel_size, self.focus = raster.name, raster.pixel_size, None
        self._own, self._ground, self._neighbours = raster, ground, neighbours
        self._rasters: dict[int, Raster] = {}
        reach = shapely.box(-margin, -margin, *np.add(ground.size, margin))
        self._outlines = shapely.intersection([ground.frame, *(ground.outline_of(n.ground) for n in neighbours)], reach)
        start, end = np.rint(shapely.total_bounds(self._outlines)).reshape(2, 2)
        self.offset: Floats = -start
        self.size = int(end[0] - start[0]), int(end[1] - start[1])

    def __exit__(self, *_: object) -> None:
        while self._rasters:
            self._rasters.popitem()[1].__exit__()

    def strips(self, size: tuple[int, int], bounds: Bounds | None = None) -> Iterator[Pixels]:
        left, top, right, bottom = bounds or (0, 0, *size)
        for y in range(top, bottom, _BLOCK):
            blocks = [(x, y, min(x + _BLOCK, right), min(y + _BLOCK, bottom)) for x in range(left, right, _BLOCK)]
            yield np.hstack([self._block(block, np.divide(self.size, size)) for block in blocks])

    def read(self, longest: int | None = None) -> Pixels:
        size = fitted_size(self.size, min(longest or max(self.size), max(self.size)))
        return np.concatenate(list(self.strips(size)))

    def _block(self, bounds: Bounds, step: Floats) -> Pixels:
        """Each pixel is from the first scene that has data there. ``step`` is a pixel's size in the scene's own."""
        shape = np.subtract(bounds[2:], bounds[:2])
        corner = np.multiply(bounds[:2], step) - self.offset
        canvas = np.full((shape[1], shape[0], 3), PAD_VALUE, np.uint8)
        unpainted, wanted = np.ones((2, shape[1], shape[0]), bool)
        shown = shapely.intersection(self._outlines, shapely.box(*corner, *(corner + shape * step)))
        for index in np.flatnonzero(shapely.area(shown) > 0).tolist():
            start, end = np.rint((np.reshape(shown[index].bounds, (2, 2)) - corner) / step).astype(int)
            part = slice(start[1], end[1]), slice(start[0], end[0])
            if wanted[part].any():
                pixels, inside = self._warped(index, corner + start * step, step, end - start)
                data = inside & ~_gaps(pixels)
                np.copyto(canvas[part], pixels, where=((inside & unpainted[part]) | (data & wanted[part]))[..., None])
                unpainted[part] &= ~inside
                wanted[part] &= ~data
        return canvas

    def _warped(self, index: int, corner: Floats, step: Floats, shape: np.ndarray) -> tuple[Pixels, Bools]:
        """One scene's pixels on a grid of (columns, rows) from a corner, and which of them lie in that scene."""
        ground = self._neighbours[index - 1].ground if index else self._ground
        corners = shape * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        sources = ground.pixels_from(self._ground, corner + corners * step)
        affine = np.linalg.lstsq(np.column_stack([corners, np.ones(4)]), sources)[0].T
        start, end = np.clip([sources.min(0), sources.max(0)], 0, ground.size).round(6)
        if (end - start).min() <= 0:
            return np.zeros((shape[1], shape[0], 3), np.uint8), np.zeros(shape[::-1], bool)
        # GDAL brings it to the right resolution, so that the warp only turns it, if anything.
        size = np.maximum(np.rint((end - start) * np.linalg.norm(np.linalg.inv(affine[:, :2]), axis=0)), 1).astype(int)
        pixels = self._raster(index).part(np.concatenate([start, end]), (int(size[0]), int(size[1])))
        affine[:, 2] -= start
        affine *= (size / (end - start))[:, None]
        affine[:, 2] += affine[:, :2].sum(1) / 2 - 0.5  # OpenCV has whole numbers at the centres of pixels.
        linear, nearest = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
        warped = cv2.warpAffine(pixels, affine, shape.tolist(), flags=linear, borderMode=cv2.BORDER_REPLICATE)
        inside = cv2.warpAffine(np.ones(pixels.shape[:2], np.uint8), affine, shape.tolist(), flags=nearest)
        return np.asarray(warped, np.uint8), inside > 0

    def _raster(self, index: int) -> Raster:
        if not index:
            return self._own
        if index not in self._rasters:
            if len(self._rasters) == _MOST_OPEN:
                self._rasters.pop(next(iter(self._rasters))).__exit__()
            ground, opener = self._neighbours[index - 1]
            self._rasters[index] = opener()
            near = ground.pixels_from(self._ground, shapely.get_coordinates(self._outlines[index]))
            self._rasters[index].focus_on(shapely.multipoints(near))
        return self._rasters[index]


def _gaps(pixels: Pixels) -> Bools:
    """Patches of no data or of untagged black fill, with the rim in which they blend into the data."""
    grey, black = (cv2.inRange(pixels, colour, colour) for colour in (np.full(3, float(PAD_VALUE)), np.zeros(3)))
    return np.asarray(
        cv2.dilate(cv2.erode(cv2.max(grey, black), np.ones((5, 5), np.uint8)), np.ones((9, 9), np.uint8)) > 0
    )
