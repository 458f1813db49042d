"""Plans the pieces in which a raster is read, so that memory is bounded and its blocks are seldom decoded twice."""

import math
from collections.abc import Iterator
from itertools import pairwise

from rasterio.io import DatasetReader

from data_tools.raster import opening

STRIP_PIXELS = 8_000_000
# A mosaic does not tell the blocks of its sources. These are a COG's.
_USUAL_BLOCK = 512
_MOST_ROWS = 1024

# (left, top, right, bottom), in the pixels of a scaled raster.
Bounds = tuple[int, int, int, int]


def plan(file: DatasetReader, size: tuple[int, int], bounds: Bounds, thinned: bool = False) -> Iterator[list[Bounds]]:
    """For each strip of some bounds on a raster scaled to (width, height), its pieces from left to right.

    A strip is usually one piece, and GDAL's cache keeps its blocks for the next. Where a row of blocks is too large for
    the cache, each strip takes whole rows of them, a few columns at a time. To be ``thinned`` is to skip pixels, which
    needs no memory for those that are skipped.
    """
    left, top, right, bottom = bounds
    across, down = file.width / size[0], file.height / size[1]
    block_rows, block_columns = (_USUAL_BLOCK,) * 2 if file.driver == "VRT" else file.block_shapes[0]
    # A piece may straddle two rows of blocks, and a mask needs some room too.
    cached_columns = 0.45 * opening.CACHE_BYTES / (block_rows * opening.pixel_bytes(file))
    if block_columns >= file.width or (right - left) * across <= cached_columns:
        row_pixels = (right - left) * max(1, across * down)
        tops = list(range(top, bottom, bottom - top if thinned else max(1, int(STRIP_PIXELS / row_pixels))))
        columns = right - left
    else:
        scaled = file.shape[::-1] != size
        step = block_rows * max(1, int(_MOST_ROWS * down / block_rows)) if scaled else block_rows
        # Resampling looks a little past a strip's end, which must not reach into the next row of blocks.
        ends = (int((row - scaled * 2 * math.ceil(down)) / down) for row in range(step, file.height, step))
        spans = pairwise(sorted({top, bottom, *(end for end in ends if top < end < bottom)}))
        tops = [row for start, end in spans for row in range(start, end, _MOST_ROWS)]
        held_columns = math.inf if thinned else STRIP_PIXELS / step * min(1, across * down)
        columns = max(1, int(max(block_columns, min(cached_columns, held_columns)) / across))
    for start, end in pairwise([*tops, bottom]):
        yield [(x, start, min(x + columns, right), end) for x in range(left, right, columns)]
