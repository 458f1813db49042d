"""Renders a raster's stored values as 8-bit RGB, with grey where there is no data."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from data_tools.boxes import Bools, Floats, Pixels
from data_tools.raster import gaps, opening
from data_tools.raster.input_spec import PAD_VALUE
from data_tools.raster.pieces import Bounds, plan
from data_tools.raster.stretch import Stretch

SAMPLE_SIDE = 1024


class Renderer:
    """Of one or three bands of an open file, which GDAL reads with the given options. See ``Raster`` for the rest."""

    def __init__(
        self,
        file: DatasetReader,
        name: str,
        options: Mapping[str, object],
        bands: list[int],
        percentiles: tuple[float, float],
        opaque: bool,
        focus: Bounds | None,
    ) -> None:
        self._file, self._name, self._options = file, name, options
        self._bands, self._percentiles, self._opaque, self._focus = bands, percentiles, opaque, focus
        self._alpha = alpha_band(file)

    def strips(self, size: tuple[int, int], bounds: Bounds, resampling: Resampling) -> Iterator[Pixels]:
        """Some bounds of the raster scaled to (width, height), as [rows, columns, 3] strips from the top."""
        for strip in self._pieces(size, bounds, resampling == Resampling.nearest):
            if len(strip) == 1:
                yield self.render(*strip[0], resampling)
                continue
            # Filling it piece by piece holds a wide strip only once.
            pixels, left = np.empty((strip[0][1][0], bounds[2] - bounds[0], 3), np.uint8), 0
            for window, (rows, columns) in strip:
                pixels[:, left : left + columns] = self.render(window, (rows, columns), resampling)
                left += columns
            yield pixels

    def render(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> Pixels:
        """A window on the stored pixels, resampled to [rows, columns, 3]."""
        with opening.gdal(self._name, self._options):
            # Palette indices and complex phases cannot be averaged.
            if self._palette is not None or self._file.dtypes[0].startswith("complex"):
                resampling = Resampling.nearest
            values, valid = self._values(window, shape, resampling)
            if self._palette is not None:
                colours = np.where(self._palette[:, 3:] > 0, self._palette[:, :3], np.uint8(PAD_VALUE))
                pixels = colours.take(values[0], 0, mode="clip")
            else:
                if values.dtype == np.uint8 and self._greatest < 255:
                    values = np.rint(values * np.float32(255 / self._greatest)).astype(np.uint8)
                planes = list(values) if values.dtype == np.uint8 else self._stretch.apply(values)
                pixels = cv2.merge(planes * (3 // len(planes)))
        if valid is not None:
            np.copyto(pixels, PAD_VALUE, where=~valid[..., None])
        return np.asarray(pixels, np.uint8)

    @cached_property
    def _palette(self) -> Pixels | None:
        """[values, 4] RGBA."""
        band = self._bands[0]
        if self._file.colorinterp[band - 1] != ColorInterp.palette:
            return None
        colours = self._file.colormap(band)
        return np.array([colours[value] for value in range(len(colours))], np.uint8)

    @cached_property
    def _greatest(self) -> int:
        """The value of white. GDAL hands over 1, 2 and 4 bits as they are, in a byte each."""
        bits = self._file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8 if self._file.dtypes[0] == "uint8" else 16)
        return int(2 ** int(bits)) - 1

    @cached_property
    def _alpha_is_mask(self) -> bool:
        if self._alpha in self._bands or self._opaque:
            return False
        sample = self._sample(lambda window, shape: self._file.read(self._alpha, window=window, out_shape=shape))
        return gaps.looks_like_mask(sample, self._greatest)

    @cached_property
    def _stretch(self) -> Stretch:
        """One for the whole scene."""

        def with_gaps_as_nan(window: Window, shape: tuple[int, int]) -> Floats:
            values, valid = self._values(window, shape, Resampling.nearest)
            return np.where(True if valid is None else valid, values, np.nan)

        return Stretch.fit(self._sample(with_gaps_as_nan), self._percentiles)

    def _sample(self, read: Callable[[Window, tuple[int, int]], NDArray[Any]]) -> NDArray[Any]:
        """[..., rows, columns] of evenly spaced pixels. GDAL takes them from overviews, if there are any."""
        whole = np.array(self._file.shape[::-1])
        start, end = np.zeros(2), whole
        if self._focus and not self._file.overviews(1):
            # A small focus may show nothing but a ship's deck, so the ground around it counts too.
            margin = np.maximum(SAMPLE_SIDE - np.subtract(self._focus[2:], self._focus[:2]), 0) / 2
            start, end = np.maximum(self._focus[:2] - margin, 0), np.minimum(self._focus[2:] + margin, whole)
        width, height = np.maximum(np.rint(whole * min(1, SAMPLE_SIDE / max(end - start))), 1).astype(int).tolist()
        scale = np.divide((width, height), whole)
        left, top = (start * scale).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(end * scale), (width, height)).astype(int).tolist()
        strips = self._pieces((width, height), (left, top, right, bottom), thinned=True)
        return joined([joined([read(*piece) for piece in strip], -1) for strip in strips], -2)

    def _pieces(
        self, size: tuple[int, int], bounds: Bounds, thinned: bool
    ) -> Iterator[list[tuple[Window, tuple[int, int]]]]:
        """For each strip, the window of each piece on the stored pixels, and its (rows, columns) once scaled."""
        height, width = self._file.shape
        for strip in plan(self._file, size, bounds, thinned):
            pieces = []
            for left, top, right, bottom in strip:
                x, y = left * width / size[0], top * height / size[1]
                window = Window(x, y, right * width / size[0] - x, bottom * height / size[1] - y)
                pieces.append((window, (bottom - top, right - left)))
            yield pieces

    def _values(
        self, window: Window, shape: tuple[int, int], resampling: Resampling
    ) -> tuple[NDArray[Any], Bools | None]:
        """The chosen bands as [bands, rows, columns], and which pixels are data, unless all are."""
        file, first = self._file, self._bands[0]
        values, tests = self._resampled(window, shape, resampling), []
        if (nodata := file.nodatavals[first - 1]) is not None:
            tests.append(~gaps.nodata_gaps(values, nodata, window, file.shape[::-1]))
        if values.dtype.kind == "c":
            values = np.abs(values)
        if values.dtype.kind != "u":
            tests.append((np.isfinite(values) & (values > gaps.CONVENTIONAL_NODATA)).all(0))
        if self._alpha:
            shown = file.read(self._alpha, window=window, out_shape=shape) > 0
            if not shown.all() and self._alpha_is_mask:
                tests.append(shown)
        flags = file.mask_flag_enums[first - 1]
        if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
            tests.append(file.read_masks(first, window=window, out_shape=shape) > 0)
        return values, np.logical_and.reduce(tests) if tests else None

    def _resampled(self, window: Window, shape: tuple[int, int], resampling: Resampling) -> NDArray[Any]:
        file, out_shape = self._file, (len(self._bands), *shape)
        blends = resampling != Resampling.nearest and shape != (window.height, window.width)
        if not (blends and (gaps.is_white(file.nodata, file.dtypes[0]) or (self._alpha and not self._alpha_is_mask))):
            return np.asarray(file.read(self._bands, window=window, out_shape=out_shape, resampling=resampling))
        # GDAL would leave what it wrongly takes for gaps out of its averages, so it gets the values without their tags.
        (top, bottom), (left, right) = window.toranges()
        x, y = max(int(left) - 2, 0), max(int(top) - 2, 0)
        around = (y, min(math.ceil(bottom) + 2, file.height)), (x, min(math.ceil(right) + 2, file.width))
        with opening.in_memory(file.read(self._bands, window=around)) as untagged:
            inner = Window(left - x, top - y, window.width, window.height)
            return np.asarray(untagged.read(window=inner, out_shape=out_shape, resampling=resampling))


def alpha_band(file: DatasetReader) -> int | None:
    """The band that is tagged as alpha, counted from 1."""
    return file.colorinterp.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in file.colorinterp else None


def joined(parts: list[NDArray[Any]], axis: int) -> NDArray[Any]:
    """Their concatenation, with no copy if there is only one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
