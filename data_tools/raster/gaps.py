"""Which pixels of a raster are not data. Files often say this wrongly, so their tags are held against their pixels."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from data_tools.boxes import Bools

# -9999, -32768 and the most negative float mark gaps by convention, and files often fail to declare them.
CONVENTIONAL_NODATA = -9999

# A shorter patch amid data is a white roof or tank, or a black shadow, though its value is tagged as nodata.
LONGEST_WHITE, LONGEST_BLACK = 512, 32


def looks_like_mask(alpha: NDArray[Any], opaque: float) -> bool:
    """Whether nearly all that is not transparent is opaque. GDAL tags any fourth 8-bit band as alpha, even infrared."""
    shown = alpha[alpha > 0]
    return bool(shown.size and np.isin(shown, (opaque, 255)).mean() >= 0.9)


def is_white(nodata: float | None, dtype: str) -> bool:
    """Whether the nodata value is also that of a saturated pixel."""
    return dtype in ("uint8", "uint16") and nodata == np.iinfo(dtype).max


def nodata_gaps(values: NDArray[Any], nodata: float, window: Window, size: tuple[int, int]) -> Bools:
    """[rows, columns] gaps in the [bands, rows, columns] values of a window on a raster of (width, height)."""
    tagged: Bools = (values == nodata).all(0)
    white, black = is_white(nodata, values.dtype.name), values.dtype == np.uint8 and nodata == 0
    if not (white or black) or not tagged.any() or tagged.all():
        return tagged
    _, patches, boxes, _ = cv2.connectedComponentsWithStats(tagged.view(np.uint8))
    scale = np.divide((window.width, window.height), tagged.shape[::-1])
    starts, sides = boxes[:, :2] * scale + (window.col_off, window.row_off), boxes[:, 2:4] * scale
    on_edges = (starts < scale) | (starts + sides > size - scale)
    # The scene's edge may cut a white object too, but fill takes a corner or runs along a side.
    is_border = on_edges.any(1) if black else on_edges.all(1) | (on_edges.any(1) & (3 * sides >= size).any(1))
    is_gap = is_border | (sides.max(1) >= (LONGEST_WHITE if white else LONGEST_BLACK))
    return np.asarray(tagged & is_gap[patches])
