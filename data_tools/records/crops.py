"""One labelled scene -> training samples. This is the work that ``convert`` spreads over its workers."""

import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from data_tools.dataset import NO_SPLIT, Scene
from data_tools.errors import InputError
from data_tools.files.writing import fingerprint, replacing, write_text
from data_tools.inspection import check_stated_size
from data_tools.parallel import read_ahead
from data_tools.progress import progress
from data_tools.raster.identity import Identity
from data_tools.raster.input_spec import InputSpec
from data_tools.raster.reading import Raster, fitted_size, resize
from data_tools.raster.similarity import perceptual_hash
from data_tools.raster.tiles import Grid, Tile
from data_tools.records.fragments import fragments
from data_tools.records.labelling import Labeller
from data_tools.records.samples import RECORDS_VERSION, Sample
from data_tools.records.writer import to_record

# Whole images are stored larger than the network takes them, so that augmentation can zoom in on real detail.
_ZOOM_ROOM = 1.25
_MOST_SHRINKING = 8
_MANY_TILES = 500


def longest_side(framing: InputSpec) -> int:
    """The most pixels that a side of a stored image has."""
    return framing.size if framing.mode == "tile" else round(framing.size * _ZOOM_ROOM)


class Extras(NamedTuple):
    """What records may have besides plain tiles.

    Attributes:
        masks: Samples get masks.
        turn: Training scenes become fragments, turned in steps of so many degrees.
        seed: Of those fragments.
        reduced: A scene that is larger than a tile is also tiled after shrinking by this factor.
    """

    masks: bool = False
    turn: float | None = None
    seed: int = 0
    reduced: float | None = None


class Summary(NamedTuple):
    """What a scene gave: counts, the network's pixels per pixel of the scene, and metres per pixel of the network."""

    samples: int
    objects: int
    scale: float
    resolution: float | None
    perceptual_hash: str


@dataclass(frozen=True)
class SceneJob:
    """A scene to cut up. Its samples wait in a file of ``folder``."""

    scene: Scene
    image: Path
    identity: Identity
    classes: tuple[str, ...]
    framing: InputSpec
    scales: tuple[float, ...]
    extras: Extras
    folder: Path

    @cached_property
    def key(self) -> str:
        """Changes with anything that the samples depend on."""
        scene = self.scene
        labels = scene.polygons.tobytes(), scene.classes, scene.difficult.tobytes(), scene.area and scene.area.wkb
        details = scene.headings.tobytes(), scene.ignored.tobytes(), scene.labels_all_of(self.classes).tobytes()
        outlines = shapely.to_wkb(scene.shapes).tolist() if self.extras.masks else None
        settings = self.classes, self.framing, self.scales, self.extras, RECORDS_VERSION
        return fingerprint(scene.name, scene.resolution, self.identity, labels, details, outlines, settings)

    @property
    def records(self) -> Path:
        """The TFRecord file of the scene's samples, once the job has been done."""
        return self.folder / f"{self.key}.tfrecord"

    def summary(self) -> Summary | None:
        """The summary of the job, if it has been done."""
        path = self.folder / f"{self.key}.summary"
        return Summary(*json.loads(path.read_bytes())) if path.is_file() and self.records.is_file() else None

    def run(self) -> Summary:
        """Cuts the scene and stores its samples."""
        samples = objects = 0
        with (
            Raster(self.image, self.framing.colouring, self.scene.cutout) as raster,
            replacing(self.records) as partial,
            partial.open("wb") as file,
            closing(self._cut(raster)) as cut,
        ):
            check_stated_size(self.scene, raster)
            for sample in cut:
                file.write(to_record(sample))
                samples, objects = samples + 1, objects + len(sample.labels)
            tiled = self.framing.mode == "tile"
            scale = float(np.median(self.scales)) if tiled else self.framing.size / max(raster.size)
            metres = self.scene.resolution if raster.pixel_size is None else float(raster.pixel_size.prod() ** 0.5)
            summary = Summary(samples, objects, scale, metres / scale if metres else None, perceptual_hash(raster))
        write_text(self.folder / f"{self.key}.summary", json.dumps(summary))
        return summary

    def _cut(self, raster: Raster) -> Generator[Sample]:
        if self.framing.mode == "resize":
            yield from self._label(*self._whole(raster), raster)
            return
        scales = list(self.scales)
        if self.extras.reduced and max(raster.size) * min(scales) > self.framing.size:
            scales.append(self.extras.reduced * min(scales))
        for scale in scales:
            grid = Grid.over(raster, scale * raster.square_scale(), self.framing.size, self.framing.overlap)
            if self.extras.turn and self.scene.split in (NO_SPLIT, "train"):
                turns = [self._labeller(grid, raster, turn) for turn in np.arange(0, 360, self.extras.turn).tolist()]
                rng = np.random.default_rng([self.extras.seed, int(fingerprint(self.scene.name), 16)])
                yield from fragments(raster, grid, turns, rng)
            elif len(grid) < _MANY_TILES:
                yield from self._label(grid.cut(raster), grid, raster)
            else:
                with read_ahead(progress(grid.cut(raster), len(grid), "tile")) as tiles:
                    yield from self._label(tiles, grid, raster)

    def _whole(self, raster: Raster) -> tuple[Iterable[Tile], Grid]:
        if max(raster.size) > _MOST_SHRINKING * self.framing.size:
            raise InputError(
                f"{raster.name}: is {max(raster.size)} px long, too large to shrink to {self.framing.size} px; "
                "cut it with --tile, or use an experiment that tiles, such as dota_light"
            )
        side = longest_side(self.framing)
        width, height = Grid.over(raster, raster.square_scale(), side, 0).size
        grid = Grid(fitted_size((width, height), min(side, max(width, height))), side, 0)
        return [Tile(0, 0, resize(raster.read(), grid.size))], grid

    def _label(self, tiles: Iterable[Tile], grid: Grid, raster: Raster) -> Iterator[Sample]:
        return filter(None, map(self._labeller(grid, raster).sample, tiles))

    def _labeller(self, grid: Grid, raster: Raster, turn: float = 0) -> Labeller:
        return Labeller(self.scene, self.classes, np.divide(grid.size, raster.size), grid.size, self.extras.masks, turn)
