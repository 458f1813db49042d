"""The orientation tag of a JPEG, TIFF, PNG or WebP file, which viewers and labelling tools apply and GDAL does not."""

import os
import struct
import threading
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader

_TAG = 274
# Two threads that silenced warnings at once could leave them silenced.
_SILENCING = threading.Lock()


class Orientation(NamedTuple):
    """What takes stored pixels to those that a viewer shows."""

    transposes: bool
    row_step: int
    column_step: int

    def apply(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Turns or mirrors [height, width, ...] pixels."""
        turned = pixels.swapaxes(0, 1) if self.transposes else pixels
        return np.ascontiguousarray(turned[:: self.row_step, :: self.column_step])


_BY_TAG = {
    "2": Orientation(False, 1, -1),
    "3": Orientation(False, -1, -1),
    "4": Orientation(False, -1, 1),
    "5": Orientation(True, 1, 1),
    "6": Orientation(True, 1, -1),
    "7": Orientation(True, -1, -1),
    "8": Orientation(True, -1, 1),
}


def read_orientation(file: DatasetReader) -> Orientation | None:
    """None if the pixels are shown as they are stored, as they are when the tag is damaged."""
    if file.driver == "JPEG":
        return _BY_TAG.get(file.tags().get("EXIF_Orientation"))
    if file.driver in ("GTiff", "PNG", "WEBP") and os.path.isfile(file.name):  # noqa: PTH113 - It may be a long URL.
        damage = SyntaxError, OSError, ValueError, struct.error
        with suppress(*damage), _SILENCING, warnings.catch_warnings(action="ignore"):
            return _BY_TAG.get(str(_read_tag(file.name, file.driver)))
    return None


def _read_tag(path: str, driver: str) -> object:
    """``Image.open`` would refuse large images and most kinds of multispectral TIFF."""
    from PIL import Image, PngImagePlugin, TiffImagePlugin, WebPImagePlugin  # Most commands never need these.

    with open(path, "rb") as stream:  # noqa: PTH123
        if driver == "GTiff":
            head = stream.read(16)
            tags = TiffImagePlugin.ImageFileDirectory_v2(head if head[2:3] == b"+" else head[:8])
            stream.seek(tags.next)
            tags.load(stream)
            return tags.get(_TAG)
        image = (PngImagePlugin.PngImageFile if driver == "PNG" else WebPImagePlugin.WebPImageFile)(stream)
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        return exif.get(_TAG)
