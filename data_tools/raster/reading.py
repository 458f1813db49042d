"""Any raster as 8-bit RGB, read in strips so that its size does not matter.

The frame of all pixel coordinates is the image as a viewer shows it: its orientation tag is applied, unless the image
is georeferenced, because a transform refers to the pixels as they are stored.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import Resampling
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from data_tools import limits
from data_tools.boxes import Floats, Pixels
from data_tools.errors import refusing_bad_paths
from data_tools.files.urls import Url, hide_secrets, hide_secrets_in_logs, path_or_url, patience
from data_tools.raster import opening, photos
from data_tools.raster.bands import choose_bands
from data_tools.raster.georeference import Georeference, has_transform
from data_tools.raster.input_spec import BandSelection
from data_tools.raster.orientation import read_orientation
from data_tools.raster.pieces import Bounds
from data_tools.raster.rendering import Renderer, alpha_band, joined

# Up to this factor, bilinear shrinking uses nearly every pixel, and is eight times as fast as averaging.
MILD_SHRINKING = 2.25
# From there to this factor, a 3 x 3 blur first makes it nearly the same as averaging, in a sixth of the time.
_BLURRED_SHRINKING = 2.75

type ImageSource = str | os.PathLike[str] | Url | NDArray[Any] | Image.Image | DatasetReader


class Raster:
    """An image file, a URL, an array, a PIL image or an open rasterio dataset. Use it as a context manager.

    Given a ``colouring``, it fails at once if the bands are unclear; without one, only when pixels are read.
    Transparent pixels are not data, unless it is to be read as ``opaque``. A dataset is left open.

    Attributes:
        focus: If only these bounds of the raster will be read, set this first. Then a raster without overviews is
            sampled only there, for its stretch and its mask.
    """

    def __init__(self, source: ImageSource, colouring: BandSelection | None = None, opaque: bool = False) -> None:
        self.colouring, self.opaque = colouring or BandSelection(), opaque
        self.focus: Bounds | None = None
        self._options: Mapping[str, object] = opening.OFFLINE
        self._opened = ExitStack()
        with self._opened:
            self._header = self._open(source)
            with self._gdal():
                pages = opening.open_pages(self._header, self.name)
                self._file = pages or self._header
                if pages:
                    self._opened.callback(pages.close)
                self.georeference = Georeference.of(self._header, self._projection_file())
                self._orientation = None if self.georeference else read_orientation(self._header)
            self.band_count: int = self._file.count
            turned = self._orientation and self._orientation.transposes
            self.size: tuple[int, int] = self._file.shape if turned else self._file.shape[::-1]
            if colouring:
                _ = self._bands
            self._opened = self._opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._gdal():
            self._opened.close()

    @property
    def lacks_crs(self) -> bool:
        """Whether it has coordinates, as from a world file, but does not say what they mean."""
        # An array's transform is the identity with y flipped.
        return self.georeference is None and has_transform(self._header) and self._header.driver != "MEM"

    @cached_property
    def pixel_size(self) -> Floats | None:
        """The width and height of the middle pixel on the ground, in metres, if the raster is georeferenced."""
        if self.georeference is None:
            return None
        with self._gdal():
            sizes = self.georeference.pixel_size(self.size[0] / 2, self.size[1] / 2)
        return sizes if np.isfinite(sizes).all() and sizes.min() > 0 else None

    def focus_on(self, area: shapely.Geometry) -> None:
        """Sets ``focus`` to the bounds of an area in pixels."""
        left, top, right, bottom = np.clip(np.rint(area.bounds), 0, self.size * 2).astype(int).tolist()
        self.focus = left, top, right, bottom

    def placement(self) -> dict[str, Any]:
        """The options with which rasterio writes another raster of this size over the same ground."""
        file = self._header
        points, crs = file.gcps
        if points and file.transform.is_identity:
            return {"gcps": points, "crs": crs}
        crs = self.georeference.crs if self.georeference and has_transform(file) else file.crs
        return {"crs": crs, "transform": file.transform, "rpcs": file.rpcs}

    def square_scale(self) -> Floats:
        """The (x, y) scale that makes pixels square on the ground and keeps their area."""
        if self.pixel_size is None or self.pixel_size.max() < 1.02 * self.pixel_size.min():
            return np.ones(2)
        scale: Floats = self.pixel_size / np.sqrt(self.pixel_size.prod())
        return scale

    def strips(self, size: tuple[int, int], bounds: Bounds | None = None) -> Iterator[Pixels]:
        """The raster resampled to (width, height), or some bounds of that, as [rows, columns, 3] strips from the top.

        Going down once is what keeps PNG, JPEG and striped TIFF, which cannot seek, linear in their area.
        """
        left, top, right, bottom = bounds = bounds or (0, 0, *size)
        if self._photo is not None and size[0] * size[1] <= photos.PHOTO_PIXELS:
            yield _averaged(self.read(), size)[top:bottom, left:right]
        elif self._orientation:
            with Raster(self.read()) as upright:
                yield from upright.strips(size, bounds)
        else:
            yield from self._renderer.strips(
                size, bounds, Resampling.average if size[1] < self.size[1] else Resampling.bilinear
            )

    def read(self, longest: int | None = None) -> Pixels:
        """The whole raster as [height, width, 3]; thinned out if that is needed to fit ``longest`` pixels.

        The pixels may be the raster's own, so copy them before changing them.
        """
        shape = self._shape_within(longest or max(self.size))
        limits.check(self.name, shape[0] * shape[1], limits.WHOLE_PIXELS, "pixels that must be read at once")
        if self._photo is None:
            pixels = joined(list(self._renderer.strips(shape[::-1], (0, 0, *shape[::-1]), Resampling.nearest)), 0)
        else:
            # Two cheap steps come near to the averaging with which GDAL thins a JPEG.
            pixels = resize(resize(self._photo, self._shape_within(2 * max(shape))[::-1], np.inf), shape[::-1])
        return self._orientation.apply(pixels) if self._orientation else pixels

    def part(self, window: Floats, size: tuple[int, int]) -> Pixels:
        """The (left, top, right, bottom) part of the raster, resampled to (width, height)."""
        if self._orientation:
            with Raster(self.read()) as upright:
                return upright.part(window, size)
        return self._renderer.render(Window(*window[:2], *(window[2:] - window[:2])), size[::-1], Resampling.bilinear)

    def opacity(self) -> Floats | None:
        """The [height, width] alpha channel from 0 to 1, if there is one."""
        if (band := alpha_band(self._file)) is None:
            return None
        limits.check(self.name, self.size[0] * self.size[1], limits.WHOLE_PIXELS, "pixels that must be read at once")
        with self._gdal():
            alpha = self._file.read(band)
        return np.asarray((self._orientation.apply(alpha) if self._orientation else alpha) / max(alpha.max(), 1))

    @refusing_bad_paths()
    def _open(self, source: ImageSource) -> DatasetReader:
        """Also names the raster, and decides whether GDAL may use the network for it."""
        if isinstance(source, DatasetReader | DatasetWriter | WarpedVRT):
            self.name: str = hide_secrets(source.name)
            if os.path.isfile(source.name):  # noqa: PTH113 - It may be a long URL.
                opening.check_local(Path(source.name))
            else:
                self._options = patience()
                hide_secrets_in_logs()
            with self._gdal():
                return opening.checked(source, self.name)
        if not isinstance(source, str | os.PathLike | Url):
            self.name = "the array"
            opener = partial(opening.open_array, opening.array_of(source))
        elif isinstance(place := path_or_url(source), Url):
            self.name, self._options, opener = str(place), place.gdal_options(), partial(opening.open_url, place)
        else:
            self.name, opener = str(place), partial(opening.open_file, place)
            self._options = {**self._options, "GDAL_ERROR_ON_LIBJPEG_WARNING": not photos.has_stray_bytes(place)}
        with self._gdal():
            file = opener()
        self._opened.callback(file.close)
        return file

    def _gdal(self) -> AbstractContextManager[None]:
        return opening.gdal(self.name, self._options)

    def _projection_file(self) -> Path | None:
        if self._header.crs or not has_transform(self._header):
            return None
        return next(iter(opening.projection_files(Path(self._header.name))), None)

    def _shape_within(self, longest: int) -> tuple[int, int]:
        return fitted_size(self._file.shape, min(longest, max(self.size)))

    @cached_property
    def _bands(self) -> list[int]:
        return choose_bands(self._file, self.colouring, self.name)

    @cached_property
    def _renderer(self) -> Renderer:
        focus = None if self._orientation else self.focus
        return Renderer(self._file, self.name, self._options, self._bands, self.colouring.stretch, self.opaque, focus)

    @cached_property
    def _photo(self) -> Pixels | None:
        with self._gdal():
            return photos.decode(self._file) if self._bands == [1, 2, 3] else None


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


def _averaged(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Resamples to (width, height), as GDAL does for the rasters that it reads in strips."""
    factors = np.divide(pixels.shape[1::-1], size)
    if ((factors > MILD_SHRINKING) & (factors < _BLURRED_SHRINKING)).all():
        blurred = cv2.GaussianBlur(pixels, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)
        return resize(np.asarray(blurred), size, bilinear_up_to=np.inf)
    return resize(pixels, size, bilinear_up_to=1)
