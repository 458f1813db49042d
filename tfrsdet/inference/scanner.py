"""Prediction with the scanning network: a class for every pixel, and boxes around the connected regions."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from data_tools import limits
from data_tools.boxes import to_polygons
from data_tools.detections import Detections
from data_tools.progress import progress
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.reading import Raster
from data_tools.raster.tiles import Grid, PartialGrid
from data_tools.startup import start_tensorflow
from tfrsdet.config.settings import SCAN_MARGIN
from tfrsdet.inference.detector import Detector
from tfrsdet.inference.runtimes.selection import RuntimeName, start_runtime
from tfrsdet.inference.scaling import PredictOptions, plan_grids
from tfrsdet.model_file import Model

# Pixels are classified this far around an area, so that a region which is centred in it comes out whole.
AREA_MARGIN = 128


class ScanningDetector(Detector):
    """Its detections also have a ``class_map`` of the image's size."""

    _thread_safe = False

    def __init__(self, model: Model, runtime: RuntimeName = "auto") -> None:
        super().__init__(model, runtime)
        self._run_at_step = cache(partial(start_runtime, model, self.runtime))

    def search(
        self,
        raster: Raster,
        search: PredictOptions,
        min_score: float | Mapping[str, float],
        show_progress: bool = False,
        area: shapely.Geometry | None = None,
    ) -> Detections:
        (grid,) = plan_grids(raster, self.info, search) or []
        if area is not None:
            scaled = shapely.transform(area, lambda points: points * np.divide(grid.size, raster.size))
            grid = PartialGrid.touching(grid, shapely.buffer(scaled, AREA_MARGIN))
        most = max(grid.size[0] * grid.size[1], raster.size[0] * raster.size[1])
        limits.check(raster.name, most, limits.WHOLE_PIXELS, "pixels to give a class to")
        classes, best = np.zeros(grid.size[::-1], np.uint8), np.zeros(grid.size[::-1], np.float32)
        for place, scores in self.scores_by_tile(raster, grid, search.step, show_progress):
            classes[place], best[place] = scores.argmax(-1), scores.max(-1)
        start_tensorflow()
        from tfrsdet.ops.regions import regions

        boxes, means, labels, *_ = (field.numpy() for field in regions(classes[None], best[None]))
        class_map = np.asarray(cv2.resize(classes, raster.size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
        found = Detections(to_polygons(boxes), means.astype(float), labels.astype(int), self.classes, class_map)
        return found[np.argsort(-means, kind="stable")].moved(np.divide(raster.size, grid.size)).above(min_score)

    def scores_by_tile(
        self, raster: Raster, grid: Grid, step: int = 1, show_progress: bool = False
    ) -> Iterator[tuple[tuple[slice, slice], NDArray[Any]]]:
        """Rows and columns of the scaled scene, and their pixels' [height, width, 1 + classes] scores.

        A tile answers only where it holds the whole window, so seams change nothing. Beyond the scene is grey.
        """
        for tile in progress(grid.cut(raster), len(grid), "tile", shown=show_progress):
            if tile.is_blank():
                continue
            start, end = grid.window(tile.x, tile.y).astype(int).reshape(2, 2)[:, ::-1]
            before, after = SCAN_MARGIN * (start == 0), SCAN_MARGIN * (end == grid.size[::-1])
            pixels = np.pad(tile.pixels, [*zip(before, after, strict=True), (0, 0)], constant_values=PAD_VALUE)
            ((scores,),) = self._run_at_step(step).each([pixels], pixels.shape[:2], 1, 0)
            start, end = start + SCAN_MARGIN - before, end - SCAN_MARGIN + after
            for axis, length in enumerate(end - start if step > 1 else ()):
                scores = scores.take((np.arange(length) + (step - 1) // 2) // step, axis, mode="clip")
            yield (slice(start[0], end[0]), slice(start[1], end[1])), scores


def detector_of(model: Model, runtime: RuntimeName = "auto") -> Detector:
    """The detector that suits a model."""
    return (ScanningDetector if model.info.network.per_pixel else Detector)(model, runtime)
