"""Decides at what scale, and in what tiles, a model looks at a scene."""

import logging
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pydantic
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from data_tools.boxes import Floats, Pixels
from data_tools.detections import Detections
from data_tools.errors import InputError
from data_tools.limits import LARGEST_TILE
from data_tools.raster.reading import Raster, fitted_size, resize
from data_tools.raster.tiles import Grid
from tfrsdet.model_file import ModelInfo

MAX_ENLARGEMENT = 4.0

# A model trained on resized images takes one whole up to this many times the size of those that it was trained on.
LARGEST_WHOLE = 1.5
# A scene of up to this many times the model's tile is searched in one piece.
LARGEST_UNDIVIDED = 1.25
# Both are in the reduced copy's pixels. It finds short objects worse than full scale does, and full scale often puts
# a confident box on a part of a long one. Between the two lengths, the better score wins.
SHORTEST_IN_REDUCED, LONGEST_AT_FULL_SCALE = 48, 80

logger = logging.getLogger(__name__)


class PredictOptions(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """How to search a scene. By default, as the model was trained.

    Attributes:
        tile: Forces tiling, with this many pixels a side after scaling.
        overlap: Of neighbouring tiles, in pixels.
        scale: Forces tiling, after scaling the scene by this factor.
        bands: Red, green and blue, or one band for grey, counted from 1.
        flips: Also look at each of the three mirror images.
        zooms: Look at each of these multiples of the scale, instead of the scale itself and any reduced copy.
        step: The scanning network looks at every first, second or fourth pixel.
    """

    tile: int | None = pydantic.Field(default=None, ge=64, le=LARGEST_TILE)
    overlap: NonNegativeInt | None = None
    scale: PositiveFloat | None = None
    bands: tuple[PositiveInt, ...] | None = None
    flips: bool = False
    zooms: tuple[PositiveFloat, ...] | None = pydantic.Field(default=None, min_length=1)
    step: Literal[1, 2, 4] = 1

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From a caller's keywords, of which a wrong one is an ``InputError``."""
        try:
            return cls(**options)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in cls.model_fields:
                raise InputError(f"unknown option {name!r}; choose from {', '.join(cls.model_fields)}") from None
            raise InputError(f"{name}={options[name]!r}: {problem['msg']}") from None

    def tiling(self, info: ModelInfo) -> tuple[int, int]:
        """The tile size and overlap. A model that never saw tiles gets large ones, which waste less on overlap."""
        trained_on_tiles = info.framing.mode == "tile"
        own_tile = info.predict.tile or info.framing.size * (1 if trained_on_tiles else 2)
        tile = self.tile or own_tile
        usual = info.framing.overlap if trained_on_tiles and tile == info.framing.size else tile // 4
        if info.predict.overlap is not None and tile == own_tile:
            usual = info.predict.overlap
        overlap = info.network.overlap or (usual if self.overlap is None else self.overlap)
        if (self.flips or len(self.zooms or ()) > 1) and not info.network.joins_views:
            raise InputError("the scanning network takes neither flips nor several zooms")
        if self.step not in info.network.steps:
            raise InputError("only the scanning network takes a step")
        if overlap >= tile:
            raise InputError(f"the overlap ({overlap}) must be less than the tile size ({tile})")
        return tile, overlap

    def reduced(self, info: ModelInfo) -> float | None:
        """The zoom of a copy in which to look for large objects, if there is to be one."""
        return info.predict.reduced if info.network.joins_views and not self.zooms else None

    def all_zooms(self, info: ModelInfo) -> tuple[float, ...]:
        """Every multiple of the scale to look at. A reduced copy comes last."""
        reduced = self.reduced(info)
        return self.zooms or ((1.0, reduced) if reduced else (1.0,))


def plan_grids(raster: Raster, info: ModelInfo, search: PredictOptions, quiet: bool = False) -> list[Grid] | None:
    """A grid for each zoom, or None if the scene is to be resized whole, as the model's training images were."""
    if search.scale:
        scale = search.scale * raster.square_scale()
    elif info.framing.mode == "resize" and not search.tile and _fits_whole(raster, info):
        return None
    elif raster.pixel_size is not None and info.predict.resolutions:
        metres = float(np.sqrt(raster.pixel_size.prod()))
        resolution = float(np.clip(metres / info.scale, *info.predict.resolutions))
        scale = raster.square_scale() * _scale_to_resolution(raster.name, metres, resolution, quiet)
    else:
        scale = info.scale * raster.square_scale()
    grids = [Grid.over(raster, scale * zoom, *search.tiling(info)) for zoom in search.all_zooms(info)]
    if search.tile:
        return grids
    # A model that names a tile to search with is not bound to the size that it was trained on.
    return [replace(grid, even=True) if info.predict.tile else _undivided(grid) for grid in grids]


def shared_by_length(full: Detections, reduced: Detections, shrinking: float) -> list[Detections]:
    """The boxes that count at full scale and in the reduced copy, which has ``shrinking`` pixels for each of theirs."""
    return [
        full[full.boxes[:, 2] * shrinking < LONGEST_AT_FULL_SCALE],
        reduced[reduced.boxes[:, 2] * shrinking >= SHORTEST_IN_REDUCED],
    ]


def middle_view(raster: Raster, info: ModelInfo, search: PredictOptions) -> Pixels:
    """One input of the network: the whole scene as it is searched, or the middle of one that is larger than a tile."""
    grids = plan_grids(raster, info, search)
    if grids is None:
        return resize(raster.read(), fitted_size(raster.size, info.framing.size))
    height, width = grids[0].shape()
    margins: Floats = np.multiply(raster.size, 1 - np.divide((width, height), grids[0].size)) / 2
    return raster.part(np.concatenate([margins, raster.size - margins]), (width, height))


def _fits_whole(raster: Raster, info: ModelInfo) -> bool:
    """A georeferenced scene does if that brings it to a resolution that the model knows."""
    if (raster.square_scale() != 1).any():
        return False
    if raster.pixel_size is None or not info.predict.resolutions:
        return max(raster.size) * info.scale <= LARGEST_WHOLE * info.framing.size
    finest, coarsest = info.predict.resolutions
    resolution = float(np.sqrt(raster.pixel_size.prod())) * max(raster.size) / info.framing.size
    return finest * 0.99 <= resolution <= coarsest * 1.01


def _undivided(grid: Grid) -> Grid:
    """One larger tile, for a scene that is only a little larger than a tile: several would mostly repeat each other."""
    longest = max(grid.size)
    return replace(grid, tile=longest) if grid.tile < longest <= LARGEST_UNDIVIDED * grid.tile else grid


def _scale_to_resolution(name: str, metres: float, resolution: float, quiet: bool) -> float:
    if metres / resolution > MAX_ENLARGEMENT and not quiet:
        logger.warning(
            f"{name}: its {metres:.3g} m pixels are too coarse for a model that works at {resolution:.3g} m; "
            f"enlarged only {MAX_ENLARGEMENT:g} times, so expect misses"
        )
    return min(metres / resolution, MAX_ENLARGEMENT)
