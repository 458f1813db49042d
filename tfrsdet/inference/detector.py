"""The Python API: a model that takes an image of any kind and size to detections."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress, cycle
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np
import shapely
from rasterio.io import DatasetReader

from data_tools.boxes import Floats, Pixels, front_first, to_polygons
from data_tools.dataset import labels_among
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.files.urls import is_url, path_or_url
from data_tools.formats.zones import Polygons, Zones
from data_tools.parallel import Workers, core_count, read_ahead
from data_tools.progress import progress
from data_tools.raster.ground import Ground, unplaced
from data_tools.raster.reading import ImageSource, Raster, fitted_size, resize
from data_tools.raster.tiles import Grid, PartialGrid, Tile
from data_tools.results.outputs import SearchedScene
from data_tools.results.scene_detections import SceneDetections
from data_tools.startup import start_tensorflow
from tfrsdet.geometry.nms import suppress
from tfrsdet.inference.runtimes.selection import Runtime, RuntimeName, choose_runtime, start_runtime
from tfrsdet.inference.scaling import PredictOptions, plan_grids, shared_by_length
from tfrsdet.inference.seams import EDGE_PIXELS, EDGE_SHARE, TileDetections, merge_tiles
from tfrsdet.model_file import LOWEST_SCORE, Model

if TYPE_CHECKING:
    from tfrsdet.models.network import Network

Images = list[Any] | tuple[ImageSource, ...] | Iterator[ImageSource]
# A larger file keeps the cores busy by itself, and in a thread it would hold up Ctrl-C.
SMALL_FILE_BYTES, MOST_THREADS = 8_000_000, 8

# An object that reaches out of an area is followed into other tiles if it scores this much.
FOLLOWED_SCORE = 0.1

_FLIPS = ((1, 1), (-1, 1), (1, -1), (-1, -1))

logger = logging.getLogger(__name__)


class Detector:
    """Finds objects with one model. Get one from ``tfrsdet.load``.

    Attributes:
        info: The model's classes, input size, training resolution and default threshold.
        classes: The class names that labels index.
        runtime: What runs the network. It starts with the first image.
    """

    _thread_safe = True

    def __init__(self, model: Model, runtime: RuntimeName = "auto") -> None:
        self.runtime = choose_runtime(runtime)
        self.model, self.info, self.classes = model, model.info, model.info.classes

    @cached_property
    def network(self) -> Network:
        """A copy of the network as a ``keras.Model``, from uint8 images to plain tensors. This imports TensorFlow."""
        start_tensorflow()
        from tfrsdet.models.building import network_of

        return network_of(self.model)

    @overload
    def predict(self, image: ImageSource, min_score: float | None = None, **options: Any) -> SceneDetections: ...

    @overload
    def predict(self, image: Images, min_score: float | None = None, **options: Any) -> list[SceneDetections]: ...

    def predict(
        self,
        image: ImageSource | Images,
        min_score: float | None = None,
        *,
        classes: str | Sequence[str] | None = None,
        area: Polygons | None = None,
        **options: Any,
    ) -> SceneDetections | list[SceneDetections]:
        """The objects in an image, best first, in its own pixels. For several images, a list with each one's.

        Args:
            image: A path, a URL, an open rasterio dataset, a PIL image, or an RGB array of [height, width, bands] or
                [bands, height, width]. Several are a list, tuple or iterator of those, or an array with a batch axis.
            min_score: The lowest score to return; by default the model's own threshold for each class.
            classes: The names of the classes to return; by default all.
            area: Polygons in any CRS, as a file, a GeoDataFrame or a GeoSeries. Only the tiles that they touch are
                read, and only the objects that are centred in them are returned.
            **options: ``tile``, ``overlap``, ``scale``, ``bands``, ``flips``, ``zooms`` and ``step``.

        Raises:
            InputError: The image cannot be read, its bands are unclear, or an option is wrong.
        """
        search, names = PredictOptions.of(**options), self.classes_named(classes)
        if min_score is not None and not (isinstance(min_score, Real) and 0 <= min_score <= 1):
            raise InputError(f"min_score={min_score!r}: must be a number from 0 to 1")
        threshold = self.info.thresholds if min_score is None else min_score
        zones = None if area is None else Zones.read(area)
        for line in zones.notes.lines() if zones else ():
            logger.warning(line)

        def in_one(source: Any) -> SceneDetections:
            with self.open(source, search) as raster:
                part = _focused(raster, zones) if zones else None
                found = self.search(raster, search, threshold, area=part).only(names, part)
                reopen = partial(Raster, _lasting(source), raster.colouring)
                return SceneDetections.of(found, replace(SearchedScene.of(raster, part), open=reopen))

        return list(map(in_one, cast(Iterable[ImageSource], image))) if _are_several(image) else in_one(image)

    def classes_named(self, names: str | Sequence[str] | None) -> tuple[str, ...] | None:
        """The model's own names for these classes, in its order. Case, spaces and hyphens do not matter."""
        if names is None:
            return None
        given = names.split(",") if isinstance(names, str) else list(map(str, np.ravel(names)))
        labels = labels_among(given, self.classes).tolist()
        if -1 in labels or not labels:
            fault = f"unknown class {given[labels.index(-1)]!r}" if labels else "no class is named"
            raise InputError(f"{fault}; the model has {', '.join(self.classes)}")
        return tuple(self.classes[label] for label in sorted(set(labels)))

    def open(self, image: ImageSource, search: PredictOptions, opaque: bool = False) -> Raster:
        """The image, to be coloured as the model's training scenes were."""
        raster = Raster(image, self.info.framing.colouring.with_bands(search.bands), opaque)
        if raster.lacks_crs:
            logger.warning(f"{raster.name}: has coordinates but no CRS, so it gets no map; put its .prj file beside it")
        return raster

    def search(
        self,
        raster: Raster,
        search: PredictOptions,
        min_score: float | Mapping[str, float],
        show_progress: bool = False,
        area: shapely.Geometry | None = None,
    ) -> Detections:
        """As ``predict``, for an open raster. With an area in pixels, it finds at least the objects that touch it."""
        search.tiling(self.info)
        if area is not None and area.is_empty:
            return replace(Detections.joined([], self.classes), heading_classes=self.info.headings)
        grids = plan_grids(raster, self.info, search)
        lowest = min(min_score.values()) if isinstance(min_score, Mapping) else min_score
        if grids is None:
            pixels = raster.read()
            views = [self._in_whole(pixels, zoom, search.flips, lowest) for zoom in search.all_zooms(self.info)]
        else:
            views = [self._in_tiles(raster, grid, search.flips, lowest, show_progress, area) for grid in grids]
        if zoom := search.reduced(self.info):
            reduced_side = max(grids[1].size) if grids else zoom * self.info.framing.size
            views = shared_by_length(views[0], views[1], reduced_side / max(raster.size))
        found = views[0] if len(views) == 1 else self._suppress(views)
        return replace(found.above(min_score), heading_classes=self.info.headings)

    def each_scene[Job, Result](
        self, work: Callable[[Job], Result], jobs: Sequence[Job], image_of: Callable[[Job], object]
    ) -> Iterator[tuple[Job, Result | InputError]]:
        """As ``Workers.run``, for work that searches one image with this detector.

        Small files are searched in threads, so that one is read or written while the network has another.
        """
        threaded = self.runtime != "tensorflow" and self._thread_safe
        is_small = [threaded and _is_small_file(image_of(job)) for job in jobs]
        if sum(is_small) > 1:
            threads = Workers(min(core_count() + 1, MOST_THREADS), threads=True)
            self._runtime.shared = True
            try:
                yield from threads.run(work, list(compress(jobs, is_small)))
            finally:
                self._runtime.shared = False
            jobs = [job for job, small in zip(jobs, is_small, strict=True) if not small]
        yield from Workers().run(work, jobs)

    def by_tile(
        self, raster: Raster, grid: Grid, flips: bool, min_score: float, show_progress: bool = False
    ) -> Iterator[TileDetections]:
        """What each tile that has data shows, before merging. The next tile is read while the network runs."""
        windows: deque[Floats] = deque()

        def with_data(tiles: Iterator[Tile]) -> Iterator[Pixels]:
            for tile in tiles:
                if not tile.is_blank():
                    windows.append(grid.window(tile.x, tile.y))
                    yield tile.pixels

        with read_ahead(progress(grid.cut(raster), len(grid), "tile", shown=show_progress)) as tiles:
            for found in self._in_each(with_data(tiles), grid.shape(), len(grid), flips, min_score):
                window = windows.popleft()
                yield TileDetections(window, found.moved(offset=window[:2]))

    @cached_property
    def _runtime(self) -> Runtime:
        return start_runtime(self.model, self.runtime)

    def _in_whole(self, pixels: Pixels, zoom: float, flips: bool, min_score: float) -> Detections:
        size = pixels.shape[1], pixels.shape[0]
        fitted = fitted_size(size, max(1, round(self.info.framing.size * zoom)))
        image = Tile(0, 0, resize(pixels, fitted))
        if image.is_blank():
            return Detections.joined([], self.classes)
        (found,) = self._in_each([image.pixels], fitted[::-1], 1, flips, min_score)
        # The two sides are scaled a hair differently, which must not shear the boxes.
        scales, centres = np.divide(size, fitted), found.polygons.sum(1, keepdims=True) / 4
        corners = centres * scales + (found.polygons - centres) * math.sqrt(scales[0] * scales[1])
        return replace(found, polygons=corners)

    def _in_tiles(
        self, raster: Raster, grid: Grid, flips: bool, floor: float, show_progress: bool, area: shapely.Geometry | None
    ) -> Detections:
        if len(grid) > 1:  # A piece of an object may score less than the whole, and is needed to rebuild it.
            floor = min(floor, LOWEST_SCORE)
        scale = np.divide(raster.size, grid.size)
        if area is None:
            tiles = list(self.by_tile(raster, grid, flips, floor, show_progress))
            return merge_tiles(tiles, grid.size, self.classes, self.info.nms_iou).moved(scale)
        # An object may reach out of the area and of its tiles. Its other tiles are then searched too, to see it whole.
        wanted = area = shapely.transform(area, lambda points: points / scale)
        tiles, done, merged = [], set[tuple[int, int]](), Detections.joined([], self.classes)
        while part := PartialGrid.touching(grid, wanted, done):
            done |= part.chosen
            tiles += self.by_tile(raster, part, flips, floor, show_progress)
            tiles.sort(key=lambda tile: (tile.window[1], tile.window[0]))
            merged = merge_tiles(tiles, grid.size, self.classes, self.info.nms_iou)
            wanted = _reach(merged.above(FOLLOWED_SCORE), area)
        return merged.moved(scale)

    def _in_each(
        self, images: Iterable[Pixels], shape: tuple[int, int], count: int, flips: bool, min_score: float
    ) -> Iterator[Detections]:
        mirrors, views = _FLIPS if flips else _FLIPS[:1], []
        mirrored = (image[::y, ::x] for image in images for x, y in mirrors)
        answers = self._runtime.each(mirrored, shape, count * len(mirrors), min_score)
        has_heading = np.array([name in self.info.headings for name in self.classes])
        for (boxes, scores, labels, headings), (x, y) in zip(answers, cycle(mirrors)):
            corners = front_first(to_polygons(boxes), np.where(has_heading[labels], headings, np.nan))
            if (x, y) != (1, 1):
                # One mirror turns the corners anticlockwise; this order undoes that and keeps the first edge.
                corners = corners[:, [1, 0, 3, 2]] if x != y else corners
                corners = corners * (x, y) + (shape[1] * (x < 0), shape[0] * (y < 0))
            views.append(
                Detections(corners, scores.astype(float), labels.astype(int), self.classes, None, self.info.headings)
            )
            if len(views) == len(mirrors):
                yield self._suppress(views)
                views = []

    def _suppress(self, views: list[Detections]) -> Detections:
        return suppress(Detections.joined(views, self.classes), self.info.nms_iou)


def _are_several(images: object) -> bool:
    """Lists within a list are one image's rows of pixels."""
    if isinstance(images, list | tuple):
        return not any(isinstance(each, list | tuple) for each in images)
    return isinstance(images, Iterator) or len(getattr(images, "shape", ())) == 4


def _is_small_file(image: object) -> bool:
    """A virtual raster is a small file, but may stand for any number of large ones."""
    if not isinstance(image, Path) or image.suffix.lower() == ".vrt":
        return False
    return image.is_file() and image.stat().st_size <= SMALL_FILE_BYTES


def _focused(raster: Raster, zones: Zones) -> shapely.Geometry:
    """Their part of the raster, in its pixels. The raster will be sampled only there."""
    if (ground := Ground.under(raster)) is None:
        raise unplaced(raster.name, "an area cannot be laid over it")
    if (area := zones.area_on(ground)).is_empty:
        logger.warning(f"{raster.name}: lies outside the area, so nothing was searched")
    else:
        raster.focus_on(area)
    return area


def _reach(found: Detections, area: shapely.Geometry) -> shapely.Geometry:
    """The ground that the objects which touch an area may cover, given that a cut one often stops short of the cut."""
    shapely.prepare(area)
    polygons = found.polygons[shapely.intersects(area, shapely.polygons(found.polygons))]
    margins = EDGE_PIXELS + EDGE_SHARE * np.ptp(polygons, axis=1).max(1, keepdims=True)
    return shapely.geometrycollections(shapely.box(*(polygons.min(1) - margins).T, *(polygons.max(1) + margins).T))


def _lasting(image: ImageSource) -> ImageSource:
    """The same image in a form that can be read later, when its dataset is closed or the working folder is another."""
    if isinstance(image, DatasetReader) and (is_url(image.name) or os.path.isfile(image.name)):  # noqa: PTH113
        image = image.name
    if isinstance(image, str | os.PathLike):
        return place.absolute() if isinstance(place := path_or_url(image), Path) else place
    return image
