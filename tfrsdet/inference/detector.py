"""The Python API: a model that takes an image of any kind and size to detections."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data_tools.boxes import Pixels, from_polygons, to_polygons
from data_tools.detections import Detections
from data_tools.progress import progress
from data_tools.rasters import Raster, fitted_size, resize
from data_tools.tiles import Grid, Tile
from data_tools.workers import read_ahead
from tfrsdet.geometry.nms import suppress
from tfrsdet.inference.runtimes import Runtime, RuntimeName, choose_runtime, start_runtime
from tfrsdet.inference.scaling import Search, plan_grids
from tfrsdet.inference.seams import TileDetections, merge_tiles
from tfrsdet.models.stored import LOWEST_SCORE, Model

BATCH_PIXELS = 1_500_000
_FLIPS = ((1, 1), (-1, 1), (1, -1), (-1, -1))


class Detector:
    """Finds objects with one model. Get one from ``tfrsdet.load``.

    Attributes:
        info: The model's classes, input size, training resolution and default threshold.
        classes: The class names that labels index.
        runtime: What runs the network. It starts with the first image.
    """

    def __init__(self, model: Model, runtime: RuntimeName = "auto") -> None:
        self.runtime = choose_runtime(runtime)
        self.model, self.info, self.classes = model, model.info, model.info.classes

    def predict(
        self, image: str | os.PathLike[str] | NDArray[Any], min_score: float | None = None, **search: Any
    ) -> Detections:
        """The objects in an image file or an RGB array, best first, in the image's own pixels.

        Args:
            min_score: The lowest score to return; by default the model's own threshold.
            **search: ``tile``, ``overlap``, ``scale``, ``bands``, ``flips``, ``zooms`` and ``step``; see ``Search``.

        Raises:
            InputError: The image cannot be read, or its bands are unclear.
        """
        options = Search(**search)
        with self.open(Path(image) if isinstance(image, str | os.PathLike) else np.asarray(image), options) as raster:
            return self.search(raster, options, self.info.min_score if min_score is None else min_score)

    def open(self, image: Path | NDArray[Any], search: Search, opaque: bool = False) -> Raster:
        """The image, to be coloured as the model's training scenes were."""
        return Raster(image, self.info.framing.colouring.with_bands(search.bands), opaque)

    def search(self, raster: Raster, search: Search, min_score: float, show_progress: bool = False) -> Detections:
        """As ``predict``, for an open raster."""
        search.tiling(self.info)
        grids = plan_grids(raster, self.info, search)
        if grids is None:
            pixels = raster.read()
            views = [self._in_whole(pixels, zoom, search.flips, min_score) for zoom in search.zooms]
        else:
            # A piece of an object may score less than the whole, and is needed to rebuild it.
            floor = min(min_score, LOWEST_SCORE)
            views = [self._in_tiles(raster, grid, search.flips, floor, show_progress) for grid in grids]
        found = views[0] if len(views) == 1 else self._suppress(views)
        return found.above(min_score)

    def by_tile(
        self, raster: Raster, grid: Grid, flips: bool, min_score: float, show_progress: bool = False
    ) -> Iterator[TileDetections]:
        """What each tile that has data shows, before merging. The next batch is read while the network runs."""
        shown = progress(grid.cut(raster), len(grid), "tile", shown=show_progress)
        for batch in read_ahead(_batches(iter(shown), max(1, BATCH_PIXELS // grid.tile**2))):
            answers = self._in_batch(np.stack([tile.pixels for tile in batch]), flips, min_score)
            for tile, found in zip(batch, answers, strict=True):
                window = grid.window(tile.x, tile.y)
                yield TileDetections(window, found.moved(offset=window[:2]))

    @cached_property
    def _run(self) -> Runtime:
        return start_runtime(self.model, self.runtime)

    def _in_whole(self, pixels: Pixels, zoom: float, flips: bool, min_score: float) -> Detections:
        size = pixels.shape[1], pixels.shape[0]
        fitted = fitted_size(size, max(1, round(self.info.framing.size * zoom)))
        image = Tile(0, 0, resize(pixels, fitted))
        if image.is_blank():
            return Detections.joined([], self.classes)
        found = self._in_batch(image.pixels[None], flips, min_score)[0].moved(np.divide(size, fitted))
        # Rounding the fitted size shears boxes by a hair; this squares their corners again.
        return Detections(to_polygons(from_polygons(found.polygons)), found.scores, found.labels, self.classes)

    def _in_tiles(self, raster: Raster, grid: Grid, flips: bool, min_score: float, show_progress: bool) -> Detections:
        tiles = list(self.by_tile(raster, grid, flips, min_score, show_progress))
        merged = merge_tiles(tiles, grid.size, self.classes, self.info.nms_iou)
        return merged.moved(np.divide(raster.size, grid.size))

    def _in_batch(self, images: Pixels, flips: bool, min_score: float) -> list[Detections]:
        size = np.array(images.shape[2:0:-1])
        views = []
        for x, y in _FLIPS if flips else _FLIPS[:1]:
            boxes, scores, labels, owners = self._run(np.ascontiguousarray(images[:, ::y, ::x]), min_score)
            corners = to_polygons(boxes) * [x, y] + size * [x < 0, y < 0]
            found = Detections(corners, scores.astype(float), labels.astype(int), self.classes)
            views.append([found[owners == index] for index in range(len(images))])
        return [self._suppress(list(answers)) for answers in zip(*views, strict=True)]

    def _suppress(self, views: list[Detections]) -> Detections:
        return suppress(Detections.joined(views, self.classes), self.info.nms_iou)


def _batches(tiles: Iterator[Tile], size: int) -> Iterator[list[Tile]]:
    with_data = (tile for tile in tiles if not tile.is_blank())
    while batch := list(islice(with_data, size)):
        yield batch
