"""How scenes become 8-bit RGB network inputs. Records and models carry this, so that both do the same."""

from typing import Literal

import pydantic

from data_tools.limits import LARGEST_TILE

# The grey of everything that is not data: padding, nodata and unlabelled ground.
PAD_VALUE = 114

# The devkit's rule: an object with this share of its area inside a tile, or less, is cut, and counts as difficult.
WHOLE_ABOVE = 0.7


class BandSelection(pydantic.BaseModel, frozen=True):
    """How a raster's bands become 8-bit RGB.

    Attributes:
        bands: Red, green and blue, or one band for grey, counted from 1. By default the raster says which they are.
        band_counts: If any, ``bands`` applies only to rasters that have one of these numbers of bands.
        stretch: The percentiles of the clear ground that become 0 and 255 in a raster that is not 8-bit.
    """

    bands: tuple[int, ...] | None = None
    band_counts: tuple[int, ...] = ()
    stretch: tuple[float, float] = (0.1, 99.9)

    def with_bands(self, bands: tuple[int, ...] | None) -> BandSelection:
        """This colouring, with the bands that a user asked for, if any."""
        return BandSelection(bands=tuple(bands), stretch=self.stretch) if bands else self


class InputSpec(pydantic.BaseModel, frozen=True):
    """Scenes are cut into tiles of ``size`` pixels, or resized so that their longer side has that many."""

    mode: Literal["tile", "resize"]
    size: int = pydantic.Field(gt=0, le=LARGEST_TILE)
    overlap: pydantic.NonNegativeInt
    colouring: BandSelection = BandSelection()
