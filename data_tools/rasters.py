"""Any raster as 8-bit RGB, read in strips so that its size does not matter.

The frame of all pixel coordinates is the image as a viewer shows it: a JPEG's EXIF orientation is applied, unless the
JPEG is georeferenced, because its world file refers to the pixels as they are stored.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from data_tools import limits, photos
from data_tools.bands import choose_bands, stretch_limits, to_8_bits
from data_tools.boxes import Bools, Floats, Pixels
from data_tools.framing import FILL, Colouring
from data_tools.georeference import Georeference
from data_tools.opening import gdal, open_array, open_file

STRIP_PIXELS = 8_000_000
STRETCH_SAMPLE_SIDE = 1024
# Up to this factor, bilinear shrinking uses nearly every pixel, and is eight times as fast as averaging.
MILD_SHRINKING = 2.25

# -9999, -32768 and the most negative float mark gaps by convention, and files often fail to declare them.
_CONVENTIONAL_NODATA = -9999

# EXIF orientation -> (transpose, then the step along rows, then the step along columns).
_ORIENTATIONS = {
    "2": (False, 1, -1),
    "3": (False, -1, -1),
    "4": (False, -1, 1),
    "5": (True, 1, 1),
    "6": (True, 1, -1),
    "7": (True, -1, -1),
    "8": (True, -1, 1),
}


class Raster:
    """An open image file, or a [height, width] or [height, width, bands] array. Use it as a context manager.

    Given a ``colouring``, it fails at once if the bands are unclear; without one, only when pixels are read.
    Transparent pixels are not data, unless it is to be read as ``opaque``.
    """

    def __init__(self, source: Path | NDArray[Any], colouring: Colouring | None = None, opaque: bool = False) -> None:
        self.name = str(source) if isinstance(source, Path) else "the array"
        self.colouring, self.opaque = colouring or Colouring(), opaque
        with gdal(self.name):
            self._file = open_file(source) if isinstance(source, Path) else open_array(source)
            self.georeference = Georeference.of(self._file)
            upright = self._file.driver != "JPEG" or self.georeference
            self._orientation = None if upright else _ORIENTATIONS.get(self._file.tags().get("EXIF_Orientation"))
        self.band_count: int = self._file.count
        turned = self._orientation and self._orientation[0]
        self.size: tuple[int, int] = self._file.shape if turned else self._file.shape[::-1]
        if colouring:
            _ = self._bands

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @cached_property
    def pixel_size(self) -> Floats | None:
        """The width and height of the middle pixel on the ground, in metres, if the raster is georeferenced."""
        if self.georeference is None:
            return None
        with gdal(self.name):
            sizes = self.georeference.pixel_size(self.size[0] / 2, self.size[1] / 2)
        return sizes if np.isfinite(sizes).all() and sizes.min() > 0 else None

    def placement(self) -> dict[str, Any]:
        """The options with which rasterio writes another raster of this size over the same ground."""
        points, crs = self._file.gcps
        if points and self._file.transform.is_identity:
            return {"gcps": points, "crs": crs}
        return {"crs": self._file.crs, "transform": self._file.transform, "rpcs": self._file.rpcs}

    def square_scale(self) -> Floats:
        """The (x, y) scale that makes pixels square on the ground and keeps their area."""
        if self.pixel_size is None or self.pixel_size.max() < 1.02 * self.pixel_size.min():
            return np.ones(2)
        scale: Floats = self.pixel_size / np.sqrt(self.pixel_size.prod())
        return scale

    def strips(self, size: tuple[int, int]) -> Iterator[Pixels]:
        """The raster resampled to (width, height), as [rows, width, 3] strips from top to bottom.

        Going down once is what keeps PNG, JPEG and striped TIFF, which cannot seek, linear in their area.
        """
        if self._photo is not None and size[0] * size[1] <= photos.PHOTO_PIXELS:
            yield resize(self.read(), size, bilinear_up_to=1)
            return
        if self._orientation:
            with Raster(self.read()) as upright:
                yield from upright.strips(size)
            return
        width, height = size
        shrink = self.size[1] / height
        rows = max(1, int(STRIP_PIXELS / max(width, self.size[0] * shrink)))
        resampling = Resampling.average if shrink > 1 else Resampling.bilinear
        for top in range(0, height, rows):
            count = min(rows, height - top)
            window = Window(0, top * shrink, self.size[0], min(count * shrink, self.size[1] - top * shrink))
            yield self._render(window, (count, width), resampling)

    def read(self, longest: int | None = None) -> Pixels:
        """The whole raster as [height, width, 3]; thinned out if that is needed to fit ``longest`` pixels.

        The pixels may be the raster's own, so copy them before changing them.
        """
        shape = self._shape_within(longest or max(self.size))
        limits.check(self.name, shape[0] * shape[1], limits.WHOLE_PIXELS, "pixels that must be read at once")
        if self._photo is None:
            pixels = self._render(None, shape, Resampling.nearest)
        else:
            # Two cheap steps come near to the averaging with which GDAL thins a JPEG.
            pixels = resize(resize(self._photo, self._shape_within(2 * max(shape))[::-1], np.inf), shape[::-1])
        if self._orientation:
            transpose, row_step, column_step = self._orientation
            pixels = np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::row_step, ::column_step])
        return pixels

    def part(self, window: Floats, size: tuple[int, int]) -> Pixels:
        """The (left, top, right, bottom) part of the raster, resampled to (width, height)."""
        if self._orientation:
            with Raster(self.read()) as upright:
                return upright.part(window, size)
        return self._render(Window(*window[:2], *(window[2:] - window[:2])), size[::-1], Resampling.bilinear)

    def opacity(self) -> Floats | None:
        """The [height, width] alpha channel from 0 to 1, if there is one."""
        if ColorInterp.alpha not in self._file.colorinterp:
            return None
        limits.check(self.name, self.size[0] * self.size[1], limits.WHOLE_PIXELS, "pixels that must be read at once")
        with gdal(self.name):
            alpha = self._file.read(self._file.colorinterp.index(ColorInterp.alpha) + 1)
        return np.asarray(alpha / max(alpha.max(), 1))

    def _shape_within(self, longest: int) -> tuple[int, int]:
        return fitted_size(self._file.shape, min(longest, max(self.size)))

    @cached_property
    def _bands(self) -> list[int]:
        return choose_bands(self._file, self.colouring, self.name)

    @cached_property
    def _photo(self) -> Pixels | None:
        with gdal(self.name):
            return photos.decode(self._file) if self._bands == [1, 2, 3] else None

    @cached_property
    def _palette(self) -> Pixels | None:
        """[values, 4] RGBA. One-bit images have a palette too."""
        band = self._bands[0]
        if self._file.colorinterp[band - 1] != ColorInterp.palette:
            return None
        colours = self._file.colormap(band)
        return np.array([colours[value] for value in range(len(colours))], np.uint8)

    @cached_property
    def _limits(self) -> list[tuple[float, float]]:
        """One scaling for the whole scene, from an even sample of it."""
        values, valid = self._values(None, self._shape_within(STRETCH_SAMPLE_SIDE), Resampling.nearest)
        return [stretch_limits(band if valid is None else band[valid], self.colouring.stretch) for band in values]

    def _render(self, window: Window | None, shape: tuple[int, int], resampling: Resampling) -> Pixels:
        with gdal(self.name):
            # Palette indices and complex phases cannot be averaged.
            if self._palette is not None or self._file.dtypes[0].startswith("complex"):
                resampling = Resampling.nearest
            values, valid = self._values(window, shape, resampling)
            if self._palette is not None:
                colours = np.where(self._palette[:, 3:] > 0, self._palette[:, :3], np.uint8(FILL))
                pixels = colours.take(values[0], 0, mode="clip")
            else:
                deep = values.dtype != np.uint8
                planes = list(map(to_8_bits, values, self._limits) if deep else values)
                pixels = cv2.merge(planes * (3 // len(planes)))
        if valid is not None:
            np.copyto(pixels, FILL, where=~valid[..., None])
        return np.asarray(pixels, np.uint8)

    def _values(
        self, window: Window | None, shape: tuple[int, int], resampling: Resampling
    ) -> tuple[NDArray[Any], Bools | None]:
        """The chosen bands as [bands, rows, columns], and which pixels are data, unless all are."""
        file, first = self._file, self._bands[0]
        values = file.read(self._bands, window=window, out_shape=(len(self._bands), *shape), resampling=resampling)
        tests = []
        if (nodata := file.nodatavals[first - 1]) is not None:
            tests.append((values != nodata).any(0))
        if values.dtype.kind == "c":
            values = np.abs(values)
        if values.dtype.kind != "u":
            tests.append((np.isfinite(values) & (values > _CONVENTIONAL_NODATA)).all(0))
        if ColorInterp.alpha in file.colorinterp:
            alpha = file.colorinterp.index(ColorInterp.alpha) + 1
            if alpha not in self._bands and not self.opaque:
                tests.append(file.read(alpha, window=window, out_shape=shape) > 0)
        elif MaskFlags.per_dataset in file.mask_flag_enums[first - 1]:
            tests.append(file.read_masks(first, window=window, out_shape=shape) > 0)
        return values, np.logical_and.reduce(tests) if tests else None


def fitted_size(size: tuple[int, int], longest: int) -> tuple[int, int]:
    """Two sides, scaled so that the longer has ``longest`` pixels."""
    first, second = (max(1, (2 * side * longest + max(size)) // (2 * max(size))) for side in size)
    return first, second


def resize(pixels: Pixels, size: tuple[int, int], bilinear_up_to: float = MILD_SHRINKING) -> Pixels:
    """Resamples to (width, height): bilinearly, but by area when shrinking by more than the given factor."""
    if pixels.shape[1::-1] == size:
        return pixels
    by_area = max(pixels.shape[:2]) > bilinear_up_to * max(size)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if by_area else cv2.INTER_LINEAR))
