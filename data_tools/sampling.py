"""One labelled scene -> training samples. This is the work that ``convert`` spreads over its workers."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from rasterio.features import geometry_mask
from rasterio.transform import Affine

from data_tools.boxes import Floats
from data_tools.errors import InputError
from data_tools.files import file_stamp, fingerprint, replacing, write_text
from data_tools.framing import FILL, WHOLE_ABOVE, Framing
from data_tools.inspection import check_stated_size
from data_tools.progress import progress
from data_tools.rasters import Raster, fitted_size, resize
from data_tools.samples import RECORDS_VERSION, Sample
from data_tools.scenes import Scene
from data_tools.tiles import Grid, ObjectCutter, Tile
from data_tools.workers import read_ahead

_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)

# Whole images are stored larger than the network takes them, so that augmentation can zoom in on real detail.
_ZOOM_ROOM = 1.25
_MOST_SHRINKING = 8
_MANY_TILES = 500


def longest_side(framing: Framing) -> int:
    """The most pixels that a side of a stored image has."""
    return framing.size if framing.mode == "tile" else round(framing.size * _ZOOM_ROOM)


class Summary(NamedTuple):
    """What a scene gave: counts, the network's pixels per pixel of the scene, and metres per pixel of the network."""

    samples: int
    objects: int
    scale: float
    resolution: float | None


@dataclass(frozen=True)
class SceneJob:
    """A scene to cut up. Its samples wait in a file of ``folder``, so workers need no TensorFlow."""

    scene: Scene
    image: Path
    classes: tuple[str, ...]
    framing: Framing
    scales: tuple[float, ...]
    folder: Path

    @cached_property
    def key(self) -> str:
        """Changes with anything that the samples depend on."""
        scene = self.scene
        labels = scene.polygons.tobytes(), scene.classes, scene.difficult.tobytes(), scene.area and scene.area.wkb
        settings = self.classes, self.framing, self.scales, RECORDS_VERSION
        return fingerprint(scene.name, scene.resolution, file_stamp(self.image), labels, settings)

    def summary(self) -> Summary | None:
        """The summary of the job, if it has been done."""
        path = self.folder / f"{self.key}.json"
        return Summary(*json.loads(path.read_bytes())) if path.is_file() else None

    def samples(self) -> Iterator[Sample]:
        """The samples of a job that has been done."""
        with (self.folder / f"{self.key}.samples").open("rb") as file:
            while file.peek(1):
                image, *arrays = (np.load(file) for _ in Sample._fields[1:])
                yield Sample(self.scene.name, image.tobytes(), *arrays)

    def run(self) -> Summary:
        """Cuts the scene and stores its samples."""
        samples = objects = 0
        with (
            Raster(self.image, self.framing.colouring) as raster,
            replacing(self.folder / f"{self.key}.samples") as partial,
            partial.open("wb") as file,
        ):
            check_stated_size(self.scene, raster)
            for sample in self._cut(raster):
                for array in (np.frombuffer(sample.image, np.uint8), *sample[2:]):
                    np.save(file, array)
                samples, objects = samples + 1, objects + len(sample.labels)
            tiled = self.framing.mode == "tile"
            scale = float(np.median(self.scales)) if tiled else self.framing.size / max(raster.size)
            metres = self.scene.resolution if raster.pixel_size is None else float(raster.pixel_size.prod() ** 0.5)
        summary = Summary(samples, objects, scale, metres / scale if metres else None)
        write_text(self.folder / f"{self.key}.json", json.dumps(summary))
        return summary

    def _cut(self, raster: Raster) -> Iterator[Sample]:
        if self.framing.mode == "tile":
            for scale in self.scales:
                grid = Grid.over(raster, scale * raster.square_scale(), self.framing.size, self.framing.overlap)
                tiles = progress(grid.cut(raster), len(grid), "tile", shown=len(grid) >= _MANY_TILES)
                yield from self._label(read_ahead(iter(tiles)), grid, raster)
        else:
            if max(raster.size) > _MOST_SHRINKING * self.framing.size:
                raise InputError(
                    f"{raster.name}: is {max(raster.size)} px long, too large to shrink to {self.framing.size} px; "
                    "cut it with --tile, or use an experiment that tiles, such as dota_light"
                )
            side = longest_side(self.framing)
            width, height = Grid.over(raster, raster.square_scale(), side, 0).size
            grid = Grid(fitted_size((width, height), min(side, max(width, height))), side, 0)
            yield from self._label(iter([Tile(0, 0, resize(raster.read(), grid.size))]), grid, raster)

    def _label(self, tiles: Iterator[Tile], grid: Grid, raster: Raster) -> Iterator[Sample]:
        scale: Floats = np.divide(grid.size, raster.size)
        cutter = ObjectCutter(self.scene.polygons * scale, grid.size)
        labels = np.array([self.classes.index(name) for name in self.scene.classes], np.int64)
        area = self.scene.area
        if area is not None:
            area = shapely.union_all([shapely.transform(area, lambda points: points * scale), *cutter.shapes])
        for tile in tiles:
            window = grid.window(tile.x, tile.y)
            if area is not None:
                _blank_outside(tile, area.intersection(shapely.box(*window)))
            pieces = cutter.within(window)
            if tile.is_blank() and (not len(pieces.indices) or (tile.pixels[0, 0] == FILL).all()):
                continue
            image = cv2.imencode(".jpg", cv2.cvtColor(tile.pixels, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()
            difficult = self.scene.difficult[pieces.indices] | (pieces.visible <= WHOLE_ABOVE)
            placement = np.array([tile.x, tile.y, *scale])
            yield Sample(
                self.scene.name, image, placement, pieces.boxes, labels[pieces.indices], difficult, pieces.visible
            )


def _blank_outside(tile: Tile, area: shapely.Geometry) -> None:
    """Paints over what nobody labelled, so that its objects are not learnt as background."""
    if area.area == 0:
        tile.pixels[:] = FILL
    else:
        tile.pixels[geometry_mask([area], tile.pixels.shape[:2], Affine.translation(tile.x, tile.y))] = FILL
