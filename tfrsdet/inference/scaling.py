"""Decides at what scale, and in what tiles, a model looks at a scene."""

import logging
from typing import Literal

import numpy as np
import pydantic
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from data_tools.boxes import Floats, Pixels
from data_tools.errors import InputError
from data_tools.limits import LARGEST_TILE
from data_tools.rasters import Raster, fitted_size, resize
from data_tools.tiles import Grid
from tfrsdet.models.stored import SCAN_MARGIN, ModelInfo

MAX_ENLARGEMENT = 4.0

# A model trained on resized images takes one whole up to this many times the size of those that it was trained on.
LARGEST_WHOLE = 1.5

logger = logging.getLogger(__name__)


class Search(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """How to search a scene. By default, as the model was trained.

    Attributes:
        tile: Forces tiling, with this many pixels a side after scaling.
        overlap: Of neighbouring tiles, in pixels.
        scale: Forces tiling, after scaling the scene by this factor.
        bands: Red, green and blue, or one band for grey, counted from 1.
        flips: Also look at each of the three mirror images.
        zooms: Look at each of these multiples of the scale.
        step: The scanning network looks at every first, second or fourth pixel.
    """

    tile: int | None = pydantic.Field(default=None, ge=64, le=LARGEST_TILE)
    overlap: NonNegativeInt | None = None
    scale: PositiveFloat | None = None
    bands: tuple[PositiveInt, ...] | None = None
    flips: bool = False
    zooms: tuple[PositiveFloat, ...] = pydantic.Field(default=(1.0,), min_length=1)
    step: Literal[1, 2, 4] = 1

    def tiling(self, info: ModelInfo) -> tuple[int, int]:
        """The tile size and overlap. A model that never saw tiles gets large ones, which waste less on overlap."""
        trained_on_tiles = info.framing.mode == "tile"
        tile = self.tile or info.framing.size * (1 if trained_on_tiles else 2)
        usual = info.framing.overlap if trained_on_tiles and tile == info.framing.size else tile // 4
        overlap = usual if self.overlap is None else self.overlap
        if info.network.kind == "scan":
            overlap = 2 * SCAN_MARGIN  # Just enough for every pixel to have its whole window in some tile.
            if self.flips or len(self.zooms) > 1:
                raise InputError("the scanning network takes neither flips nor several zooms")
        elif self.step != 1:
            raise InputError("only the scanning network takes a step")
        if overlap >= tile:
            raise InputError(f"the overlap ({overlap}) must be less than the tile size ({tile})")
        return tile, overlap


def plan_grids(raster: Raster, info: ModelInfo, search: Search) -> list[Grid] | None:
    """A grid for each zoom, or None if the scene is to be resized whole, as the model's training images were."""
    if search.scale:
        scale = search.scale * raster.square_scale()
    elif raster.pixel_size is not None and info.resolution:
        scale = raster.square_scale() * _scale_to_resolution(raster.name, raster.pixel_size, info.resolution)
    elif info.framing.mode == "resize" and not search.tile and _fits_whole(raster, info):
        return None
    else:
        scale = info.scale * raster.square_scale()
    return [Grid.over(raster, scale * zoom, *search.tiling(info)) for zoom in search.zooms]


def middle_view(raster: Raster, info: ModelInfo, search: Search) -> Pixels:
    """One input of the network: the whole scene as it is searched, or the middle of one that is larger than a tile."""
    grids = plan_grids(raster, info, search)
    if grids is None:
        return resize(raster.read(), fitted_size(raster.size, info.framing.size))
    width, height = (min(side, grids[0].tile) for side in grids[0].size)
    margins: Floats = np.multiply(raster.size, 1 - np.divide((width, height), grids[0].size)) / 2
    return raster.part(np.concatenate([margins, raster.size - margins]), (width, height))


def _fits_whole(raster: Raster, info: ModelInfo) -> bool:
    return max(raster.size) * info.scale <= LARGEST_WHOLE * info.framing.size and (raster.square_scale() == 1).all()


def _scale_to_resolution(name: str, pixel_size: np.ndarray, resolution: float) -> float:
    metres = float(np.sqrt(pixel_size.prod()))
    if metres / resolution > MAX_ENLARGEMENT:
        logger.warning(
            f"{name}: its {metres:.3g} m pixels are too coarse for a model that works at {resolution:.3g} m; "
            f"enlarged only {MAX_ENLARGEMENT:g} times, so expect misses"
        )
    return min(metres / resolution, MAX_ENLARGEMENT)
